"""The parameters of following a plant. They are saved with each model."""

from typing import NamedTuple


class Parameters(NamedTuple):
    # Exponential smoothers compete for each tag, and the one that has lately predicted best counts most.
    slow_gain: float = 0.03
    medium_gain: float = 0.15
    fast_gain: float = 0.4
    trend_gain: float = 0.25  # of Holt's linear trend, whose level has the fast gain
    forgetting: float = 0.07  # of the smoothers' squared errors, per batch
    evidence: float = 14.0  # the power of those errors that gives a smoother its weight
    overall_share: float = 0.5  # of the error over the whole batch in those, beside the errors zone by zone
    winsor: float = 6.0  # spreads; one batch moves a known campaign by no more
    creep: float = 0.2  # spreads by which any relation may move between two batches
    chance_lag: float = 0.5  # standard errors by which the fast smoother runs ahead by chance
    clear_lag: float = 1.5  # the same, from which the lag is taken to grow with every batch
    lag_doubt: float = 3.0  # times that lag that is no evidence of a fault
    trend_doubt: float = 1.0  # share of a trend's step that is no evidence of a fault
    near_fit: float = 1.0  # spreads from the fitted mean, within which the fitted model can still speak
    longest_coast: int = 6  # batches that told nothing, over which a trend is taken to go on

    # A new campaign
    throughout: float = 0.4  # share of a good batch's samples that must have passed a limit
    sudden: float = 4.0  # standard errors, over a quarter of the batch, by which a good batch begins one
    changed: float = 2.5  # the same, for each tag that must then be learned afresh
    inherited: float = 3.0  # batches' worth of knowledge that the other tags keep
    settled: int = 3  # batches; a younger campaign takes in what is called good, rather than found another
    proportion: float = 0.1  # of its change of level, by which a tag's spread is taken to widen at first
    proportional: float = 10.0  # spreads; a level nearer to 0 is no measure of a tag's size
    spare_campaigns: int = 6  # remembered beside the model's own
    recency: float = 10.0  # log-odds that a batch belongs to a campaign in use, rather than to an old one
    in_use: int = 6  # batches since its last

    # Spreads, timing and thresholds
    spread_gain: float = 0.1
    calming: float = 0.25  # share of a variance that goes in a batch that shows far less
    chance_variance: float = 2.0  # times the fitted variance that a few batches may show by chance
    timing_gain: float = 0.15
    peak_gain: float = 0.12
    least_peak: float = 0.4  # of its limit, that a chart is taken to reach in a usual batch
    near_limit: float = 0.7
    chance_peaks: float = 1.35  # times their usual size that a chart's recent peaks may be by chance
    headroom: float = 1.2  # over the peak of a batch that alarmed and was called good
    frozen_headroom: float = 2.0  # the same for a run of repeats, whose length has a long tail
    growth: float = 2.0  # of that allowance with one batch, so that a one-off event does not blind its tag
    most_allowance: float = 10.0  # times the threshold
    caution_step: float = 0.1  # in logs, on all thresholds, for each good batch that alarmed
    caution_rate: float = 0.08  # the share of good batches that may alarm without that building up
    first_caution: float = 2.0  # such steps, after a sudden change
    most_caution: float = 8.0
    relaxing: float = 0.05  # of such an allowance, per batch

    # Against the fitted model
    drift_limit: float = 3.0  # spreads by which the usual batch has moved, or times that a spread has grown
    commitment: float = 0.3  # log-likelihood per sample by which the baseline must beat the fitted model
    commitment_progress: float = 0.1  # of the batch
    same_way: float = 0.8  # cosine of two batches' deviations
    from_start: float = 0.25  # of the batch, by which a sudden change must show
    streak: int = 3  # batches in a row
