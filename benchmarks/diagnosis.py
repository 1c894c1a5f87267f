"""`signature` beside `unfolded` and a random forest, on held-out batches and at default settings.

    python benchmarks/diagnosis.py [--data DIR]

All three see the same alarms, from the default detector. Without `--data`, only the fermenter is run.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from diagnosis_trials import FOUR_FAULTS, Answers, Plant, answers_of, counted, right
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestClassifier

import phasewatch
from phasewatch.data.labelling import assign_labels
from phasewatch.data.labels import NORMAL, UNKNOWN
from phasewatch.diagnose.deviation import deviation
from phasewatch.simulate import FAULTS, penicillin

METHODS = ("signature", "unfolded", "forest")
FIRST, LAST = slice(1), slice(-1, None)
SURE = 0.9


def forest_answers(taught, tested):
    """A forest on each alarmed sample's deviations and two moving averages of them.

    A fault that was not taught counts as called `unknown` where no fault has half of the votes.
    """

    def features(example):
        spreads = np.nan_to_num(deviation(example.samples, example.detection, 1e6))
        averages = [lfilter([weight], [1, weight - 1], spreads, axis=0) for weight in (1, 0.1, 0.02)]
        return np.hstack(averages)[counted(example)]

    tables = [features(each)[::5] for each in taught]
    labels = np.repeat([each.label for each in taught], [len(table) for table in tables])
    forest = RandomForestClassifier(50, random_state=0).fit(np.vstack(tables), labels)
    answers = []
    for each in tested:
        votes = (
            forest.predict_proba(features(each)) if counted(each).any() else np.empty((0, forest.n_classes_))
        )
        bar = 0 if each.label in forest.classes_ else 0.5
        answers.append(answers_of(forest.classes_, each, np.column_stack([votes, np.full(len(votes), bar)])))
    return answers


def cycle_forest_answers(good, taught, tested):
    """A forest that sees the whole cycle at once: each tag's mean, spread, least and greatest value."""

    def features(examples):
        summaries = (np.nanmean, np.nanstd, np.nanmin, np.nanmax)
        return [
            np.concatenate([summary(each.samples.values, axis=0) for summary in summaries])
            for each in examples
        ]

    known = [*good, *taught]
    forest = RandomForestClassifier(100, random_state=0).fit(features(known), [each.label for each in known])
    return [
        Answers(each.label if each.label in forest.classes_ else UNKNOWN, np.array([name]), np.ones(1))
        for each, name in zip(tested, forest.predict(features(tested)), strict=True)
    ]


def fermenter(seeds):
    cases = defaultdict(lambda: defaultdict(list))

    def trial(case, taught, tested):
        for method in METHODS[:2]:
            cases[case][method] += plant.answers(taught, tested, diagnoser=method)
        cases[case]["forest"] += forest_answers(taught, tested)

    for seed in range(7000, 7000 + 100 * seeds, 100):
        plant = Plant.fermenter(seed)
        trial("4 faults, 10 examples each, one onset", *plant.simulate(FOUR_FAULTS, 10, 5, seed + 1))
        taught, tested = plant.simulate(FAULTS, 10, 5, seed + 2, small=True)
        trial("8 small faults, 10 examples each", taught, tested)
        trial("8 small faults, 1 example each", taught[::10], tested)
        for small, name in enumerate(("4 faults", "4 small faults")):
            batches = plant.simulate(FOUR_FAULTS, 2, 10, seed + 3 + small, small=bool(small), onset=(60, 250))
            trial(f"{name}, any onset, 2 examples each", *batches)
        for fault in FAULTS:
            others, own = (
                [each for each in taught if each.label != fault],
                [each for each in tested if each.label == fault],
            )
            trial("A small fault left out is unknown", others, own)
        fresh = penicillin(150, seed=seed + 5)
        trial(
            "A false alarm is unknown",
            taught,
            [each for each in plant.judge(fresh.batches, fresh.labels) if each.alarm.any()],
        )

    heading("Fermenter: share of alarmed samples right")
    for case, by_method in cases.items():
        show(case, [right(by_method[method]) for method in METHODS])
    small = cases["8 small faults, 10 examples each"]
    show("8 small faults: the first alarmed sample", [right(small[method], FIRST) for method in METHODS])

    heading("Share right by confidence, all cases above")
    pooled = [[each for by_method in cases.values() for each in by_method[method]] for method in METHODS]
    stated = [np.concatenate([each.confidence for each in answers]) for answers in pooled]
    for low, high in ((0, 0.6), (0.6, 0.75), (0.75, SURE), (SURE, 1)):
        bands = [(each >= low) & ((each < high) | (high == 1)) for each in stated]
        show(
            f"{low:.2f} to {high:.2f}",
            [right(answers)[band] for answers, band in zip(pooled, bands, strict=True)],
        )


def public(folder):
    """The detector of a public set, and its faulty batches. A label's first word names the fault."""
    batches = phasewatch.read(folder / "batches.csv")
    labels = assign_labels(batches, folder / "labels.csv").labels
    plant = Plant(batches, labels)
    faulty = plant.judge(batches, {batch: label for batch, label in labels.items() if label.name != NORMAL})
    return plant, [each._replace(label=each.label.split()[0]) for each in faulty]


def last_verdicts(title, plant, faulty, folds):
    """Each fold in turn is held out. A batch that never alarms counts against a diagnoser."""
    answers = defaultdict(list)
    for fold in np.unique(folds):
        taught, tested = (
            [faulty[at] for at in np.flatnonzero(part)] for part in (folds != fold, folds == fold)
        )
        for method in METHODS[:2]:
            answers[method] += plant.answers(taught, tested, diagnoser=method)
        answers["forest"] += cycle_forest_answers(plant.good, taught, tested)
    hits = [np.array([right([each], LAST).any() for each in answers[method]]) for method in METHODS]
    show(title, hits)
    return hits


def hydraulic(folder):
    plant, faulty = public(folder)
    conditions = pl.read_csv(folder / "conditions.csv").sort("batch")
    runs = conditions.select(pl.struct("cooler", "valve", "pump", "accumulator").rle_id()).to_series()
    block_of = dict(zip(conditions["batch"].cast(str), runs, strict=True))
    blocks = np.array([block_of[each.batch] for each in faulty])
    late = np.array(
        [2 * np.sum(blocks[:at] == block) >= np.sum(blocks == block) for at, block in enumerate(blocks)]
    )
    heading("Hydraulic: last verdict per cycle")
    last_verdicts("One block left out", plant, faulty, blocks)
    last_verdicts("Half of each block left out", plant, faulty, late)


def etch(folder):
    plant, faulty = public(folder)
    heading("Etch, by family: last verdict per wafer")
    hits = last_verdicts("One wafer left out", plant, faulty, np.arange(len(faulty)))
    families = np.array([each.label for each in faulty])
    for family in np.unique(families):
        show(f"  {family}", [each[families == family] for each in hits])


def heading(title):
    print(f"\n{title:<46}" + "".join(f"{method:>11}" for method in METHODS) + f"{'of':>9}")


def show(case, hits):
    """The last column counts the verdicts of `signature`."""
    shares = "".join(f"{each.mean():>11.3f}" if len(each) else f"{'-':>11}" for each in hits)
    print(f"  {case:<44}{shares}{len(hits[0]):>9}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the folder that holds hydraulic/ and etch/")
    parser.add_argument("--seeds", type=int, default=4, help="fermenter histories, each with its own faults")
    arguments = parser.parse_args()
    if arguments.seeds:
        fermenter(arguments.seeds)
    if arguments.data:
        hydraulic(arguments.data / "hydraulic")
        etch(arguments.data / "etch")


if __name__ == "__main__":
    main()
