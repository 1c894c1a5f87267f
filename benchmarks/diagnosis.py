"""Taught faults in the fermenter: how much sooner they are caught, and how well they are named.

    python benchmarks/diagnosis.py [--seeds N]

`signature` runs beside `unfolded` and a random forest, on held-out batches and at default settings.
"""

import argparse
from collections import defaultdict

import numpy as np
import polars as pl
from diagnosis_trials import FOUR_FAULTS, Plant, answers_of, counted, right, with_ablations
from public import row
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestClassifier

import phasewatch
from phasewatch.data.labels import NORMAL
from phasewatch.diagnose.deviation import deviation
from phasewatch.simulate import FAULTS, draw_faults, penicillin
from phasewatch.simulate.fermenter import HOURS

METHODS = ("signature", "unfolded", "forest")
FIRST = slice(1)
SURE = 0.9
SOONER = ("Mean delay", "Good batches flagged")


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


def sooner(seeds):
    """Half of the small faults are taught, and then the other half, so that each is tested both ways."""
    delays, flagged = defaultdict(list), defaultdict(list)
    for seed in range(7000, 7000 + 100 * seeds, 100):
        history = penicillin(60, draw_faults(FAULTS, 10, seed, small=True), seed)
        later = penicillin(100, draw_faults(FAULTS, 10, seed + 1, small=True), seed + 1)
        for known in ((), FAULTS, FAULTS[::2], FAULTS[1::2]):
            labels = {batch: each for batch, each in history.labels.items() if each.name in (NORMAL, *known)}
            model = phasewatch.fit(history.batches.select(labels), labels)
            for frozen in (True, False):
                alarms = model.monitor(later.batches, frozen=frozen).verdicts.filter("alarm")
                for batch, (fault, onset) in later.labels.items():
                    times = alarms.filter(pl.col("time") >= (onset or 0), batch=batch)["time"]
                    if fault == NORMAL:
                        flagged[frozen, len(known)].append(len(times) > 0)
                    elif known is FAULTS or fault not in known:
                        delays[frozen, len(known)].append((times.min() if len(times) else HOURS) - onset)
    row("Taught", [f"{what}, {how}" for how in ("frozen", "following") for what in SOONER], heading=True)
    for title, count in (("Nothing", 0), ("The fault itself, of 8", 8), ("4 other faults", 4)):
        cells = [
            cell
            for frozen in (True, False)
            for delay in [np.mean(delays[frozen, count])]
            for cell in (
                f"{delay:.1f} h ({delay / np.mean(delays[frozen, 0]):.2f})",
                f"{np.mean(flagged[frozen, count]):.1%}",
            )
        ]
        row(title, cells)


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
            plant.judge(fresh.batches, fresh.labels),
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


def heading(title):
    print(f"\n{title:<46}" + "".join(f"{method:>11}" for method in METHODS) + f"{'of':>9}")


def show(case, hits):
    """The last column counts the verdicts of `signature`."""
    shares = "".join(f"{each.mean():>11.3f}" if len(each) else f"{'-':>11}" for each in hits)
    print(f"  {case:<44}{shares}{len(hits[0]):>9}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=4, help="fermenter histories, each with its own faults")
    seeds = with_ablations(parser).seeds
    sooner(seeds)
    fermenter(seeds)


if __name__ == "__main__":
    main()
