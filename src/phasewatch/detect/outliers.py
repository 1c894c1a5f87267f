"""Batches that were given as good, but are gross outliers.

Each batch gets an outlyingness, by measures that a sixth of the batches cannot distort. It is an outlier if
it lies beyond a fence set by the middle of the history: near for a tidy plant, and far for a ragged one.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasewatch.arrays import Flags, Floats
from phasewatch.detect.calibration import HeldOut
from phasewatch.detect.protocol import Learner
from phasewatch.phases.smoothing import smooth

FEWEST = 10  # batches; among fewer, none can be called unusual
MOST = 0.2  # of the batches; a departure that more of them share is part of the process
ZONES = 12
WINDOWS = (2, 4, 8)  # zones that a departure lasts
LEAST_SPREAD = 0.25  # of the history's own, which the outliers may have widened
ROBUST_SPREADS = 6.0
ABOVE_PEAKS = 4.0  # times what ordinary batches touch even once
RAGGEDNESS = 4.0  # the fence is the median times this power of the ratio of the 70% and 30% points
CLEAR_GAP = 1.5  # or else outliers stand so many times above the next batch
CLEAR_OF_MEDIAN = 3.0  # and above the median
RAGGED = 6.0  # times the nearest fence; in a history with one so far out, gaps come by chance
OPENING = 3  # batches in a row at the start of the history, for an earlier state of the plant


def far_from_median(learner: Learner) -> set[str]:
    """Batches with a tag that stays far from the median. Several alike cannot hide each other."""
    ids = np.array(list(learner.history.batches))
    if len(ids) < FEWEST:
        return set()
    beyond = [_beyond_fence(_outlyingness(table), ROBUST_SPREADS) for table in learner.deviations(ZONES)]
    return set(ids[np.any(beyond, axis=0)].tolist())


def earlier_campaign(learner: Learner, outliers: set[str]) -> list[str]:
    """Outliers that open the history, and differ from their own start on, departed from nothing."""
    ids = list(learner.history.batches)
    lead = np.cumsum([0, *(1 if batch in outliers else -1 for batch in ids)])
    opening = ids[: len(lead) - 1 - int(lead[::-1].argmax())]
    if len(opening) < OPENING:
        return []
    start = np.nan_to_num(learner.deviations(ZONES)[-1][:, 0])
    offsets = start - np.median(start[len(opening) :], axis=0)
    spread = np.maximum(1.48 * np.median(np.abs(offsets[len(opening) :]), axis=0), LEAST_SPREAD)
    return (
        opening
        if (np.abs(np.median(offsets[: len(opening)], axis=0)) > ROBUST_SPREADS / 2 * spread).any()
        else []
    )


def lastingly_abnormal(held_out: HeldOut) -> set[str]:
    """Batches that stay for long above the peaks of ordinary ones, when held out: noisy or frozen, say."""
    if len(held_out.batches) < FEWEST:
        return set()
    ordinary = np.maximum(np.quantile(held_out.peaks, 0.7, axis=0), 1)
    outlyingness = (held_out.sustained / ordinary).max(axis=1)
    return set(np.array(held_out.batches)[_beyond_fence(outlyingness, ABOVE_PEAKS)].tolist())


def _outlyingness(table: Floats) -> Floats:
    """Each batch's largest lasting offset from the median batch, in robust standard deviations."""
    offsets = np.nan_to_num(table - np.median(np.nan_to_num(table), axis=0))
    largest = np.zeros(len(table))
    for width in WINDOWS:
        windows = sliding_window_view(offsets, width, axis=1)
        low, high, total = windows.min(axis=3), windows.max(axis=3), windows.sum(axis=3)
        # One zone alone, as where a switch came early, is not a lasting offset.
        offset = np.clip(0, low, high) if width == 2 else (total - low - high) / (width - 2)
        spread = 1.48 * np.median(np.abs(total - np.median(total, axis=0)), axis=0) / width
        spread = np.maximum(np.maximum(spread, smooth(spread, 2)), LEAST_SPREAD)
        largest = np.maximum(largest, np.abs(offset / spread).max(axis=(1, 2), initial=0))
    return largest


def _beyond_fence(outlyingness: Floats, nearest: float) -> Flags:
    low, middle, high = np.quantile(np.maximum(outlyingness, nearest / 6), [0.3, 0.5, 0.7])
    fence = max(nearest, middle * (high / low) ** RAGGEDNESS)
    top = np.sort(outlyingness)[-1 - int(MOST * len(outlyingness)) :]
    clear = top[1:] > np.maximum(CLEAR_GAP * top[:-1], max(nearest, CLEAR_OF_MEDIAN * middle))
    clear &= fence < RAGGED * nearest
    return outlyingness > top[:-1][clear].min(initial=fence if top[0] <= fence else 2 * top[0])
