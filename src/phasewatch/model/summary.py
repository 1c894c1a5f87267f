"""One row for a whole batch."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import polars as pl

from phasewatch.arrays import Floats
from phasewatch.model.baseline import Baseline
from phasewatch.model.holds import Pause
from phasewatch.model.judge import Judge
from phasewatch.model.schema import Schema
from phasewatch.model.status import (
    OK,
    START_NOT_SEEN,
    TIMING_WORDS,
    UNFAMILIAR_CAMPAIGN,
    UNFAMILIAR_CONDITIONS,
)
from phasewatch.model.verdicts import Trace

CUT_SHORT = 0.9  # of the progress that nearly all good batches reach
NOTABLE = 0.02  # share of a batch that went unseen

SUMMARY_TYPES = {
    "batch": pl.String,
    "samples": pl.Int64,
    "alarm": pl.Boolean,
    "first_alarm": pl.Float64,
    "phase": pl.Int64,
    "tag": pl.String,
    "alarms": pl.Int64,
    "last_alarm": pl.Float64,
    "last_phase": pl.Int64,
    "last_tag": pl.String,
    "alarmed_samples": pl.Int64,
    "peak_score": pl.Float64,
    "fault": pl.String,
    "confidence": pl.Float64,
    "similar_batch": pl.String,
    "second_fault": pl.String,
    "status": pl.String,
    "unseen": pl.Float64,
    "drift": pl.Float64,
    "drift_tag": pl.String,
    "sudden_change": pl.Boolean,
    "off_spec": pl.String,
    "first_off_spec": pl.Float64,
}
SUMMARY_TIMES = ("first_alarm", "last_alarm", "first_off_spec")


def summarise(trace: Trace, time: Floats, judge: Judge) -> dict[str, Any]:
    """An alarm may clear and another rise. The diagnosis is from the end of the last, which knows most."""
    alarmed = np.flatnonzero(trace.alarm)
    rises = alarmed[(alarmed == 0) | ~trace.alarm[alarmed - 1]]
    peak, missed = np.fmax.reduce(trace.detection.score), unseen(trace, judge.schema)
    row = {
        "batch": trace.batch,
        "samples": len(time),
        "alarm": len(alarmed) > 0,
        "alarms": len(rises),
        "alarmed_samples": len(alarmed),
        "peak_score": None if np.isnan(peak) else peak,
        "status": _status(trace, judge, missed),
        "unseen": missed,
    }
    if len(alarmed):
        first, last, end = (trace.row(at).verdicts([time[at]])[0] for at in (*rises[[0, -1]], alarmed[-1]))
        row |= {"first_alarm": first.time, "phase": first.phase, "tag": first.tag}
        row |= {"last_alarm": last.time, "last_phase": last.phase, "last_tag": last.tag}
        row |= {"fault": end.fault, "confidence": end.confidence, "similar_batch": end.similar_batch}
        row["second_fault"] = next(iter(end.faults[1:]), None)
    if trace.forecasts and judge.schema.quality and (off_spec := trace.forecasts.off_spec()).any():
        targets = compress(trace.names.targets, off_spec.max(axis=0))
        row |= {"off_spec": ", ".join(targets), "first_off_spec": time[off_spec.any(axis=1).argmax()]}
    return row


def standing_after(baseline: Baseline) -> dict[str, Any]:
    """The columns that tell of the unit once a batch has ended."""
    drift = baseline.drift
    return {
        "drift": drift and drift.score,
        "drift_tag": drift and drift.tag,
        "sudden_change": bool(baseline.change),
    }


@dataclass
class Unseen:
    """The share of a batch's time that lies before its first sample, in gaps, or in empty samples."""

    schema: Schema
    _before: float | None = None  # the time that it had run when it was joined
    _first: float | None = None  # that was seen
    _last: float = 0.0
    _end: float = 0.0  # of its latest sample
    _gaps: float = 0.0

    def add(self, trace: Trace) -> Self:
        """Its next samples."""
        found, elapsed, schema = trace.detection, trace.samples.elapsed, self.schema
        if self._last == self._end and trace.status.count(OK) == len(trace.status):
            self._first, self._last = self._first or 0.0, elapsed.item(-1)
        elif len(times := elapsed[[each.facts.scored or each.facts.pause > 0 for each in trace.status]]):
            intervals = np.diff(times, prepend=times[0] if self._first is None else self._last)
            self._gaps += float((intervals[intervals > schema.longest_interval] - schema.period).sum())
            self._first, self._last = times.item(0) if self._first is None else self._first, times.item(-1)
            if self._before is None and found.joined.any():
                self._before = found.progress.item(found.joined.argmax()) * schema.duration
        self._end = elapsed.item(-1)
        return self

    @property
    def share(self) -> float:
        if self._first is None:
            return 1.0
        before, period, since = self._before or 0.0, self.schema.period, self._end - self._last
        after = since if since + period > self.schema.longest_interval else 0.0
        return (before + self._first + self._gaps + after) / (self._end + before + period)


def unseen(trace: Trace, schema: Schema) -> float:
    return Unseen(schema).add(trace).share


def _status(trace: Trace, judge: Judge, missed: float) -> str:
    statuses = {
        status.facts for status in ([OK] if trace.status.count(OK) == len(trace.status) else trace.status)
    }
    scored = [each for each in statuses if each.scored]
    if not scored:
        return str(trace.status[-1])

    def listed(word: str, tags: set[str]) -> list[str]:
        return [f"{word}: {', '.join(tag for tag in trace.names.tags if tag in tags)}"] if tags else []

    parts = listed("out of spec", {tag for each in statuses for tag in each.out_of_spec})
    parts += ["cut short"] * bool(trace.detection.progress[-1] < CUT_SHORT * judge.finish)
    parts += [
        words for timing, words in TIMING_WORDS.items() if any(each.timing == timing for each in scored)
    ]
    parts += [UNFAMILIAR_CAMPAIGN] * any(each.unfamiliar_campaign for each in scored)
    if strange := scored[0].unfamiliar_conditions:
        parts.append(f"{UNFAMILIAR_CONDITIONS}: {', '.join(strange)}")
    parts += [START_NOT_SEEN] * any(each.start_not_seen for each in scored)
    parts += listed("lost", {tag for each in scored for tag in each.lost})
    parts += listed("wild readings", {tag for each in scored for tag in each.wild})
    if len(scored) < len(statuses):
        unscored = [each.facts.pause for each in trace.status if not each.facts.scored]
        if held := len(unscored) - unscored.count(Pause.NONE):
            parts.append(f"{held} of {len(trace.status)} samples on hold or settling")
        if len(unscored) > held:
            parts.append(f"{len(unscored) - held} of {len(trace.status)} samples not scored")
    if missed >= NOTABLE:
        parts.append(f"{missed:.0%} of its time not seen")
    return "; ".join(parts) or OK
