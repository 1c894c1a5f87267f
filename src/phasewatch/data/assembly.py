"""From an archive's blocks to batches. Whatever takes all the data to decide is decided first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data import limits
from phasewatch.data.archive import Archive
from phasewatch.data.batches import Batch, Batches, natural_order
from phasewatch.data.blocks import NONE, Block, Span
from phasewatch.data.cells import as_reading
from phasewatch.data.clocks import past_midnight, steady
from phasewatch.data.cutting import Windows, batch_times_of_tag, cut
from phasewatch.data.names import counted, listed
from phasewatch.data.numbers import NO_READING
from phasewatch.data.sampling import Rows, from_readings, in_order
from phasewatch.data.times import to_local, to_utc
from phasewatch.errors import InputError

Pieces = list[tuple[Block, Span]]


class Assembly:
    def __init__(self, archive: Archive) -> None:
        self.archive, self.options, self.tally = archive, archive.options, archive.tally
        self.layout = archive.layouts[0]
        self.timestamps = self.layout.kind == "stamp"
        self.zoned = self.timestamps and "with a" in archive.facts.get("zone", "")
        self.names: list[str] = list(self.tally.names)
        self.notes: list[str] = []
        self.counts: Counter[str] = Counter()
        self.jumped: list[str] = []
        self.empty: list[str] = []
        self.unused = dict(archive.unused)
        if self.options.period and not self.layout.by_reading:
            raise InputError(
                f"{archive.source}: --period is for a row per reading, but here each tag has a column"
            )
        self.day_first = self._day_first()
        self.windows, self.pieces = self._pieces(self.day_first)
        self.columns = self.tally.role_tags | archive.columns
        self.demoted: dict[str, str] = {}  # role and name of the columns that turn out to be measurements
        self._settle_roles()
        self.tags = self._tags()
        self.place = {tag: n for n, tag in enumerate(self.tags)}
        self.by_name = [self.place[tag] for tag in sorted(self.tags)]
        self.column_of = np.array([self.place.get(tag, NONE) for tag in self.tally.tags] + [NONE])
        ranks = {name: n for n, name in enumerate(sorted(self.names, key=natural_order))}
        self.step_order = np.array([*map(ranks.get, self.names), NONE], float)
        self.step_names = np.array([*self.names, None], object)

    def __iter__(self) -> Iterator[Batch]:
        for batch in sorted(self.windows or self.pieces, key=natural_order):
            if batch in self.pieces and len(made := self._batch(batch)):
                yield made
            else:
                self.empty.append(batch)

    def batches(self, items: list[Batch]) -> Batches:
        """With an account of all that has been set aside so far."""
        archive = self.archive
        if not items:
            raise InputError(f"{archive.source}: no row lies within the batches' times")
        return Batches(
            self.tags,
            tuple(items),
            {tag: unit for tag, unit in self.tally.units.items() if tag in self.place},
            "s" if self.timestamps else archive.facts.get("unit"),
            self.timestamps,
            (self.options.time_zone or ("UTC" if self.zoned else None)) if self.timestamps else None,
            self.columns.get("step"),
            self.columns.get("campaign"),
            archive.source,
            tuple(self._set_aside()),
            self._description(),
        )

    def _batch(self, batch: str) -> Batch:
        pieces, place = self.pieces[batch], f"{self.archive.source}, batch {batch}"
        time = self._time(batch, pieces, self.day_first)
        step = self._codes(pieces, "step" if "step" in self.columns else "")
        rows = Rows(
            time, _joined([self._values(*piece) for piece in pieces]), np.where(step == NONE, np.nan, step)
        )
        counts: Counter[str] = Counter()
        table = np.concatenate([np.full(_length(span), block.table) for block, span in pieces])
        if self.layout.by_reading:
            window = self.windows.get(batch)
            if window and self.options.time_zone and self.timestamps and not self.zoned:
                window = tuple(to_utc(np.array(window), self.options.time_zone))
            column = self.column_of[self._codes(pieces, "tag")]
            rows = from_readings(
                rows, column, len(self.tags), window, self.options.period, self.timestamps, counts, place
            )
            table = np.zeros(len(rows.time), np.int64)
        limits.require_within(len(rows.time), limits.SAMPLES, "samples in one batch", place)
        rows = in_order(rows, table, self.by_name, self.step_order, counts)
        if counts["clash"] > max(1, len(rows.time) / 5):
            files = " and ".join(list(dict.fromkeys(block.source for block, _ in pieces))[:2])
            raise InputError(
                f"{files} both have a batch {batch!r}, with other values at the same times; "
                f"give each its own id"
            )
        guessed = "batch" not in self.columns and not self.windows and self.options.batch is None
        if (
            guessed
            and len(time) > 10
            and max(counts["repeated reading"] / len(time), (np.diff(rows.time) == 0).mean()) >= 0.45
        ):
            raise InputError(
                f"{self.archive.source}: times repeat as if it held many batches; "
                f"name their column with --batch-column"
            )
        self.counts += counts
        steps = (
            tuple(self.step_names[np.nan_to_num(rows.step, nan=NONE).astype(int)])
            if "step" in self.columns
            else None
        )
        campaigns = self._campaigns(pieces) if "campaign" in self.columns else []
        time = rows.time if self.layout.kinds else np.arange(len(rows.time), dtype=float)
        arrays = (np.require(array, np.float64, ["C", "W"]) for array in (time, rows.values))
        return Batch(
            batch, next(arrays), next(arrays), steps, self.names[campaigns[0]] if campaigns else None
        )

    def _time(self, batch: str, pieces: Pieces, day_first: bool) -> Floats:
        time = _joined([block.time[day_first][span] for block, span in pieces])
        if self.layout.kind == "clock":
            return past_midnight(time)
        if self.timestamps and not self.zoned:
            series = self._codes(pieces, "tag") if self.layout.by_reading else None
            inside = time >= self.windows[batch][0] if batch in self.windows else np.ones(len(time), bool)
            zone, place = self.options.time_zone, f"{self.archive.source}, batch {batch}"
            result = to_utc(time, zone) if zone else time.copy()
            if inside.any():
                result[inside], jumped = steady(
                    time[inside], None if series is None else series[inside], zone, place
                )
                self.jumped += [batch] * (jumped and not zone)
            return result
        return time

    def _values(self, block: Block, span: Span) -> Floats:
        own = block.values[span]
        if self.layout.by_reading or block.tags == self.tags:
            return own
        values = np.full((len(own), len(self.tags)), np.nan)
        kept = [n for n, tag in enumerate(block.tags) if tag in self.place]
        values[:, [self.place[block.tags[n]] for n in kept]] = own[:, kept]
        for role, tag in self.demoted.items():
            if role in block.codes:
                values[:, self.place[tag]] = self._numbers[block.codes[role][span]]
        return values

    def _codes(self, pieces: Pieces, role: str) -> Ints:
        return _joined(
            [
                block.codes[role][span] if role in block.codes else np.full(_length(span), NONE)
                for block, span in pieces
            ]
        )

    def _campaigns(self, pieces: Pieces) -> list[int]:
        codes = self._codes(pieces, "campaign")
        if "campaign" in self.tally.role_tags and (given := codes != NONE).any():  # the latest reading stands
            time = _joined([block.time[self.day_first][span] for block, span in pieces])
            return [codes[given][time[given].argmax()]]
        return [code for code in np.unique(codes).tolist() if code != NONE]

    def _day_first(self) -> bool:
        archive = self.archive
        tables = [block.time for block in archive.blocks]
        if times := archive.batch_times:
            tables += [times.start, times.end]
        if not (orders := {True, False}.intersection(*tables)):
            raise InputError(f"{archive.source}: some dates have the day first, and some the month")
        doubtful = [each for each in tables if len(each) == 2 and each[True] is not each[False]]
        if len(orders) == 1 or all(
            np.array_equal(each[True][:], each[False][:], equal_nan=True) for each in doubtful
        ):
            return orders.pop()
        doubt = InputError(
            f"{archive.source}: day and month cannot be told apart, and it matters; "
            f"say --day-first or --month-first"
        )
        try:
            ways = {order: self._pieces(order)[1] for order in (True, False)}
        except InputError:
            raise doubt from None
        starts: dict[bool, list[float]] = {True: [], False: []}
        for batch in {*ways[True], *ways[False]}:
            if not all(batch in way for way in ways.values()):
                raise doubt
            a, b = (
                _joined([block.time[order][span] for block, span in ways[order][batch]]) for order in ways
            )
            if len(a) != len(b) or np.ptp(a - b) > 1e-3:
                raise doubt
            starts[True].append(a[0])
            starts[False].append(b[0])
        order = bool(np.ptp(starts[True]) <= np.ptp(starts[False]))
        self.notes.append(
            f"{'day' if order else 'month'} first assumed, which changes no batch's elapsed time"
        )
        return order

    def _pieces(self, day_first: bool) -> tuple[Windows, dict[str, Pieces]]:
        archive, blocks, zone = self.archive, self.archive.blocks, self.options.time_zone
        windows: Windows = {}
        if (times := archive.batch_times) and (
            "batch" not in archive.columns or self.options.batch_times is not None
        ):
            if times.timestamps != self.timestamps:
                raise InputError(
                    f"{times.source}: its times and the log's must both be timestamps, or both numbers"
                )
            if times.zoned != self.zoned:
                if not zone:
                    raise InputError(
                        f"{times.source}: only one of it and the log has a zone; "
                        f"give the other's with --time-zone"
                    )
                convert = to_local if times.zoned else to_utc
                start, end = (
                    {day_first: convert(each[day_first], zone)} for each in (times.start, times.end)
                )
                times = times._replace(start=start, end=end)
            if not (windows := times.windows(day_first)):
                raise InputError(f"{times.source}: no batch has a start time")
        elif "batch" in self.tally.role_tags:
            windows = batch_times_of_tag(blocks, self.names, day_first)
        if windows:
            last = max(block.time[day_first][:].max() for block in blocks)
            blocks = [cut(block, windows, day_first) for block in blocks]
            windows = {batch: (start, min(end, last)) for batch, (start, end) in windows.items()}
            self.counts["outside"] = sum(
                len(block.values) - len(np.unique(np.concatenate([[], *block.spans.values()])))
                for block in blocks
            )
        pieces = defaultdict(list)
        for block in blocks:
            for batch, span in block.spans.items():
                pieces[batch].append((block, span))
        return windows, dict(pieces)

    def _settle_roles(self) -> None:
        """A campaign stays the same through a batch, and a step for a while. Otherwise the name misled."""
        self._numbers = np.array([*map(as_reading, self.names), np.nan])
        for role in ("step", "campaign"):
            if role not in self.columns:
                continue
            used = {
                code
                for block in self.archive.blocks
                if role in block.codes
                for code in np.unique(block.codes[role][:])
            }
            numbers = self._numbers[list(used - {NONE})]
            numeric = len(numbers) and np.isnan(numbers).mean() < 0.5
            given = getattr(self.options, role) is not None
            if role == "campaign":
                misled = any(len(self._campaigns(pieces)) > 1 for pieces in self.pieces.values())
                if misled and given:
                    raise InputError(
                        f"{self.archive.source}: the campaign {self.columns[role]!r} changes within a batch"
                    )
            else:
                misled = bool(numeric and not given and self._flickers())
            if misled:
                name = self.columns.pop(role)
                if numeric and not self.layout.by_reading:
                    self.demoted[role] = name
                elif name not in self.tally.tags:
                    self.unused[name] = "changes within a batch"

    def _flickers(self) -> bool:
        """Whether the step often goes back, as a measurement does."""
        back = count = 0
        for batch in islice(sorted(self.pieces, key=natural_order), 50):
            time = _joined([block.time[self.day_first][span] for block, span in self.pieces[batch]])
            step = self._numbers[self._codes(self.pieces[batch], "step")]
            back, count = (
                back + int((np.diff(step[np.lexsort((step, time))]) < 0).sum()),
                count + len(np.unique(time)),
            )
        return back > max(2, count / 5)

    def _tags(self) -> tuple[str, ...]:
        """A column of words is text, unless they are a dead sensor's. So is one with few numbers."""
        tags = []
        for tag in self.tally.tags:
            odd = [word for word in self.tally.words.get(tag, ()) if not NO_READING.fullmatch(word)]
            if tag in self.tally.role_tags.values() and tag in self.columns.values():
                continue
            if (odd and tag not in self.tally.numbered) or self._mostly_text(tag, odd):
                self.unused[tag] = "text"
            else:
                tags.append(tag)
        if not tags and not self.demoted:
            raise InputError(
                f"{self.archive.source}: no column holds numbers; "
                f"the text columns are {listed(list(self.unused))}"
            )
        return (
            *(sorted(tags, key=natural_order) if self.layout.by_reading else tags),
            *self.demoted.values(),
        )

    def _mostly_text(self, tag: str, odd: list[str]) -> bool:
        if len(odd) < 2 or self.layout.by_reading:
            return False
        columns = (
            block.values[:, block.tags.index(tag)] for block in self.archive.blocks if tag in block.tags
        )
        return sum(self.tally.words[tag][word] for word in odd) > sum(
            np.isfinite(each).sum() for each in columns
        )

    def _set_aside(self) -> Iterator[str]:
        words = sum((self.tally.words.get(tag, Counter()) for tag in self.tags), Counter[str]())
        if words:
            commonest = ", ".join(f"{word}: {count:,}" for word, count in words.most_common(8))
            yield f"{counted(words.total(), 'cell')} read as missing ({commonest})"
        for why in dict.fromkeys(self.unused.values()):
            names = [name for name, reason in self.unused.items() if reason == why]
            yield f"column{'s' * (len(names) > 1)} {listed(names, 20)} ({why})"
        if self.archive.skipped:
            yield f"{listed(self.archive.skipped)} (no batch data)"
        yield from (f"{counted(count, 'row')} {why}" for why, count in self.tally.rows.items() if count)
        for key, thing, rest in (
            ("exact duplicate", "duplicate row", ""),
            ("repeated reading", "reading", " that repeat a tag's time"),
            ("outside", "row", " outside any batch"),
        ):
            if self.counts[key]:
                yield counted(self.counts[key], thing) + rest
        if self.empty:
            yield f"{counted(len(self.empty), 'batch')} with no rows ({listed(self.empty)})"
        if self.jumped:
            yield f"a change of the clocks in {listed(self.jumped)} (kept on the earlier clock)"

    def _description(self) -> dict[str, str]:
        archive = self.archive
        found = {
            "format": "; ".join(
                form + (f" ({count} tables)" if count > 1 else "") for form, count in archive.forms.items()
            ),
            "layout": archive.facts["layout"],
        } | {f"{role} column": name for role, name in self.columns.items()}
        if self.windows and archive.batch_times:
            found["batch times"] = archive.batch_times.source
        elif "batch" not in self.columns:
            found["batch ids"] = "the names of the files or sheets"
        return found | ({"dates": self.notes[0]} if self.notes else {})


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _length(span: Span) -> int:
    return span.stop - span.start if isinstance(span, slice) else len(span)
