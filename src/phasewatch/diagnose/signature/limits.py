"""Limits for the search's statistics, from their peaks in held-out good batches."""

import numpy as np
lazy from scipy.special import stdtrit

from phasewatch.arrays import Floats
from phasewatch.detect.calibration import PRIOR_BATCHES, USUAL_TAIL


def upper_half(peaks: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and the root mean square of the excesses over it."""
    median = np.median(peaks, axis=0)
    spread = np.sqrt(2 * np.square(np.maximum(peaks - median, 0)).mean(axis=0))
    return median, np.maximum(spread, 0.02 * np.abs(median) + 1e-6)


def limits(peaks: Floats, rate: float) -> Floats:
    """For each column, such that a new good batch passes any of them with probability `rate`.

    The statistics are bounded, so a normal tail's prediction limit serves, unless the ranks ask for more.
    """
    (median, spread), (count, columns) = upper_half(peaks), peaks.shape
    depth = stdtrit(count - 1, 1 - rate / columns) * np.sqrt(1 + 1 / count)
    seen = ((peaks - median) / spread).max(axis=1)
    return median + spread * max(depth, np.quantile(seen, 1 - rate, method="weibull"))


def room(peaks: Floats, share: float) -> float:
    """The factor on the detector's limit that gives up this share of its false alarms, by a Pareto tail."""
    logs = np.log(np.maximum(peaks, 1e-9))
    excess = np.sort(logs - np.quantile(logs, 0.75))[-max(1, len(logs) // 4) :]
    return float(
        (1 - share) ** -((excess.sum() + PRIOR_BATCHES * USUAL_TAIL) / (len(excess) + PRIOR_BATCHES))
    )
