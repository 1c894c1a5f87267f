"""The false-alarm promise: one limit on a batch's peak score, set on whole batches left out of the fit."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.samples import History
from phasewatch.detect.held_out import Departure, hold_out
from phasewatch.detect.outliers import far_from_median, lastingly_abnormal
from phasewatch.detect.protocol import Detector
from phasewatch.settings import Settings

CLEANINGS = 2  # leaving one outlier out can uncover another
LOWEST_LIMIT = 0.5  # for a history with next to no variation
WIDEST_GAP = 1.5  # between the limit and the next peak below it


@dataclass(frozen=True, eq=False)
class Calibration:
    limit: float  # on the detector's own score
    batches: Annotated[tuple[str, ...], "batches"]
    peaks: Annotated[Floats, "batches"]  # each one's highest score while held out; 1 is the limit
    finish: float  # the progress that nearly all good batches reach

    @property
    def flagged(self) -> int:
        return int((self.peaks > 1).sum())


def fit_calibrated(
    method: type[Detector], history: History, settings: Settings
) -> tuple[Detector, Calibration, dict[str, Departure]]:
    """A detector, its limit, and the batches left out as gross outliers."""
    promised = settings.limit == "batch"
    detector = method.fit(history, settings)
    outliers = found = far_from_median(detector, history) if promised else {}
    for cleanings_left in range(CLEANINGS, -1, -1):
        if found:
            history = history.select(batch for batch in history.batches if batch not in found)
            detector = method.fit(history, settings)
        outcomes = hold_out(detector, history, settings)
        if not (found := (promised and cleanings_left and lastingly_abnormal(outcomes, len(outliers))) or {}):
            break
        outliers = outliers | found

    peaks = np.array([outcome.peak for outcome in outcomes.values()])
    # Outliers may be past faults, or oddities that will come again and alarm: count half against the promise.
    spent = len(outliers) / 2 / (len(peaks) + len(outliers))
    asked = settings.false_alarms
    rate = max(asked - spent, asked / 2, min(asked, 1 / (len(peaks) + 1)))
    limit = max(batch_limit(peaks, rate), LOWEST_LIMIT) if promised else 1.0
    finish = float(np.quantile([outcome.finish for outcome in outcomes.values()], 0.1))
    return detector, Calibration(limit, tuple(outcomes), peaks / limit, finish), outliers


def batch_limit(peaks: Floats, rate: float) -> float:
    """The level that a new good batch's peak passes with probability `rate`."""
    ordered = np.sort(np.maximum(peaks, 1e-12))
    count = len(ordered)
    rank = round((count + 1) * (1 - rate), 9)
    if rank <= count:
        # Between two ranks, follow a power-law tail. Few good batches fall in a wide gap between peaks, so
        # stopping short in it costs few false alarms, while one wild batch would otherwise hide most faults.
        between = np.interp(rank, np.arange(1, count + 1), ordered**-3) ** (-1 / 3)
        return float(min(between, WIDEST_GAP * ordered[math.ceil(rank) - 2]))
    # Rank alone cannot reach this rate: extend such a tail, at a cautious estimate of its weight.
    top = max(2, count // 2)
    weight = np.log(ordered[-top:] / ordered[-top - 1]).mean() * (1 + 1 / np.sqrt(top) + 3 / top)
    return float(ordered[-1] / ((count + 1) * rate) ** weight)
