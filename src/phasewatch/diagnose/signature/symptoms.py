"""A batch's signature: what each tag has shown since the alarm rose, as a vector of unit length."""

from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Singles
from phasewatch.compiled import kernel
from phasewatch.detect.protocol import Detection

# A signature has an entry for each symptom of each tag.
JUMPED_UP, JUMPED_DOWN, CREPT_UP, CREPT_DOWN, NOISY, BLAMED = range(6)
SYMPTOMS = 6

BLAME = 0.45  # weight of the detector's own view, which also covers frozen sensors and broken relations
WEAK = 4.0  # the sum of squared symptoms that gives a sample a strength of one half
EARLY = 2.0  # ticks of strong evidence; what follows counts ever less, as a cause shows before its effects
FADING = 0.05  # share of the evidence forgotten in a tick without an alarm
YIELDING = 0.4  # likewise of a tag that has gone quiet while another shows clearly, as after a false alarm
FAINT = 0.03  # smaller entries are dropped, which makes matching cheap

_NOW, _WEIGHTED, _PLAIN = range(3)
_AGE, _EVIDENCE, _WEIGHT, _STRENGTH = range(4)
_TINY = 1e-100


class Evidence(NamedTuple):
    """The state of a running batch."""

    squares: Floats  # (3, tags, SYMPTOMS) of the latest sample, their weighted sum, and their plain sum
    sums: Floats  # (4,) of alarmed ticks, of squared strengths, of weights, and of weighted strengths

    @classmethod
    def none(cls, tags: int) -> "Evidence":
        return cls(np.zeros((3, tags, SYMPTOMS)), np.zeros(4))


class Signatures(NamedTuple):
    entries: Singles  # (samples, tags * SYMPTOMS)
    strength: Floats  # (samples,) from 0, for no more than noise, to 1
    age: Floats  # (samples,) alarmed ticks


def gather(
    state: Evidence, tick: int, moves: Floats, found: Detection, alarm: Flags, wanted: Flags
) -> Signatures:
    """Take in every sample, and give the signature at the wanted ones, which must be alarmed."""
    count = np.count_nonzero(wanted)
    entries = np.empty((count, moves.shape[1] * SYMPTOMS), np.float32)
    strength, age = np.empty(count), np.empty(count)
    _gather(*state, tick, moves, found.score, found.contributions, alarm, wanted, entries, strength, age)
    return Signatures(entries, strength, age)


@kernel
def _gather(
    squares: Floats,
    sums: Floats,
    tick: int,
    moves: Floats,
    score: Floats,
    contributions: Floats,
    alarm: Flags,
    wanted: Flags,
    entries: Singles,
    strength: Floats,
    age: Floats,
) -> None:
    filled = 0
    for row in range(len(alarm)):
        if not alarm[row] and sums[_AGE] == 0:
            continue
        total = _note(squares, moves, contributions, row, score[row]) if alarm[row] else 0.0
        now, keep = total / (total + WEAK), 1.0 if alarm[row] else 1 - FADING / tick
        weight = now / (1 + sums[_EVIDENCE] / EARLY)
        sums[_AGE] = keep * sums[_AGE] + alarm[row] / tick
        sums[_EVIDENCE] = keep * sums[_EVIDENCE] + now**2 / tick
        sums[_WEIGHT] = keep * sums[_WEIGHT] + weight + _TINY
        sums[_STRENGTH] = keep * sums[_STRENGTH] + weight * now
        so_far = sums[_STRENGTH] / sums[_WEIGHT]
        for tag in range(squares.shape[1]):
            shown, usual = 0.0, _TINY
            for symptom in range(SYMPTOMS):
                shown += squares[_NOW, tag, symptom] / (total + WEAK)
                usual += squares[_WEIGHTED, tag, symptom] / sums[_WEIGHT]
            kept = keep - YIELDING / tick * now**2 * max(0.0, 1 - 10 * shown / usual)
            for symptom in range(SYMPTOMS):
                square = squares[_NOW, tag, symptom] * alarm[row]
                squares[_WEIGHTED, tag, symptom] *= kept
                squares[_WEIGHTED, tag, symptom] += weight * square / (total + WEAK)
                squares[_PLAIN, tag, symptom] = kept * squares[_PLAIN, tag, symptom] + square
        if wanted[row]:
            _sign(squares, entries[filled])
            strength[filled], age[filled] = max(now, so_far), sums[_AGE]
            filled += 1


@kernel
def _note(squares: Floats, moves: Floats, contributions: Floats, row: int, score: float) -> float:
    """Note the square of each symptom at this sample, and return their sum."""
    largest, total = _TINY, 0.0
    for tag in range(moves.shape[1]):
        largest = max(largest, abs(contributions[row, tag]))
    for tag in range(moves.shape[1]):
        jumped, crept, noisy = moves[row, tag, 0], moves[row, tag, 1], moves[row, tag, 2]
        # Detectors differ in the scale of their contributions, but the score's is always the same.
        blame = abs(contributions[row, tag]) / largest * min(score, 30.0)
        squares[_NOW, tag, JUMPED_UP] = max(jumped, 0.0) ** 2
        squares[_NOW, tag, JUMPED_DOWN] = min(jumped, 0.0) ** 2
        squares[_NOW, tag, CREPT_UP] = max(crept, 0.0) ** 2
        squares[_NOW, tag, CREPT_DOWN] = min(crept, 0.0) ** 2
        squares[_NOW, tag, NOISY] = noisy**2
        squares[_NOW, tag, BLAMED] = (
            3 * blame * (BLAME * blame**4 / (1 + blame**4)) ** 2 if blame > 0 else 0.0
        )
        for symptom in range(SYMPTOMS):
            total += squares[_NOW, tag, symptom]
    return total


@kernel
def _sign(squares: Floats, entries: Singles) -> None:
    """Write the signature so far."""
    total, kept = _TINY, _TINY
    for tag in range(squares.shape[1]):
        for symptom in range(SYMPTOMS):
            total += squares[_WEIGHTED, tag, symptom]
    for tag in range(squares.shape[1]):
        for symptom in range(SYMPTOMS):
            square = squares[_WEIGHTED, tag, symptom]
            if symptom < NOISY:
                # Whether a tag jumped or crept shows best in hindsight: a steep drift begins like a jump.
                twin = (symptom + CREPT_UP) % NOISY
                either = squares[_PLAIN, tag, symptom] + squares[_PLAIN, tag, twin] + _TINY
                square = (square + squares[_WEIGHTED, tag, twin]) * squares[_PLAIN, tag, symptom] / either
            square = square / total if square > FAINT**2 * total else 0.0
            entries[tag * SYMPTOMS + symptom] = square
            kept += square
    for entry in range(len(entries)):
        entries[entry] = np.sqrt(entries[entry] / kept)
