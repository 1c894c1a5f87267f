"""Whether the day or the month comes first."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from phasewatch.data.reading.assembly.cutting import Cut
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.parsing.seconds import Orders
from phasewatch.errors import InputError


class DateOrder(NamedTuple):
    day_first: bool
    assumed: bool = False  # the dates allow the other too, which gives the same elapsed times


def settle_date_order(archive: Archive, cut: Callable[[bool], Cut]) -> DateOrder:
    """`cut` gives the batches that follow from taking the day first, or the month."""
    columns = [block.time for block in archive.blocks]
    if archive.batch_times:
        columns += [archive.batch_times.start, archive.batch_times.end]
    if not (possible := {True, False}.intersection(*columns)):
        raise InputError(f"{archive.source}: some dates have the day first, and some the month")
    if len(possible) == 1 or all(map(_agree, columns)):
        return DateOrder(possible.pop())
    try:
        starts = _starts_if_alike(cut(True), cut(False))
    except InputError:
        starts = None
    if not starts:
        raise InputError(
            f"{archive.source}: day and month cannot be told apart, and it matters; "
            "say --day-first or --month-first"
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
