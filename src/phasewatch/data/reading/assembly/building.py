"""One batch from its pieces."""

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batch, natural_order
from phasewatch.data.holding import SLACK
from phasewatch.data.reading import limits
from phasewatch.data.reading.assembly.account import Account
from phasewatch.data.reading.assembly.pieces import Pieces, Rows, Window, in_order, joined, time_direction
from phasewatch.data.reading.assembly.roles import Roles, Tags
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.blocks.block import NONE
from phasewatch.data.reading.layout.timing import NUMBER_ROWS
from phasewatch.data.reading.options import NO_COLUMN, RESTART, SHEET
from phasewatch.data.reading.parsing.stamps import to_utc
from phasewatch.errors import InputError, Option, either
lazy from phasewatch.data.reading.assembly.clocks import steady, unwrapped
lazy from phasewatch.data.reading.assembly.sampling import sampled, schedule

INTERLEAVED = 0.45  # the share of repeated times that two series in one would give, nearly


class BatchBuilder:
    def __init__(self, archive: Archive, roles: Roles, tags: Tags, account: Account) -> None:
        self._archive, self._roles, self._tags, self._account = archive, roles, tags, account
        self._layout, self._options = archive.layout, archive.options
        self._local_time = archive.layout.clock.timestamps and not archive.zoned
        names = list(archive.tally.names)
        ranks = {name: n for n, name in enumerate(sorted(names, key=natural_order))}
        self._names = np.array([*names, None], object)
        self._name_ranks = np.array([*map(ranks.get, names), NONE])

    def build(self, batch: str, pieces: Pieces) -> Batch | None:
        """None if it has no samples."""
        place = f"{self._archive.source}, batch {batch}"
        time = self._time(batch, pieces, place)
        step = self._roles.step.codes(pieces) if self._roles.step else np.full(len(time), NONE)
        if self._layout.by_reading:
            readings = Rows(time, joined([block.values[span] for block, span in pieces]), step)
            rows = self._sampled(readings, pieces, place)
        else:
            rows = Rows(time, self._tags.values(pieces), step)
        if rows is None:
            return None
        limits.require_within(len(rows.time), limits.SAMPLES, "samples in one batch", place)
        if (rows.time[1:] <= rows.time[:-1]).any():
            rows = self._in_order(rows, batch, pieces)
            self._require_one_series(int((np.diff(rows.time) == 0).sum()), len(rows.time) - 1, time, pieces)
        return Batch(
            batch,
            _writable(rows.time) if self._layout.clock.columns else np.arange(len(rows.time), dtype=float),
            _writable(rows.values),
            tuple(self._names[rows.step].tolist()) if self._roles.step else None,
            self._campaign(pieces),
        )

    def _time(self, batch: str, pieces: Pieces, place: str) -> Floats:
        """Each row's time, on a clock that does not jump."""
        time, zone = pieces.time(), self._options.time_zone
        if period := self._layout.clock.wraps_at:
            if not self._layout.by_reading:
                return unwrapped(time, period)
            time, tags = time.copy(), pieces.codes("tag")
            if (whole := unwrapped(time, period)) is not time:
                return whole
            for tag in np.unique(tags):
                time[tags == tag] = unwrapped(time[tags == tag], period)
        if not self._local_time:
            return time
        result = to_utc(time, zone) if zone else time.copy()
        inside = time >= (pieces.window.start if pieces.window else -np.inf)
        if inside.any():
            series = pieces.codes("tag")[inside] if self._layout.by_reading else None
            result[inside], jumped = steady(time[inside], series, zone, place)
            if jumped and not zone:
                self._account.clock_changes.append(batch)
        return result

    def _sampled(self, readings: Rows, pieces: Pieces, place: str) -> Rows | None:
        window, options = pieces.window, self._options
        if window and options.time_zone and self._local_time:
            window = Window(*to_utc(np.array(window), options.time_zone))
        column = self._tags.columns(pieces)
        own = (column != NONE) & (readings.time >= (window.start - SLACK if window else -np.inf))
        if not own.any():
            return None
        when = schedule(
            readings.time[own], column[own], window, options.period, self._layout.clock.timestamps, place
        )
        rows, repeated = sampled(readings, column, len(self._tags.names), when, place)
        self._require_one_series(repeated, len(readings.time), readings.time, pieces)
        self._account.repeated_readings += repeated
        return rows

    def _in_order(self, rows: Rows, batch: str, pieces: Pieces) -> Rows:
        table = np.zeros(len(rows.time), np.int64) if self._layout.by_reading else pieces.tables()
        rows, duplicates, clashes = in_order(rows, table, self._tags.alphabetical, self._name_ranks)
        if clashes > max(1, len(rows.time) / 5):
            files = list(dict.fromkeys(block.source for block, _ in pieces))
            column = self._archive.columns.get("batch")
            answer = Option("batch", f"{SHEET}+{column}" if column else SHEET)
            raise InputError(
                t"{' and '.join(files[:2])} both have a batch {batch!r}, "
                t"with other values at the same times; tell them apart with {answer}"
            )
        self._account.duplicate_rows += duplicates
        return rows

    def _require_one_series(self, repeats: int, rows: int, time: Floats, pieces: Pieces) -> None:
        """Times that come again, and not just from a coarse clock, are runs that no column tells apart."""
        archive, by_reading = self._archive, self._layout.by_reading
        if rows < 10 or repeats < INTERLEAVED * rows or pieces.window or self._options.batch is not None:
            return
        series = pieces.codes("tag") if by_reading else pieces.tables()
        order = np.argsort(series, kind="stable")
        steps, column = np.diff(time[order])[np.diff(series[order]) == 0], archive.columns.get("batch")
        if not (steps < 0).any() or not (steps > 0).any() or (column and not time_direction(time, series)):
            return
        ways = [t"{Option('batch', column or NO_COLUMN)} to take the rows by their times"]
        if not by_reading:
            each = f"{column}+{RESTART}" if column else RESTART
            ways[:0] = [t"{Option('batch', each)} to begin a batch each time", NUMBER_ROWS]
        why = "within a batch the time starts again, and no column says why"
        raise InputError(t"{archive.source}: {why}; say {either(ways)}")

    def _campaign(self, pieces: Pieces) -> str | None:
        """Where it is a tag that changes, its latest reading stands."""
        if not self._roles.campaign:
            return None
        codes = self._roles.campaign.codes(pieces)
        given = codes != NONE
        return self._names[codes[given][pieces.time()[given].argmax()]] if given.any() else None


def _writable(array: Floats) -> Floats:
    """One memory layout, so that each kernel is compiled once."""
    return array if array.flags.carray else np.array(array, order="C")
