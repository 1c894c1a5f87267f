"""Findings in plain words. They are text, not markup: whoever shows them escapes them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phasewatch.data.batches import readable_unit
from phasewatch.data.labels import UNKNOWN
from phasewatch.data.quantities import has_true_zero, percent, quantity
from phasewatch.detect.protocol import Timing
from phasewatch.model.schema import Schema
from phasewatch.model.summary import NOTABLE, unseen
from phasewatch.model.verdicts import RANGE_WIDTH, Trace
from phasewatch.report import departures
from phasewatch.report.departures import Departure, Shape
from phasewatch.report.thinning import spells, telling_alarms
from phasewatch.report.timeline import Timeline

TIMING_CAUSES = {
    Timing.OVERLONG: "it is taking longer to finish than good batches do",
    Timing.STALLED: "it has stalled, or is far behind schedule",
    Timing.EARLY: "it is far ahead of schedule, as after a step that ended early",
}


class _Told(NamedTuple):
    """An alarm that the finding tells."""

    first: int
    end: int
    rule: str | None  # the spec or the timing that raised it, in words
    opening: Departure | None  # of the leading tag, if no rule raised it
    sequel: Departure | None


def finding(trace: Trace, schema: Schema, timeline: Timeline) -> str:
    """Such as "B-1042 alarmed at 132 h, in phase 3: feed rate is 6% below normal; most like feed_step, 94%".

    Of several alarms, each that is told has its own cause, from its start, and diagnosis, from its end.
    A deviation that is far larger than those comes last.
    """
    batch = batch_name(trace.batch)
    if np.isnan(trace.detection.score).all():
        return f"{batch} was not scored: it has no readings"
    if not trace.alarm.any():
        missed = unseen(trace, schema)
        return f"{batch} raised no alarm" + f", but {missed:.0%} of its time was not seen" * (
            missed >= NOTABLE
        )
    parts, opening = [], f"{batch} alarmed"
    alarms, largest = _account(trace, schema)
    for alarm in alarms:
        when = f"at {timeline.words(alarm.first)}, in phase {trace.detection.phase[alarm.first] + 1}"
        parts.append(f"{opening} {when}: {_cause(trace, schema, alarm)}{_diagnosis(trace, alarm.end - 1)}")
        if alarm.end < len(trace.alarm):
            opening = f"That cleared at {timeline.words(alarm.end)}, and it alarmed again"
    if largest:
        size = _size(trace, schema, largest)
        parts.append(f"The largest lasting deviation is in {schema.tags[largest.tag]}, at about {size}")
    return ". ".join(parts)


def beyond_spec(tag: str, value: float, schema: Schema) -> str:
    (low, high), unit = schema.specs[tag], schema.units[schema.tags.index(tag)]
    side, bound = ("above", high) if high is not None and value > high else ("below", low)
    return f"{tag} is {value:.10g}, {side} its spec of {bound:.10g} {unit}".rstrip()


def evidence(trace: Trace, schema: Schema, timeline: Timeline) -> list[str]:
    """The sentences that back a finding. They name many times, so they leave the clock to the finding."""
    score, timeline = trace.detection.score, replace(timeline, start=None)
    if np.isnan(score).all():
        return []
    peak = int(np.nanargmax(score))
    if not trace.alarm.any():
        return [f"The score peaked at {score[peak]:.2f}, at {timeline.words(peak)}; the limit is 1."]
    alarms, (told, largest) = spells(trace.alarm), _account(trace, schema)
    end, sentences = alarms[-1, 1], []
    for alarm in told:
        if alarm.opening:
            sentences.append(_opening_reading(trace, schema, timeline, alarm.opening))
        if alarm.sequel:
            sentences.append(_lasting_reading(trace, schema, timeline, alarm.sequel))
    if largest:
        sentences.append(_lasting_reading(trace, schema, timeline, largest))
    timed = trace.status[peak].facts.timing in TIMING_CAUSES
    sentences.append(
        f"The score peaked at {times_limit(score[peak])}, at {timeline.words(peak)}"
        + ("." if timed else f", led by {schema.tags[trace.leading_tag[peak]]}.")
    )
    rose = f"rose {'twice' if len(alarms) == 2 else f'{len(alarms)} times'} and " if len(alarms) > 1 else ""
    ending = f"cleared at {timeline.words(end)}" if end < len(score) else "was still on at the last sample"
    sentences.append(f"The alarm {rose}{ending}.")
    if trace.batch in trace.names.examples:
        sentences.append("The model was taught with a batch of this name, so the diagnosis is no test of it.")
    elif similar := trace.row(end - 1).verdicts([0.0])[0].similar_batch:
        sentences.append(f"The most similar past batch is {similar}.")
    return sentences


def times_limit(score: float) -> str:
    """With enough digits that a score past the limit does not read as 1."""
    return f"{quantity(score, '', min(score / 10, 5 * abs(score - 1)) or None)} times the limit"


def duration(time: float, schema: Schema) -> str:
    """A span of the model's time."""
    unit, length = readable_unit(time, schema.time_unit, schema.timestamps)
    return quantity(time / length, unit or "time units", time / length)


def batch_name(batch: str) -> str:
    """A bare number that opens a sentence would read as a count."""
    return f"Batch {batch}" if batch.isdigit() else batch


def _account(trace: Trace, schema: Schema) -> tuple[list[_Told], Departure | None]:
    """The alarms to tell, and a far larger deviation than theirs if there is one."""
    alarms = []
    for first, end in telling_alarms(trace.alarm, trace.detection.score).tolist():
        rule = _broken_spec(trace, schema, first) or TIMING_CAUSES.get(trace.status[first].facts.timing)
        opening = None if rule else departures.at_alarm(trace, first)
        alarms.append(_Told(first, end, rule, opening, opening and departures.sequel(trace, opening, end)))
    told = [each for alarm in alarms for each in (alarm.opening, alarm.sequel) if each]
    return alarms, departures.largest(trace, told)


def _broken_spec(trace: Trace, schema: Schema, row: int) -> str | None:
    if not (broken := trace.status[row].facts.out_of_spec):
        return None
    leading = schema.tags[trace.leading_tag[row]]
    tag = schema.tags.index(name := leading if leading in broken else broken[0])
    return beyond_spec(name, trace.samples.values[row, tag], schema)


def _cause(trace: Trace, schema: Schema, alarm: _Told) -> str:
    """Such as "feed rate is 6% below normal"."""
    if not (found := alarm.opening):
        return alarm.rule or f"{schema.tags[trace.leading_tag[alarm.first]]} contributes most"
    name = schema.tags[found.tag]
    if found.shape == Shape.STUCK:
        return f"{name} is stuck at {_figure(trace, schema, found)}"
    if found.shape == Shape.UNUSUAL:
        return f"{name} is within its expected range, but does not move as in good batches"
    verb = {Shape.OUTSIDE: "is", Shape.BRIEF: "is briefly", Shape.ONE_SIDED: "stays about"}[found.shape]
    then = f", then mostly about {_size(trace, schema, alarm.sequel)}" if alarm.sequel else ""
    return f"{name} {verb} {_size(trace, schema, found)}{then}"


def _size(trace: Trace, schema: Schema, found: Departure) -> str:
    """Such as `6% below normal`, or in the tag's units where a percentage would mislead."""
    name, unit, gap = schema.tags[found.tag], schema.units[found.tag], abs(found.gap)
    expected, spread = (
        each[found.row, found.tag] for each in (trace.detection.expected, trace.detection.spread)
    )
    share = gap / expected if expected > RANGE_WIDTH * spread else math.inf
    relative = (0.01 if unit else 0.002) <= share <= 1 and has_true_zero(name, unit)
    size = percent(share) if relative else quantity(gap, unit, gap)
    return f"{size} {_side(found)} normal"


def _opening_reading(trace: Trace, schema: Schema, timeline: Timeline, found: Departure) -> str:
    name = schema.tags[found.tag]
    if found.shape == Shape.STUCK:
        return f"{name} read {_figure(trace, schema, found)} at {_count(timeline, found)}."
    reading = f"At {timeline.words(found.row)} {name} {_against_range(trace, schema, found)}"
    if found.shape == Shape.ONE_SIDED:
        return f"{reading}; {_count(timeline, found)} were {_side(found)} the middle of that range."
    return f"{reading}."


def _lasting_reading(trace: Trace, schema: Schema, timeline: Timeline, found: Departure) -> str:
    return (
        f"{schema.tags[found.tag]} was {_side(found)} its expected range at {_count(timeline, found)}. "
        f"At {timeline.words(found.row)} it {_against_range(trace, schema, found)}."
    )


def _count(timeline: Timeline, found: Departure) -> str:
    span = f"from {timeline.words(found.among[0])} to {timeline.words(found.among[-1])}"
    some = "all" if len(found.rows) == len(found.among) else f"{len(found.rows):,} of"
    return f"{some} its {len(found.among):,} readings {span}"


def _side(found: Departure) -> str:
    return "above" if found.gap > 0 else "below"


def _against_range(trace: Trace, schema: Schema, found: Departure) -> str:
    """With enough digits that the reading is seen to lie on the side that is said."""
    at, unit = (found.row, found.tag), schema.units[found.tag]
    value, expected, spread = (
        trace.samples.values[at],
        trace.detection.expected[at],
        trace.detection.spread[at],
    )
    low, high = expected - RANGE_WIDTH * spread, expected + RANGE_WIDTH * spread
    side = "above" if value > high else "below" if value < low else "inside"
    scale = min(10 * spread, 5 * min(abs(value - low), abs(value - high)) or spread)
    bounds = f"{quantity(low, '', scale)} to {quantity(high, unit, scale)}"
    return f"read {quantity(value, unit, min(scale, spread))}, {side} the expected {bounds}"


def _figure(trace: Trace, schema: Schema, found: Departure) -> str:
    at = found.row, found.tag
    return quantity(trace.samples.values[at], schema.units[found.tag], trace.detection.spread[at] / 10)


def _diagnosis(trace: Trace, row: int) -> str:
    if trace.diagnosis is None:
        return ""
    verdict = trace.row(row).verdicts([0.0])[0]
    if verdict.fault == UNKNOWN:
        return "; like none of the taught faults"
    also = "".join(f", together with {second}" for second in verdict.faults[1:])
    return f"; most like {verdict.fault}, {verdict.confidence:.0%}{also}"
