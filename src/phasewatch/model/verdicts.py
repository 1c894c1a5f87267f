"""The answers for a block of samples, and for one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel, record
from phasewatch.data.labels import UNKNOWN
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.protocol import NO_FAULT, Diagnosis
from phasewatch.forecast.answers import Forecast, OffSpec
from phasewatch.forecast.outlook import Forecasts
from phasewatch.model.clock import Time
from phasewatch.model.status import Status

RANGE_WIDTH = 3.0  # the expected range is this many standard deviations either way
NOT_NAMED = -1
_NO_BELIEFS = np.empty((0, 0))


class Names(NamedTuple):
    """What the axes of a trace's arrays stand for."""

    tags: tuple[str, ...]
    faults: tuple[str, ...]  # the taught ones, then `unknown`
    examples: tuple[str, ...]
    targets: tuple[str, ...] = ()  # `duration`, then the quality attributes


# A sample's verdict in brief. Tables and `Verdict`s are both made from these.
HEADLINE = record(
    [
        ("phase", "i8"),
        ("score", "f8"),
        ("alarm", "?"),
        ("tag", "i8"),  # an index into `Names.tags`, or NOT_NAMED
        ("fault", "i8"),  # the same, into `Names.faults`
        ("confidence", "f8"),
    ]
)
COLUMNS = ("batch", "time", *(HEADLINE.names or ()), "status")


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
    forecasts: Forecasts | None = None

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

    def row(self, at: int) -> Trace:
        """The trace of one sample."""
        one = slice(at, at + 1)
        diagnosis = Diagnosis._make(column[one] for column in self.diagnosis) if self.diagnosis else None
        parts = (
            self.samples.rows(one),
            self.detection.rows(one),
            self.alarm[one],
            diagnosis,
            self.status[one],
            self.forecasts and self.forecasts.rows(one),
        )
        return Trace(self.batch, self.names, *parts)

    def headlines(self) -> np.ndarray:
        found, lines = self.detection, np.empty(len(self.alarm), HEADLINE)
        beliefs = self.diagnosis.confidence if self.diagnosis else _NO_BELIEFS
        _lead(found.phase, found.score, found.contributions, self.alarm, beliefs, lines)
        return lines

    def verdicts(self, times: Sequence[Time]) -> list[Verdict]:
        """A verdict per sample, labelled with the times as they were given."""
        tags, faults = self.names.tags, self.names.faults
        return [
            Verdict(
                self.batch,
                times[row],
                phase,
                None if tag == NOT_NAMED else score,
                alarm,
                None if tag == NOT_NAMED else tags[tag],
                faults[fault] if alarm else None,
                _known(confidence),
                self.status[row],
                self,
                row,
            )
            for row, (phase, score, alarm, tag, fault, confidence) in enumerate(self.headlines().tolist())
        ]


@kernel
def _lead(
    phase: Ints, score: Floats, contributions: Floats, alarm: Flags, beliefs: Floats, lines: np.ndarray
) -> None:
    """The leading tag of each scored sample, and the leading fault of each alarmed one."""
    for row in range(len(score)):
        line, tag = lines[row], 0
        line.phase, line.score, line.alarm = phase[row] + 1, score[row], alarm[row]
        for other in range(contributions.shape[1]):
            if abs(contributions[row, other]) > abs(contributions[row, tag]):
                tag = other
        line.tag = NOT_NAMED if np.isnan(score[row]) else tag
        line.fault, line.confidence = 0 if alarm[row] else NOT_NAMED, np.nan
        for other in range(beliefs.shape[1] if alarm[row] else 0):
            if not beliefs[row, other] <= line.confidence:
                line.fault, line.confidence = other, beliefs[row, other]


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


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
    def trace(self) -> Trace:
        """The arrays of all the samples that were judged together with this one."""
        return self._trace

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
            Reading(tag, part, _known(value), mean, mean - reach, mean + reach)
            for tag, part, value, mean, spread in zip(
                self._trace.names.tags, *(column[row].tolist() for column in columns), strict=True
            )
            for reach in [RANGE_WIDTH * spread]
        ]
        return sorted(readings, key=lambda reading: -abs(reading.contribution))

    @property
    def faults(self) -> tuple[str, ...]:
        """The taught faults that are named: none, `fault` alone, or `fault` and a second that is there too.

        Example:
            >>> if "feed_step" in verdict.faults: ...
        """
        if not (diagnosis := self._diagnosis) or self.fault in (None, UNKNOWN):
            return ()
        second = diagnosis.second[self._row]
        return (
            (str(self.fault),) if second == NO_FAULT else (str(self.fault), self._trace.names.faults[second])
        )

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
    def forecasts(self) -> dict[str, Forecast]:
        """By target: `duration`, counted from the batch's start, and each quality attribute.

        Example:
            >>> forecast, low, high, in_spec = verdict.forecasts["titre"]
        """
        trace = self._trace
        return (
            dict(zip(trace.names.targets, trace.forecasts.at(self._row), strict=True))
            if trace.forecasts
            else {}
        )

    @property
    def time_left(self) -> Forecast:
        """The forecast of the duration, less the time that has passed."""
        found = self._trace.forecasts
        assert found
        (mean, low, high, _), now = found.at(self._row)[0], found.elapsed.item(self._row)
        return Forecast(mean - now, low - now, high - now, None)

    @property
    def off_spec(self) -> tuple[OffSpec, ...]:
        """The quality attributes that are likely to miss their spec. It is apart from `alarm`."""
        if not (found := self._trace.forecasts) or not found.outlook.forecaster.off_spec:
            return ()
        likely = []
        for at in found.outlook.off_spec(found.stages.item(self._row)).nonzero()[0].tolist():
            mean, _, _, chance = found.at(self._row)[at]
            low, high = found.outlook.forecaster.specs[:, at].tolist()
            target, under = self._trace.names.targets[at], mean - low < high - mean
            side: Literal["low", "high"] = "low" if under else "high"
            likely.append(OffSpec(target, side, low if under else high, mean, chance or 0.0))
        return tuple(likely)

    @property
    def _diagnosis(self) -> Diagnosis | None:
        return self._trace.diagnosis if self.alarm else None

    def to_dict(self) -> dict[str, Any]:
        """The columns of a verdict table."""
        return {column: getattr(self, column) for column in COLUMNS}
