"""One batch's samples from its rows per reading: when they fall, and what `holding` gives for them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.holding import SLACK, hold, sample_times
from phasewatch.data.reading import limits
from phasewatch.data.reading.assembly.pieces import Rows, Window, time_direction
from phasewatch.data.reading.blocks.block import NONE

_ROUND_PERIODS = np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400.0])
MOST_BEATS = 50  # of a clock, for each one at which something was reported


class Schedule(NamedTuple):
    times: Floats
    scans: bool = False  # the times are the readings' own


def schedule(
    time: Floats, column: Ints, window: Window | None, period: float | None, timestamps: bool, place: str
) -> Schedule:
    """`time` and `column` are those of the batch's readings. `place` names it in messages."""
    stamps, sharing = np.unique(time, return_counts=True)
    window = window or Window(stamps[0], stamps[-1])
    if period is None:
        per_tag = np.bincount(column)
        mostly_together = 2 * sharing[sharing > 1].sum() >= len(time)
        if mostly_together or per_tag.max() >= 0.75 * len(stamps):  # the tags share a clock
            scanned = (per_tag >= len(stamps)).sum() >= min(2, int(np.count_nonzero(per_tag)))
            beats = None if scanned or len(stamps) == 1 else _beats(stamps, window, place)
            return Schedule(stamps, scans=True) if beats is None else Schedule(beats)
        busiest = np.unique(time[column == per_tag.argmax()])
        if (rounds := _rounds(stamps, busiest, per_tag)) is not None:
            return Schedule(rounds)
        period = _rounded(float(np.median(np.diff(busiest if len(busiest) > 1 else stamps))), timestamps)
    limits.require_within((window.end - window.start) / period, limits.SAMPLES, "samples in one batch", place)
    return Schedule(sample_times(window.start, window.end, period))


def _rounds(stamps: Floats, busiest: Floats, per_tag: Ints) -> Floats | None:
    """The end of each round, if the tags are read one after the other and then there is a pause."""
    if len(busiest) < 3:
        return None
    ends = stamps[np.append(np.diff(stamps) > np.median(np.diff(busiest)) / 2, True)]
    return ends if len(ends) == len(busiest) and np.median(per_tag[per_tag > 0]) > 0.9 * len(ends) else None


def _beats(stamps: Floats, window: Window, place: str) -> Floats | None:
    """Every beat of the regular clock that the stamps lie on, if any: at the others, nothing changed."""
    period = float(f"{np.diff(stamps).min():.6g}")
    beats = (stamps - stamps[0]) / period
    if np.abs(beats - np.rint(beats)).max() > 1e-3 or beats[-1] > MOST_BEATS * len(stamps):
        return None
    before = int((stamps[0] - window.start + SLACK) // period)
    after = int((window.end - stamps[-1] + SLACK) // period)
    count = before + round(beats[-1]) + after + 1
    limits.require_within(count, limits.SAMPLES, "samples in one batch", place)
    times = stamps[0] + period * (np.arange(count) - before)
    times[np.rint(beats).astype(int) + before] = stamps
    return times


def _rounded(period: float, timestamps: bool) -> float:
    if timestamps and period >= 1:
        return _ROUND_PERIODS[np.abs(np.log(_ROUND_PERIODS / period)).argmin()]
    return float(f"{period:.2g}")


class _Series(NamedTuple):
    """One tag's readings, in time order."""

    time: Floats
    values: Floats


def sampled(rows: Rows, column: Ints, width: int, schedule: Schedule, place: str) -> tuple[Rows, int]:
    """The samples, and how many readings were lost to another of the same tag and time.

    `column` places each reading among the `width` tags, or is NONE.
    """
    direction = time_direction(rows.time, column.astype(np.int16)) if (np.diff(rows.time) < 0).any() else 1
    if direction < 0:
        rows, column = rows.take(np.arange(len(column))[::-1]), column[::-1]
    series = _by_tag(rows, column, width)
    ties = [int(np.count_nonzero(each.time[1:] == each.time[:-1])) for each in series]
    repeats = np.ones(len(schedule.times), np.int64)
    if schedule.scans and any(ties):
        repeats = _whole_scans(series, schedule.times)
    limits.require_within(int(repeats.sum()) * width, limits.BATCH_CELLS, "cells in one batch", place)
    time = np.repeat(schedule.times, repeats)
    repeated = np.flatnonzero(np.repeat(repeats > 1, repeats))
    turn = repeated - np.searchsorted(time, time[repeated])  # which scan of its time each of those is
    values = np.empty((len(time), width))
    for n, each in enumerate(series):
        values[:, n] = hold(
            each.time, _greatest_last(each) if ties[n] and not direction else each.values, time
        )
        if len(repeated) and len(each.time):
            values[repeated, n] = each.values[np.searchsorted(each.time, time[repeated]) + turn]
    extra_scans = len(time) - len(schedule.times)
    lost = sum(max(0, count - extra_scans) for count in ties)
    return Rows(time, values, _held_steps(rows, time, bool(direction))), lost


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
    """Of two readings at one time the later row stands; but among rows in no order, the greater."""
    return series.values[np.lexsort((np.nan_to_num(series.values, nan=-np.inf), series.time))]


def _held_steps(rows: Rows, times: Floats, ordered: bool) -> Ints:
    given = np.flatnonzero(rows.step != NONE)
    given = given[np.lexsort((given if ordered else rows.step[given], rows.time[given]))]
    held = hold(rows.time[given], rows.step[given].astype(float), times)
    return np.nan_to_num(held, nan=NONE).astype(np.int64)
