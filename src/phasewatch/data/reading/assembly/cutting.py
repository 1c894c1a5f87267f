"""Which rows belong to which batch, which may settle whether the day or the month comes first.

A continuous log is cut by batch times, or by a tag that holds the id.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.cells import IDLE
from phasewatch.data.holding import SLACK
from phasewatch.data.reading.assembly.pieces import Pieces, Window
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.blocks.block import NONE, Block, Span
from phasewatch.data.reading.lists.batch_times import BatchTimes
from phasewatch.data.reading.options import NO_COLUMN, Revision
from phasewatch.data.reading.parsing.numbers import NO_READING
from phasewatch.data.reading.parsing.stamps import FARTHEST, Orders, to_local, to_utc
from phasewatch.errors import InputError, Option
lazy from phasewatch.data.reading.assembly.clocks import passes_twice, repeated_hour_at
lazy from phasewatch.data.reading.assembly.logs import Log, logs_of

Windows = dict[str, Window]

JUST_BEFORE = 1e-4  # a sample at a shared boundary is the later batch's


class Cut(NamedTuple):
    pieces: dict[str, Pieces]  # of the batches that have rows
    windows: Windows  # empty unless a continuous log was cut
    rows_outside: int = 0


def cut_into_batches(archive: Archive, batch_tag: str | None, day_first: bool) -> Cut:
    blocks, windows = archive.blocks, Windows()
    spans: list[dict[str, Ints]] = [{} for _ in blocks]
    for log, own_windows in _logs(archive, batch_tag, day_first):
        if twice := windows.keys() & own_windows.keys():
            raise InputError(f"{archive.source}: batch {min(twice)!r} is listed for two vessels")
        windows |= own_windows
        _require_clear_bounds(log, own_windows)
        for own_spans, block in zip(spans, blocks, strict=True):
            own_spans.update(_within(log.time(block), own_windows))
        for batch, number, rows in _carried_in(log, own_windows) if archive.layout.by_reading else ():
            spans[number][batch] = np.concatenate([rows, spans[number].get(batch, rows[:0])])
    if not windows:
        pieces = _gathered(blocks, [block.spans for block in blocks], day_first)
        idle = [pieces.pop(name) for name in list(pieces) if _is_idle(name, pieces, archive)]
        return Cut(pieces, windows, sum(each.rows for each in idle))
    pieces = _gathered(blocks, spans, day_first)
    last = np.inf if archive.options.complete else max(block.time[day_first][:].max() for block in blocks)
    for batch, own in pieces.items():
        own.window = Window(windows[batch].start, min(windows[batch].end, last))
    return Cut(pieces, windows, sum(map(_left_out, blocks, spans, strict=True)))


def _is_idle(name: str, batches: dict[str, Pieces], archive: Archive) -> bool:
    """Whether it is what the batch column reads between batches. `0` may also be the first of them."""
    if name.lower() not in IDLE or len(batches) < 2 or not archive.layout.batch:
        return False
    if name != "0":
        return True
    own = np.sort(batches[name].time())
    others = (pieces.time() for batch, pieces in batches.items() if batch != name)
    before, until = own.searchsorted(np.array([(time.min(), time.max()) for time in others]).T)
    # Idle rows lie before and after some batch, and within none.
    return bool(((before > 0) & (until < len(own))).any() and (before == until).all())


def _logs(archive: Archive, batch_tag: str | None, day_first: bool) -> Iterator[tuple[Log, Windows]]:
    """Each vessel's log with its batches. There is none if the rows name their batches themselves."""
    times, asked = archive.batch_times, archive.options.batch_times is not None
    if times and (asked or "batch" not in archive.columns):
        for log, ids in logs_of(archive, times, day_first):
            yield log, listed_windows(times._replace(ids=ids), archive, day_first)
    elif batch_tag and (windows := tagged_windows(batch_tag, archive, day_first)):
        yield Log(archive, day_first), windows


def _require_clear_bounds(log: Log, windows: Windows) -> None:
    """A local time within an hour that the log goes through twice could be either of two moments."""
    archive = log.archive
    if archive.zoned or not archive.layout.clock.timestamps:
        return
    for batch, window in windows.items():
        for moment in (round(each, 3) for each in window if abs(each) < FARTHEST):
            hour = repeated_hour_at(moment, archive.options.time_zone)
            if hour is not None and passes_twice(hour, *log.around(hour), archive.source):
                raise InputError(
                    f"{archive.source}: batch {batch!r} begins or ends within an hour that the clocks went "
                    "through twice; move that time out of the hour, or export the times with their offset "
                    "from UTC"
                )


def _gathered(blocks: list[Block], spans: Sequence[Mapping[str, Span]], day_first: bool) -> dict[str, Pieces]:
    parts = defaultdict(list)
    for block, own in zip(blocks, spans, strict=True):
        for batch, span in own.items():
            parts[batch].append((block, span))
    return {batch: Pieces(own, day_first) for batch, own in parts.items()}


def _within(time: Floats, windows: Windows) -> Iterator[tuple[str, Ints]]:
    order = np.argsort(time, kind="stable")
    batches, (starts, ends) = list(windows), np.array(list(windows.values())).T
    first = np.searchsorted(time[order], starts - SLACK)
    last = np.searchsorted(time[order], ends + SLACK, side="right")
    for n in np.flatnonzero(last > first):
        yield batches[n], np.sort(order[first[n] : last[n]])


def _carried_in(log: Log, windows: Windows) -> Iterator[tuple[str, int, Ints]]:
    """Each tag's last reading before each batch, as the batch, a block's number and rows of that block."""
    archive = log.archive
    starts = np.array([window.start for window in windows.values()]) - SLACK
    shape = (len(archive.tally.tags), len(starts))
    latest, numbers, rows = np.full(shape, -np.inf), np.full(shape, NONE), np.full(shape, NONE)
    for number, block in enumerate(archive.blocks):
        time = log.time(block)
        for tag, series in _series(block.codes["tag"][:], time):
            before = np.searchsorted(time[series], starts)
            candidates = series[before - 1]
            later = (before > 0) & (time[candidates] >= latest[tag])
            latest[tag, later] = time[candidates[later]]
            numbers[tag, later], rows[tag, later] = number, candidates[later]
    for batch, own_numbers, own_rows in zip(windows, numbers.T, rows.T, strict=True):
        for number in np.unique(own_numbers[own_numbers != NONE]).tolist():
            yield batch, number, own_rows[own_numbers == number]


def _series(tags: Ints, time: Floats) -> Iterator[tuple[int, Ints]]:
    """Each tag's rows, in time order."""
    order = np.lexsort((time, tags))
    for rows in np.split(order, np.flatnonzero(np.diff(tags[order])) + 1):
        if tags[rows[0]] != NONE:
            yield tags[rows[0]], rows


def _left_out(block: Block, spans: dict[str, Ints]) -> int:
    unused = np.ones(len(block.values), bool)
    for rows in spans.values():
        unused[rows] = False
    return int(unused.sum())


def listed_windows(times: BatchTimes, archive: Archive, day_first: bool) -> Windows:
    """A batch with no end runs until the next."""
    starts, ends = _on_the_logs_clock(times, archive, day_first)
    rows = {
        (start, batch, np.inf if np.isnan(end) else end)
        for batch, start, end in zip(times.ids, starts, ends, strict=True)
        if batch is not None and not np.isnan(start)
    }
    if not rows:
        raise InputError(f"{times.source}: no batch has a start time")
    all_starts = np.unique([*(start for start, _, _ in rows), np.inf])
    windows: Windows = {}
    for start, batch, end in sorted(rows):
        if end < start:
            raise InputError(f"{times.source}: batch {batch!r} ends before it starts")
        if batch in windows:
            raise InputError(f"{times.source}: batch {batch!r} is listed twice")
        following = all_starts[np.searchsorted(all_starts, start, side="right")] if start < np.inf else start
        windows[batch] = Window(start, following - JUST_BEFORE if end in (np.inf, following) else end)
    return windows


def tagged_windows(tag: str, archive: Archive, day_first: bool) -> Windows:
    """A batch lasts while the tag holds its id, and through any pause in which no other batch runs."""
    changes = _changes(tag, archive, day_first)
    ends = [*(time for time, _ in changes[1:]), np.inf]
    windows: Windows = {}
    latest = None
    for (start, batch), end in zip(changes, ends, strict=False):
        if not batch:
            continue
        if batch.lower() == "true":  # the tag only says that some batch runs
            batch = f"{batch}~{len(windows) + 1}" if windows else batch
        if batch in windows and batch != latest:
            raise InputError(
                t"{archive.source}: the tag {tag!r} goes back to batch {batch!r} after {latest!r}; "
                t"say {Option('batch', NO_COLUMN)} if it is a measurement, or else give each batch its own id"
            )
        windows[batch] = Window(windows[batch].start if batch in windows else start, end - JUST_BEFORE)
        latest = batch
    return windows


def _on_the_logs_clock(times: BatchTimes, archive: Archive, day_first: bool) -> tuple[np.ndarray, np.ndarray]:
    starts, ends, zone = times.start[day_first], times.end[day_first], archive.options.time_zone
    if times.timestamps != archive.layout.clock.timestamps:
        raise InputError(f"{times.source}: its times and the log's must both be timestamps, or both numbers")
    if times.zoned == archive.zoned:
        return starts, ends
    if not zone:
        raise InputError(
            t"{times.source}: only one of it and the log has a zone; "
            t"give the other's, as in {Option('time_zone', 'UTC', example=True)}"
        )
    convert = to_local if times.zoned else to_utc
    return convert(starts, zone), convert(ends, zone)


def _changes(tag: str, archive: Archive, day_first: bool) -> list[tuple[float, str]]:
    """Each time at which the tag took another id, with that id."""
    names = list(archive.tally.names)
    is_id = np.array([*map(_is_id, names), False])
    time, codes = [np.empty(0)], [np.empty(0, np.int64)]
    for block in (block for block in archive.blocks if "name" in block.codes):
        rows = (block.codes["tag"][:] == archive.tally.tags[tag]) & is_id[block.codes["name"][:]]
        time.append(block.time[day_first][rows])
        codes.append(block.codes["name"][rows])
    when, which = np.concatenate(time), np.concatenate(codes)
    order = np.argsort(when, kind="stable")
    changes = order[np.flatnonzero(np.diff(which[order], prepend=NONE))]
    return [(when[n], names[which[n]]) for n in changes]


def _is_id(name: str) -> bool:
    """A lost connection starts no batch and ends none."""
    return not name or any(map(str.isdigit, name)) or not NO_READING.fullmatch(name)


class DateOrder(NamedTuple):
    day_first: bool
    assumed: bool = False  # the dates allow the other too, which gives the same elapsed times
    settled: bool = False  # the dates rule the other out


def settle_date_order(archive: Archive, cut: Callable[[bool], Cut]) -> DateOrder:
    """`cut` gives the batches that follow from taking the day first, or the month."""
    columns = [block.time for block in archive.blocks]
    if archive.batch_times:
        columns += [archive.batch_times.start, archive.batch_times.end]
    if not (possible := {True, False}.intersection(*columns)):
        raise InputError(f"{archive.source}: some dates have the day first, and some the month")
    if len(possible) == 1 or all(map(_agree, columns)):
        return DateOrder(possible.pop(), settled=not possible)
    if (remembered := archive.options.day_first) is not None:
        return DateOrder(remembered)
    try:
        starts = _starts_if_alike(cut(True), cut(False))
    except Revision:
        raise
    except InputError:
        starts = None
    if not starts:
        raise InputError(
            t"{archive.source}: day and month cannot be told apart, and it matters; "
            t"say {Option('day_first', True)} or {Option('day_first', False)}"
        )
    day_first, month_first = np.ptp(starts, axis=0)
    return DateOrder(bool(day_first <= month_first), assumed=True)  # batches tend to lie close together


def _agree(orders: Orders) -> bool:
    return orders[True] is orders[False] or np.array_equal(orders[True][:], orders[False][:], equal_nan=True)


def _starts_if_alike(one: Cut, other: Cut) -> list[tuple[float, float]] | None:
    """Each batch's start in both cuts, if they differ in nothing else."""
    if one.pieces.keys() != other.pieces.keys():
        return None
    starts = []
    for batch, pieces in one.pieces.items():
        a, b = pieces.time(), other.pieces[batch].time()
        if len(a) != len(b) or np.ptp(a - b) > 1e-3:
            return None
        starts.append((a[0], b[0]))
    return starts
