"""One batch's samples from its rows per reading, by the rule in `holding`."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.holding import hold
from phasewatch.data.reading import limits
from phasewatch.data.reading.assembly.pieces import Rows
from phasewatch.data.reading.assembly.schedule import Schedule
from phasewatch.data.reading.blocks.codes import NONE


class _Series(NamedTuple):
    """One tag's readings, in time order."""

    time: Floats
    values: Floats


def sampled(rows: Rows, column: Ints, width: int, schedule: Schedule, place: str) -> tuple[Rows, int]:
    """The samples, and how many readings were lost to another of the same tag and time.

    `column` places each reading among the `width` tags, or is NONE.
    """
    series = _by_tag(rows, column, width)
    ties = [int(np.count_nonzero(each.time[1:] == each.time[:-1])) for each in series]
    repeats = np.ones(len(schedule.times), np.int64)
    if schedule.scans and any(ties):
        repeats = _whole_scans(series, schedule.times)
    limits.require_within(repeats.sum() * width, limits.BATCH_CELLS, "cells in one batch", place)
    time = np.repeat(schedule.times, repeats)
    repeated = np.flatnonzero(np.repeat(repeats > 1, repeats))
    turn = repeated - np.searchsorted(time, time[repeated])  # which scan of its time each of those is
    values = np.empty((len(time), width))
    for n, each in enumerate(series):
        values[:, n] = hold(each.time, _greatest_last(each) if ties[n] else each.values, time)
        if len(repeated) and len(each.time):
            values[repeated, n] = each.values[np.searchsorted(each.time, time[repeated]) + turn]
    extra_scans = len(time) - len(schedule.times)
    return Rows(time, values, _held_steps(rows, time)), sum(max(0, count - extra_scans) for count in ties)


def _by_tag(rows: Rows, column: Ints, width: int) -> list[_Series]:
    by_time = np.argsort(rows.time, kind="stable")
    order = by_time[np.argsort(column[by_time].astype(np.int16), kind="stable")]  # 16 bits sort in one pass
    time, values = rows.time[order], rows.values[order, 0]
    bounds = np.searchsorted(column[order], np.arange(width + 1)).tolist()
    return [_Series(time[low:high], values[low:high]) for low, high in pairwise(bounds)]


def _whole_scans(series: list[_Series], times: Floats) -> Ints:
    """How often every tag was read at each time. A scan may repeat a stamp, as a row of a wide table may."""
    counts = [
        np.searchsorted(each.time, times, "right") - np.searchsorted(each.time, times)
        for each in series
        if len(each.time)
    ]
    return np.maximum(np.min(counts, axis=0), 1)


def _greatest_last(series: _Series) -> Floats:
    """Of two readings at one time the greater stands, so that their order does not matter."""
    return series.values[np.lexsort((np.nan_to_num(series.values, nan=-np.inf), series.time))]


def _held_steps(rows: Rows, times: Floats) -> Ints:
    given = np.flatnonzero(rows.step != NONE)
    given = given[np.lexsort((rows.step[given], rows.time[given]))]
    held = hold(rows.time[given], rows.step[given].astype(float), times)
    return np.nan_to_num(held, nan=NONE).astype(np.int64)
