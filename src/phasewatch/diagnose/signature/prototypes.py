"""Signatures from some moments of each taught batch, and how far a new one lies from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, Singles
from phasewatch.compiled import kernel
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.diagnose.signature.penalties import outlying, transient
from phasewatch.diagnose.signature.symptoms import SYMPTOMS, Signatures

MOMENTS = 8
_NOBODY = np.zeros(0, np.int64)


class Matches(NamedTuple):
    distance: Floats  # (samples, faults) to the nearest prototype of each, from 0 to 1
    nearest: Ints  # (samples, faults) that prototype, as moment * batches + batch
    remainder: Floats  # (samples,) the strength of the latest symptoms outside the nearest fault's tags


@dataclass(frozen=True, eq=False)
class Prototypes:
    signatures: Annotated[Singles, "tags 6 8 batches"]
    outlying: Annotated[Singles, "8 batches"]  # the two penalties
    transient: Annotated[Singles, "8 batches"]
    age: Annotated[Singles, "8 batches"]
    feeble: Annotated[Floats, "batches"]
    fault: Annotated[Ints, "batches"]
    footprints: Annotated[Flags, "faults tags"]  # the tags that each fault has moved

    def __post_init__(self) -> None:
        if not np.array_equal(np.unique(self.fault), np.arange(len(self.footprints))):  # the kernel trusts it
            raise ValueError("the parts of its diagnoser disagree")

    @classmethod
    def of(cls, p: Parameters, taught: Sequence[Signatures], fault: Ints) -> Self:
        entries, latest, strength, age = map(np.array, zip(*taught, strict=True))
        signatures = entries.reshape(len(taught), MOMENTS, -1, SYMPTOMS)
        squares = latest.reshape(signatures.shape).sum(axis=3)
        shown = (squares > p.footprint * p.weak).any(axis=1)
        odd, feeble, footprints = np.empty_like(age), np.empty(len(taught)), []
        for own in fault == np.unique(fault)[:, None]:
            odd[own] = outlying(p, signatures[own])
            feeble[own] = min(p.feeble, np.median(strength[own]) / 3)
            footprints.append(shown[own].mean(axis=0) > p.footprint)
        odd, stale, age = (
            np.array(each.T, np.float32, order="C") for each in (odd, transient(p, signatures, age), age)
        )
        return cls(
            signatures.transpose(2, 3, 1, 0).copy(), odd, stale, age, feeble, fault, np.array(footprints)
        )

    def match(self, p: Parameters, seen: Signatures, without: Ints = _NOBODY) -> Matches:
        """`without` lists taught batches to leave out."""
        shape = (len(seen.age), len(self.footprints))
        matches = Matches(np.empty(shape), np.empty(shape, np.int64), np.empty(shape[0]))
        _match(p.packed, *self._tables, without, *seen, *matches)
        return matches

    @cached_property
    def columns(self) -> Singles:
        """(tags * SYMPTOMS, prototypes)"""
        return self.signatures.reshape(-1, self.age.size)

    @cached_property
    def _tables(self) -> tuple:
        penalties = np.array([self.outlying.ravel(), self.transient.ravel(), 1 / self.age.ravel()])
        return self.columns, penalties, self.feeble, self.fault, self.footprints


@kernel
def _match(
    parameters: np.ndarray,
    columns: Singles,
    penalties: Singles,
    feeble: Floats,
    fault: Ints,
    footprints: Flags,
    without: Ints,
    entries: Singles,
    latest: Singles,
    strength: Floats,
    age: Floats,
    distance: Floats,
    nearest: Ints,
    remainder: Floats,
) -> None:
    p, odd, stale, youth = parameters[0], penalties[0], penalties[1], penalties[2]
    batches, zero, one, half = len(fault), np.float32(0), np.float32(1), np.float32(0.5)
    cosines, best = np.empty(columns.shape[1], np.float32), np.empty(batches, np.float32)
    for row in range(len(entries)):
        ticks = np.float32(age[row])
        mature = np.float32(ticks / (ticks + p.maturity))  # at first, the odd case cannot be ruled out
        for column in range(len(cosines)):
            older = min(max(half * (ticks * youth[column] - one), zero), one)
            cosines[column] = -mature * odd[column] - older * stale[column]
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
            best[batch] = 1 - min(best[batch], one) / (1 + (feeble[batch] / (strength[row] + 1e-9)) ** 2)
        for batch in without:
            best[batch] = one
        for each in range(distance.shape[1]):
            distance[row, each], nearest[row, each] = 2, 0
        for batch in range(batches):
            if best[batch] < distance[row, fault[batch]]:
                distance[row, fault[batch]], nearest[row, fault[batch]] = best[batch], batch
        for each in range(distance.shape[1]):
            for column in range(nearest[row, each], len(cosines), batches):
                if cosines[column] > cosines[nearest[row, each]]:
                    nearest[row, each] = column
        leading, outside = distance[row].argmin(), 0.0
        for entry in range(len(columns)):
            outside += latest[row, entry] * (not footprints[leading, entry // SYMPTOMS])
        remainder[row] = outside / (outside + p.weak)
