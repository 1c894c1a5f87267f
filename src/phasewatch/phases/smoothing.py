"""Smoothing tables of (cells, tags) along the batch, without blurring what is really there."""

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.compiled import kernel

EVENT_REACH = 2  # cells on either side that share their variance, as events come early or late
SIGNIFICANT = 2.0  # times its sampling variance that a detail must exceed to be kept at all
FARTHEST = 2.5  # standard errors by which smoothing may move an estimate
STANDS_OUT = 5.0  # a single cell counts for this many times less than its neighbourhood


def smooth(table: Floats, reach: int) -> Floats:
    """The mean of each cell and of those within `reach` of it."""
    smoothed = np.empty(table.shape)
    _smooth(np.ascontiguousarray(table, float), reach, np.zeros(table.shape[1]), smoothed)
    return smoothed


@kernel
def _smooth(table: Floats, reach: int, total: Floats, smoothed: Floats) -> None:
    cells, tags = table.shape
    low = high = 0
    for cell in range(cells):
        if reach <= EVENT_REACH:  # summed afresh, as variances differ by too much to be taken off again
            low = high = max(cell - reach, 0)
            for tag in range(tags):
                total[tag] = 0.0
        while high <= min(cell + reach, cells - 1):
            for tag in range(tags):
                total[tag] += table[high, tag]
            high += 1
        while low < cell - reach:
            for tag in range(tags):
                total[tag] -= table[low, tag]
            low += 1
        for tag in range(tags):
            smoothed[cell, tag] = total[tag] / (high - low)


def widest(table: Floats, reach: int) -> Floats:
    """The largest of each cell and of those within `reach` of it."""
    result, covered = table.copy(), 0
    while covered < reach:
        shift = min(covered + 1, reach - covered)
        before = result.copy()
        np.maximum(result[shift:], before[:-shift], out=result[shift:])
        np.maximum(result[:-shift], before[shift:], out=result[:-shift])
        covered += shift
    return result


def fill_gaps(total: Floats, count: Floats) -> Floats:
    """Averages by cell, interpolated across cells with no readings."""
    seen = count > 0
    if seen.all():
        return total / count
    average, cells = total / np.where(seen, count, 1), np.arange(len(total))
    for tag in np.flatnonzero(seen.any(axis=0) & ~seen.all(axis=0)):
        average[:, tag] = np.interp(cells, cells[seen[:, tag]], average[seen[:, tag], tag])
    return average


def local_variance(squares: Floats, freedom: Floats) -> Floats:
    """Variance by cell. Neighbours may widen a cell, but never narrow it."""
    shared = fill_gaps(smooth(squares, EVENT_REACH), smooth(freedom, EVENT_REACH))
    return np.maximum(shared, squares / np.maximum(freedom, 1))


def steady_variance(variance: Floats, batches: Floats) -> Floats:
    """A variance without the ups and downs that so few batches would show by chance."""
    logs, noise = np.log(variance), 2 / np.maximum(batches, 2)
    steady = logs
    for share in (0.03, 0.1, 0.3):
        steady = _denoised(steady, noise, max(1, int(share * len(logs))))
    return np.exp(_near(steady, logs, np.sqrt(noise)))


def steady_mean(mean: Floats, error: Floats, standard_error: Floats) -> Floats:
    """A mean without the wiggles that `error` shows, which is one draw of the mean's own error."""
    steady = mean
    for reach in (1, 3, 9, 27, 81):
        if 3 * reach <= len(mean):
            noise = smooth(np.square(error - smooth(error, reach)), 3 * reach)
            steady = _near(
                _denoised(steady, np.minimum(noise, standard_error**2), reach), mean, standard_error
            )
    return steady


def _near(smoothed: Floats, raw: Floats, standard_error: Floats) -> Floats:
    reach = FARTHEST * standard_error
    return np.minimum(np.maximum(smoothed, raw - reach), raw + reach)


def _denoised(table: Floats, noise: Floats, reach: int) -> Floats:
    """Shrink the detail finer than `reach` by the non-negative garrote, given the variance of its noise."""
    coarse = smooth(table, reach)
    detail = table - coarse
    squares = detail * detail
    power = np.maximum(smooth(squares, 2 * reach), squares / STANDS_OUT)
    return coarse + detail * (np.maximum(power - SIGNIFICANT * noise, 0) / (power + 1e-300))
