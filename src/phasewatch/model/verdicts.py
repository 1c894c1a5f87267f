"""The answers for a block of samples, and for one."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.labels import UNKNOWN
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.protocol import Diagnosis
from phasewatch.model.clock import Time
from phasewatch.model.status import Status

RANGE_WIDTH = 3.0  # the expected range is this many standard deviations either way
COLUMNS = ("batch", "time", "phase", "score", "alarm", "tag", "fault", "confidence", "status")


class Names(NamedTuple):
    """What the axes of a trace's arrays stand for."""

    tags: tuple[str, ...]
    faults: tuple[str, ...]  # the taught ones, then `unknown`
    examples: tuple[str, ...]


class Reading(NamedTuple):
    """One tag at one sample, in its own units. The contribution is signed: above or below normal."""

    tag: str
    contribution: float
    value: float | None
    expected: float
    low: float
    high: float


@dataclass(slots=True)
class Trace:
    """Everything known of consecutive samples of one batch, as arrays."""

    batch: str
    names: Names
    samples: Samples
    detection: Detection  # its score is calibrated: 1 is the limit
    alarm: Flags
    diagnosis: Diagnosis | None  # None when no fault was taught
    status: list[Status]

    @property
    def low(self) -> Floats:
        return self.detection.expected - RANGE_WIDTH * self.detection.spread

    @property
    def high(self) -> Floats:
        return self.detection.expected + RANGE_WIDTH * self.detection.spread

    @property
    def leading_tag(self) -> Ints:
        return np.abs(self.detection.contributions).argmax(axis=1)

    @property
    def leading_fault(self) -> Ints:
        """An index into `names.faults`, which means something on alarmed rows only."""
        if self.diagnosis is None:
            return np.zeros(len(self.alarm), np.int64)
        return self.diagnosis.confidence.argmax(axis=1)

    def row(self, at: int) -> "Trace":
        """The trace of one sample."""
        one = slice(at, at + 1)
        elapsed, values, step, campaign = self.samples
        samples = Samples(elapsed[one], values[one], step[one], campaign)
        detection = Detection._make(column[one] for column in self.detection)
        diagnosis = Diagnosis._make(column[one] for column in self.diagnosis) if self.diagnosis else None
        return Trace(self.batch, self.names, samples, detection, self.alarm[one], diagnosis, self.status[one])

    def verdicts(self, times: list[Time]) -> list["Verdict"]:
        """A verdict per sample, labelled with the times as they were given."""
        phases, scores = self.detection.phase.tolist(), self.detection.score.tolist()
        tags, alarms = self.leading_tag.tolist(), self.alarm.tolist()
        faults = self.leading_fault.tolist() if True in alarms else []
        verdicts = []
        for row, time in enumerate(times):
            score = tag = fault = confidence = None
            if not math.isnan(scores[row]):
                score, tag = scores[row], self.names.tags[tags[row]]
            if alarms[row]:
                fault = self.names.faults[faults[row]]
                confidence = self.diagnosis.confidence.item(row, faults[row]) if self.diagnosis else None
            headline = (phases[row] + 1, score, alarms[row], tag, fault, confidence, self.status[row])
            verdicts.append(Verdict(self.batch, time, *headline, self, row))
        return verdicts


@dataclass(slots=True)
class Verdict:
    """The answer for one sample. `score` and `tag` are None if it could not be scored."""

    batch: str
    time: Time
    phase: int  # counted from 1
    score: float | None  # 1 is the limit
    alarm: bool
    tag: str | None  # the one that contributes most
    fault: str | None  # while alarmed: a taught fault, or `unknown`
    confidence: float | None
    status: Status
    _trace: Trace = field(repr=False, compare=False)
    _row: int = field(repr=False, compare=False)

    @property
    def contributions(self) -> dict[str, float]:
        """Each tag's part in the score, signed: above or below normal."""
        return dict(
            zip(self._trace.names.tags, self._trace.detection.contributions[self._row].tolist(), strict=True)
        )

    @property
    def readings(self) -> list[Reading]:
        """Each tag's value beside its expected range, the largest contribution first."""
        found, row = self._trace.detection, self._row
        columns = (found.contributions, self._trace.samples.values, found.expected, found.spread)
        readings = [
            Reading(tag, part, None if math.isnan(value) else value, mean, mean - reach, mean + reach)
            for tag, part, value, mean, spread in zip(
                self._trace.names.tags, *(column[row].tolist() for column in columns), strict=True
            )
            for reach in [RANGE_WIDTH * spread]
        ]
        return sorted(readings, key=lambda reading: -abs(reading.contribution))

    @property
    def ranking(self) -> list[tuple[str, float]]:
        """While alarmed, every taught fault and `unknown` with its confidence, the likeliest first."""
        if not (diagnosis := self._diagnosis):
            return []
        pairs = zip(self._trace.names.faults, diagnosis.confidence[self._row].tolist(), strict=True)
        return sorted(pairs, key=lambda pair: -pair[1])

    @property
    def drivers(self) -> list[str]:
        """The tags that drove the diagnosis, the strongest first."""
        if not (diagnosis := self._diagnosis):
            return []
        weights = diagnosis.drivers[self._row]
        strongest = np.argsort(-weights, kind="stable")[:3]
        return [self._trace.names.tags[tag] for tag in strongest if weights[tag] > 0.1 * weights.max()]

    @property
    def similar_batch(self) -> str | None:
        """The past faulty batch that is most like this one."""
        if not (diagnosis := self._diagnosis) or self.fault == UNKNOWN:
            return None
        return self._trace.names.examples[diagnosis.similar[self._row]]

    @property
    def _diagnosis(self) -> Diagnosis | None:
        return self._trace.diagnosis if self.alarm else None

    def to_dict(self) -> dict[str, Any]:
        """The columns of a verdict table."""
        return {column: getattr(self, column) for column in COLUMNS}
