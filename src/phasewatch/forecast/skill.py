"""How well a target was forecast for batches that the tuning had not seen, and what follows from that."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.compiled import kernel, subroutine
from phasewatch.forecast.parameters import Parameters
from phasewatch.forecast.process import CENTRE, LEVELS, MEDIAN, interpolated

Basis = Literal["readings", "conditions", "trend", "together", "nothing", "constant", "untested"]

FEWEST_TESTED = 6


class Point(NamedTuple):
    """The held-out figures at one stage. Each Q² is 1 less the mean squared error over the variance."""

    stage: int
    batches: int
    q2: float | None
    error: float  # the root mean square, in the target's units
    coverage: float  # of the 90% intervals
    width: float  # their median
    mean: float | None  # the Q² of the earlier results' mean
    conditions: float | None  # of the conditions alone
    trend: float | None  # of the lab's trend alone


class Trial(NamedTuple):
    """The held-out batches of one stage."""

    results: Floats
    forecasts: Floats
    low: Floats
    high: Floats
    # The forecasts of the `mean`, the robust `usual`, the `trend`, the `conditions` and `both` of those.
    rivals: dict[str, Floats]

    def point(self, stage: int) -> Point:
        results, centre, low, high, _ = self
        error = math.sqrt(np.mean((centre - results) ** 2))
        covered, width = float(np.mean((low <= results) & (results <= high))), float(np.median(high - low))
        rivals = (
            q2(results, self.rivals[name]) if name in self.rivals else None for name in Point._fields[-3:]
        )
        return Point(stage, len(results), q2(results, centre), error, covered, width, *rivals)

    def beats(self, rivals: Iterable[str], p: Parameters, name: str = "forecast") -> bool:
        """Whether the forecast, or the rival of that name, does better than each of these.

        The loss is Huber's, so that one wild result does not decide it.
        """
        sure = p.sure_lasting if name == "forecast" else p.sure
        scale = float(np.mean(np.abs(self.results - np.median(self.results)))) or 1.0
        losses = {
            key: np.hypot(1, (each - self.results) / scale)
            for key, each in {"forecast": self.forecasts, **self.rivals}.items()
        }
        return name in losses and all(
            (gain := losses[rival] - losses[name]).mean()
            > max(p.least_gain * (losses[rival].mean() - 1), sure * gain.std() / math.sqrt(len(gain)))
            for rival in rivals
            if rival in losses
        )


class Skill(NamedTuple):
    basis: Basis  # the richest source that forecasts better than the simpler ones
    useful_from: int | None = None  # the stage from which the readings do
    points: tuple[Point, ...] = ()

    @property
    def useful(self) -> bool:
        return self.basis not in ("nothing", "untested")

    @classmethod
    def of(cls, trials: dict[int, Trial], p: Parameters) -> Self:
        if 0 not in trials:
            return cls("untested")
        points, first = tuple(trial.point(stage) for stage, trial in trials.items()), trials[0]

        def better_from(rivals: Iterable[str]) -> int | None:
            """The first stage that is better, as are most of those after it."""
            better = [trial.beats(rivals, p) for trial in trials.values()]
            lasting = (stage for at, stage in enumerate(trials) if better[at] and np.mean(better[at:]) > 0.5)
            return next(lasting, None)

        if (stage := better_from(first.rivals)) is not None:
            return cls("readings", stage, points)
        if any(first.beats(("mean", "usual", "trend"), p, name) for name in ("conditions", "both")):
            return cls("conditions", None, points)
        if first.beats(("mean", "usual"), p, "trend"):
            return cls("trend", None, points)
        if first.beats(("mean", "usual"), p, "conditions") or better_from(("mean", "usual")) is not None:
            return cls("together", None, points)
        return cls("nothing", None, points)


class OffSpecRule(NamedTuple):
    """A target is likely off spec once its chance of meeting the spec is below the threshold."""

    threshold: float
    in_spec: int  # held-out batches that met a spec
    false_alarms: int  # those of them that were called likely to miss it
    off_spec: int  # those that missed one
    caught: int

    @classmethod
    def of(cls, met: Floats, missed: Floats, rate: float, most: float) -> Self:
        """From the least chance that each held-out batch was ever given, for a spec that it met or missed."""
        allowed, ordered = int(rate * (len(met) + 1)), np.sort(met)
        # With too few to tell, Ville's inequality holds the rate as long as the chances are right.
        threshold = float(min(most, ordered[allowed - 1]) if allowed else min(rate, met.min(initial=1)))
        return cls(
            threshold, len(met), int((met < threshold).sum()), len(missed), int((missed < threshold).sum())
        )


def q2(results: Floats, forecasts: Floats) -> float | None:
    variance = float(results.var())
    return 1 - float(np.mean((forecasts - results) ** 2)) / variance if np.ptp(results) > 0 else None


def chance_within(found: Floats, low: Floats, high: Floats) -> Floats:
    """For each row of quantiles, the chance of lying within its bounds."""
    chances = np.empty(len(found))
    _chances(np.ascontiguousarray(found), np.ascontiguousarray(low), np.ascontiguousarray(high), chances)
    return chances


@kernel
def _chances(found: Floats, low: Floats, high: Floats, chances: Floats) -> None:
    for row in range(len(found)):
        quantiles = found[row, :CENTRE]
        if quantiles[0] == quantiles[-1]:
            chances[row] = low[row] <= quantiles[0] <= high[row]
        else:
            chances[row] = _below(high[row], quantiles) - _below(low[row], quantiles)


@subroutine
def _below(bound: float, quantiles: Floats) -> float:
    """Beyond the last quantiles, the tails fall with the square of the distance."""
    middle = quantiles[MEDIAN]
    if bound < quantiles[0]:
        return LEVELS[0] * ((quantiles[0] - middle) / (bound - middle)) ** 2
    if bound > quantiles[-1]:
        return 1 - LEVELS[0] * ((quantiles[-1] - middle) / (bound - middle)) ** 2
    return interpolated(bound, quantiles, LEVELS)
