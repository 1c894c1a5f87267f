"""The numbers that shape a forecast, saved with the model. docs/methods/forecast.md explains them."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Parameters:
    stages: int = 20  # windows in a batch of the usual duration
    widening: float = 1.25  # of each window after those

    # The ledger, in batches
    measured: int = 160  # the most with a lab result
    waiting: int = 200  # for which a batch with no result yet is kept
    timed: int = 128  # the most that the duration is forecast from
    block: int = 32  # that are dropped at once
    stale: int = 80  # after which a result no longer tells of the plant's present level
    pause: int = 10  # taken to lie between the history and a unit's first batch
    oldest: int = 1000  # that are read at all in fitting

    # The process
    clip: float = 6.0  # spreads at which an input is clipped
    far_clip: float = 50.0  # the same for the few inputs that explain nearly all of a target
    short_memory: float = 4.0  # batches
    long_memory: float = 40.0
    outlier: float = 3.0  # spreads beyond which a result counts for less
    timed_outlier: float = 2.0  # the same for the duration, whose median is what is forecast
    jump: float = 1.9  # the running mean of the errors, in spreads, that shows a new level
    forgetting: float = 0.95  # by batch, of the evidence for and against following the trend
    volatility: float = 0.1  # the weight of the latest error in their running spread
    join_doubt: float = 0.04  # share of the duration by which a start found from the readings is off
    strange: float = 0.5  # ranges outside the ledger's range, from which a batch is unlike any in it
    longest: float = 1.5  # times the ledger's longest duration, at which one that is not yet late is capped
    doubt: float = 4.0  # intervals widen by this over the number of results, as the tuning saw those

    # Tuning
    prior_weight: float = 0.15  # of the prior on each variance
    prior_trend: float = 0.3  # of the prior variance of any other term
    nugget: float = 1.0  # the least noise, as a share of the short trend's variance
    rounds: int = 10
    effects: int = 3  # single inputs that may stand out
    effect_chance: float = 0.2  # that each of them exists
    effect_variance: float = 0.3
    abnormal: float = 4.0  # robust spreads beyond which an input may explain outlying results
    chosen: int = 16  # inputs that are kept for them
    least_trend: float = 0.3  # of the noise's variance, for a forecast without the trend to be tuned too
    cuts: tuple[float, ...] = (0.4, 0.6, 0.8)  # shares of the history after which it is tested in order
    timed_cuts: tuple[float, ...] = (0.5,)  # the same for the duration, which every fit pays for
    least_gain: float = 0.05  # share of a simpler forecast's loss, for a richer one to count as better
    sure: float = 1.65  # standard errors of that gain
    sure_lasting: float = 1.0  # the same, for a gain that lasts over most of the later stages
    # A target with no skill keeps its usual range, until the unit's own results overturn these odds.
    wander_odds: float = -2.0  # their logarithm
    wander: tuple[float, ...] = (0.5, 0.25, 0.5)  # of its variance: noise, and the short and long trend

    likely: float = 0.4  # the most that the chance of meeting a spec can be, when it is likely to be missed

    def of(self, target: int) -> Self:
        """As they apply to a target; the first is the duration."""
        return self if target else replace(self, outlier=self.timed_outlier, cuts=self.timed_cuts)
