"""From the completed, corrected batch to the nearest fault group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.samples import Samples
from phasewatch.detect.following.standing import Standing
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.deviation import deviation
from phasewatch.diagnose.protocol import NO_FAULT, Diagnosis, Example, Followed, Landmarks, number_faults
from phasewatch.diagnose.unfolded.correction import Correction, Products
from phasewatch.diagnose.unfolded.discriminant import Discriminant
from phasewatch.diagnose.unfolded.library import FARTHEST, Completed, Library, Unfolding
from phasewatch.settings import Scheme, Settings

CELLS_AT_ONCE = 2_000_000  # bounds the memory that a long block takes


@dataclass(frozen=True, eq=False)
class Unfolded:
    """It always names a taught fault. A confidence only ranks: it is a share of inverse squared distance."""

    faults: tuple[str, ...]
    batches: Annotated[tuple[str, ...], "batches"]
    fault: Annotated[Ints, "batches"]
    library: Library
    means: Annotated[Floats, "batches"]  # the mean row's product with each row
    correction: Correction
    discriminant: Discriminant
    scores: Annotated[Floats, "batches scores"]
    scheme: Scheme

    @classmethod
    def fit(
        cls, faulty: Sequence[Example], good: Sequence[Example], settings: Settings, followed: Followed = None
    ) -> Self:
        faults, fault = number_faults(faulty)
        membership = np.eye(len(faults))[fault]
        library = Library.of(faulty, settings.future)
        gram = library.gram()
        means = gram.mean(axis=0)
        centred = Products.of(gram).centred(means)
        correction = Correction.fit(centred.inner, membership, settings.corrections)
        corrected = correction.apply(centred)
        discriminant = Discriminant.fit(corrected, membership, settings.scheme, settings.kernel)
        batches = tuple(each.batch for each in faulty)
        scores = discriminant.scores(corrected)
        return cls(faults, batches, fault, library, means, correction, discriminant, scores, settings.scheme)

    def landmarks(self) -> Landmarks:
        kind = "discriminant" if self.scheme in ("kfda", "fda") else "component"
        return Landmarks(self.scores[:, :2], self.fault, (f"First {kind}", f"Second {kind}"))

    def start(self, standing: Standing | None = None) -> Unfolding:
        return self.library.start()

    def search(self, state: Unfolding, samples: Samples, detection: Detection) -> None:
        """As published, it only names what the detector finds."""

    def step(self, state: Unfolding, samples: Samples, detection: Detection, alarm: Flags) -> Diagnosis:
        deviations = deviation(samples, detection, FARTHEST)
        diagnosis = Diagnosis.blank(deviations.shape, len(self.faults))
        size = max(1, CELLS_AT_ONCE // self.library.rows[0].size)
        for first in range(0, len(alarm), size):
            block = slice(first, first + size)
            completed = self.library.step(state, deviations[block], detection.progress[block], alarm[block])
            if len(completed.slot):
                rows = first + np.flatnonzero(alarm[block])
                for column, answer in zip(
                    diagnosis, self._diagnose(completed, deviations[rows]), strict=True
                ):
                    column[rows] = answer
        return diagnosis

    def _diagnose(self, completed: Completed, deviations: Floats) -> Diagnosis:
        scores = self.discriminant.scores(self.correction.apply(completed.products.centred(self.means)))
        nearness = np.zeros((len(scores), len(self.faults) + 1))
        nearness[:, :-1] = 1 / (np.square(scores[:, None] - self._centres).sum(axis=2) + 1e-12)
        in_group = self.fault == nearness.argmax(axis=1)[:, None]
        similar = np.where(in_group, completed.distance, np.inf).argmin(axis=1)
        shared = deviations * self.library.rows[completed.slot, similar]
        confidence = nearness / nearness.sum(axis=1, keepdims=True)
        return Diagnosis(
            confidence, np.fmax(shared, 0), similar, scores[:, :2], np.full(len(scores), NO_FAULT)
        )

    @cached_property
    def _centres(self) -> Floats:
        return np.array([self.scores[self.fault == fault].mean(axis=0) for fault in range(len(self.faults))])
