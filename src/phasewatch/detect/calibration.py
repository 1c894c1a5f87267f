"""The false-alarm promise: one limit on a batch's peak score, set on whole batches left out of the fit."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.samples import History
from phasewatch.detect.outliers import Outlier, find_outliers
from phasewatch.detect.protocol import Detector
from phasewatch.parallel import run_tasks
from phasewatch.settings import Settings

MAX_FOLDS = 10
FOLD_BUDGET = 20_000_000  # readings; a larger history gets fewer folds
PLENTY = 200  # batches; half of them then fit as good a detector as all


@dataclass(frozen=True, eq=False)
class Calibration:
    limit: float  # on the detector's own score
    batches: tuple[str, ...]
    peaks: Annotated[Floats, "batches"]  # each one's highest score while held out; 1 is the limit
    finish: float  # the progress that nearly all good batches reach

    @property
    def flagged(self) -> int:
        return int((self.peaks > 1).sum())


def fit_calibrated(
    method: type[Detector], history: History, settings: Settings
) -> tuple[Detector, Calibration, dict[str, Outlier]]:
    """A detector, its limit, and the batches left out as gross outliers."""
    detector = method.fit(history, settings)
    outliers = find_outliers(detector, history) if settings.limit == "batch" else {}
    if outliers:
        history = history.select(batch for batch in history.batches if batch not in outliers)
        detector = method.fit(history, settings)
    peaks, finishes = _held_out(detector, history, settings).T
    # Batches like the outliers will come again and alarm, so they use up part of the promise.
    rate, count = settings.false_alarms, len(peaks) + 1
    rate = max(rate - len(outliers) / (count + len(outliers)), min(rate, 1 / count))
    limit = batch_limit(peaks, rate) if settings.limit == "batch" else 1.0
    finish = float(np.quantile(finishes, 0.1))
    return detector, Calibration(limit, tuple(history.batches), peaks / limit, finish), outliers


def batch_limit(peaks: Floats, rate: float) -> float:
    """The level that a new good batch's peak passes with probability `rate`."""
    ordered = np.log(np.sort(np.maximum(peaks, 1e-12)))
    count = len(ordered)
    rank = (count + 1) * (1 - rate)
    if rank <= count:
        return float(np.exp(np.interp(rank, np.arange(1, count + 1), ordered)))
    # Rank alone cannot reach this rate: extend a power-law tail, at a cautious estimate of its weight.
    top = max(2, count // 2)
    weight = (ordered[-top:] - ordered[-top - 1]).mean() * (1 + 2 / np.sqrt(top))
    return float(np.exp(ordered[-1] - weight * np.log((count + 1) * rate)))


def _held_out(detector: Detector, history: History, settings: Settings) -> Floats:
    """Each batch's peak score and final progress, under a detector fitted without it."""
    ids = list(history.batches)
    readings = sum(samples.values.size for samples in history.batches.values())
    fewest = 2 if len(ids) >= PLENTY else 5
    count = min(len(ids), max(fewest, min(MAX_FOLDS, FOLD_BUDGET // readings)))
    folds = [ids[start::count] for start in range(count)]
    answers = run_tasks(partial(_judge_fold, detector, history, settings), folds, "Setting the limit")
    outcomes = {batch: outcome for answer in answers for batch, outcome in answer.items()}
    return np.array([outcomes[batch] for batch in ids])


def _judge_fold(
    detector: Detector, history: History, settings: Settings, fold: list[str]
) -> dict[str, tuple[float, float]]:
    fitted = detector.refit(history.select(batch for batch in history.batches if batch not in fold), settings)
    detections = ((batch, fitted.step(fitted.start(), history.batches[batch])) for batch in fold)
    return {batch: (np.nanmax(found.score), found.progress[-1]) for batch, found in detections}
