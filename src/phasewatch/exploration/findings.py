"""What `explore` finds, as values. Times count from a batch's start, in the exploration's `time_unit`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Shape = Literal["offset", "step", "ramp", "spell", "relation", "roughness", "duration"]
Metric = Literal["AUC", "Q²"]
Measure = Literal["mean", "spread", "change", "highest", "lowest", "duration", "condition", "category"]


class Symptom(NamedTuple):
    """How one tag, or a duration, departs from that of the ordinary batches around it.

    An `offset` lasts for the whole batch, a `step` or `ramp` from `start` to the batch's end, and a `spell`
    for a while. A `relation` is a level that does not suit the other tags. `roughness` is the mean change
    from one reading to the next.
    """

    shape: Shape
    tag: str | None  # None for a duration
    phase: int | None  # in which it starts, from 1; None for the whole batch's duration
    start: float
    end: float
    value: float  # the mean from `start` to `end`; for a ramp, over the last zone
    normal: float  # the same in ordinary batches
    strength: float  # over the limit

    @property
    def size(self) -> float:
        return self.value - self.normal


@dataclass(frozen=True)
class Problem:
    """Odd batches that went wrong in the same way."""

    name: str  # their label in the draft
    members: tuple[str, ...]  # oldest first
    symptoms: dict[str, Symptom]  # of the leading tag, by member
    also: tuple[tuple[str, bool], ...]  # other tags that depart in most members, and whether upwards
    description: str

    @property
    def tag(self) -> str | None:
        return next(iter(self.symptoms.values())).tag


class Difference(NamedTuple):
    """Medians of a tag's batch means."""

    tag: str
    value: float
    others: float


@dataclass(frozen=True)
class Campaign:
    name: str
    members: tuple[str, ...]
    differences: tuple[Difference, ...]  # of its ordinary batches from those of the other campaigns
    description: str


class Drift(NamedTuple):
    """The median of a tag's batch means in two stretches of ordinary batches."""

    tag: str
    earlier: tuple[str, ...]
    later: tuple[str, ...]
    before: float
    after: float
    description: str = ""


class Feature(NamedTuple):
    """One number for each batch. A `change` is from the first reading of a stretch to its last."""

    measure: Measure
    name: str  # of the tag or condition; "duration" for a duration
    phase: int | None = None  # None for the whole batch, and for a condition
    start: float = 0.0  # in a usual batch
    end: float = 0.0
    category: str | None = None


@dataclass(frozen=True)
class Lead:
    """A feature that goes with an outcome. It is no proven cause."""

    outcome: str
    feature: Feature
    unit: str
    value: float  # the median in the bad batches or the third with the highest quality; a category's share
    others: float  # the same in the good batches, or in the lowest third
    strength: float  # the feature's own AUC, from 0.5 up, or its rank correlation with a quality attribute
    p_value: float  # allowing for drift, and for all the features that were tried
    shows_by: float  # the time by which it can be seen; 0 for a condition
    values: dict[str, float]  # by batch
    description: str


@dataclass(frozen=True)
class Contrast:
    """What goes with one outcome: a label, being out of spec, or a quality attribute's value."""

    outcome: str
    metric: Metric  # AUC where batches are bad or good
    values: dict[str, float]  # by batch; 1 for a bad one and 0 for a good one
    leads: tuple[Lead, ...]  # strongest first
    confounded: tuple[str, ...]  # what differs too, but no more than drift or campaigns could explain
    held_out: dict[float, float]  # the metric, by the share of the course seen; 0 is conditions alone
    compared: int  # features
    bunched: bool  # the outcome runs in streaks, so whatever drifts can predict it
    description: str

    @property
    def score(self) -> float:
        """Held out, on whole batches."""
        return self.held_out[1.0]
