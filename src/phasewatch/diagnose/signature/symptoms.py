"""A batch's signature: what each tag has shown since the alarm rose, as a vector of unit length."""

from typing import Any, NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Singles
from phasewatch.compiled import kernel, record, subroutine
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.signature.movement import DRIFT, NOISE, STEP
from phasewatch.diagnose.signature.parameters import Parameters

# A signature has an entry for each symptom of each tag.
STEP_UP, STEP_DOWN, DRIFT_UP, DRIFT_DOWN, NOISY, BLAMED = range(6)
SYMPTOMS = 6

_SUMS = record(
    [
        ("age", "f8"),  # alarmed ticks, of which weak ones count for less
        ("evidence", "f8"),  # squared strengths
        ("weight", "f8"),
        ("strength", "f8"),  # weighted
    ]
)
_TINY = 1e-100


class Evidence(NamedTuple):
    """The state of a running batch. The first three are squared symptoms, (tags, SYMPTOMS)."""

    latest: Floats
    weighted: Floats  # their sum, in which early samples count most
    plain: Floats  # their plain sum
    sums: np.ndarray  # (1,) of _SUMS

    @classmethod
    def none(cls, tags: int) -> Evidence:
        latest, weighted, plain = np.zeros((3, tags, SYMPTOMS))
        return cls(latest, weighted, plain, np.zeros(1, _SUMS))


class Signatures(NamedTuple):
    entries: Singles  # (samples, tags * SYMPTOMS)
    latest: Singles  # the same for each sample alone, squared and not scaled to unit length
    strength: Floats  # (samples,) from 0, for no more than noise, to 1
    age: Floats  # (samples,) of the alarm

    def rows(self, chosen: np.ndarray) -> Signatures:
        return Signatures._make(column[chosen] for column in self)


def gather(
    p: Parameters, state: Evidence, tick: int, moves: Floats, found: Detection, alarm: Flags, wanted: Flags
) -> Signatures:
    """Take in every sample, and give the signature at the wanted ones, which must be alarmed."""
    count = np.count_nonzero(wanted)
    shape = (count, moves.shape[1] * SYMPTOMS)
    seen = Signatures(
        np.empty(shape, np.float32), np.empty(shape, np.float32), np.empty(count), np.empty(count)
    )
    _gather(p.packed, *state, tick, moves, found.score, found.contributions, alarm, wanted, *seen)
    return seen


@kernel
def _gather(
    parameters: np.ndarray,
    latest: Floats,
    weighted: Floats,
    plain: Floats,
    all_sums: np.ndarray,
    tick: int,
    moves: Floats,
    score: Floats,
    contributions: Floats,
    alarm: Flags,
    wanted: Flags,
    entries: Singles,
    squares: Singles,
    strength: Floats,
    age: Floats,
) -> None:
    p, sums, filled = parameters[0], all_sums[0], 0
    for row in range(len(alarm)):
        if not alarm[row] and sums.age == 0:
            continue
        total = _note(p, latest, moves, contributions, row, score[row]) if alarm[row] else 0.0
        now, keep = total / (total + p.weak), 1.0 if alarm[row] else 1 - p.fading / tick
        weight = now / (1 + sums.evidence / p.early)
        sums.age = keep * sums.age + alarm[row] * min(max(2 * now**2, p.faint), 1.0) / tick
        sums.evidence = keep * sums.evidence + now**2 / tick
        sums.weight = keep * sums.weight + weight + _TINY
        sums.strength = keep * sums.strength + weight * now
        for tag in range(len(latest)):
            shown, usual = 0.0, _TINY
            for symptom in range(SYMPTOMS):
                shown += latest[tag, symptom] / (total + p.weak)
                usual += weighted[tag, symptom] / sums.weight
            kept = keep - p.quiet_fading / tick * now**2 * max(0.0, 1 - shown / (p.quiet * usual))
            for symptom in range(SYMPTOMS):
                square = latest[tag, symptom] * alarm[row]
                weighted[tag, symptom] = kept * weighted[tag, symptom] + weight * square / (total + p.weak)
                plain[tag, symptom] = kept * plain[tag, symptom] + square
                if wanted[row]:
                    squares[filled, tag * SYMPTOMS + symptom] = square
        if wanted[row]:
            _sign(p.faint, weighted, plain, entries[filled])
            strength[filled], age[filled] = max(now, sums.strength / sums.weight), sums.age
            filled += 1


@subroutine
def _note(p: Any, squares: Floats, moves: Floats, contributions: Floats, row: int, score: float) -> float:
    """Note the square of each symptom at this sample, and return their sum."""
    largest, total = _TINY, 0.0
    for tag in range(len(squares)):
        largest = max(largest, abs(contributions[row, tag]))
    for tag in range(len(squares)):
        step, drift = moves[row, tag, STEP], moves[row, tag, DRIFT]
        # Detectors differ in the scale of their contributions, but the score's is always the same.
        blame = abs(contributions[row, tag]) / largest * min(score, p.largest_score)
        squares[tag, STEP_UP], squares[tag, STEP_DOWN] = max(step, 0.0) ** 2, min(step, 0.0) ** 2
        squares[tag, DRIFT_UP], squares[tag, DRIFT_DOWN] = max(drift, 0.0) ** 2, min(drift, 0.0) ** 2
        squares[tag, NOISY] = moves[row, tag, NOISE] ** 2
        squares[tag, BLAMED] = p.blame * blame * (blame**4 / (1 + blame**4)) ** 2 if blame > 0 else 0.0
        for symptom in range(SYMPTOMS):
            total += squares[tag, symptom]
    return total


@subroutine
def _sign(faint: float, weighted: Floats, plain: Floats, entries: Singles) -> None:
    """Write the signature so far."""
    total = kept = _TINY
    for tag in range(len(weighted)):
        for symptom in range(SYMPTOMS):
            total += weighted[tag, symptom]
    for tag in range(len(weighted)):
        for symptom in range(SYMPTOMS):
            square = weighted[tag, symptom]
            if symptom < NOISY:
                # Whether a tag stepped or drifted shows best in hindsight: a steep drift begins like a step.
                twin = (symptom + DRIFT_UP) % NOISY
                either = plain[tag, symptom] + plain[tag, twin] + _TINY
                square = (square + weighted[tag, twin]) * plain[tag, symptom] / either
            square = square / total if square > faint**2 * total else 0.0
            entries[tag * SYMPTOMS + symptom] = square
            kept += square
    for entry in range(len(entries)):
        entries[entry] = np.sqrt(entries[entry] / kept)
