"""Names a fault by the direction in which the tags have moved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.protocol import Diagnosis, Example, Landmarks
from phasewatch.settings import Settings


def _direction(samples: Samples, detection: Detection) -> Floats:
    moved = np.arcsinh(np.nan_to_num((samples.values - detection.expected) / detection.spread) / 3) ** 3
    return moved / (np.linalg.norm(moved, axis=1, keepdims=True) + 1e-9)


@dataclass(frozen=True, eq=False)
class Signature:
    faults: tuple[str, ...]
    batches: Annotated[tuple[str, ...], "batches"]
    fault: Annotated[Ints, "batches"]
    directions: Annotated[Floats, "batches tags"]

    @classmethod
    def fit(cls, faulty: Sequence[Example], good: Sequence[Example], settings: Settings) -> Self:
        faults = tuple(sorted({each.label for each in faulty}))
        directions = np.array(
            [_direction(each.samples, each.detection)[each.alarm].mean(axis=0) for each in faulty]
        )
        fault = np.array([faults.index(each.label) for each in faulty])
        return cls(faults, tuple(each.batch for each in faulty), fault, directions)

    def landmarks(self) -> Landmarks:
        return Landmarks(self.directions[:, [0, -1]], self.fault)

    def start(self) -> None:
        return None

    def step(self, state: None, samples: Samples, detection: Detection, alarm: Flags) -> Diagnosis:
        direction = _direction(samples, detection)
        match = direction @ self.directions.T
        best = [match[:, self.fault == fault].max(axis=1) for fault in range(len(self.faults))]
        odds = np.exp(10 * np.column_stack([*best, np.full(len(match), 0.3)]))
        return Diagnosis(
            odds / odds.sum(axis=1, keepdims=True), direction**2, match.argmax(axis=1), direction[:, [0, -1]]
        )
