"""Cutting a continuous log into batches."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.blocks import NONE, Block, Span
from phasewatch.data.layout import Columns
from phasewatch.data.options import ReadOptions
from phasewatch.data.table import Table, as_text
from phasewatch.data.times import Orders, as_times, kind_of
from phasewatch.errors import InputError

Windows = dict[str, tuple[float, float]]  # each batch's first and last time


class BatchTimes(NamedTuple):
    source: str
    ids: list[str | None]
    start: Orders
    end: Orders
    timestamps: bool
    zoned: bool

    def windows(self, day_first: bool) -> Windows:
        rows = {
            (start, batch, np.inf if np.isnan(end) else end)
            for batch, start, end in zip(self.ids, self.start[day_first], self.end[day_first], strict=True)
            if batch is not None and not np.isnan(start)
        }
        starts = np.array([*sorted({start for start, _, _ in rows}), np.inf])
        windows: Windows = {}
        for start, batch, end in sorted(rows):
            if end < start or batch in windows:
                raise InputError(
                    f"{self.source}: batch {batch!r} "
                    f"{'ends before it starts' if end < start else 'is listed twice'}"
                )
            following = starts[np.searchsorted(starts, start, side="right")]
            # A batch with no end runs until the next. A sample at a shared boundary is the later batch's.
            windows[batch] = (start, following - 1e-4 if end in (np.inf, following) else end)
        return windows


def batch_times_in(table: Table, options: ReadOptions, asked: bool) -> BatchTimes | None:
    """The table as batch times, if that is what it is."""
    columns = Columns(table)
    columns.take("batch", columns.named(options.batch) if options.batch else [])
    columns.guess("batch")
    for role in ("start", "end"):
        columns.guess(role, lambda n: kind_of(table.head[n], False) or not table.head[n])
    if asked:
        columns.take("batch", columns.free)
    roles = columns.roles
    kind = kind_of(table.head[roles["start"]], False) if "start" in roles else None
    if (
        kind is None
        or "batch" not in roles
        or not (asked or ("end" in roles and not columns.candidates("time")))
    ):
        if asked:
            raise InputError(f"{table.source}: batch times need the columns batch, start and end")
        return None
    chunk = table.whole()
    ids = as_text(chunk.cells[roles["batch"]])
    start, end = (
        as_times(table, chunk, roles.get(role, roles["start"]), kind, options.decimal, options.day_first)
        for role in ("start", "end")
    )
    for role, times in (("start", start), ("end", end)):
        cells = as_text(chunk.cells[roles.get(role, roles["start"])])
        for n in np.flatnonzero(np.isnan(next(iter(times.orders.values())))).tolist():
            if ids[n] and any(map(str.isdigit, cells[n] or "")):
                raise InputError(f"{table.source}, row {chunk.first_row + n}: {cells[n]!r} is not a time")
    ends = end.orders if "end" in roles else {order: times * np.nan for order, times in start.orders.items()}
    return BatchTimes(
        table.source, ids.to_list(), start.orders, ends, kind in ("stamp", "serial"), start.zoned
    )


def batch_times_of_tag(blocks: list[Block], names: list[str], day_first: bool) -> Windows:
    """A batch lasts while the batch tag holds its id."""
    time = np.concatenate(
        [block.time[day_first][block.codes["batch"][:] != NONE] for block in blocks if "batch" in block.codes]
    )
    codes = np.concatenate(
        [block.codes["batch"][block.codes["batch"][:] != NONE] for block in blocks if "batch" in block.codes]
    )
    order = np.lexsort((codes, time))
    changes = order[np.flatnonzero(np.diff(codes[order], prepend=NONE))]
    runs = zip(codes[changes], time[changes], [*time[changes[1:]], np.inf], strict=False)
    windows: Windows = {}
    for code, start, end in runs:
        if (batch := names[code]).lower() not in ("0", "idle", "none", "-"):
            windows[batch] = (windows.get(batch, (start,))[0], end - 1e-4)
    return windows


def cut(block: Block, windows: Windows, day_first: bool) -> Block:
    """With a row per reading, a batch also gets each tag's last reading before it."""
    time: Floats = block.time[day_first][:]
    order = np.argsort(time, kind="stable")
    starts, ends = np.array(list(windows.values())).reshape(-1, 2).T
    first, last = (
        np.searchsorted(time[order], starts - 1e-6),
        np.searchsorted(time[order], ends + 1e-6, side="right"),
    )
    earlier = np.empty((len(windows), 0), np.int64)
    if "tag" in block.codes:
        tag = block.codes["tag"][order]
        by_tag = np.split(np.argsort(tag, kind="stable"), np.flatnonzero(np.diff(np.sort(tag))) + 1)
        earlier = np.stack(
            [np.append(order[own], NONE)[np.searchsorted(own, first) - 1] for own in by_tag], axis=1
        )
    spans: dict[str, Span] = {}
    for batch, low, high, held in zip(windows, first, last, earlier, strict=True):
        if len(rows := np.concatenate([held[held != NONE], np.sort(order[low:high])])):
            spans[batch] = rows
    return replace(block, spans=spans)
