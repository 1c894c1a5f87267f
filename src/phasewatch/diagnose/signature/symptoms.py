"""A batch's signature: what each tag has shown since the alarm rose, as a vector of unit length."""

from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Singles
from phasewatch.compiled import kernel
from phasewatch.detect.protocol import Detection

# A signature has an entry for each symptom of each tag. The first four are the movements, split by sign.
JUMPED_UP, JUMPED_DOWN, CREPT_UP, CREPT_DOWN, NOISY, BLAMED = range(6)
SYMPTOMS = 6

BLAME = 0.3  # weight of the detector's own view, which also covers frozen sensors and broken relations
EARLY = 5.0  # ticks; later evidence counts ever less, since a cause shows before its effects
FADING = 0.05  # share of the evidence forgotten in a tick without an alarm
WEAK = 4.0  # a sample whose symptoms have this sum of squares counts half
FAINT = 0.03  # smaller entries are dropped, which makes matching cheap

_NOW, _WEIGHTED, _PLAIN = range(3)


class Evidence(NamedTuple):
    """The state of a running batch."""

    squares: Floats  # (3, tags, SYMPTOMS) of the latest sample, their weighted sum, and their plain sum
    ticks: Floats  # (2,) alarmed so far, and their total weight

    @classmethod
    def none(cls, tags: int) -> "Evidence":
        return cls(np.zeros((3, tags, SYMPTOMS)), np.zeros(2))


class Signatures(NamedTuple):
    entries: Singles  # (samples, tags * SYMPTOMS)
    strength: Floats  # (samples,) from 0, for no more than noise, to 1
    age: Floats  # (samples,) ticks of evidence


def gather(
    state: Evidence, tick: int, moves: Floats, found: Detection, alarm: Flags, wanted: Flags
) -> Signatures:
    """Take in every sample, and give the signature at the wanted ones, which must be alarmed."""
    count = np.count_nonzero(wanted)
    out = Signatures(np.empty((count, state.squares[0].size), np.float32), np.empty(count), np.empty(count))
    _gather(*state, tick, moves, found.score, found.contributions, alarm, wanted, *out)
    return out


@kernel
def _gather(
    squares: Floats,
    ticks: Floats,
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
    filled, size = 0, squares.shape[1] * SYMPTOMS
    sums = squares.reshape(3, size)
    for row in range(len(alarm)):
        total, weight, keep = 0.0, 0.0, 1 - FADING / tick
        if alarm[row]:
            total = _symptoms(moves, contributions, row, score[row], squares)
            weight, keep = 1 / (1 + ticks[0] / EARLY), 1.0
        elif ticks[0] == 0:
            continue
        ticks[0] = keep * ticks[0] + alarm[row] / tick
        ticks[1] = keep * ticks[1] + weight
        for entry in range(size):
            sums[_WEIGHTED, entry] = (
                keep * sums[_WEIGHTED, entry] + weight / (total + WEAK) * sums[_NOW, entry]
            )
            sums[_PLAIN, entry] = keep * sums[_PLAIN, entry] + alarm[row] * sums[_NOW, entry]
        if wanted[row]:
            strength[filled] = max(_signature(squares, entries, filled) / ticks[1], total / (total + WEAK))
            age[filled] = ticks[0]
            filled += 1


@kernel
def _symptoms(moves: Floats, contributions: Floats, row: int, score: float, squares: Floats) -> float:
    """Note the square of each symptom at this sample, and return their sum."""
    largest, total = 1e-300, 0.0
    for tag in range(moves.shape[1]):
        largest = max(largest, abs(contributions[row, tag]))
    for tag in range(moves.shape[1]):
        jumped, crept = moves[row, tag, 0], moves[row, tag, 1]
        # Detectors differ in the scale of their contributions, but the score's is always the same.
        blame = abs(contributions[row, tag]) / largest * min(score, 30.0)
        squares[_NOW, tag, JUMPED_UP] = max(jumped, 0) ** 2
        squares[_NOW, tag, JUMPED_DOWN] = min(jumped, 0) ** 2
        squares[_NOW, tag, CREPT_UP] = max(crept, 0) ** 2
        squares[_NOW, tag, CREPT_DOWN] = min(crept, 0) ** 2
        squares[_NOW, tag, NOISY] = moves[row, tag, 2] ** 2
        squares[_NOW, tag, BLAMED] = 3 * blame * (BLAME * blame**4 / (1 + blame**4)) ** 2 if blame > 0 else 0
        for symptom in range(SYMPTOMS):
            total += squares[_NOW, tag, symptom]
    return total


@kernel
def _signature(squares: Floats, entries: Singles, row: int) -> float:
    """Write the signature so far, and return the sum of squares that it had before scaling."""
    total, kept = 0.0, 1e-300
    for tag in range(squares.shape[1]):
        for symptom in range(SYMPTOMS):
            total += squares[_WEIGHTED, tag, symptom]
    for tag in range(squares.shape[1]):
        for symptom in range(SYMPTOMS):
            square = squares[_WEIGHTED, tag, symptom]
            if symptom < NOISY:
                # How a tag moved shows best in hindsight: a steep drift begins like a jump.
                twin = symptom ^ 2
                share = squares[_PLAIN, tag, symptom] / (
                    squares[_PLAIN, tag, symptom] + squares[_PLAIN, tag, twin] + 1e-300
                )
                square = (square + squares[_WEIGHTED, tag, twin]) * share
            square = square if square > FAINT**2 * total else 0.0
            entries[row, tag * SYMPTOMS + symptom] = square
            kept += square
    for entry in range(entries.shape[1]):
        entries[row, entry] = np.sqrt(entries[row, entry] / kept)
    return total
