"""Exploring histories that have no labels, and finding leads where they have.

python benchmarks/exploring.py [--data DIR] [--only scale|problems|clean|real|others|ablation]

DIR is the folder of public sets. Without it, only the simulated rows are measured.
"""

import argparse
import resource
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from public import row
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold

import phasewatch
from phasewatch.exploration.parameters import Parameters
from phasewatch.simulate import FAULTS, draw_faults, penicillin
from phasewatch.simulate.plants import PLANTS

FIRST_SEED = 5000  # the design was settled on seeds below this
DEFAULTS = Parameters()
ABLATIONS = {
    "Defaults": {},
    "No drift": {"wanders": ()},
    "No floor under a drifting feature's spread": {"drift_floor": 0.0},
    "No relations between tags": {"ridge": 1e9},
    "No roughness": {"roughness": 1e9},
    "Brief windows forfeit nothing": {"brevity": 0.0},
    "Every batch under the limit is a reference": {"admitted": 1.0},
    "The leading tag has no weight": {"lead_weight": 0.0},
    "Steps and ramps are not told apart": {"decisive": 1e9},
}


def fermenter(seed, faults=4, small=False, plant="steady", good=70):
    """Faults of 3 to 9 batches each, scattered for an odd seed and in blocks at the end for an even one."""
    random, plan = np.random.default_rng(seed), [None] * good
    for number, name in enumerate(random.choice(FAULTS, faults, replace=False).tolist()):
        onset = None if small else (0, 330)
        plan += draw_faults([name], int(random.integers(3, 10)), 10 * seed + number, small, onset)
    if seed % 2 or plant != "steady":
        plan = [plan[place] for place in random.permutation(len(plan))]
    simulated = penicillin(0, plan, seed, PLANTS[plant])
    return simulated.batches, {batch: label.name for batch, label in simulated.labels.items()}


def fermenters(count, **options):
    return [fermenter(FIRST_SEED + number, **options) for number in range(count)]


def public(folder):
    table = pl.read_csv(folder / "labels.csv", infer_schema=False)
    return phasewatch.read(folder / "batches.csv"), dict(table.select("batch", "label").rows())


def surveyed(history, parameters=DEFAULTS):
    """Explored without its labels, which are then put beside what was found."""
    batches, labels = history
    table = phasewatch.explore(batches, parameters=parameters).batches
    return table.with_columns(truth=pl.col("batch").replace_strict(labels, default=None))


def rand_indices(histories, parameters=DEFAULTS):
    """For each history, over all its batches and over its faulty ones alone."""
    tables = [surveyed(history, parameters) for history in histories]
    parts = [(table, table.filter(pl.col("truth") != "normal")) for table in tables]
    return np.array([[adjusted_rand_score(each["truth"], each["group"]) for each in both] for both in parts])


def called_odd(table):
    sides = (table.filter(side) for side in (pl.col("truth") != "normal", pl.col("truth") == "normal"))
    return [f"{side['odd'].sum()} of {len(side)}" for side in sides]


def multiway_pls(batches, labels):
    """Its held-out AUC in the same folds and in shuffled ones, each with its best number of components."""
    points = [np.linspace(0, len(batch) - 1, 100) for batch in batches]
    unfolded = np.array(
        [
            np.ravel([np.interp(own, np.arange(len(batch)), tag) for tag in batch.values.T])
            for batch, own in zip(batches, points, strict=True)
        ]
    )
    names = np.array([labels[batch.id] for batch in batches])

    def score(folds, components):
        predicted = np.empty(len(names))
        for fit, test in folds.split(unfolded, names):
            model = PLSRegression(components).fit(unfolded[fit], names[fit] != "normal")
            predicted[test] = model.predict(unfolded[test]).ravel() - np.mean(names[fit] != "normal")
        return roc_auc_score(names != "normal", predicted)

    splits = StratifiedKFold(10), StratifiedKFold(10, shuffle=True, random_state=0)
    return [max(score(folds, components) for components in (1, 2, 3)) for folds in splits]


def problems(data):
    row("Fermenter", ["Histories", "Adjusted Rand index, mean", "Lowest", "Faulty batches alone"], True)
    for title, histories in (
        ("Four faults", fermenters(30)),
        ("Four small faults", fermenters(20, small=True)),
        *((f"Four faults, {plant}", fermenters(4, plant=plant, good=100)) for plant in list(PLANTS)[1:]),
    ):
        whole, faulty = rand_indices(histories).T
        row(title, [str(len(whole)), *(f"{each:.2f}" for each in (whole.mean(), whole.min(), faulty.mean()))])


def clean(data):
    row("Clean fermenter", ["Histories", "Called odd", "In the worst history"], True)
    for plant, good, count in (
        ("steady", 70, 10),
        ("steady", 10, 20),
        *((each, 100, 2) for each in list(PLANTS)[1:]),
    ):
        shares = [
            surveyed(each)["odd"].mean() for each in fermenters(count, faults=0, plant=plant, good=good)
        ]
        row(f"{good} batches, {plant}", [str(count), f"{np.mean(shares):.1%}", f"{max(shares):.1%}"])
    row("Labels that only follow the calendar", ["Runs with a lead"], True)
    for plant in ("fouling", "seasons"):
        runs = [
            phasewatch.explore(batches, dict.fromkeys(batches.ids[first:], "bad")).leads
            for batches, _ in fermenters(2, faults=0, plant=plant, good=100)
            for first in range(30, 90, 12)
        ]
        row(f"All bad from some batch on, {plant}", [f"{sum(map(bool, runs))} of {len(runs)}"])


def real(data):
    row("Real data", ["Result"], True)
    dupont, etch = surveyed(public(data / "dupont")), surveyed(public(data / "etch"))
    last = dupont.filter(pl.col("batch").cast(int) >= 49)
    row(
        "dupont: batches 49 to 55 called odd; good batches",
        [f"{last['odd'].sum()} of 7; {called_odd(dupont)[1]}"],
    )
    row("etch: faults called odd; good wafers", ["; ".join(called_odd(etch))])
    agreement = adjusted_rand_score(etch["batch"].str.head(3), etch["campaign"])
    row("etch: campaigns found; adjusted Rand index", [f"{etch['campaign'].n_unique()}; {agreement:.2f}"])
    batches, labels = public(data / "dryer")
    contrast = phasewatch.explore(batches, labels).contrasts[0]
    row("dryer: held-out AUC, poor against good", [f"{contrast.score:.3f}"])
    row(
        "dryer: multiway PLS in like folds; shuffled",
        ["{:.3f}; {:.3f}".format(*multiway_pls(batches, labels))],
    )
    row("dryer: leads", ["; ".join(lead.description for lead in contrast.leads)])
    random, names = (
        np.random.default_rng(0),
        ["normal" if each == "normal" else "poor" for each in labels.values()],
    )
    shuffles = [dict(zip(labels, random.permutation(names).tolist(), strict=True)) for _ in range(40)]
    found = [phasewatch.explore(batches, each).contrasts[0] for each in shuffles]
    with_leads, mean = sum(bool(each.leads) for each in found), np.mean([each.score for each in found])
    row("dryer, shuffled labels: runs with a lead; mean AUC", [f"{with_leads} of {len(found)}; {mean:.2f}"])


def others(data):
    """Sets that played no part in the design. Where most batches are bad, an even sample of those is kept."""
    row("Set", ["Bad called odd", "Good called odd", "Campaigns", "Held-out AUC", "Leads"], True)
    for name in ("sbr", "screw", "ballscrew", "actuator", "hydraulic"):
        batches, labels = public(data / name)
        good, bad = (
            [each for each in labels if (labels[each] == "normal") == side] for side in (True, False)
        )
        table = surveyed((batches.select(good + bad[:: -(-3 * len(bad) // len(good))]), labels))
        contrasts = phasewatch.explore(batches, labels).contrasts
        figures = [f"{contrasts[0].score:.2f}", str(len(contrasts[0].leads))] if contrasts else ["", ""]
        row(name, [*called_odd(table), str(table["campaign"].n_unique()), *figures])
    row("Set", ["Called odd", "Campaigns", "Attributes with leads", "Best held-out Q²"], True)
    for name in ("cmp", "bosch", "tablet"):
        tables = {kind: data / name / f"{kind}.csv" for kind in ("quality", "conditions")}
        found = phasewatch.explore(data / name / "batches.csv", **tables)
        with_leads = f"{sum(bool(each.leads) for each in found.contrasts)} of {len(found.contrasts)}"
        odd, best = (
            f"{found.batches['odd'].sum()} of {len(found.batches)}",
            max(each.score for each in found.contrasts),
        )
        row(name, [odd, str(len(found.campaigns)), with_leads, f"{best:.2f}"])


def ablation(data):
    sets = fermenters(4), fermenters(4, small=True), fermenters(4, small=True, plant="seasons", good=100)
    real = [public(data / name) for name in ("etch", "dupont")] if data else []
    header = ["Faults", "Small faults", "Small faults, seasons"] + [
        "etch faults",
        "etch good",
        "dupont good",
    ] * bool(data)
    row("Variant", header, True)
    for title, changes in ABLATIONS.items():
        parameters = replace(DEFAULTS, **changes)
        cells = ["{:.2f}, {:.2f}".format(*rand_indices(each, parameters).mean(axis=0)) for each in sets]
        counts = [called_odd(surveyed(each, parameters)) for each in real]
        row(title, cells + ([*counts[0], counts[1][1]] if real else []))


def scale(data):
    """A quarter of the batches have one of five steps. The peak includes the data and the libraries."""
    random, values = np.random.default_rng(0), np.empty((1000, 1000, 50))
    course = 20 + 5 * np.sin(np.linspace(0, 1, 1000)[:, None] * random.uniform(1, 9, 50))
    for number, batch in enumerate(values):
        batch[:] = course + 0.1 * (random.normal(size=course.shape) + random.normal(size=50))
        batch[random.integers(100, 800) :, number % 20] += number % 4 == 0
    began = time.perf_counter(), time.process_time()
    found = phasewatch.explore(values, {str(number): "bad" for number in range(1, 1001, 4)})
    times = time.perf_counter() - began[0], time.process_time() - began[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / values.nbytes
    row("Size", ["Time", "CPU time", "Peak memory over the data's", "Found"], True)
    row("1,000 x 1,000 x 50", [*(f"{each:.0f} s" for each in times), f"{peak:.1f}", found.headline])


if __name__ == "__main__":
    parts = {each.__name__: each for each in (scale, problems, clean, real, others, ablation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        if arguments.data or name not in ("real", "others"):
            parts[name](arguments.data)
        else:
            print(f"\nThe part {name!r} needs --data.")
