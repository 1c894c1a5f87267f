"""Which rows belong to which batch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.holding import SLACK
from phasewatch.data.reading.assembly.pieces import Pieces, Window
from phasewatch.data.reading.assembly.windows import Windows, listed_windows, tagged_windows
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.blocks.block import Block, Span
from phasewatch.data.reading.blocks.codes import NONE


class Cut(NamedTuple):
    pieces: dict[str, Pieces]  # of the batches that have rows
    windows: Windows  # empty unless a continuous log was cut
    rows_outside: int = 0


def cut_into_batches(archive: Archive, batch_tag: str | None, day_first: bool) -> Cut:
    blocks = archive.blocks
    if not (windows := _windows(archive, batch_tag, day_first)):
        return Cut(_gathered(blocks, [block.spans for block in blocks], day_first), windows)
    spans = [dict(_within(block.time[day_first][:], windows)) for block in blocks]
    if archive.layout.by_reading:
        for batch, number, rows in _carried_in(archive, windows, day_first):
            spans[number][batch] = np.concatenate([rows, spans[number].get(batch, rows[:0])])
    pieces = _gathered(blocks, spans, day_first)
    last = max(block.time[day_first][:].max() for block in blocks)
    for batch, own in pieces.items():
        own.window = Window(windows[batch].start, min(windows[batch].end, last))
    return Cut(pieces, windows, sum(map(_left_out, blocks, spans)))


def _windows(archive: Archive, batch_tag: str | None, day_first: bool) -> Windows:
    asked = archive.options.batch_times is not None
    if archive.batch_times and (asked or "batch" not in archive.columns):
        return listed_windows(archive.batch_times, archive, day_first)
    return tagged_windows(batch_tag, archive, day_first) if batch_tag else {}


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


def _carried_in(archive: Archive, windows: Windows, day_first: bool) -> Iterator[tuple[str, int, Ints]]:
    """Each tag's last reading before each batch, as the batch, a block's number and rows of that block."""
    starts = np.array([window.start for window in windows.values()]) - SLACK
    shape = (len(archive.tally.tags), len(starts))
    latest, numbers, rows = np.full(shape, -np.inf), np.full(shape, NONE), np.full(shape, NONE)
    for number, block in enumerate(archive.blocks):
        time = block.time[day_first][:]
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
