"""One batch's rows in time order, whatever order they came in."""

from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.reading.assembly.pieces import Rows
from phasewatch.data.reading.blocks.block import NONE


class Ordered(NamedTuple):
    rows: Rows
    duplicates: int = 0  # that were dropped
    clashes: int = 0  # rows that another table has too, with other values


def in_order(rows: Rows, table: Ints, columns: list[int], step_ranks: Ints) -> Ordered:
    """Sort by time, and ties by content: by step, then by `columns` in turn. Drop exact duplicates.

    Rows of one time from different tables are joined if no tag disagrees: each may have some tags.
    """
    order = np.argsort(rows.time, kind="stable")
    ties = np.diff(rows.time[order]) == 0
    if not ties.any():
        return Ordered(rows.take(order))
    tied = np.append(ties, False) | np.append(False, ties)
    some = rows.take(order[tied])
    order[tied] = order[tied][
        np.lexsort((*some.values[:, columns[::-1]].T, step_ranks[some.step], some.time))
    ]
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
