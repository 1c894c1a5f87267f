"""The step that searches for taught faults, and the step that names them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, Singles
from phasewatch.compiled import kernel
from phasewatch.data.samples import Samples
from phasewatch.detect.following.standing import Standing
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.protocol import NO_FAULT, Diagnosis, Example, Followed, Landmarks
from phasewatch.diagnose.signature.classifier import Pooling
from phasewatch.diagnose.signature.confidence import Confidence
from phasewatch.diagnose.signature.observer import Observer, State
from phasewatch.diagnose.signature.prototypes import MOMENTS, Prototypes
from phasewatch.diagnose.signature.symptoms import SYMPTOMS
from phasewatch.diagnose.signature.training import train
from phasewatch.settings import Settings


@dataclass(frozen=True, eq=False)
class Signature:
    faults: Annotated[tuple[str, ...], "faults"]
    batches: Annotated[tuple[str, ...], "batches"]
    observer: Observer
    prototypes: Prototypes
    confidence: Confidence
    pooling: Pooling
    places: Annotated[Floats, "batches 8 2"]  # of the prototypes in the plane

    def __post_init__(self) -> None:
        # The kernels trust these, and a damaged model file could break them.
        classifier, faults = self.observer.classifier, len(self.faults)
        counts = {len(self.prototypes.footprints), len(self.confidence.reach), faults}
        if classifier:
            counts.add(classifier.discriminant.coefficients.shape[2] - 1)
        if len(counts) > 1 or len(self.prototypes.fault) != len(self.batches):
            raise ValueError("the parts of its diagnoser disagree")

    @classmethod
    def fit(
        cls, faulty: Sequence[Example], good: Sequence[Example], settings: Settings, followed: Followed = None
    ) -> Self:
        faults, batches, observer, prototypes, confidence, pooling, held_out = train(
            faulty, good, settings, followed
        )
        places = np.empty((len(batches), MOMENTS, 2))
        _place(_anchors(len(faults)), *held_out, places.reshape(-1, 2))
        return cls(faults, batches, observer, prototypes, confidence, pooling, places)

    def landmarks(self) -> Landmarks:
        return Landmarks(self.places.reshape(-1, 2), np.repeat(self.prototypes.fault, MOMENTS))

    def start(self, standing: Standing | None = None) -> State:
        return self.observer.start(standing)

    def search(self, state: State, samples: Samples, detection: Detection) -> None:
        self.observer.search(state, samples, detection)

    def step(self, state: State, samples: Samples, detection: Detection, alarm: Flags) -> Diagnosis:
        if not (state.has_alarmed or np.count_nonzero(alarm)):
            self.observer.follow(state, detection, alarm)
            return (
                self._silence if len(alarm) == 1 else Diagnosis.blank(samples.values.shape, len(self.faults))
            )
        p, seen = self.observer.parameters, self.observer.observe(state, detection, alarm, alarm)
        diagnosis = Diagnosis.empty(samples.values.shape, len(self.faults))
        state.scratch = state.scratch or self.prototypes.scratch()
        matches = self.prototypes.match(p, seen, self.confidence.reach, scratch=state.scratch)
        confidence = self.confidence.of(p, matches.distance, seen.age)
        arrays = (
            self.prototypes.columns,
            self._anchors,
            alarm,
            seen.entries,
            *matches,
            confidence,
            *diagnosis,
        )
        if not (state.classifier and self.pooling.used):
            _explain(*arrays)
            return diagnosis
        own, classifying, zones = confidence.argmax(axis=1), state.classifier, state.ended[alarm]
        self.pooling.apply(p, confidence, classifying.opinions, classifying.typical, zones)
        _explain(*arrays)
        # Where the discriminant has overruled the signature, the reasons are its own.
        named = confidence.argmax(axis=1)
        if (overruled := named != own).any():
            rows, zones, named = np.flatnonzero(alarm)[overruled], zones[overruled], named[overruled]
            diagnosis.second[rows], taught = NO_FAULT, named < len(self.faults)
            diagnosis.similar[rows[taught]] = classifying.opinions.nearest[zones[taught], named[taught]]
            diagnosis.drivers[rows[taught]] = classifying.opinions.parts[zones[taught]]
        return diagnosis

    @cached_property
    def _anchors(self) -> Floats:
        return _anchors(len(self.faults))

    @cached_property
    def _silence(self) -> Diagnosis:
        """The commonest answer of a live run, made once."""
        return Diagnosis.blank((1, len(self.observer.watched)), len(self.faults))


def _anchors(faults: int) -> Floats:
    """The faults stand on a circle, and what is like none of them lies at its centre."""
    angles = 2 * np.pi * (np.arange(faults) + 0.125) / faults
    return np.column_stack([np.cos(angles), np.sin(angles)])


@kernel
def _place(anchors: Floats, distance: Floats, confidence: Floats, plane: Floats) -> None:
    for row in range(len(distance)):
        x = y = total = 0.0
        for fault in range(len(anchors)):
            pull = ((1 - distance[row, fault]) ** 3 + confidence[row, fault]) / 2
            x, y, total = x + pull * anchors[fault, 0], y + pull * anchors[fault, 1], total + pull
        plane[row, 0], plane[row, 1] = x / max(total, 1), y / max(total, 1)


@kernel
def _explain(
    columns: Singles,
    anchors: Floats,
    alarm: Flags,
    entries: Singles,
    distance: Floats,
    nearest: Ints,
    other: Ints,
    weighed: Floats,
    confidence: Floats,
    drivers: Floats,
    similar: Ints,
    plane: Floats,
    second: Ints,
) -> None:
    """Spread the answers for the alarmed samples over the block, with the reasons for them."""
    at, unknown = 0, len(anchors)
    for row in range(len(alarm)):
        similar[row], second[row], plane[row, 0], plane[row, 1] = 0, NO_FAULT, 0.0, 0.0
        for tag in range(drivers.shape[1]):
            drivers[row, tag] = 0.0
        if not alarm[row]:
            for fault in range(unknown + 1):
                confidence[row, fault] = fault == unknown
            continue
        leading = 0
        for fault in range(unknown + 1):
            confidence[row, fault] = weighed[at, fault]
            if fault < unknown and weighed[at, fault] > weighed[at, leading]:
                leading = fault
        prototype, named = nearest[at, leading], weighed[at, leading] >= weighed[at, unknown]
        if named and other[at] != NO_FAULT and other[at] != leading:
            # What is not the first fault goes mostly to the second, which thus ranks next.
            second[row] = other[at]
            for fault in range(unknown + 1):
                confidence[row, fault] /= 1 if fault == leading else 3
            confidence[row, other[at]] += (1 - weighed[at, leading]) * 2 / 3
        similar[row] = prototype % (columns.shape[1] // MOMENTS)
        for entry in range(len(columns)):
            size = entries[at, entry]
            if size:
                drivers[row, entry // SYMPTOMS] += size * (columns[entry, prototype] if named else size)
        _place(anchors, distance[at : at + 1], weighed[at : at + 1], plane[row : row + 1])
        at += 1
