"""Learning from faulty batches and held-out good ones."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.detect.alarm import Hysteresis, Latch
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.protocol import Example, Followed, number_faults
from phasewatch.diagnose.signature.classifier import Classifier, Pooling, View
from phasewatch.diagnose.signature.confidence import Confidence
from phasewatch.diagnose.signature.discriminant import Opinion
from phasewatch.diagnose.signature.movement import Movement
from phasewatch.diagnose.signature.observer import Observer
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.diagnose.signature.prototypes import MOMENTS, Prototypes
from phasewatch.diagnose.signature.search import Search, onset_row
from phasewatch.diagnose.signature.symptoms import Signatures
from phasewatch.settings import Settings


class Trained(NamedTuple):
    faults: tuple[str, ...]
    batches: tuple[str, ...]
    observer: Observer
    prototypes: Prototypes
    confidence: Confidence
    pooling: Pooling
    held_out: tuple[Floats, Floats]  # the distances and confidences of each taught batch's moments


def train(
    faulty: Sequence[Example], good: Sequence[Example], settings: Settings, followed: Followed
) -> Trained:
    p = Parameters()
    faulty = _thinned(p, faulty)
    (faults, fault), examples = number_faults(faulty), [*faulty, *good]
    classes = np.r_[fault, np.full(len(good), len(faults))]
    fold = _folds(p, classes)

    watched = np.any([~np.isnan(each.samples.values).all(axis=0) for each in good], axis=0)
    intervals = np.concatenate([np.diff(each.samples.elapsed) for each in good])
    period = float(np.median(intervals[intervals > 0])) if intervals.any() else 1.0
    observer = Observer(p, watched, period, Movement.fit(p, good), None, None)
    groups = [examples, [followed[each.batch] for each in examples]] if followed else [examples]
    views = [
        View(
            group,
            [observer.deviations(np.full(1, -np.inf), each.samples, each.detection)[1] for each in group],
        )
        for group in groups
    ]
    classifier, trials = Classifier.fit(p, views, classes, fold)
    if settings.detector == "trajectory":  # the others are kept as they were published
        search = Search.fit(
            p, settings.false_alarms, views, fault, classifier, trials, observer.movement.tick
        )
        used = search and search.sought.any()
        observer = replace(observer, classifier=classifier if used else None, searcher=search)

    taught, rows = zip(*(_moments(observer, each) for each in faulty), strict=True)
    prototypes, fold = Prototypes.of(p, taught, fault), fold[: len(fault)]
    has_fellows = np.bincount(fault)[fault] > 1
    distance = np.concatenate(
        [
            prototypes.match(p, seen, without=np.flatnonzero((fold == own) & has_fellows)).distance
            for seen, own in zip(taught, fold, strict=True)
        ]
    )
    age, truth = np.concatenate([each.age for each in taught]), np.repeat(fault, MOMENTS)
    fair = np.repeat(has_fellows & [each.strength.any() for each in taught], MOMENTS)
    confidence = Confidence.fit(p, distance[fair], age[fair], truth[fair])
    confidences = confidence.of(p, distance, age)

    at = (
        np.repeat(np.arange(len(fault)), MOMENTS),
        np.concatenate([*map(np.take, trials[0].ended[: len(rows)], rows, strict=True)]),
    )
    opinions, fair = (
        Opinion._make(column[at] for column in trials[0].opinions),
        np.repeat(has_fellows, MOMENTS),
    )
    typical = classifier.typical(opinions.excess)
    pooling = Pooling.fit(
        p, confidences[fair], Opinion._make(column[fair] for column in opinions), typical[fair], truth[fair]
    )
    if pooling.used:
        observer = replace(observer, classifier=classifier)
        pooling.apply(p, confidences, opinions, typical, np.arange(len(truth)))
    batches = tuple(each.batch for each in faulty)
    return Trained(faults, batches, observer, prototypes, confidence, pooling, (distance, confidences))


def _thinned(p: Parameters, faulty: Sequence[Example]) -> list[Example]:
    """As many as the limits allow, shared among the faults, and spread back in time from the newest."""
    _, fault = number_faults(faulty)
    counts = np.bincount(fault)
    room = min(p.most_batches, p.most_batch_tags // faulty[0].samples.values.shape[1])
    quota = p.fewest_batches
    while quota < counts.max() and np.minimum(counts, quota + 1).sum() <= room:
        quota += 1
    kept = [
        np.flatnonzero(fault == each)[np.linspace(count - 1, 0, min(int(count), quota)).round().astype(int)]
        for each, count in enumerate(counts)
    ]
    return [faulty[index] for index in np.sort(np.concatenate(kept))]


def _folds(p: Parameters, classes: Ints) -> Ints:
    """Consecutive batches of a class are alike, so they are held out together."""
    fold = np.empty(len(classes), np.int64)
    for each in np.unique(classes):
        count = int(np.count_nonzero(classes == each))
        fold[classes == each] = (np.arange(count) * min(count, p.folds * p.runs) // count + each) % p.folds
    return fold


def _moments(observer: Observer, example: Example) -> tuple[Signatures, Ints]:
    """What a taught batch showed at some alarmed rows: often at first, when it changes fastest.

    One that never alarms has no signature, and its rows are the last.
    """
    state, samples = observer.start(), example.samples
    observer.search(state, samples, found := deepcopy(example.detection))
    alarm = example.alarm
    if observer.searcher:
        alarm = alarm | Latch(Hysteresis(), observer.period).step(samples.elapsed, found.score)
    rows = _alarmed_by_fault(onset_row(example), alarm, found)
    if not len(rows):
        nothing = np.zeros((MOMENTS, state.evidence.latest.size), np.float32)
        return Signatures(nothing, nothing, np.zeros(MOMENTS), np.ones(MOMENTS)), np.full(
            MOMENTS, len(alarm) - 1
        )
    early = np.geomspace(1, len(rows), MOMENTS // 2 + 1)[:-1]
    later = np.linspace(0, len(rows), MOMENTS // 2 + 1)[1:]
    rows = rows[np.ceil(np.r_[early, later]).astype(int) - 1]
    wanted = np.isin(np.arange(len(alarm)), rows)
    return observer.observe(state, found, alarm, wanted).rows(np.unique(rows, return_inverse=True)[1]), rows


def _alarmed_by_fault(onset: int, alarm: Flags, found: Detection) -> Ints:
    """The alarmed rows from the onset on. One before the gravest alarm is false if another tag leads it."""
    rows = onset + np.flatnonzero(alarm[onset:])
    if not len(rows):
        return rows
    starts = np.flatnonzero(np.diff(rows, prepend=-2) > 1)
    gravest = starts[np.add.reduceat(np.log1p(np.nan_to_num(found.score[rows])), starts).argmax()]
    leading = np.abs(found.contributions[rows[starts]]).argmax(axis=1)
    return rows[starts[(leading == leading[starts == gravest]).argmax()] :]
