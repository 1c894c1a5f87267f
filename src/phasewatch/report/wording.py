"""Findings in plain words. They are text, not markup: whoever shows them escapes them."""

import math

import numpy as np

from phasewatch.data.batches import readable_unit
from phasewatch.data.labels import UNKNOWN
from phasewatch.data.quantities import NO_TRUE_ZERO, percent, quantity
from phasewatch.detect.protocol import Timing
from phasewatch.model.schema import Schema
from phasewatch.model.summary import NOTABLE, unseen
from phasewatch.model.verdicts import RANGE_WIDTH, Trace
from phasewatch.report.thinning import spells, telling_alarms
from phasewatch.report.timeline import Timeline

SETTLING = 8  # samples from the alarm on that a deviation is measured over, as one alone is noisy
FROZEN_FOR = 6  # equal readings in a row
TIMING_CAUSES = {
    Timing.OVERLONG: "it has run far longer than good batches",
    Timing.STALLED: "it has stalled",
    Timing.EARLY: "it is far ahead of schedule, as after a step that ended early",
}


def finding(trace: Trace, schema: Schema, timeline: Timeline) -> str:
    """Such as "B-1042 alarmed at 132 h, in phase 3: feed rate is 6% below normal; most like feed_step, 94%".

    Of several alarms, each that is told has its own cause, from its start, and diagnosis, from its end.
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
    for first, end in telling_alarms(trace.alarm, trace.detection.score):
        when = f"at {timeline.words(first)}, in phase {trace.detection.phase[first] + 1}"
        parts.append(f"{opening} {when}: {cause(trace, schema, first)}{_diagnosis(trace, end - 1)}")
        if end < len(trace.alarm):
            opening = f"That cleared at {timeline.words(end)}, and it alarmed again"
    return ". ".join(parts)


def cause(trace: Trace, schema: Schema, row: int) -> str:
    """What is wrong at an alarmed sample, such as "feed rate is 6% below normal"."""
    tag, status = trace.leading_tag[row], trace.status[row].facts
    name, unit = schema.tags[tag], schema.units[tag]
    if name in status.out_of_spec:
        return beyond_spec(name, trace.samples.values[row, tag], schema)
    if timing := TIMING_CAUSES.get(status.timing):
        return timing
    values, expected = trace.samples.values[:, tag], trace.detection.expected[:, tag]
    spread = trace.detection.spread[row, tag]
    gaps = (values - expected)[row : row + SETTLING]
    if np.isnan(gaps[0]):
        return f"{name} contributes most"
    if _is_frozen(trace, tag, row):
        return f"{name} is stuck at {quantity(values[row], unit, spread)}"
    gap = float(np.nanmedian(gaps))
    if gap * gaps[0] <= 0 or abs(gap) < abs(gaps[0]) / 2:  # a spike, which the median hides
        gap = gaps[0]
    if abs(gap) < spread:
        return f"{name} is within its usual range, but does not move as in good batches"
    share = abs(gap) / expected[row] if expected[row] > RANGE_WIDTH * spread else math.inf
    relative = (0.01 if unit else 0.002) <= share <= 1 and not {unit.lower(), name.lower()} & NO_TRUE_ZERO
    size = percent(share) if relative else quantity(abs(gap), unit, abs(gap))
    return f"{name} is {size} {'above' if gap > 0 else 'below'} normal"


def beyond_spec(tag: str, value: float, schema: Schema) -> str:
    (low, high), unit = schema.specs[tag], schema.units[schema.tags.index(tag)]
    side, bound = ("above", high) if high is not None and value > high else ("below", low)
    return f"{tag} is {value:.6g}, {side} its spec of {bound:.6g} {unit}".rstrip()


def evidence(trace: Trace, schema: Schema, timeline: Timeline) -> list[str]:
    """The sentences that back a finding."""
    score = trace.detection.score
    if np.isnan(score).all():
        return []
    peak = int(np.nanargmax(score))
    if not trace.alarm.any():
        return [f"The score peaked at {score[peak]:.2f}, at {timeline.words(peak)}; the limit is 1."]
    alarms = spells(trace.alarm)
    end = alarms[-1, 1]
    sentences = [
        f"At {timeline.words(first) if len(alarms) > 1 else 'the alarm'} {reading}."
        for first, _ in telling_alarms(trace.alarm, score)
        if (reading := _leading_reading(trace, schema, first))
    ]
    sentences.append(
        f"The score peaked at {quantity(score[peak])} times the limit, at {timeline.words(peak)}, "
        f"led by {schema.tags[trace.leading_tag[peak]]}."
    )
    rose = f"rose {len(alarms)} times and " if len(alarms) > 1 else ""
    ending = f"cleared at {timeline.words(end)}" if end < len(score) else "was still on at the last sample"
    sentences.append(f"The alarm {rose}{ending}.")
    if trace.batch in trace.names.examples:
        sentences.append("The model was taught with a batch of this name, so the diagnosis is no test of it.")
    elif similar := trace.row(end - 1).verdicts([0.0])[0].similar_batch:
        sentences.append(f"The most similar past batch is {similar}.")
    return sentences


def duration(time: float, schema: Schema) -> str:
    """A span of the model's time."""
    unit, length = readable_unit(time, schema.time_unit, schema.timestamps)
    return quantity(time / length, unit, time / length)


def batch_name(batch: str) -> str:
    """A bare number that opens a sentence would read as a count."""
    return f"Batch {batch}" if batch.isdigit() else batch


def _leading_reading(trace: Trace, schema: Schema, row: int) -> str | None:
    tag = trace.leading_tag[row]
    if np.isnan(value := trace.samples.values[row, tag]):
        return None
    spread, unit = trace.detection.spread[row, tag], schema.units[tag]
    low, high = quantity(trace.low[row, tag], "", spread), quantity(trace.high[row, tag], unit, spread)
    return f"{schema.tags[tag]} read {quantity(value, unit, spread)}, where good batches read {low} to {high}"


def _diagnosis(trace: Trace, row: int) -> str:
    if trace.diagnosis is None:
        return ""
    verdict = trace.row(row).verdicts([0.0])[0]
    if verdict.fault == UNKNOWN:
        return "; like none of the taught faults"
    return f"; most like {verdict.fault}, {verdict.confidence:.0%}"


def _is_frozen(trace: Trace, tag: int, row: int) -> bool:
    """The reading has stopped, though it used to change at nearly every sample."""
    values = trace.samples.values[: row + SETTLING, tag]
    changes = np.flatnonzero(np.diff(values[~np.isnan(values)])) + 1
    if len(changes) < FROZEN_FOR:
        return False
    lively = changes[-1] - changes[-FROZEN_FOR] <= FROZEN_FOR
    still_for = np.count_nonzero(~np.isnan(values[: row + 1])) - changes[-1]
    return bool(lively and still_for > 1 and np.count_nonzero(~np.isnan(values)) - changes[-1] >= FROZEN_FOR)
