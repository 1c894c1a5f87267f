"""Learning from faulty batches, and the step that names a fault."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, Singles
from phasewatch.compiled import kernel
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.deviation import deviation
from phasewatch.diagnose.protocol import Diagnosis, Example, Landmarks, number_faults
from phasewatch.diagnose.signature.confidence import Confidence
from phasewatch.diagnose.signature.movement import Movement
from phasewatch.diagnose.signature.precedents import MOMENTS, NOBODY, Precedents
from phasewatch.diagnose.signature.rhythm import Rhythm
from phasewatch.diagnose.signature.symptoms import SYMPTOMS, Evidence, Signatures, gather
from phasewatch.settings import Settings

MOST_BATCHES = 256
MOST_BATCH_TAGS = 40_000  # batches times tags; each takes up to 448 bytes
FEWEST_BATCHES = 2  # of each fault, whatever those limits say


class State:
    """A running batch: all that is known of it before it is compared with any precedent."""

    def __init__(self, movement: Movement, rhythm: Rhythm) -> None:
        self._movement, self._moving = movement, movement.start()
        self._rhythm, self._beats = rhythm, rhythm.start()
        self._evidence = Evidence.none(movement.usual.shape[1])
        self.has_alarmed = False

    def follow(
        self, samples: Samples, found: Detection, alarm: Flags, wanted: Flags
    ) -> tuple[Floats, Floats]:
        """Each tag's movements, and the agreement of the rhythms. Until an alarm, there is no more to do."""
        deviations = deviation(samples, found)
        moves = self._movement.step(self._moving, deviations, found, alarm)
        return moves, self._rhythm.step(self._beats, deviations, found.progress, wanted)

    def observe(
        self, samples: Samples, found: Detection, alarm: Flags, wanted: Flags
    ) -> tuple[Signatures, Floats]:
        """Take in every sample. At the wanted ones, give the signature and the agreement of the rhythms."""
        moves, agreement = self.follow(samples, found, alarm, wanted)
        self.has_alarmed = self.has_alarmed or bool(alarm.any())
        return gather(self._evidence, self._movement.tick, moves, found, alarm, wanted), agreement


@dataclass(frozen=True, eq=False)
class Signature:
    faults: Annotated[tuple[str, ...], "faults"]
    batches: Annotated[tuple[str, ...], "batches"]
    movement: Movement
    rhythm: Rhythm
    precedents: Precedents
    confidence: Confidence
    places: Annotated[Floats, "batches 8 2"]  # of the precedents in the plane

    def __post_init__(self) -> None:
        # The kernels trust these, and a damaged model file could break them.
        fault, faults = self.precedents.fault, len(self.faults)
        counted = len(fault) == self.rhythm.changes.shape[2] == len(self.batches)
        numbered = (
            np.array_equal(np.unique(fault), np.arange(faults)) and len(self.confidence.reach) == faults
        )
        if not (
            counted
            and numbered
            and self.movement.usual.size
            and self.rhythm.changes.size
            and self.movement.tick > 0
        ):
            raise ValueError("the parts of its diagnoser disagree")

    @classmethod
    def fit(cls, faulty: Sequence[Example], good: Sequence[Example], settings: Settings) -> Self:
        faulty = _chosen(faulty)
        faults, fault = number_faults(faulty)
        movement = Movement.fit(good)
        rhythm = Rhythm.fit(faulty, len(movement.usual))
        taught, agreements = zip(*(_moments(each, movement, rhythm) for each in faulty), strict=True)
        precedents = Precedents.of(taught, fault)

        has_fellows = np.bincount(fault)[fault] > 1
        held_out = [
            precedents.match(
                taught[batch], agreements[batch], batch if has_fellows[batch] else NOBODY
            ).distance
            for batch in range(len(faulty))
        ]
        distance, rows = np.concatenate(held_out), np.repeat(has_fellows, MOMENTS)
        age = np.concatenate([each.age for each in taught])
        confidence = Confidence.fit(distance[rows], age[rows], np.repeat(fault, MOMENTS)[rows], MOMENTS)
        places = np.empty((len(distance), 2))
        _place(_corners(len(faults)), distance, places)
        batches = tuple(each.batch for each in faulty)
        return cls(faults, batches, movement, rhythm, precedents, confidence, places.reshape(-1, MOMENTS, 2))

    def landmarks(self) -> Landmarks:
        return Landmarks(self.places.reshape(-1, 2), np.repeat(self.precedents.fault, MOMENTS))

    def start(self) -> State:
        return State(self.movement, self.rhythm)

    def step(self, state: State, samples: Samples, detection: Detection, alarm: Flags) -> Diagnosis:
        if len(alarm) == 1 and not alarm[0] and not state.has_alarmed:
            state.follow(samples, detection, alarm, alarm)
            return self._silence
        seen, agreement = state.observe(samples, detection, alarm, alarm)
        diagnosis = Diagnosis.blank(samples.values.shape, len(self.faults))
        matches = self.precedents.match(seen, agreement)
        confidence = self.confidence.of(matches.distance, seen.age)
        arrays = (alarm, seen.entries, *matches, confidence, *diagnosis)
        _explain(self.precedents.columns, self._corners, *arrays)
        return diagnosis

    @cached_property
    def _corners(self) -> Floats:
        return _corners(len(self.faults))

    @cached_property
    def _silence(self) -> Diagnosis:
        """The commonest answer of a live run, made once."""
        return Diagnosis.blank((1, self.movement.usual.shape[1]), len(self.faults))


def _chosen(faulty: Sequence[Example]) -> list[Example]:
    """As many as the limits allow, shared among the faults, and spread back in time from the newest."""
    _, fault = number_faults(faulty)
    counts = np.bincount(fault)
    room = min(MOST_BATCHES, MOST_BATCH_TAGS // faulty[0].samples.values.shape[1])
    quota = FEWEST_BATCHES
    while quota < counts.max() and np.minimum(counts, quota + 1).sum() <= room:
        quota += 1
    kept = [
        np.flatnonzero(fault == each)[np.linspace(count - 1, 0, min(count, quota)).round().astype(int)]
        for each, count in enumerate(counts)
    ]
    return [faulty[index] for index in np.sort(np.concatenate(kept))]


def _moments(example: Example, movement: Movement, rhythm: Rhythm) -> tuple[Signatures, Floats]:
    """What a taught batch showed at some alarmed samples: often at first, when it changes fastest."""
    rows = _alarmed_by_fault(example)
    early = np.geomspace(1, len(rows), MOMENTS // 2 + 1)[:-1]
    later = np.linspace(0, len(rows), MOMENTS // 2 + 1)[1:]
    chosen, repeats = np.unique(rows[np.ceil(np.r_[early, later]).astype(int) - 1], return_inverse=True)
    wanted = np.zeros_like(example.alarm)
    wanted[chosen] = True
    seen, agreement = State(movement, rhythm).observe(
        example.samples, example.detection, example.alarm, wanted
    )
    return Signatures._make(column[repeats] for column in seen), agreement[repeats]


def _alarmed_by_fault(example: Example) -> Ints:
    """The alarmed rows from the onset on or, where that is not known, from the start of the gravest alarm."""
    rows = np.flatnonzero(example.alarm)
    if example.onset is not None:
        return rows[example.samples.elapsed[rows] >= example.onset]
    starts = np.flatnonzero(np.diff(rows, prepend=-2) > 1)
    gravity = np.add.reduceat(np.log1p(np.nan_to_num(example.detection.score[rows])), starts)
    return rows[starts[gravity.argmax()] :]


def _corners(faults: int) -> Floats:
    """The faults stand on a circle, and what is like none of them lies at its centre."""
    angles = 2 * np.pi * (np.arange(faults) + 0.125) / faults
    return np.column_stack([np.cos(angles), np.sin(angles)])


@kernel
def _place(corners: Floats, distance: Floats, plane: Floats) -> None:
    for row in range(len(distance)):
        x = y = total = 0.0
        for fault in range(len(corners)):
            pull = (1 - distance[row, fault]) ** 3
            x, y, total = x + pull * corners[fault, 0], y + pull * corners[fault, 1], total + pull
        plane[row, 0], plane[row, 1] = x / max(total, 1), y / max(total, 1)


@kernel
def _explain(
    columns: Singles,
    corners: Floats,
    alarm: Flags,
    entries: Singles,
    distance: Floats,
    nearest: Ints,
    weighed: Floats,
    confidence: Floats,
    drivers: Floats,
    similar: Ints,
    plane: Floats,
) -> None:
    """Spread the answers for the alarmed samples over the block, with the reasons for them."""
    at, unknown = 0, len(corners)
    for row in range(len(alarm)):
        if not alarm[row]:
            continue
        leading = 0
        for fault in range(unknown + 1):
            confidence[row, fault] = weighed[at, fault]
            if fault < unknown and weighed[at, fault] > weighed[at, leading]:
                leading = fault
        precedent, named = nearest[at, leading], weighed[at, leading] >= weighed[at, unknown]
        similar[row] = precedent % (columns.shape[1] // MOMENTS)
        for entry in range(len(columns)):
            size = entries[at, entry]
            if size:
                drivers[row, entry // SYMPTOMS] += size * (columns[entry, precedent] if named else size)
        _place(corners, distance[at : at + 1], plane[row : row + 1])
        at += 1
