"""One batch's rows: wherever in the archive they lie, and then in time order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.reading.blocks.block import NONE, Block, Span, length


class Window(NamedTuple):
    """A batch's first and last time in a continuous log."""

    start: float
    end: float


@dataclass(slots=True)
class Pieces:
    """In the files' order. With a row per reading, they may include readings held from before the window."""

    parts: list[tuple[Block, Span]]
    day_first: bool
    window: Window | None = None

    def __iter__(self) -> Iterator[tuple[Block, Span]]:
        return iter(self.parts)

    @property
    def rows(self) -> int:
        return sum(length(span) for _, span in self.parts)

    def time(self) -> Floats:
        return joined([block.time[self.day_first][span] for block, span in self.parts])

    def codes(self, key: str) -> Ints:
        return joined(
            [
                block.codes[key][span] if key in block.codes else np.full(length(span), NONE)
                for block, span in self.parts
            ]
        )

    def tables(self) -> Ints:
        """The number of each row's table."""
        return joined([np.full(length(span), block.table) for block, span in self.parts])


class Rows(NamedTuple):
    time: Floats
    values: Floats  # (rows, tags), or (rows, 1) with a row per reading
    step: Ints  # a code, or NONE

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(self.time[rows], self.values[rows], self.step[rows])


def joined(arrays: list[np.ndarray]) -> np.ndarray:
    """A single array is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


class Ordered(NamedTuple):
    rows: Rows
    duplicates: int = 0  # that were dropped
    clashes: int = 0  # rows that another table has too, with other values


def time_direction(time: Floats, series: Ints | None = None) -> int:
    """1 if the rows of each series nearly all run forwards, -1 if newest first, and 0 if in no order."""
    if series is not None:
        order = np.argsort(series, kind="stable")
        steps = np.diff(time[order])[np.diff(series[order]) == 0]
    else:
        steps = np.diff(time)
    forward, back = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return 1 if 5 * back <= forward else -1 if 5 * forward <= back else 0


def in_order(rows: Rows, table: Ints, columns: list[int], step_ranks: Ints) -> Ordered:
    """Sort by time, and drop exact duplicates. Rows of one time keep their order if the rest has one.

    Otherwise they are sorted by content: by step, then by `columns` in turn. Rows of one time from different
    tables are joined if no tag disagrees: each may have some tags.
    """
    if (direction := time_direction(rows.time, table)) < 0:
        rows, table = rows.take(np.arange(len(table))[::-1]), table[::-1]
    order = np.argsort(rows.time, kind="stable")
    ties = np.diff(rows.time[order]) == 0
    if not ties.any():
        return Ordered(rows.take(order))
    tied = np.append(ties, False) | np.append(False, ties)
    some = rows.take(order[tied])
    keys = [*some.values[:, columns[::-1]].T, step_ranks[some.step]]
    if direction:  # by each row's turn at its time, which brings the copies in overlapping exports together
        row = np.arange(len(table))
        first = (np.diff(rows.time, prepend=np.nan) != 0) | (np.diff(table, prepend=NONE) != 0)
        keys = [(row - np.maximum.accumulate(row * first))[order[tied]]]
    order[tied] = order[tied][np.lexsort((*keys, some.time))]
    rows, table = rows.take(order), table[order]

    cells = np.column_stack([rows.values, np.where(rows.step == NONE, np.nan, rows.step)])
    later = np.flatnonzero(ties) + 1
    same, compatible = _compare(cells[later - 1], cells[later])
    apart = table[later - 1] != table[later]
    starts = np.delete(np.arange(len(cells)), later[same | (apart & compatible)])
    merged = Rows(
        rows.time[starts], np.fmax.reduceat(rows.values, starts), np.maximum.reduceat(rows.step, starts)
    )
    return Ordered(merged, int(same.sum()), int((apart & ~compatible).sum()))


def _compare(a: Floats, b: Floats) -> tuple[Flags, Flags]:
    """For each pair of rows: whether they are the same, and whether they are wherever both have a value."""
    equal = a == b
    same = equal | (np.isnan(a) & np.isnan(b))
    compatible = equal | np.isnan(a) | np.isnan(b)
    return same.all(axis=1), compatible.all(axis=1)
