"""Signatures from some moments of each taught batch, and how far a new one lies from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints, Singles
from phasewatch.compiled import kernel
from phasewatch.diagnose.signature.symptoms import CREPT_UP, NOISY, SYMPTOMS, Signatures

MOMENTS = 8
ALIKE = 0.7  # cosine of two signatures that show the same thing
ODDNESS = 0.5  # the distance added to a precedent whose shape its fellows contradict
RHYTHM = 0.85  # the share of a distance that agreeing point by point can take off
FEEBLE = 0.15  # a signature of this strength is half as like any fault

NOBODY = -1


class Matches(NamedTuple):
    distance: Floats  # (samples, faults) to the nearest precedent of each, from 0 to 1
    nearest: Ints  # (samples, faults) that precedent, as batch * MOMENTS + moment


@dataclass(frozen=True, eq=False)
class Precedents:
    signatures: Annotated[Singles, "tags 6 batches 8"]
    oddness: Annotated[Singles, "batches 8"]
    feeble: Annotated[Floats, "batches"]
    fault: Annotated[Ints, "batches"]

    @classmethod
    def of(cls, taught: Sequence[Signatures], fault: Ints) -> Self:
        signatures = np.array([each.entries for each in taught]).reshape(len(taught), MOMENTS, -1, SYMPTOMS)
        strength = np.array([each.strength for each in taught])
        oddness, feeble = np.zeros(strength.shape, np.float32), np.zeros(len(taught))
        for own in fault == np.unique(fault)[:, None]:
            oddness[own] = _oddness(signatures[own])
            feeble[own] = min(FEEBLE, np.median(strength[own]) / 3)
        return cls(signatures.transpose(2, 3, 0, 1).copy(), oddness, feeble, fault)

    def match(self, seen: Signatures, agreement: Floats, without: int = NOBODY) -> Matches:
        """`without` is a taught batch to leave out."""
        shape = (len(agreement), self._faults)
        matches = Matches(np.empty(shape), np.empty(shape, np.int64))
        _match(self.columns, self.oddness, self.feeble, self.fault, without, *seen[:2], agreement, *matches)
        return matches

    @cached_property
    def columns(self) -> Singles:
        """(tags * SYMPTOMS, precedents)"""
        return self.signatures.reshape(-1, self.oddness.size)

    @cached_property
    def _faults(self) -> int:
        return int(self.fault.max()) + 1


def _oddness(signatures: Singles) -> Floats:
    """A step too small to see looks like a drift. It must not teach that such drifts are that step."""
    batches, moments = signatures.shape[:2]
    shapeless = np.concatenate(
        [np.hypot(signatures[..., :CREPT_UP], signatures[..., CREPT_UP:NOISY]), signatures[..., NOISY:]],
        axis=3,
    )

    def fellows(entries: Singles) -> Ints:
        rows = entries.reshape(batches * moments, -1)
        return ((rows @ rows.T).reshape(batches, moments, batches, moments).max(axis=3) > ALIKE).sum(axis=2)

    support = fellows(signatures) / np.maximum(fellows(shapeless), 1)
    return ODDNESS * np.clip((0.5 - support) / 0.3, 0, 1)


@kernel
def _match(
    columns: Singles,
    oddness: Singles,
    feeble: Floats,
    fault: Ints,
    without: int,
    entries: Singles,
    strength: Floats,
    agreement: Floats,
    distance: Floats,
    nearest: Ints,
) -> None:
    cosines = np.empty(oddness.size, np.float32)
    for row in range(len(entries)):
        for column in range(len(cosines)):
            cosines[column] = -oddness[column // MOMENTS, column % MOMENTS]
        for entry in range(len(columns)):
            size = entries[row, entry]
            if size:
                for column in range(len(cosines)):
                    cosines[column] += size * columns[entry, column]
        for each in range(distance.shape[1]):
            distance[row, each], nearest[row, each] = 1, NOBODY
        for batch in range(len(fault)):
            best = batch * MOMENTS
            for column in range(best + 1, best + MOMENTS):
                if cosines[column] > cosines[best]:
                    best = column
            likeness = min(max(cosines[best], 0), 1) / (1 + (feeble[batch] / (strength[row] + 1e-9)) ** 2)
            apart = (1 - likeness) * (1 - RHYTHM * agreement[row, batch])
            apart, own = 1 if batch == without else apart, fault[batch]
            if nearest[row, own] == NOBODY or apart < distance[row, own]:
                distance[row, own], nearest[row, own] = apart, best
