"""What a diagnoser is: it learns from faulty batches, then looks for their faults and names them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.samples import Samples
from phasewatch.detect.following.standing import Standing
from phasewatch.detect.protocol import Detection
from phasewatch.settings import Settings

NO_FAULT = -1


class Example(NamedTuple):
    """A whole past batch, as the detector judged it."""

    batch: str
    label: str  # a fault's name, or NORMAL
    onset: float | None  # elapsed time, where known
    samples: Samples
    detection: Detection  # with the score calibrated: 1 is the limit
    alarm: Flags


Followed = Mapping[str, Example] | None


class Diagnosis(NamedTuple):
    """A diagnoser's answer for a block of samples. Only the alarmed rows mean anything."""

    confidence: Floats  # (samples, faults + 1) each row sums to 1; the last column is for `unknown`
    drivers: Floats  # (samples, tags) how much each tag speaks for the leading fault
    similar: Ints  # (samples,) the most similar past batch, as an index into `Diagnoser.batches`
    plane: Floats  # (samples, 2) the place in the plane of the `Landmarks`
    second: Ints  # (samples,) a fault that is there as well as the leading one, or NO_FAULT

    @classmethod
    def empty(cls, shape: tuple[int, ...], faults: int) -> Self:
        """For readings of this shape, and yet to be filled in."""
        samples = shape[0]
        similar, second = np.empty(samples, np.int64), np.empty(samples, np.int64)
        return cls(np.empty((samples, faults + 1)), np.empty(shape), similar, np.empty((samples, 2)), second)

    @classmethod
    def blank(cls, shape: tuple[int, ...], faults: int) -> Self:
        """With every row saying `unknown`."""
        blank = cls.empty(shape, faults)
        for column, value in zip(blank, (np.arange(faults + 1) == faults, 0, 0, 0, NO_FAULT), strict=True):
            column[:] = value
        return blank


class Landmarks(NamedTuple):
    """Where the taught faults lie in a plane."""

    plane: Floats  # (points, 2)
    fault: Ints  # (points,) index into `Diagnoser.faults`
    axes: tuple[str, str] = ("", "")  # their names, if they have a meaning of their own


class Diagnoser(Protocol):
    """A frozen dataclass of arrays, numbers, strings, tuples and other such dataclasses."""

    @property
    def faults(self) -> tuple[str, ...]: ...

    @property
    def batches(self) -> tuple[str, ...]:
        """The faulty batches that it learned from."""

    @classmethod
    def fit(
        cls, faulty: Sequence[Example], good: Sequence[Example], settings: Settings, followed: Followed = None
    ) -> Self:
        """Learn from at least one faulty batch, and good ones that their detector was fitted without.

        Each group is oldest first, and muted tags have no readings. `followed` has the same batches as they
        looked against a moving baseline.
        """

    def landmarks(self) -> Landmarks: ...

    def start(self, standing: Standing | None = None) -> Any:
        """The state of a new batch, which may be judged against a baseline: mutable, and bounded in size."""

    def search(self, state: Any, samples: Samples, detection: Detection) -> None:
        """Raise the detection's score, in place, where the next samples show a taught fault."""

    def step(self, state: Any, samples: Samples, detection: Detection, alarm: Flags) -> Diagnosis:
        """Take in those same samples, alarmed or not. How they are cut into blocks changes nothing."""


def number_faults(faulty: Sequence[Example]) -> tuple[tuple[str, ...], Ints]:
    """The faults' names in order, and each example's index among them."""
    faults = tuple(sorted({each.label for each in faulty}))
    return faults, np.array([faults.index(each.label) for each in faulty], np.int64)
