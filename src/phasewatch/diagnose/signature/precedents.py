"""Signatures from some moments of each taught batch, and how far a new one lies from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints, Singles
from phasewatch.compiled import kernel
from phasewatch.diagnose.signature.distrust import oddness, staleness
from phasewatch.diagnose.signature.symptoms import SYMPTOMS, Signatures

MOMENTS = 8
RHYTHM = 0.95  # the share of a distance that agreeing point by point can take off
FEEBLE = 0.1  # a signature of this strength is half as like a fault, unless the fault itself is as feeble
NOBODY = -1

_ODDNESS, _STALENESS, _YOUTH = range(3)


class Matches(NamedTuple):
    distance: Floats  # (samples, faults) to the nearest precedent of each, from 0 to 1
    nearest: Ints  # (samples, faults) that precedent, as moment * batches + batch


@dataclass(frozen=True, eq=False)
class Precedents:
    signatures: Annotated[Singles, "tags 6 8 batches"]
    distrust: Annotated[Singles, "3 8 batches"]  # oddness, staleness, and one over the age
    feeble: Annotated[Floats, "batches"]
    fault: Annotated[Ints, "batches"]

    @classmethod
    def of(cls, taught: Sequence[Signatures], fault: Ints) -> Self:
        entries, strength, age = map(np.array, zip(*taught, strict=True))
        signatures = entries.reshape(len(taught), MOMENTS, -1, SYMPTOMS)
        odd, feeble = np.empty_like(age), np.empty(len(taught))
        for own in fault == np.unique(fault)[:, None]:
            odd[own] = oddness(signatures[own])
            feeble[own] = min(FEEBLE, np.median(strength[own]) / 3)
        distrust = np.array([odd.T, staleness(signatures, age).T, 1 / age.T], np.float32, order="C")
        return cls(signatures.transpose(2, 3, 1, 0).copy(), distrust, feeble, fault)

    def match(self, seen: Signatures, agreement: Floats, without: int = NOBODY) -> Matches:
        """`agreement` is that of the rhythms, and `without` a taught batch to leave out."""
        shape = (len(agreement), self.faults)
        matches = Matches(np.empty(shape), np.empty(shape, np.int64))
        _match(self.columns, self._distrust, self.feeble, self.fault, without, *seen, agreement, *matches)
        return matches

    @cached_property
    def columns(self) -> Singles:
        """(tags * SYMPTOMS, precedents)"""
        return self.signatures.reshape(-1, self.distrust[0].size)

    @cached_property
    def faults(self) -> int:
        return int(self.fault.max()) + 1

    @cached_property
    def _distrust(self) -> Singles:
        return self.distrust.reshape(3, -1)


@kernel
def _match(
    columns: Singles,
    distrust: Singles,
    feeble: Floats,
    fault: Ints,
    without: int,
    entries: Singles,
    strength: Floats,
    age: Floats,
    agreement: Floats,
    distance: Floats,
    nearest: Ints,
) -> None:
    batches, zero, one, half = len(fault), np.float32(0), np.float32(1), np.float32(0.5)
    cosines, best = np.empty(columns.shape[1], np.float32), np.empty(batches, np.float32)
    for row in range(len(entries)):
        ticks = np.float32(age[row])
        mature = np.float32(ticks / (ticks + 2))  # at first, the odd case cannot be ruled out
        for column in range(len(cosines)):
            older = min(max(half * (ticks * distrust[_YOUTH, column] - one), zero), one)
            cosines[column] = -mature * distrust[_ODDNESS, column] - older * distrust[_STALENESS, column]
        for entry in range(len(columns)):
            size = entries[row, entry]
            if size:
                for column in range(len(cosines)):
                    cosines[column] += size * columns[entry, column]
        best[:] = zero
        for of_moment in cosines.reshape(MOMENTS, batches):
            for batch in range(batches):
                best[batch] = max(best[batch], of_moment[batch])
        for batch in range(batches):
            likeness = min(best[batch], one) / (1 + (feeble[batch] / (strength[row] + 1e-9)) ** 2)
            best[batch] = (1 - likeness) * (1 - RHYTHM + RHYTHM * (1 - agreement[row, batch] ** 2) ** 4)
        if without != NOBODY:
            best[without] = one
        for each in range(distance.shape[1]):
            distance[row, each], nearest[row, each] = 2, 0
        for batch in range(batches):
            if best[batch] < distance[row, fault[batch]]:
                distance[row, fault[batch]], nearest[row, fault[batch]] = best[batch], batch
        for each in range(distance.shape[1]):
            for column in range(nearest[row, each], len(cosines), batches):
                if cosines[column] > cosines[nearest[row, each]]:
                    nearest[row, each] = column
