"""The trajectory detector's parameters. They are saved with each model, so that its scores never change."""

from typing import NamedTuple

# The views of a reading. Those from LEVEL to INNOVATION are studentised by how well the other tags fit.
DEVIATION = 0  # from the mean of good batches, in their spreads
LEVEL = 1  # the same
RELATION = 2  # what the other tags do not explain of it
SHIFT = 3  # what the batch's own past does not explain of that
INNOVATION = 4  # what the latest readings of the tag do not explain of the deviation
NOISE = 5  # the size of the innovation
FROZEN = 6  # how unlikely it is that the reading has not changed
GROSS = 7  # how far it lies outside what good batches read around that time, as a share of the tag's range
VIEWS = ("deviation", "level", "relation", "shift", "innovation", "noise", "frozen", "gross")


class Chart(NamedTuple):
    """An EWMA chart of one view of every tag."""

    view: int
    span: float  # 0 is the reading itself, and 1 the slow average; the weight is the slow one to this power
    joint: bool = False  # the tags' evidence is added up, rather than the strongest taken


CHARTS = (
    Chart(DEVIATION, 0),
    Chart(DEVIATION, 2 / 3, joint=True),
    Chart(LEVEL, 1 / 3),
    Chart(LEVEL, 1),
    Chart(RELATION, 1),
    Chart(SHIFT, 0.8),
    Chart(INNOVATION, 0),
    Chart(INNOVATION, 1 / 3),
    Chart(NOISE, 1.4),
    Chart(FROZEN, 0),
    Chart(GROSS, 0),
)


class Parameters(NamedTuple):
    # Residuals. Sizes are in spreads, unless they say otherwise.
    trusted: float = 3.0  # a partner further out may itself be the faulty tag, so it explains anything
    jump: float = 6.0  # a change this large restarts a tag's averages, and may be a wild reading
    recent_weight: float = 0.3  # of the average that helps to predict the next reading
    overdue: float = 1.6  # usual intervals after which a tag's last reading no longer speaks for it
    drawn_weight: float = 0.1  # of the average that tells whether a source draws lines between readings
    beyond_chance: float = 6.0  # times the history's share of straight readings, which that takes
    small_deadband: float = 0.02  # of the range; assumed for a tag that has not changed yet

    # Evidence
    slow_share: float = 0.125  # of the batch that the slow average spans
    fastest_slow: float = 0.03  # its largest weight, for short batches
    freedom: float = 3.0  # of the Student t distribution that studentises the views
    largest_square: float = 400.0  # that one tag adds to the misfit of a sample
    joint_gain: float = 3.5  # brings the root mean square over tags of mere noise to about 1
    knee: float = 4.0  # beyond it only the square root counts
    brief: int = 3  # samples beyond the knee that count no further, so that a blip does not linger
    cap: float = 30.0  # the most that a sample counts for in an average; it must clear the highest threshold
    windup: float = 12.0  # samples within which an average falls back to its limit, once the fault is gone
    rarest_repeat: float = 0.02  # the least chance given to an exact repeat
    frozen_weight: float = 0.25  # evidence per unit of log-odds against a run of repeats
    gross_share: float = 0.35  # of the range, outside the envelope, that is gross when it lasts
    gross_span: float = 0.1  # of the batch that it must last, roughly
    least_threshold: float = 3.5  # in the standard deviations that white noise would give the chart
    fading: float = 0.8  # of the evidence of an early arrival, per cell of time
    # Shares of the false alarms. They add up to more than 1, as an odd batch is mostly odd in both ways.
    lasting_share: float = 0.7  # for the level, relation and shift
    brief_share: float = 0.4  # for the other charts
    short_history_limit: float = 3.0  # on the first, where too few batches cannot tell how high it should be
    newcomer: float = 1.0  # thresholds are 1 + this / n times higher for a campaign of n batches
