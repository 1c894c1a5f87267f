"""Held-out good and faulty batches, of the public sets and the simulators, under one detector."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from public import labelled, meta

import phasewatch
from phasewatch.evaluation import sensor_faults
from phasewatch.simulate import FAULTS, draw_faults, multiphase, penicillin

FOLDS = 5
SENSOR_SETS = ("nylon", "dryer", "etch")
GROUPS = {"bosch": "lot", "screw": "workpiece", "ballscrew": "test"}  # whose batches stay in one fold
SMALL = 150  # good batches; a larger set is shuffled only once


@dataclass
class Trial:
    """One faulty batch under one model."""

    name: str
    time: np.ndarray  # since the onset
    charts: np.ndarray  # (samples, charts) as shares of their limits
    tag: np.ndarray
    culprit: int | None = None

    @property
    def score(self):
        return self.charts.max(axis=1)

    def first_alarm(self, limit):
        """The first sample over the limit from the onset on."""
        over = np.flatnonzero((self.score > limit) & (self.time >= 0))
        return over[0] if len(over) else None

    def delay(self, limit):
        """A miss counts to the end of the batch."""
        first = self.first_alarm(limit)
        return self.time[-1 if first is None else first]


@dataclass
class Outcome:
    good: list = field(default_factory=list)  # each held-out good batch's peak on each chart
    faults: list = field(default_factory=list)
    sensors: list = field(default_factory=list)

    @property
    def peaks(self):
        return np.array([each.max() for each in self.good])

    @property
    def flagged(self):
        return int((self.peaks > 1).sum())

    def limit_flagging(self, count):
        ordered = np.sort(self.peaks)[::-1]
        return np.sqrt(ordered[max(count - 1, 0)] * ordered[count])

    def without(self, charts):
        def fewer(trials):
            return [replace(each, charts=np.delete(each.charts, charts, axis=1)) for each in trials]

        return Outcome(
            [np.delete(each, charts) for each in self.good], fewer(self.faults), fewer(self.sensors)
        )


def trial(model, name, samples, onset=0.0, culprit=None):
    found = model.detector.step(model.detector.start(), samples)
    charts = np.nan_to_num(found.statistics).astype(np.float32)
    return Trial(name, samples.elapsed - onset, charts, np.abs(found.contributions).argmax(axis=1), culprit)


def peaks(model, samples):
    return trial(model, "normal", samples).charts.max(axis=0)


def usual_spread(history):
    """Each tag's spread between consecutive batches, which campaigns do not inflate. No model is involved."""
    length = int(np.quantile([len(each.elapsed) for each in history], 0.2))
    cube = np.array([each.values[:length] for each in history if len(each.elapsed) >= length])
    return np.median(np.quantile(np.abs(np.diff(cube, axis=0)), 0.8, axis=0), axis=0) / 1.81


def sensor_trials(model, samples, spread, swing, rng):
    """Five faults on each tag that varies, from 20-70% of the way in.

    Sizes are set both by its spread between batches, and by its swing: its standard deviation overall.
    """
    for tag in np.flatnonzero(spread > 0):
        onset, sign = rng.uniform(0.2, 0.7) * samples.elapsed[-1], rng.choice([-1, 1])
        broken = {
            "bias": sensor_faults.bias(samples, tag, onset, 3 * sign * spread[tag]),
            "drift": sensor_faults.drift(samples, tag, onset, 5 * sign * spread[tag]),
            "bias by swing": sensor_faults.bias(samples, tag, onset, 0.5 * sign * swing[tag]),
            "drift by swing": sensor_faults.drift(samples, tag, onset, sign * swing[tag]),
            "frozen": sensor_faults.frozen(samples, tag, onset),
        }
        for kind, faulty in broken.items():
            if (faulty.values != samples.values).any():
                yield trial(model, kind, faulty, onset, tag)


def shuffled_folds(folder, good, seeds):
    group = meta(folder, GROUPS[folder.name]) if folder.name in GROUPS else {batch: batch for batch in good}
    for seed in seeds[: 1 if len(good) >= SMALL else None]:
        rng = np.random.default_rng(seed)
        order = rng.permutation(list(dict.fromkeys(group[batch] for batch in good))).tolist()
        for fold in range(FOLDS):
            held = {each: place for place, each in enumerate(order[fold::FOLDS])}
            yield rng, fold, sorted((b for b in good if group[b] in held), key=lambda b: held[group[b]])


def good_and_faulty(folder):
    batches, labels = labelled(folder)
    faulty = {"sbr": ["34", "37"], "dupont": [str(batch) for batch in range(49, 56)]}.get(folder.name, [])
    if folder.name in ("etch", "ballscrew"):
        faulty = [batch for batch in labels if labels[batch] != "normal"]
    everything = phasewatch.read(folder / "batches.csv") if folder.name == "dupont" else batches
    return (
        everything,
        [batch for batch in labels if labels[batch] == "normal" and batch not in faulty],
        faulty,
    )


def public_set(folder, seeds, **settings):
    """Cross-validated, once for each seed. A faulty batch is judged by one fold's model."""
    (batches, good, faulty), outcome = good_and_faulty(folder), Outcome()
    for rng, fold, held_out in shuffled_folds(folder, good, seeds):
        model = phasewatch.fit(batches.select({*good} - {*held_out}), **settings)
        samples = model.schema.samples(batches)
        outcome.good += [peaks(model, samples[batch]) for batch in held_out]
        outcome.faults += [trial(model, batch, samples[batch]) for batch in faulty[fold::FOLDS]]
        if folder.name in SENSOR_SETS:
            spread = usual_spread([samples[batch] for batch in good])
            swing = np.concatenate([samples[batch].values for batch in good]).std(axis=0)
            for batch in held_out[:6]:
                outcome.sensors += sensor_trials(model, samples[batch], spread, swing, rng)
    return outcome


def simulated(history, new, outcome, **settings):
    model = phasewatch.fit(history, **settings)
    for batch, samples in model.schema.samples(new.batches).items():
        name, onset = new.labels[batch]
        if name == "normal":
            outcome.good.append(peaks(model, samples))
        else:
            outcome.faults.append(trial(model, name, samples, onset - new.batches[batch].time[0]))


def with_gaps(simulation, rng):
    def holed(batch):
        return replace(batch, values=np.where(rng.random(batch.values.shape) < 0.05, np.nan, batch.values))

    return replace(
        simulation, batches=replace(simulation.batches, items=tuple(map(holed, simulation.batches)))
    )


def stretched(simulation, rng):
    """Each fifth of each batch runs up to 30% longer or shorter, sampled at the same rate as before."""
    items, labels = [], {}
    for batch in simulation.batches:
        knots = np.linspace(batch.time[0], batch.time[-1], 6)
        moved = knots[0] + np.append(0, np.cumsum(np.diff(knots) * rng.uniform(0.7, 1.3, 5)))
        time = np.arange(moved[0], moved[-1])
        source = np.interp(time, moved, knots)
        values = np.column_stack([np.interp(source, batch.time, column) for column in batch.values.T])
        items.append(replace(batch, time=time, values=values))
        label = simulation.labels[batch.id]
        labels[batch.id] = label._replace(onset=label.onset and np.interp(label.onset, knots, moved))
    return replace(simulation, batches=replace(simulation.batches, items=tuple(items)), labels=labels)


def fermenter(seeds, spoil: Callable | None = None, hidden=0, **settings):
    outcome = Outcome()
    for seed in seeds:
        rng = np.random.default_rng(seed)
        small = draw_faults(FAULTS, 6, seed, small=True, onset=(60, 250))
        unlabelled = draw_faults(
            rng.choice(FAULTS, hidden, replace=False).tolist(), 1, seed + 1, True, (60, 250)
        )
        history, new = (
            penicillin(60 - hidden, unlabelled, seed=2 * seed),
            penicillin(100, small, seed=2 * seed + 1),
        )
        if spoil:
            history, new = spoil(history, rng), spoil(new, rng)
        simulated(history.batches, new, outcome, **settings)
    return outcome


def example(seeds, **settings):
    outcome = Outcome()
    for seed in seeds:
        simulated(
            multiphase(40, seed=2 * seed).batches, multiphase(100, 10, seed=2 * seed + 1), outcome, **settings
        )
    return outcome


def many_small_shifts(seeds):
    """Fifty unrelated tags, each off by a third of its noise from half-way on."""
    outcome = Outcome()
    for seed in seeds:
        cube = np.random.default_rng(seed).normal(size=(60, 100, 50))
        cube[40:, 50:] += 1 / 3
        model = phasewatch.fit(cube[:40])
        outcome.faults += [
            trial(model, "shifts", each) for each in model.schema.samples(phasewatch.read(cube[40:])).values()
        ]
    return outcome


def caught(trials, limit=1.0):
    return sum(each.first_alarm(limit) is not None for each in trials)


def missed(trials, limit):
    return [each.first_alarm(limit) is None for each in trials]


def named_rightly(trials, limit=1.0):
    """Of the faults caught in batches that were quiet until the onset, at the first alarm."""
    alarms = [
        (each, each.first_alarm(limit)) for each in trials if not (each.score[each.time < 0] > limit).any()
    ]
    return [each.tag[first] == each.culprit for each, first in alarms if first is not None]
