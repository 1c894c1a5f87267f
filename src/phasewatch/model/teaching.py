"""Fitting the diagnoser on the faulty batches, as the detector sees them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from phasewatch.data.labels import NORMAL
from phasewatch.diagnose.methods import DIAGNOSERS
from phasewatch.diagnose.protocol import Diagnoser, Example
from phasewatch.model.holds import Stopwatch
from phasewatch.model.judge import Judge
from phasewatch.model.memory import Case
from phasewatch.model.run import Run
from phasewatch.settings import Settings

GOOD_EXAMPLES = 40


class Teaching(NamedTuple):
    diagnoser: Diagnoser | None
    taught: dict[str, tuple[str, ...]]
    left_out: dict[str, str]


def teach(judge: Judge, cases: dict[str, Case], settings: Settings) -> Teaching:
    """`judge` needs no diagnoser of its own. A faulty batch that never alarms teaches nothing."""

    def example(batch: str) -> Example:
        samples, label = cases[batch][:2]
        trace = Run(judge, batch).step(samples)
        seen, _ = Stopwatch(judge.holds).step(samples)
        onset = label.onset and float(np.interp(label.onset, samples.elapsed, seen.elapsed))
        return Example(batch, label.name, onset, seen, trace.detection, trace.alarm)

    faulty, taught, silent = [], defaultdict(list), {}
    for each in (example(batch) for batch, case in cases.items() if case.label.name != NORMAL):
        if each.alarm[each.samples.elapsed >= (each.onset or 0)].any():
            faulty.append(each)
            taught[each.label].append(each.batch)
        else:
            when = " after its onset" if each.alarm.any() else ""
            silent[each.batch] = f"labelled {each.label}, but never alarms{when}"
    if not faulty:
        return Teaching(None, {}, silent)
    good = [batch for batch, case in cases.items() if case.label.name == NORMAL]
    spaced = good[:: -(-len(good) // GOOD_EXAMPLES)]
    diagnoser = DIAGNOSERS[settings.diagnoser].fit(faulty, [example(batch) for batch in spaced], settings)
    return Teaching(diagnoser, {fault: tuple(taught[fault]) for fault in sorted(taught)}, silent)
