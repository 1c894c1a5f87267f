"""Fewer points for long batches, without losing a peak."""

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints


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
