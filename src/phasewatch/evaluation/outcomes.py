"""What became of one held-out batch."""

from typing import NamedTuple

import numpy as np

from phasewatch.data.labels import NORMAL, UNKNOWN, Label
from phasewatch.model.verdicts import Trace


class Outcome(NamedTuple):
    """Times are elapsed. The fields from `early` on are for faulty batches."""

    batch: str
    label: str
    alarm: bool
    peak_score: float | None
    first_alarm: float | None
    early: bool | None = None  # it alarmed before its onset
    caught: bool | None = None  # an alarm rose at or after its onset
    delay: float | None = None  # from the onset to that alarm; to the batch's end if there was none
    remaining: float | None = None  # from the onset to the batch's end
    taught: bool | None = None  # the model knew its fault; if not, the right answer is `unknown`
    named: str | None = None  # the last diagnosis
    accuracy: float | None = None  # share of the alarmed samples from the onset on that were named rightly


def outcome(trace: Trace, label: Label) -> Outcome:
    elapsed, alarm = trace.samples.elapsed, trace.alarm
    peak = float(np.fmax.reduce(trace.detection.score))
    first_alarm = float(elapsed[alarm.argmax()]) if alarm.any() else None
    seen = Outcome(trace.batch, label.name, bool(alarm.any()), None if np.isnan(peak) else peak, first_alarm)
    if label.name == NORMAL:
        return seen
    onset = label.onset or 0.0
    faulty = elapsed >= onset
    # An alarm that is already on at the onset was raised by something else, and earns nothing.
    rises = faulty & alarm & ~np.r_[False, alarm[:-1]]
    seen = seen._replace(
        early=bool(alarm[~faulty].any()),
        caught=bool(rises.any()),
        delay=float(elapsed[rises.argmax() if rises.any() else -1] - onset),
        remaining=float(elapsed[-1] - onset),
        taught=label.name in trace.names.faults[:-1],
    )
    if not len(named := trace.leading_fault[faulty & alarm]):
        return seen
    right = trace.names.faults.index(label.name if seen.taught else UNKNOWN)
    return seen._replace(named=trace.names.faults[named[-1]], accuracy=float((named == right).mean()))
