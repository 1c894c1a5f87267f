"""From distances to confidences that mean what they say, as judged on taught batches left out."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel

REACH = (0.33, 0.5)  # least and most distance at which a fault is as likely as `unknown`
CLOSE = 0.05  # distances below this are much the same
SHARPNESS = 3.0  # what is assumed until left-out batches say otherwise
SHARPNESSES = np.geomspace(1, 6, 14)
PRIOR = 2.0  # batches' worth of belief in that
NEW = 0.1  # the share of alarms taken to come from faults never taught
DOUBT = 0.01  # is never removed


@dataclass(frozen=True, eq=False)
class Confidence:
    reach: Annotated[Floats, "faults"]
    sharpness: float

    @classmethod
    def fit(cls, distance: Floats, age: Floats, fault: Ints, moments: int) -> Self:
        """Each row is a moment of a taught batch, with that batch left out. Faults may have no rows."""
        own = fault[:, None] == np.arange(distance.shape[1])
        usual = [
            np.median(each[rows]) if rows.any() else 0 for each, rows in zip(distance.T, own.T, strict=True)
        ]
        reach = np.clip(2 * np.array(usual, float), *REACH)

        def loss(sharpness: float) -> float:
            candidate = cls(reach, sharpness)
            taught = candidate.of(distance, age)[:, :-1][own]
            untaught = candidate.of(np.where(own, 1, distance), age)[:, -1]
            surprise = -((1 - NEW) * np.log(taught) + NEW * np.log(untaught)).sum() / moments
            return surprise + PRIOR * np.log(sharpness / SHARPNESS) ** 2

        return cls(reach, float(min(SHARPNESSES, key=loss)))

    def of(self, distance: Floats, age: Floats) -> Floats:
        """(samples, faults + 1) with `unknown` last."""
        confidence = np.empty((len(distance), len(self.reach) + 1))
        _weigh(self.reach, self.sharpness, distance, age, confidence)
        return confidence


@kernel
def _weigh(reach: Floats, sharpness: float, distance: Floats, age: Floats, confidence: Floats) -> None:
    faults = len(reach)
    for row in range(len(distance)):
        power = sharpness * (age[row] + 2) / (age[row] + 4)  # a few samples say less than many
        total = confidence[row, faults] = 1.0
        for fault in range(faults):
            # The odds against `unknown`, which fall to nothing as the last likeness goes.
            apart = distance[row, fault]
            ratio = (reach[fault] + CLOSE) / (apart + CLOSE) * min(1, (1 - apart) / (1 - reach[fault]))
            confidence[row, fault] = ratio**power
            total += confidence[row, fault]
        for fault in range(faults + 1):
            confidence[row, fault] = (1 - DOUBT) * confidence[row, fault] / total + DOUBT / (faults + 1)
