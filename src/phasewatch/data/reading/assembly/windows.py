"""When each batch of a continuous log ran: by a table of batch times, or by a tag that holds its id."""

import numpy as np

from phasewatch.data.reading.assembly.pieces import Window
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.blocks.codes import NONE
from phasewatch.data.reading.lists.batch_times import BatchTimes
from phasewatch.data.reading.parsing.notation import NO_READING
from phasewatch.data.reading.parsing.seconds import to_local, to_utc
from phasewatch.errors import InputError

Windows = dict[str, Window]

JUST_BEFORE = 1e-4  # a sample at a shared boundary is the later batch's
_IDLE = ("", "0", "idle", "none", "-")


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
        if batch.lower() in _IDLE:
            continue
        if batch in windows and batch != latest:
            raise InputError(
                f"{archive.source}: the tag {tag!r} goes back to batch {batch!r} after {latest!r}; "
                "cut the log with --batch-times, or say --batch-column none if it is a measurement"
            )
        windows[batch] = Window(windows[batch].start if batch in windows else start, end - JUST_BEFORE)
        latest = batch
    return windows


def _on_the_logs_clock(times: BatchTimes, archive: Archive, day_first: bool) -> tuple[np.ndarray, np.ndarray]:
    starts, ends, zone = times.start[day_first], times.end[day_first], archive.options.time_zone
    if times.timestamps != archive.layout.timestamps:
        raise InputError(f"{times.source}: its times and the log's must both be timestamps, or both numbers")
    if times.zoned == archive.zoned:
        return starts, ends
    if not zone:
        raise InputError(
            f"{times.source}: only one of it and the log has a zone; give the other's with --time-zone"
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
    return name.lower() in _IDLE or any(map(str.isdigit, name)) or not NO_READING.fullmatch(name)
