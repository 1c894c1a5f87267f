"""Every choice that changes what `explore` finds. They are kept with its result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    zones: int = 64  # equal parts of the course; enough to tell a late step from a ramp
    finest: int = 16  # the shortest window is the course over this; briefer departures are mostly timing
    coarse: int = 4  # the same for relations between tags and for roughness, which are noisier

    # The least spread of a window
    slack: float = 0.01  # share of the course by which anything may come early or late
    adjacent: float = 0.5  # share of the spread of the windows that overlap it
    roughness: float = 0.15  # in logs; with less, a flickering last digit counts as noise

    # Drift: the variances of a level's step from batch to batch that are tried, over that of the noise
    wanders: tuple[float, ...] = (0.01, 0.05, 0.3, 3.0)
    drift_evidence: float = 8.0  # the fall in deviance that any of them must bring
    drift_floor: float = 0.5  # least spread of a drifting feature, over its spread with the drift left in

    # Oddness
    brevity: float = 3.0  # a window that is 1/k of the course forfeits sqrt(brevity * ln k) of its z-score
    ridge: float = 0.1  # added to the tags' correlations before one is predicted from the others
    core: float = 0.6  # share of each campaign that the search starts from; just under the two thirds assumed
    admitted: float = 0.75  # oddness up to which others join; at 1, slight faults creep in and hide the rest
    chance: float = 0.0002  # that one of a good batch's whole-course z-scores passes the limit, if normal
    least_freedom: int = 5  # of that t distribution; the floors make a spread steadier than few batches would
    raggedness: float = 1.5  # k in a further limit of q60 (q60 / q30)^k, from quantiles of the largest scores

    # Campaigns and problems
    rival: float = 0.55  # of the largest campaign; a group this large is no fault
    likeness: float = 0.4  # the mean cosine of their signatures at which two groups of odd batches join
    lead_weight: float = 0.25  # of that cosine, for having the same leading tag
    decisive: float = 2.0  # times better that a step must fit than a ramp, or the reverse, to split a problem

    # Leads
    false_leads: float = 0.01  # chance of any for the first outcome, and again for all the others together
    drifting_leads: float = 0.1  # the same, where the outcome and the tags merely drift together
    shuffles: int = 2000
    folds: int = 10
    broad_powers: tuple[int, ...] = (0, 1)  # of its correlation, that weigh a feature in each regression
    narrow_power: int = 4  # the same in one more, which sees every feature and so must pick
    seed: int = 0
