"""The three detectors on held-out batches: false alarms, faults caught, delay and the tag named.

    python benchmarks/detection.py --data DIR

Every limit is the model's own, except that a baseline's is moved until it flags as many of the same
held-out good batches as `trajectory` does.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

import phasewatch
from phasewatch.data.labelling import assign_labels
from phasewatch.evaluation import sensor_faults
from phasewatch.simulate import FAULTS, draw_faults, multiphase, penicillin

DETECTORS = ("trajectory", "mpca", "subperiod")
PUBLIC = ("etch", "dupont", "sbr", "nylon", "dryer", "hydraulic")
SENSOR_SETS = ("nylon", "dryer", "etch")
FOLDS = 5
SHUFFLES = 4  # of a public set into folds: with 30 good batches, one shuffle says little
HISTORIES = 20  # per simulator: one model's false-alarm rate varies widely from history to history
SPOILED_HISTORIES = 5
ETCH_FRAGMENTS = ("l3125", "l3122")  # the literature leaves both out


@dataclass
class Trial:
    """One faulty batch under one model."""

    name: str
    time: np.ndarray  # since the onset
    score: np.ndarray
    tag: np.ndarray
    culprit: int | None = None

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
    peaks: list = field(default_factory=list)  # of held-out good batches
    faults: list = field(default_factory=list)
    sensors: list = field(default_factory=list)

    @property
    def flagged(self):
        return sum(peak > 1 for peak in self.peaks)

    def limit_flagging(self, count):
        ordered = np.sort(self.peaks)[::-1]
        return np.sqrt(ordered[max(count - 1, 0)] * ordered[count])


def trial(model, name, samples, onset=0.0, culprit=None):
    trace = model.start().step(samples)
    return Trial(name, samples.elapsed - onset, trace.detection.score, trace.leading_tag, culprit)


def peak(model, samples):
    return np.nanmax(model.start().step(samples).detection.score)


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


def shuffled_folds(batches, seeds):
    for seed in seeds:
        rng = np.random.default_rng(seed)
        order = rng.permutation(batches).tolist()
        for fold in range(FOLDS):
            yield rng, fold, order[fold::FOLDS]


def public_set(folder, seeds, **settings):
    """Cross-validated by batch, once for each seed. A faulty batch is judged by one fold's model."""
    batches = phasewatch.read(folder / "batches.csv")
    labels = assign_labels(
        batches, folder / "labels.csv" if (folder / "labels.csv").exists() else None
    ).labels
    good = [
        batch for batch, label in labels.items() if label.name == "normal" and batch not in ETCH_FRAGMENTS
    ]
    faulty = {
        "etch": [batch for batch in labels if batch not in (*good, *ETCH_FRAGMENTS)],
        "sbr": ["34", "37"],
        "dupont": [str(batch) for batch in range(49, 56)],
    }.get(folder.name, [])
    good = [batch for batch in good if batch not in faulty]
    outcome = Outcome()
    for rng, fold, held_out in shuffled_folds(good, seeds):
        model = phasewatch.fit(batches.select(batch for batch in good if batch not in held_out), **settings)
        samples = model.schema.samples(batches)
        outcome.peaks += [peak(model, samples[batch]) for batch in held_out]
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
            outcome.peaks.append(peak(model, samples))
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


def row(title, cells):
    print(f"| {title} | " + " | ".join(cells) + " |", flush=True)


def matched_limits(outcomes):
    return [1.0, *(baseline.limit_flagging(outcomes[0].flagged) for baseline in outcomes[1:])]


def compare(title, outcomes, measure):
    limits = matched_limits(outcomes)
    row(title, [measure(outcome, limit) for outcome, limit in zip(outcomes, limits, strict=True)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + HISTORIES)

    sets = {
        name: [public_set(arguments.data / name, seeds[:SHUFFLES], detector=each) for each in DETECTORS]
        for name in PUBLIC
    }
    sets["penicillin"] = [fermenter(seeds, detector=each) for each in DETECTORS]
    sets["multiphase"] = [example(seeds, detector=each) for each in DETECTORS]
    pooled = [
        Outcome([peak for each in column for peak in each.peaks])
        for column in zip(*sets.values(), strict=True)
    ]

    row("Measure", DETECTORS)
    row("---", ["---"] * len(DETECTORS))
    for name, outcomes in (sets | {"all sets": pooled}).items():
        shares = [
            f"{each.flagged} of {len(each.peaks)} ({each.flagged / len(each.peaks):.1%})" for each in outcomes
        ]
        row(f"Good batches flagged: {name}", shares)

    def share_caught(outcome, limit):
        return f"{caught(outcome.faults, limit)} of {len(outcome.faults)}"

    for name in ("etch", "sbr", "dupont", "penicillin"):
        compare(f"Faults caught: {name}", sets[name], share_caught)
    compare(
        "Penicillin: mean delay, h",
        sets["penicillin"],
        lambda outcome, limit: f"{np.mean([each.delay(limit) for each in outcome.faults]):.1f}",
    )
    sensors = {name: list(zip(sets[name], matched_limits(sets[name]), strict=True)) for name in SENSOR_SETS}
    for title, measure in (("Sensor faults missed", missed), ("Top tag is the faulty one", named_rightly)):
        hits = {
            name: [measure(each.sensors, limit) for each, limit in pairs] for name, pairs in sensors.items()
        }
        hits["all three"] = [np.concatenate(column) for column in zip(*hits.values(), strict=True)]
        for name, columns in hits.items():
            row(f"{title}: {name}", [f"{np.mean(column):.1%}" for column in columns])
    compare(
        "Multiphase: faulty samples caught in the transition",
        sets["multiphase"],
        lambda outcome, limit: f"{np.mean([each.score[120:150] > limit for each in outcome.faults]):.1%}",
    )
    for title, spoiling in (
        ("3 faulty batches hidden, 5% of cells empty", {"spoil": with_gaps, "hidden": 3}),
        ("stretched by up to 30%", {"spoil": stretched}),
    ):
        outcomes = [fermenter(seeds[:SPOILED_HISTORIES], **spoiling, detector=each) for each in DETECTORS]
        row(
            f"Penicillin, {title}: good flagged",
            [f"{each.flagged} of {len(each.peaks)}" for each in outcomes],
        )
        compare(f"Penicillin, {title}: faults caught", outcomes, share_caught)


if __name__ == "__main__":
    main()
