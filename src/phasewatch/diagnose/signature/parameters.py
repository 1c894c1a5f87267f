"""The signature diagnoser's parameters. They are saved with each model, so that its answers never change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasewatch.compiled import packed


@dataclass(frozen=True)
class Parameters:
    """Sizes are in spreads and times in ticks, unless they say otherwise."""

    most_ticks: int = 500  # in a usual batch; a tick is one sample, or several if there are more
    most_batches: int = 400  # faulty ones that are kept
    most_batch_tags: int = 40_000  # batches times tags, which bounds the model's size
    fewest_batches: int = 2  # of each fault, whatever those limits say
    folds: int = 5  # that taught and good batches are held out in
    runs: int = 3  # of consecutive batches of each class in a fold

    # Movement. At each of the first five sizes a movement counts half; well below, not at all.
    notable: float = 3.0  # a deviation
    notable_step: float = 1.9  # one that came in a step
    clear_step: float = 3.1  # a step, in the good batches' own changes, which are often far below a spread
    lone_step: float = 4.0  # likewise, one that leaves the tag within its normal range
    clear_noise: float = 2.2  # roughness, in that of the good batches
    few_tags: int = 16  # with more, chance alone gives larger movements, and those sizes grow
    crowding: float = 0.1  # as this power of the number of tags
    largest: float = 100.0  # beyond it a tag counts no more
    finest: float = 0.05  # no change is measured against less
    most_zones: int = 64  # of progress, in which the good batches' changes are measured
    least_change: float = 0.7  # of the tag's median change, so that a quiet zone is not trusted too far
    least_smoothed: float = 0.55  # of a spread that the level keeps; white noise leaves about this
    level_weight: float = 0.4  # of the newest reading in the level
    level_restart: float = 3.0  # a change this large is no noise, and the level takes all of it
    tick_restart: float = 5.0  # likewise for the average over a tick
    base_weight: float = 0.1  # of the slow average that steps are measured from
    longest_gap: float = 3.0  # a longer one hides how a change came
    gradual: float = 0.35  # a deviation is a drift if no more of it came in one step,
    sudden: float = 0.7  # and a step if at least this much did
    wander: float = 1.5  # that a tag may stray, in time, from where a step left it
    fresh_for: float = 20.0  # that a step counts without a deviation
    step_memory: float = 1000.0  # in which a step that raised no alarm fades
    undone: float = 0.3  # a step of which less still stands gives way to any other
    blur: float = (
        3.0  # times the present changes, from which the good batches' earlier ones could hide a step
    )
    blur_fading: float = 0.15
    roughness_weight: float = 0.15
    proportional_noise: float = 0.03  # of a deviation, which is not held against the tag as noise
    roughness_slope: float = 1.5  # a noisy tag steps all the time, so its steps are divided by
    roughness_allowed: float = 1.6  # slope * roughness - this

    # Symptoms
    flagged: float = 0.8  # the contribution at which a tag counts half, however small its deviation
    blame: float = 0.6075  # weight of the detector's contribution, which covers frozen and unrelated tags
    largest_score: float = 30.0
    weak: float = 4.0  # the sum of squared symptoms that gives a sample a strength of one half
    early: float = 2.0  # of strong evidence; what follows counts ever less, as causes precede effects
    fading: float = 0.05  # share of the evidence forgotten in a tick without an alarm
    quiet_fading: float = 0.4  # likewise of a tag that has gone quiet while another shows clearly
    quiet: float = 0.1  # of its usual share of the symptoms
    faint: float = 0.03  # smaller entries are dropped, which makes matching cheap

    # Prototypes
    alike: float = 0.7  # cosine of two signatures that show the same thing
    wrong_shape: float = 0.5  # the most taken off a cosine for a misleading shape
    quorum: float = 0.35  # the share of a prototype's neighbours that must agree with its shape
    rarity: float = 0.017  # takes 0.09 off for a pattern that 1 of 10 batches shows, and 0.36 for 1 of 100
    maturity: float = 2.0  # the age at which half of those penalties apply
    feeble: float = 0.1  # a signature of this strength is half as like a fault that is not itself as weak
    footprint: float = 0.2  # the entry from which a tag belongs to a fault
    second_strength: float = 0.5  # of what lies outside the first fault's tags, for a second to be looked for

    # Confidence
    least_reach: float = 0.33  # bounds on the distance at which a fault is as likely as `unknown`
    most_reach: float = 0.5
    close: float = 0.05  # distances below it are much the same
    sharpness: float = 3.0  # of the odds, until held-out batches say otherwise
    prior_batches: float = 2.0  # the weight of that belief
    new_faults: float = 0.1  # the share of alarms taken to come from faults never taught
    doubt: float = 0.01  # is never removed

    # Directed charts
    chart_weights: tuple[float, ...] = (0.5, 0.25, 0.08, 0.025)  # of the EWMAs to choose from
    covariance_weight: float = 0.1  # of the EWMA whose covariance gives the linear discriminant
    shrinkage: float = 0.02  # of that covariance, towards its diagonal
    fewest_good: int = 20  # batches; with fewer, a candidate may look quiet in all of them by chance
    chart_clip: float = 4.0  # a larger deviation is the detector's to find
    chart_tags: int = 32  # that the faults' directions are sought among
    complete: float = 0.9  # share of the samples in which a tag must be read, to be combined with others
    significant: float = 2.0  # standard errors that are taken off a fault's mean shift
    trial_depth: float = 2.8  # standard deviations over the median peak: the limit while charts are compared
    least_gain: float = 0.8  # by which a chart must bring a fault's alarms forward
    windup: float = 12.0  # samples within which a chart falls back to its limit, once the fault is gone

    # Kernel discriminant
    zones: int = 8
    unfinished: float = 0.05  # share of the good batches that end before the last zone does
    knee: float = 2.0  # beyond it, deviations and features count by their logarithm
    relevance: float = 0.25  # the power of a feature's Fisher ratio that weighs it
    largest_ratio: float = 4.0  # that the ratio levels off at
    least_within: float = 0.05  # of a feature's variance, added to that within classes
    ridge: float = 0.1
    least_novelty: float = 6.0  # the squared excess over a fault's range of features that halves its say,
    novelty: float = 2.0  # or so many times what nine in ten held-out batches stay under
    good_weight: float = 0.5  # of the good batches in the fit; the faults share the rest
    exponents: tuple[float, ...] = (1.0, 0.6, 0.3, 0.1)  # to choose from, on the signature's confidences
    gains: tuple[float, ...] = (0.0, 2.0, 4.0, 6.5, 10.0)  # and on the discriminant's scores and cosines
    least_evidence: float = 1.0  # held-out log-likelihood that it must add, to take part in naming
    least_mean_evidence: float = 0.03  # and this more for each taught batch
    elusive: float = 0.1  # share of a fault that the other charts lose, for it to be sought
    marginal: float = 1.3  # a batch whose score peaks below this is one that the detector could miss
    chance: float = 0.2  # share of the good batches above the level that such batches must pass
    ample: float = 5.0  # standard deviations of separation, after which no later zone is waited for
    aligned: float = 0.6  # the cosine of mean deviations that speaks as much for `unknown` as for a fault

    # The search's share of the false alarms
    soonest: float = 0.75  # periods; readings that come faster than in the history are passed over
    least_share: float = 0.2  # where the detector misses none of the taught batches
    most_share: float = 0.8  # and where it misses all
    discriminant_share: float = 0.7  # of that, if there are directed charts too

    @cached_property
    def packed(self) -> np.ndarray:
        return packed(self)
