"""Batches for the diagnosers' tests, judged by a detector that knows the truth."""

from copy import deepcopy

import numpy as np

from phasewatch.data.labels import NORMAL
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection
from phasewatch.diagnose.protocol import Diagnosis, Example


def judged(deviations, label=NORMAL, alarm=None, onset=None, batch="batch", units=1.0):
    """An example whose readings lie this many spreads from the expected ones."""
    count = len(deviations)
    alarm = np.zeros(count, bool) if alarm is None else alarm
    spread = np.ones_like(deviations) * units
    zeros = np.zeros(count, np.int64)
    detection = Detection(
        score=np.fmax.reduce(np.abs(deviations), axis=1) / 4,
        phase=zeros,
        progress=(np.arange(count) + 0.5) / count,
        timing=zeros,
        contributions=np.nan_to_num(deviations) / 4,
        expected=50 * spread,
        spread=spread,
        statistics=np.empty((count, 0)),
        wild=np.zeros(deviations.shape, bool),
        joined=np.zeros(count, bool),
    )
    samples = Samples(np.arange(count, dtype=float), (50 + deviations) * spread, zeros)
    return Example(batch, label, onset, samples, detection, alarm)


def noise(rng, count=200, tags=6):
    """Each tag's offset for the batch, with white noise: one spread in all."""
    return 0.9 * rng.normal(size=tags) + 0.4 * rng.normal(size=(count, tags))


def good(rng, number=20, **shape):
    return [judged(noise(rng, **shape), batch=f"good {index}") for index in range(number)]


def faulty(rng, label, onset=None, size=None, **shape):
    """A label is a shape and a tag, as in "step 2". The alarm rises when the fault passes 4 spreads."""
    kind, tag = label.split()
    deviations = noise(rng, **shape)
    count = len(deviations)
    onset = rng.integers(count // 8, count // 2) if onset is None else onset
    age = np.arange(count) - onset
    effect = (
        (size or rng.uniform(6, 12)) * (age >= 0) * {"step": 1, "drop": -1, "drift": 4 * age / count}[kind]
    )
    deviations[:, int(tag)] += effect
    return judged(deviations, label, np.abs(effect) > 4, float(onset), f"{label} #{rng.integers(10**6)}")


def diagnose(diagnoser, example, cuts=()):
    """The whole batch's diagnosis, fed in blocks that end at `cuts`."""
    state, parts = diagnoser.start(), []
    for rows in np.split(np.arange(len(example.alarm)), cuts):
        samples = Samples(*(column[rows] for column in example.samples[:3]))
        detection = Detection(*(column[rows] for column in example.detection))
        diagnoser.search(state, samples, detection := deepcopy(detection))
        parts.append(diagnoser.step(state, samples, detection, example.alarm[rows]))
    return Diagnosis(*map(np.concatenate, zip(*parts, strict=True)))


def names(diagnoser, example):
    """The leading name at each alarmed sample."""
    leading = diagnose(diagnoser, example).confidence.argmax(axis=1)
    return np.array([*diagnoser.faults, "unknown"])[leading[example.alarm]]
