"""One batch's rows as samples in time order."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data import limits
from phasewatch.data.holding import SLACK, hold, sample_times

_ROUND_PERIODS = np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400.0])


class Rows(NamedTuple):
    time: Floats
    values: Floats  # (rows, tags), or (rows, 1) with a row per reading
    step: Floats  # a code, or NaN

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.time[rows], self.values[rows], self.step[rows])


def in_order(rows: Rows, table: Ints, by_name: list[int], step_order: Floats, counts: Counter[str]) -> Rows:
    """Sort by time, and ties by content: by step, then by the columns `by_name`. Drop exact duplicates.

    Rows of one time from different tables are joined if no tag disagrees: each may have some tags.
    """
    if (np.diff(rows.time) > 0).all():
        return rows
    order = np.argsort(rows.time, kind="stable")
    ties = np.diff(rows.time[order]) == 0
    if not ties.any():
        return rows.take(order)
    tied = np.append(ties, False) | np.append(False, ties)
    some = rows.take(order[tied])
    step = step_order[np.nan_to_num(some.step, nan=-1).astype(int)]
    order[tied] = order[tied][np.lexsort((*some.values[:, by_name[::-1]].T, step, some.time))]
    rows, table = rows.take(order), table[order]
    cells = np.column_stack([rows.values, rows.step])
    later = np.flatnonzero(ties) + 1
    a, b = cells[later - 1], cells[later]
    same = ((a == b) | (np.isnan(a) & np.isnan(b))).all(axis=1)
    apart = table[later - 1] != table[later]
    joins = apart & ((a == b) | np.isnan(a) | np.isnan(b)).all(axis=1)
    counts["exact duplicate"] += int(same.sum())
    counts["clash"] += int((apart & ~joins).sum())
    starts = np.delete(np.arange(len(cells)), later[same | joins])
    cells = np.fmax.reduceat(cells, starts, axis=0)
    return Rows(rows.time[starts], np.ascontiguousarray(cells[:, :-1]), cells[:, -1])


def from_readings(
    rows: Rows,
    column: Ints,
    width: int,
    window: tuple[float, float] | None,
    period: float | None,
    timestamps: bool,
    counts: Counter[str],
    place: str,
) -> Rows:
    """Hold each tag's readings. `column` places a reading among the `width` tags, or is -1."""
    inside = rows.time >= window[0] - SLACK if window else np.ones(len(column), bool)
    measured = inside & (column >= 0)
    if not measured.any():
        return Rows(np.empty(0), np.empty((0, width)), np.empty(0))
    at, scans = _sample_times(rows.time[measured], column[measured], window, period, timestamps, place)
    order = np.lexsort((rows.time, column))
    bounds = np.searchsorted(column[order], np.arange(width + 1))
    series = [order[low:high] for low, high in pairwise(bounds)]
    repeats = np.ones(len(at), np.int64)
    if scans:  # a whole scan may repeat a stamp, as a row of a wide table may
        seen = [
            np.searchsorted(rows.time[own], at, "right") - np.searchsorted(rows.time[own], at)
            for own in series
            if len(own)
        ]
        repeats = np.maximum(np.min(seen, axis=0), 1)
    limits.require_within(repeats.sum() * width, limits.BATCH_CELLS, "cells in one batch", place)
    time, turn = (
        np.repeat(at, repeats),
        np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats),
    )
    twice = np.repeat(repeats > 1, repeats)
    values = np.empty((len(time), width))
    for n, own in enumerate(series):
        times, readings = rows.time[own], rows.values[own, 0]
        settled = np.lexsort(
            (np.nan_to_num(readings, nan=-np.inf), times)
        )  # of two at one time, the greater stands
        values[:, n] = hold(times, readings[settled], time)
        if len(own) and twice.any():
            values[twice, n] = readings[np.searchsorted(times, time[twice]) + turn[twice]]
        counts["repeated reading"] += max(0, int((np.diff(times) == 0).sum() - (repeats - 1).sum()))
    given = np.flatnonzero(~np.isnan(rows.step))
    given = given[np.lexsort((rows.step[given], rows.time[given]))]
    return Rows(time, values, hold(rows.time[given], rows.step[given], time))


def _sample_times(
    time: Floats,
    column: Ints,
    window: tuple[float, float] | None,
    period: float | None,
    timestamps: bool,
    place: str,
) -> tuple[Floats, bool]:
    """When to sample, and whether these are the readings' own times."""
    stamps, sharing = np.unique(time, return_counts=True)
    per_tag = np.bincount(column)
    start, end = window or (stamps[0], stamps[-1])
    if period is None:
        gaps = np.diff(stamps)
        if 2 * sharing[sharing > 1].sum() >= len(time) or per_tag.max() >= 0.75 * len(
            stamps
        ):  # the tags share a clock
            scanned = (per_tag >= len(stamps)).sum() >= min(2, np.count_nonzero(per_tag))
            if scanned or not len(gaps):
                return stamps, True
            period = float(f"{gaps.min():.6g}")
            beats = (stamps - stamps[0]) / period
            if np.abs(beats - np.rint(beats)).max() > 1e-3 or beats[-1] > 50 * len(stamps):
                return stamps, True
            # Beats at which nothing changed, and so nothing was reported, are samples too.
            before = int((stamps[0] - start + SLACK) // period)
            count = before + round(beats[-1]) + int((end - stamps[-1] + SLACK) // period) + 1
            limits.require_within(count, limits.SAMPLES, "samples in one batch", place)
            at = stamps[0] + period * (np.arange(count) - before)
            at[np.rint(beats).astype(int) + before] = stamps
            return at, False
        own = np.diff(np.unique(time[column == per_tag.argmax()]))
        usual = float(np.median(own if len(own) else gaps))
        period = float(f"{usual:.2g}")
        if timestamps and usual >= 1:
            period = _ROUND_PERIODS[np.abs(np.log(_ROUND_PERIODS / usual)).argmin()]
    limits.require_within((end - start) / period, limits.SAMPLES, "samples in one batch", place)
    return sample_times(start, end, period), False
