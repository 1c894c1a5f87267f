"""How far each view and each chart goes in good batches, place by place, so that they can be compared."""

from collections.abc import Sequence

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.phases.profile import WINSOR, Placed, moments
from phasewatch.phases.smoothing import local_variance, steady_variance

ZONES = 25
ZONE_REACH = 2  # zones on either side whose peaks count too, as events come early or late
TAIL = 0.2  # share of the batches that the tail is measured on
EXCESSES = 5.0  # mean excesses of that tail between its start and the threshold
CAP = 2.0  # times the highest peak seen; an odd group of batches is not a heavy tail
LEAST_SHARE = 0.05  # of a tag's spread, which no regression is trusted to remove


def fit_scales(regressed: Sequence[Placed], least: Floats, rarest_repeat: float) -> Floats:
    """(cells, 4, tags) The spreads of the three regressed views, and the chance of a repeat.

    `least` (cells, tags) is the floor under a tag's spread, as a share of that spread.
    """
    cells, tags = least.shape
    least = np.tile(np.maximum(least, LEAST_SHARE), 4)
    zero, bound = np.zeros((1, cells, 4 * tags)), np.full(least.shape, WINSOR)
    for _ in range(2):
        count, _, squares = (each[0] for each in moments(regressed, zero, bound))
        variance = local_variance(squares, count)
        bound[:, : 3 * tags] = WINSOR * np.maximum(np.sqrt(variance), least)[:, : 3 * tags]
    steady = steady_variance(np.maximum(variance, least**2 / 4), np.minimum(count, len(regressed)))
    scales = np.maximum(np.sqrt(steady), least)
    scales[:, 3 * tags :] = np.clip(variance[:, 3 * tags :], rarest_repeat, 1)
    return scales.reshape(cells, 4, tags)


def fit_thresholds(peaks: np.ndarray, least: float) -> Floats:
    """(zones, charts, tags) A level that good batches seldom reach, from each batch's peaks in each zone."""
    widened = peaks.copy()
    for shift in range(1, min(ZONE_REACH + 1, peaks.shape[1])):
        np.maximum(widened[:, shift:], peaks[:, :-shift], out=widened[:, shift:])
        np.maximum(widened[:, :-shift], peaks[:, shift:], out=widened[:, :-shift])
    ordered = np.moveaxis(widened, 0, -1).copy()
    ordered.sort()
    tail = ordered[..., -1 - min(max(3, round(TAIL * len(peaks))), len(peaks) - 1) :].astype(float)
    start = tail[..., 0]
    excess = tail[..., 1:].mean(axis=-1) - start
    # Each zone borrows from the others, to steady the estimate.
    excess = np.maximum(excess, start * np.median(excess / np.maximum(start, 1e-6), axis=0))
    level = np.minimum(start + EXCESSES * excess, CAP * tail[..., -1])
    return np.maximum(level, np.maximum(0.8 * np.median(level, axis=0), least))
