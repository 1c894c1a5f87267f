"""One batch from its pieces."""

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batch, natural_order
from phasewatch.data.holding import SLACK
from phasewatch.data.reading import limits
from phasewatch.data.reading.assembly.account import Account
from phasewatch.data.reading.assembly.clocks import past_midnight, steady
from phasewatch.data.reading.assembly.ordering import in_order
from phasewatch.data.reading.assembly.pieces import Pieces, Rows, Window, joined
from phasewatch.data.reading.assembly.roles import Roles, Tags
from phasewatch.data.reading.assembly.sampling import sampled, schedule
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.blocks.block import NONE
from phasewatch.data.reading.parsing.seconds import to_utc
from phasewatch.errors import InputError

INTERLEAVED = 0.45  # the share of repeated times that two series in one would give, nearly


class BatchBuilder:
    def __init__(self, archive: Archive, roles: Roles, tags: Tags, account: Account) -> None:
        self._archive, self._roles, self._tags, self._account = archive, roles, tags, account
        self._layout, self._options = archive.layout, archive.options
        self._local_time = archive.layout.timestamps and not archive.zoned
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
            self._require_one_series(int((np.diff(rows.time) == 0).sum()), len(rows.time) - 1, pieces)
        return Batch(
            batch,
            _writable(rows.time) if self._layout.kinds else np.arange(len(rows.time), dtype=float),
            _writable(rows.values),
            tuple(self._names[rows.step]) if self._roles.step else None,
            self._campaign(pieces),
        )

    def _time(self, batch: str, pieces: Pieces, place: str) -> Floats:
        """Each row's time, on a clock that does not jump."""
        time, zone = pieces.time(), self._options.time_zone
        if self._layout.clock_only:
            return past_midnight(time)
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
            readings.time[own], column[own], window, options.period, self._layout.timestamps, place
        )
        rows, repeated = sampled(readings, column, len(self._tags.names), when, place)
        self._require_one_series(repeated, len(readings.time), pieces)
        self._account.repeated_readings += repeated
        return rows

    def _in_order(self, rows: Rows, batch: str, pieces: Pieces) -> Rows:
        table = np.zeros(len(rows.time), np.int64) if self._layout.by_reading else pieces.tables()
        rows, duplicates, clashes = in_order(rows, table, self._tags.alphabetical, self._name_ranks)
        if clashes > max(1, len(rows.time) / 5):
            files = list(dict.fromkeys(block.source for block, _ in pieces))
            raise InputError(
                f"{' and '.join(files[:2])} both have a batch {batch!r}, "
                "with other values at the same times; give each its own id"
            )
        self._account.duplicate_rows += duplicates
        return rows

    def _require_one_series(self, repeats: int, rows: int, pieces: Pieces) -> None:
        """Times that keep repeating betray a column of tag names or batch ids that was not recognised."""
        if rows < 10 or repeats < INTERLEAVED * rows:
            return
        archive, tags = self._archive, self._tags
        if len(tags.names) == 1 and tags.text and not self._layout.by_reading and self._options.tag is None:
            raise InputError(
                f"{archive.source}: times repeat as if it had a row per reading; name the columns with "
                "--tag-column and --value-column, or say --tag-column none"
            )
        if "batch" not in archive.columns and not pieces.window and self._options.batch is None:
            raise InputError(
                f"{archive.source}: times repeat as if it held many batches; "
                "name their column with --batch-column"
            )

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
