"""From distances to confidences that mean what they say, as judged on taught batches that were held out."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.diagnose.signature.prototypes import MOMENTS


@dataclass(frozen=True, eq=False)
class Confidence:
    reach: Annotated[Floats, "faults"]  # the distance at which each is as likely as `unknown`
    sharpness: float

    @classmethod
    def fit(cls, p: Parameters, distance: Floats, age: Floats, fault: Ints) -> Self:
        """Each row is a moment of a taught batch, with that batch held out. Faults may have no rows."""
        own = fault[:, None] == np.arange(distance.shape[1])
        usual = [
            np.median(each[rows]) if rows.any() else 0 for each, rows in zip(distance.T, own.T, strict=True)
        ]
        reach = np.clip(2 * np.array(usual, float), p.least_reach, p.most_reach)

        def loss(sharpness: float) -> float:
            candidate = cls(reach, sharpness)
            taught = np.log(candidate.of(p, distance, age)[:, :-1][own])
            untaught = np.log(candidate.of(p, np.where(own, 1, distance), age)[:, -1])
            likelihood = ((1 - p.new_faults) * taught + p.new_faults * untaught).sum() / MOMENTS
            return p.prior_batches * np.log(sharpness / p.sharpness) ** 2 - likelihood

        return cls(reach, float(min(np.geomspace(p.sharpness / 3, p.sharpness * 2, 14), key=loss)))

    def of(self, p: Parameters, distance: Floats, age: Floats) -> Floats:
        """(samples, faults + 1) with `unknown` last."""
        confidence = np.empty((len(distance), len(self.reach) + 1))
        _weigh(p.packed, self.reach, self.sharpness, distance, age, confidence)
        return confidence


@kernel
def _weigh(
    parameters: np.ndarray, reach: Floats, sharpness: float, distance: Floats, age: Floats, confidence: Floats
) -> None:
    p, faults = parameters[0], len(reach)
    for row in range(len(distance)):
        # A few samples say less than many.
        power = sharpness * (age[row] + p.maturity) / (age[row] + 2 * p.maturity)
        total = confidence[row, faults] = 1.0
        for fault in range(faults):
            # The odds against `unknown`, which fall to nothing as the last likeness goes.
            apart = distance[row, fault]
            ratio = (reach[fault] + p.close) / (apart + p.close) * min(1, (1 - apart) / (1 - reach[fault]))
            confidence[row, fault] = ratio**power if ratio > 0 else 0.0
            total += confidence[row, fault]
        for fault in range(faults + 1):
            confidence[row, fault] = (1 - p.doubt) * confidence[row, fault] / total + p.doubt / (faults + 1)
