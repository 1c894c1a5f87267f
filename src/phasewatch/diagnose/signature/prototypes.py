"""Signatures from some moments of each taught batch, and how far a new one lies from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, Singles
from phasewatch.compiled import kernel, subroutine
from phasewatch.diagnose.protocol import NO_FAULT
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.diagnose.signature.penalties import outlying, transient
from phasewatch.diagnose.signature.symptoms import SYMPTOMS, Signatures

MOMENTS = 8
_NOBODY, _NO_REACH = np.zeros(0, np.int64), np.zeros(0)


class Matches(NamedTuple):
    distance: Floats  # (samples, faults) to the nearest prototype of each, from 0 to 1
    nearest: Ints  # (samples, faults) that prototype, as moment * batches + batch
    second: Ints  # (samples,) a fault that explains what the nearest does not, or NO_FAULT


class Scratch(NamedTuple):
    part: Singles  # of a signature
    cosines: Singles  # with each prototype, and then the best of each batch
    distance: Floats  # (faults,) of that part, as is the next
    nearest: Ints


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

    def match(
        self,
        p: Parameters,
        seen: Signatures,
        reach: Floats = _NO_REACH,
        without: Ints = _NOBODY,
        scratch: Scratch | None = None,
    ) -> Matches:
        """`without` lists taught batches to leave out.

        Given each fault's `reach`, it looks for a second fault. The rest, `seen.entries` included, is then
        of the first alone.
        """
        shape = (len(seen.age), len(self.footprints))
        matches = Matches(np.empty(shape), np.empty(shape, np.int64), np.empty(shape[0], np.int64))
        known = (p.packed, self._tables, self.footprints, without, reach)
        _match(*known, *(scratch or self.scratch()), *seen, *matches)
        return matches

    def scratch(self) -> Scratch:
        (entries, prototypes), faults = self.columns.shape, len(self.footprints)
        part, cosines = np.empty(entries, np.float32), np.empty(prototypes + len(self.fault), np.float32)
        return Scratch(part, cosines, np.empty(faults), np.empty(faults, np.int64))

    @cached_property
    def columns(self) -> Singles:
        """(tags * SYMPTOMS, prototypes)"""
        return self.signatures.reshape(-1, self.age.size)

    @cached_property
    def _tables(self) -> tuple:
        penalties = np.array([self.outlying.ravel(), self.transient.ravel(), 1 / self.age.ravel()])
        return self.columns, penalties, self.feeble, self.fault


@kernel
def _match(
    parameters: np.ndarray,
    tables: tuple,
    footprints: Flags,
    without: Ints,
    reach: Floats,
    part: Singles,
    cosines: Singles,
    apart: Floats,
    closest: Ints,
    entries: Singles,
    latest: Singles,
    strength: Floats,
    age: Floats,
    distance: Floats,
    nearest: Ints,
    second: Ints,
) -> None:
    p, known = parameters[0], (*tables, without, cosines)
    for row in range(len(entries)):
        _nearest(p, known, entries[row], strength[row], age[row], distance[row], nearest[row])
        first, outside, second[row] = _least(distance[row]), 0.0, NO_FAULT
        for entry in range(len(part)):
            part[entry] = latest[row, entry] * (not footprints[first, entry // SYMPTOMS])
            outside += part[entry]
        left = outside / (outside + p.weak)
        if not len(reach) or left <= p.second_strength:
            continue
        # The nearest fault leaves much unexplained. If that is another fault, judge the first without it.
        _to_unit_length(part, p.faint)
        _nearest(p, known, part, left, age[row], apart, closest)
        other = _least(apart)
        if other == first or apart[other] >= reach[other]:
            continue
        for entry in range(len(part)):
            tag = entry // SYMPTOMS
            part[entry] = entries[row, entry] ** 2 * (footprints[first, tag] or not footprints[other, tag])
        _to_unit_length(part, p.faint)
        _nearest(p, known, part, strength[row], age[row], apart, closest)
        if _least(apart) == first and apart[first] < reach[first]:
            second[row] = other
            for each in range(len(apart)):
                distance[row, each], nearest[row, each] = apart[each], closest[each]
            for entry in range(len(part)):
                entries[row, entry] = part[entry]


@subroutine
def _least(values: Floats) -> int:
    """As `argmin`, which takes long to compile."""
    least = 0
    for at in range(len(values)):
        least = at if values[at] < values[least] else least
    return least


@subroutine
def _to_unit_length(squares: Singles, faint: float) -> None:
    total = 1e-30
    for square in squares:
        total += square
    for entry in range(len(squares)):
        squares[entry] = np.sqrt(squares[entry] / total) if squares[entry] > faint**2 * total else 0.0


@subroutine
def _nearest(
    p: Any,
    known: tuple,
    entries: Singles,
    strength: float,
    age: float,
    distance: Floats,
    nearest: Ints,
) -> None:
    columns, penalties, feeble, fault, without, scratch = known
    odd, stale, youth = penalties[0], penalties[1], penalties[2]
    batches, zero, one, half = len(fault), np.float32(0), np.float32(1), np.float32(0.5)
    cosines, best = scratch[:-batches], scratch[-batches:]
    ticks = np.float32(age)
    mature = np.float32(ticks / (ticks + p.maturity))  # at first, the odd case cannot be ruled out
    for column in range(len(cosines)):
        older = min(max(half * (ticks * youth[column] - one), zero), one)
        cosines[column] = -mature * odd[column] - older * stale[column]
    for entry in range(len(columns)):
        size = entries[entry]
        if size:
            for column in range(len(cosines)):
                cosines[column] += size * columns[entry, column]
    for moment in range(MOMENTS):
        of_moment = cosines[moment * batches :]
        for batch in range(batches):
            best[batch] = max(best[batch] if moment else zero, of_moment[batch])
    for batch in range(batches):
        best[batch] = 1 - min(best[batch], one) / (1 + (feeble[batch] / (strength + 1e-9)) ** 2)
    for batch in without:
        best[batch] = one
    for each in range(len(distance)):
        distance[each], nearest[each] = 2, 0
    for batch in range(batches):
        if best[batch] < distance[fault[batch]]:
            distance[fault[batch]], nearest[fault[batch]] = best[batch], batch
    for each in range(len(distance)):
        for column in range(nearest[each], len(cosines), batches):
            if cosines[column] > cosines[nearest[each]]:
                nearest[each] = column
