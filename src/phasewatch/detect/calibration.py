"""The false-alarm promise: limits on a batch's peak statistics, set on whole batches left out of the fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
lazy from scipy.special import betaincinv

from phasewatch.arrays import Floats, Ints
from phasewatch.detect.protocol import Detection, Detector, Learner
from phasewatch.parallel import run_brief_tasks

FOLDS, FEWEST_FOLDS = 5, 3  # a fold's detector should be about as good as the whole history's
FEW, PLENTY = 40, 200  # batches; so few get twice as many folds, and so many get the fewest
BUDGET = 250_000  # readings, for that doubling
SUSTAINED = 0.1  # share of the batch

LOWEST_PEAK = 0.7  # a chart that good batches never stir still gets a limit near its threshold
USUAL_TAIL, PRIOR_BATCHES = 0.1, 10  # a light tail's mean excess in logs, and what that prior is worth
LEAST_DEPTH = 2.0  # mean excesses
FEWEST_QUIET = 4  # batches
FARTHEST = 2.5  # times the highest peak seen
SHORT_HISTORY = 20  # batches
BY_RANK = 5  # expected false alarms in the history, from which their rank alone sets the limit


class HeldOut(NamedTuple):
    """How good batches fare under a detector that was fitted without them."""

    batches: tuple[str, ...]
    peaks: Floats  # (batches, charts)
    sustained: Floats  # (batches, charts) what a tenth of its samples reach
    finish: Floats  # (batches,) its last progress


class _Fold(NamedTuple):
    detector: Detector | None
    outcomes: dict[str, tuple[Floats, Floats, float]]  # of its held-out batches, as a row of `HeldOut`


@dataclass(frozen=True, eq=False)
class Calibration:
    limit: Annotated[Floats, "limits"]  # of each chart
    batches: Annotated[tuple[str, ...], "batches"]
    peaks: Annotated[Floats, "batches"]  # each one's highest score while held out; 1 is the limit
    finish: float  # the progress that nearly all good batches reach

    def __post_init__(self) -> None:
        if not (np.isfinite(self.limit) & (self.limit > 0)).all():
            raise ValueError("its limit is not a positive number")

    @property
    def flagged(self) -> int:
        return int((self.peaks > 1).sum())

    @property
    def rate_range(self) -> tuple[float, float]:
        """Where this one model's false-alarm rate lies, with 90% confidence (Clopper and Pearson)."""
        flagged, quiet = self.flagged, len(self.peaks) - self.flagged
        low = betaincinv(flagged, quiet + 1, 0.05) if flagged else 0.0
        return float(low), float(betaincinv(flagged + 1, quiet, 0.95) if quiet else 1.0)


def hold_out(learner: Learner, ids: Sequence[str]) -> tuple[Any, HeldOut]:
    """The detector of all these batches, which is fitted beside those of the folds, and their outcome."""
    readings = sum(learner.history.batches[batch].values.size for batch in ids)
    count = (
        FEWEST_FOLDS if len(ids) >= PLENTY else FOLDS if len(ids) >= FEW or readings > BUDGET else 2 * FOLDS
    )
    count = min(count, len(ids))
    folds = [(), *(ids[start::count] for start in range(count))]
    answers = run_brief_tasks(partial(_judge_fold, learner, ids), folds, "Setting the limit")
    outcomes = {batch: outcome for answer in answers for batch, outcome in answer.outcomes.items()}
    columns = zip(*(outcomes[batch] for batch in ids), strict=True)
    return answers[0].detector, HeldOut(tuple(ids), *map(np.array, columns))


def calibrated[AnyDetector: Detector](
    detector: AnyDetector, held_out: HeldOut, asked: float | None, outliers: int = 0
) -> tuple[AnyDetector, Calibration]:
    """With limits that a share `asked` of new good batches pass. None keeps the method's own."""
    limits = np.ones(len(detector.limits))
    if asked is not None:
        rules = [chart for group in detector.budget if not group.share for chart in group.charts]
        quiet = (held_out.peaks[:, rules] <= 1).all(axis=1)
        quiet |= quiet.sum() < FEWEST_QUIET
        # Batches like the outliers, or like those that break a fixed rule, may come again and alarm.
        # In a short history, though, outliers are more likely to be faults than a share of good batches.
        short = asked * (len(quiet) + 1) < 1
        rate = max(asked - 1 + quiet.sum() / (len(quiet) + outliers * (not short)), asked / 2)
        for charts, share, ceiling in detector.budget:
            limits[charts] = chart_limits(held_out.peaks[quiet][:, charts], share * rate) if share else 1
            limits[charts] = np.minimum(
                limits[charts], ceiling if short and len(quiet) < SHORT_HISTORY else np.inf
            )
    peaks, finish = (held_out.peaks / limits).max(axis=1), float(np.quantile(held_out.finish, 0.1))
    return detector.limited(limits), Calibration(limits, held_out.batches, peaks, finish)


def chart_limits(peaks: Floats, rate: float) -> Floats:
    """A limit for each chart, such that a new good batch passes any of them with probability `rate`.

    Each chart's upper half gets a Pareto tail, and all are followed out to the same depth. So a chart that
    spikes in good batches gets a high limit of its own, and does not blind the others.
    """
    logs = np.log(np.maximum(peaks, LOWEST_PEAK))
    top = np.sort(logs, axis=0)[-max(1, min(len(logs) // 2, len(logs) - 2)) - 2 :]
    # Each batch's depth is measured on the tails of the others: without it, the next below moves up.
    own = np.where(logs > top[0], top[0], top[1])
    total = top.sum(axis=0) - np.maximum(logs, top[0]) - (len(top) - 1) * own
    count = (top[2:] > top[1]).sum(axis=0)
    depth = ((logs - own) / _mean_excess(total, count)).max(axis=1)
    excess = _mean_excess((top[2:] - top[1]).sum(axis=0), count)
    limits = top[1] + excess * max(_quantile(depth, rate), LEAST_DEPTH)
    return np.exp(np.minimum(limits, np.maximum(top[-1], 0) + np.log(FARTHEST)))


def _mean_excess(total: Floats, count: Ints) -> Floats:
    return (total + PRIOR_BATCHES * USUAL_TAIL) / (count + PRIOR_BATCHES)


def _quantile(values: Floats, rate: float) -> float:
    """The level that a new value passes with probability `rate`."""
    ordered, count = np.sort(values), len(values)
    if rate * (count + 1) >= BY_RANK:
        return float(np.interp((count + 1) * (1 - rate), np.arange(1, count + 1), ordered))
    # One or two batches would decide it, so follow an exponential tail, in which the highest counts for less.
    top = min(max(4, min(count // 4, 20)), count - 1)
    excess = ordered[-top:] - ordered[-top - 1]
    excess[-1] = min(excess[-1], excess[-2] + 1.5 * max(excess[:-1].mean(), 1.0))
    beyond = (top + 1) / (count + 1) / rate
    return float(ordered[-top - 1] + excess.mean() * top * (beyond ** (1 / top) - 1))


def _judge_fold(learner: Learner, ids: Sequence[str], fold: Sequence[str]) -> _Fold:
    held = set(fold)
    fitted = learner.fit([batch for batch in ids if batch not in held])
    # Only the whole history's detector is kept, so the others need not travel back from a cluster.
    return _Fold(None if fold else fitted, {batch: _outcome(learner.judged(fitted, batch)) for batch in fold})


def _outcome(found: Detection) -> tuple[Floats, Floats, float]:
    statistics = np.fmax(found.statistics, 0).T.copy()
    statistics.sort()
    rank = min(max(3, int(SUSTAINED * len(found.score))), len(found.score))
    return statistics[:, -1], statistics[:, -rank], found.progress[-1]
