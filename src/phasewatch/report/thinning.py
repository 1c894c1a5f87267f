"""Fewer points for long batches, without losing a peak or bridging a gap."""

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints

GAP = 4.5  # usual intervals
MOST_GAPS = 200
BREAK = -1  # in place of a row, where a line must not be joined


def telling_rows(series: Floats, most: int) -> Ints:
    """About `most` rows: the first, the last, and the lowest and highest of each stretch between."""
    if len(series) <= most:
        return np.arange(len(series))
    stretches = _stretches(series, most // 2)
    starts = np.arange(len(stretches)) * stretches.shape[1]
    missing = np.isnan(stretches)
    lowest = np.where(missing, np.inf, stretches).argmin(axis=1)
    highest = np.where(missing, -np.inf, stretches).argmax(axis=1)
    return np.unique(np.r_[0, starts + lowest, starts + highest, len(series) - 1])


def gaps(time: Floats) -> Ints:
    """The rows after which no sample came for far longer than is usual there; of many, the longest."""
    later = np.flatnonzero(np.diff(time) > 0)
    steps = time[later + 1] - time[later]
    if len(steps) < 3:
        return later[:0]
    long = np.flatnonzero(steps > GAP * np.quantile(steps, 0.1))
    around = np.pad(steps, 4, "reflect")[long[:, None] + np.arange(9)]
    # A stage that is sampled slowly is no gap, and nor is the first step into it.
    long = long[
        steps[long] > GAP * np.maximum(np.median(around[:, :4], axis=1), np.median(around[:, 5:], axis=1))
    ]
    return np.sort(later[long[np.argsort(-steps[long])[:MOST_GAPS]]])


def line_rows(series: Floats, most: int, gaps: Ints) -> Ints:
    """The `telling_rows`, with both ends of each gap and a BREAK between them."""
    rows = np.union1d(telling_rows(series, most), np.r_[gaps, gaps + 1])
    return np.insert(rows, rows.searchsorted(gaps + 1), BREAK)


def picked(series: Floats, rows: Ints) -> Floats:
    """With no number at each BREAK."""
    return np.where(rows == BREAK, np.nan, series[rows])


def extremes(table: Floats, most: int) -> tuple[Ints, Floats]:
    """The first row of each of at most `most` stretches, and each column's value furthest from 0 there."""
    stretches = np.nan_to_num(_stretches(table, most))
    furthest = np.abs(stretches).argmax(axis=1, keepdims=True)
    return np.arange(len(stretches)) * stretches.shape[1], np.take_along_axis(stretches, furthest, 1)[:, 0]


def spells(flags: Flags) -> Ints:
    """(spells, 2): the first row of each unbroken stretch of true flags, and the row after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def telling_alarms(alarm: Flags, score: Floats) -> Ints:
    """The spells of the first alarm, the highest and the last, each once."""
    alarms = spells(alarm)
    if not len(alarms):
        return alarms
    highest = np.fmax.reduceat(score, alarms[:, 0]).argmax()
    return alarms[np.unique([0, highest, len(alarms) - 1])]


def _stretches(table: Floats, most: int) -> Floats:
    length = -(-len(table) // most)
    padding = np.full((-len(table) % length, *table.shape[1:]), np.nan)
    return np.concatenate([table, padding]).reshape(-1, length, *table.shape[1:])
