"""How far each channel goes in good batches, zone by zone, so that all of them can share one limit."""

import numpy as np

from phasewatch.arrays import Floats, Singles

ZONES = 50
REACH = 3  # zones on either side whose peaks count too, as events come early or late
TAIL = 0.25  # share of the batches that the tail is measured on
EXCESSES = 6.0  # mean excesses of that tail between its start and the threshold
CAP = 2.0  # times the highest peak seen; an odd group of batches is not a heavy tail
LOWEST = 3.5
TAME = 0.12  # log of the largest overshoot that a light-tailed channel shows


def fit_thresholds(peaks: Singles) -> tuple[Floats, Floats]:
    """Thresholds (zones, channels, tags), and the slope (channels, tags) of the score beyond them.

    `peaks` is (batches, zones, channels, tags), from held-out batches, and is overwritten. A channel that
    has already overshot by far in a good batch gets a gentle slope, so that its next spike does not set
    the limit for all the others.
    """
    for _ in range(REACH):
        for batch in peaks:
            batch[1:] = np.maximum(batch[1:], batch[:-1])
            batch[:-1] = np.maximum(batch[:-1], batch[1:])
    peaks.sort(axis=0)
    highest = peaks[-min(max(3, round(TAIL * len(peaks))) + 2, len(peaks)) :]
    overshoot = np.log(np.maximum(highest[-1] / _extrapolate(highest[:-1]), 1)).max(axis=0)
    kin = np.maximum(overshoot.mean(axis=0), overshoot.mean(axis=1, keepdims=True))
    return _extrapolate(highest[1:]), TAME / np.clip(np.maximum(overshoot, kin), TAME, 1)


def _extrapolate(ordered: Singles) -> Floats:
    """A level that good batches seldom reach. Each zone borrows from the others, to steady the estimate."""
    start = ordered[0].astype(float)
    excess = ordered[1:].mean(axis=0, dtype=float) - start
    excess = np.maximum(excess, start * np.median(excess / np.maximum(start, 1e-6), axis=0))
    level = np.minimum(start + EXCESSES * excess, CAP * ordered[-1])
    return np.maximum(level, np.maximum(0.8 * np.median(level, axis=0), LOWEST))
