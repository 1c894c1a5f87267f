"""What a detector is: it learns from good batches, then says how abnormal each sample is."""

from enum import IntEnum
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from phasewatch.arrays import Floats, Ints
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

    score: Floats  # (samples,) from 0 up, about 1 at the edge of normal; NaN if there was no reading
    phase: Ints  # (samples,) counted from 0
    progress: Floats  # (samples,) from 0 to 1, the share of a usual batch that is done
    timing: Ints  # (samples,) of Timing
    contributions: Floats  # (samples, tags) signed: above or below normal; 0 where missing
    expected: Floats  # (samples, tags) what good batches read at this point, in the tags' own units
    spread: Floats  # (samples, tags) their standard deviation there; always above 0
    statistics: Floats  # (samples, len(Detector.statistics)) the score's parts, on its scale


class Detector(Protocol):
    """A frozen dataclass of arrays, numbers, strings, tuples and other such dataclasses."""

    statistics: ClassVar[tuple[str, ...]]  # names of the score's parts that users may chart

    @classmethod
    def fit(cls, history: History, settings: Settings) -> Self: ...

    def refit(self, history: History, settings: Settings) -> Self:
        """Fit to other batches of the same process, keeping the structure found, such as the phases."""

    @property
    def phase_starts(self) -> Floats:
        """The elapsed time at which each phase usually begins."""

    def describe(self) -> dict[str, str]:
        """What the fit chose, in words for its summary."""

    def start(self) -> Any:
        """The state of a new batch: mutable, and bounded in size."""

    def step(self, state: Any, samples: Samples) -> Detection:
        """Judge the next samples. How a batch is cut into blocks never changes the answers."""
