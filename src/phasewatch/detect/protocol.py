"""What a detector is: it learns from good batches, then says how abnormal each sample is."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.samples import History, Samples
from phasewatch.settings import Settings


class Timing(IntEnum):
    """What a detector has to say about a batch's progress."""

    ON_TIME = 0
    PAST_HISTORY = 1  # later than any good batch; judged as their last samples were
    UNFAMILIAR_STEP = 2
    # Reasons for an alarm; they are shown only while there is one.
    OVERLONG = 3
    STALLED = 4
    EARLY = 5


class Detection(NamedTuple):
    """A detector's answer for a block of samples."""

    score: Floats  # (samples,) the largest of the statistics; NaN if there was no reading
    phase: Ints  # (samples,) counted from 0
    progress: Floats  # (samples,) from 0 to 1, the share of a usual batch that is done
    timing: Ints  # (samples,) of Timing
    contributions: Floats  # (samples, tags) signed: above or below normal; 0 where there is no evidence
    expected: Floats  # (samples, tags) what good batches read at this point, in the tags' own units
    spread: Floats  # (samples, tags) their standard deviation there; always above 0
    statistics: Floats  # (samples, charts) each control chart's statistic, as a share of its limit
    wild: Flags  # (samples, tags) readings that were set aside
    joined: Flags  # (samples,) the readings showed that the batch was already under way at its first sample

    def rows(self, chosen: slice | Flags) -> Detection:
        return Detection._make(column[chosen] for column in self)


class Allowance(NamedTuple):
    """Charts that are calibrated together. With no share they are fixed rules, whose limit is always 1."""

    charts: list[int]
    share: float  # of the false alarms
    ceiling: float = math.inf  # on their limits, in a history that is too short to confirm the rate


class Detector(Protocol):
    """A frozen dataclass of arrays, numbers, strings, tuples and other such records."""

    statistics: ClassVar[tuple[str, ...]]  # names of its charts, if users are to see them

    @property
    def limits(self) -> Floats:
        """Of each chart. They are 1 until it is calibrated."""

    @property
    def budget(self) -> list[Allowance]:
        """How the false alarms are shared out among its charts."""

    @property
    def campaigns(self) -> tuple[tuple[str, ...], ...]:
        """The batches of each campaign that it tells apart."""

    @property
    def phase_starts(self) -> Floats:
        """The elapsed time at which each phase usually begins."""

    def limited(self, limits: Floats) -> Self:
        """The same detector, with these limits."""

    def describe(self) -> dict[str, str]:
        """What the fit chose, in words for its summary."""

    def detectable(self) -> Floats:
        """For each tag, about the smallest lasting error that it catches, in the tag's units; NaN if none."""

    def start(self) -> Any:
        """The state of a new batch: mutable, and bounded in size."""

    def step(self, state: Any, samples: Samples) -> Detection:
        """Judge the next samples. How a batch is cut into blocks never changes the answers."""


class Learner(Protocol):
    """The structure found in a history, such as its phases, ready to fit a detector to any part of it."""

    history: History

    @classmethod
    def of(cls, history: History, settings: Settings) -> Self: ...

    def deviations(self, zones: int) -> list[Floats]:
        """For each way that it lines batches up, their mean deviations in spreads: (batches, zones, tags)."""

    def fit(self, ids: Sequence[str]) -> Detector: ...

    def judged(self, detector: Any, batch: str) -> Detection:
        """One batch of the history, as a detector that was fitted here sees it."""
        return detector.step(detector.start(), self.history.batches[batch])
