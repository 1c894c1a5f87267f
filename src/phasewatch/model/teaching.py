"""Fitting the diagnoser on the faulty batches, as the detector sees them."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phasewatch.data.labels import NORMAL
from phasewatch.data.samples import Samples
from phasewatch.detect.trajectory.detector import Trajectory
from phasewatch.diagnose.held_out import held_out
from phasewatch.diagnose.methods import DIAGNOSERS
from phasewatch.diagnose.protocol import Diagnoser, Example
from phasewatch.model.baseline import Baseline
from phasewatch.model.holds import Stopwatch
from phasewatch.model.judge import Judge
from phasewatch.model.memory import Case
from phasewatch.model.run import Run
from phasewatch.settings import Settings

# Good batches that the diagnoser is given: as many as hold so many readings, within these bounds.
GOOD_READINGS, FEWEST_GOOD, MOST_GOOD = 1_500_000, 40, 240
FOLDS = 5


class Teaching(NamedTuple):
    diagnoser: Diagnoser | None
    taught: dict[str, tuple[str, ...]]
    left_out: dict[str, str]
    notes: tuple[str, ...] = ()


def teach(
    judge: Judge, cases: dict[str, Case], settings: Settings, good: list[Example] | None = None
) -> Teaching:
    """`judge` needs no diagnoser of its own. A fault is left out if none of its batches alarms even then.

    A study of the fitted model alone may give `good`, from `held_out_good`. That saves time, but the
    diagnoser is then not fit for a moving baseline.
    """
    faulty = [example(Run(judge, batch), case) for batch, case in cases.items() if case.label.name != NORMAL]
    left_out: dict[str, str] = {}
    in_order: dict[str, Example] = {}
    if faulty and good is None:
        good = held_out_good(judge, cases)
        if judge.follower and settings.diagnoser == "signature":
            in_order = followed(judge, cases, {each.batch for each in (*faulty, *good)})
    while faulty and good:
        diagnoser = DIAGNOSERS[settings.diagnoser].fit(faulty, good, settings, in_order)
        taught = replace(judge, diagnoser=diagnoser)
        missed = Counter(
            each.label
            for each in faulty
            if not (_caught(each) or _caught(example(Run(taught, each.batch), cases[each.batch])))
        )
        counts = Counter(each.label for each in faulty)
        if not (unseen := [each for each in faulty if missed[each.label] == counts[each.label]]):
            batches = {
                name: tuple(each.batch for each in faulty if each.label == name) for name in sorted(counts)
            }
            notes = [
                f"Of the {counts[name]} batches taught as {name}, {count} would still raise no alarm."
                for name, count in sorted(missed.items())
            ]
            return Teaching(diagnoser, batches, left_out, tuple(notes))
        for each in unseen:
            when = " after its onset" if each.alarm.any() else ""
            left_out[each.batch] = f"labelled {each.label}, but never alarms{when}"
        faulty = [each for each in faulty if each.batch not in left_out]
    return Teaching(None, {}, left_out)


def followed(judge: Judge, cases: dict[str, Case], wanted: set[str]) -> dict[str, Example]:
    """These batches, as they look against a moving baseline.

    The baseline is known only at the history's end, so the history is followed from there backwards. Each
    batch is judged before it moves the baseline.
    """
    baseline, examples = Baseline.first(judge), {}
    for batch, case in reversed(cases.items()):
        seen = example(run := baseline.start(batch), case)
        if batch in wanted:
            examples[batch] = seen
        if case.label.name == NORMAL:
            baseline = baseline.after(run, NORMAL)
    return examples


def example(run: Run, case: Case) -> Example:
    """A past batch, as a new run judges it."""
    trace, (seen, _) = run.step(case.samples), Stopwatch(run.judge.holds).step(case.samples)
    onset = case.label.onset and float(np.interp(case.label.onset, case.samples.elapsed, seen.elapsed))
    return Example(run.batch, case.label.name, onset, _unmuted(run.judge, seen), trace.detection, trace.alarm)


def held_out_good(judge: Judge, cases: dict[str, Case]) -> list[Example]:
    """Only `trajectory` has its taught faults searched for, so only its good batches need be held out."""
    ids = _sampled_good(cases)
    if not isinstance(judge.detector, Trajectory):
        return [example(Run(judge, batch), cases[batch]) for batch in ids[:: -(-len(ids) // FEWEST_GOOD)]]
    seen = [Stopwatch(judge.holds).step(cases[batch].samples)[0] for batch in ids]
    return [
        Example(batch, NORMAL, None, _unmuted(judge, samples), found, found.score > 1)
        for batch, samples, found in zip(ids, seen, held_out(judge.detector, seen, FOLDS), strict=True)
    ]


def _sampled_good(cases: dict[str, Case]) -> list[str]:
    """From all through the history."""
    ids = [batch for batch, case in cases.items() if case.label.name == NORMAL]
    room = np.clip(GOOD_READINGS // cases[ids[-1]].samples.values.size, FEWEST_GOOD, MOST_GOOD)
    return [ids[at] for at in np.unique(np.linspace(0, len(ids) - 1, room).round().astype(int))]


def _unmuted(judge: Judge, samples: Samples) -> Samples:
    return samples._replace(values=np.where(judge.muted, np.nan, samples.values)) if judge.mute else samples


def _caught(each: Example) -> bool:
    return bool(each.alarm[each.samples.elapsed >= (each.onset or 0)].any())
