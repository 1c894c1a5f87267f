"""Forecasts of quality, duration and course on held-out batches, at default settings."""

import argparse
import time
import tracemalloc
from collections import Counter
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from forecast_rivals import rivals
from public import meta, row

import phasewatch
from phasewatch.data.attributes import Attributes
from phasewatch.data.reading import read_attributes
from phasewatch.forecast.parameters import Parameters
from phasewatch.model.sequence import in_order
from phasewatch.simulate import FAULTS, draw_faults, penicillin, plants, spoiling

SETS = ("cmp", "bosch", "tablet", "sbr", "dryer", "fermenter")
SHARES = (0.25, 0.5, np.inf)  # of the usual duration; the last is each batch's own last sample
FITTED = 0.7
OFF_SPEC = 0.15  # of the fitted batches lie below the spec that their first attribute is given
SHUFFLES = 12
ABLATIONS = {
    "As it is": {},
    "No trend": {"stale": 0, "short_memory": 1e-9, "long_memory": 1e-9, "jump": np.inf},
    "No single effects": {"effect_chance": 1e-300, "effect_variance": 1e-12},
    "Outliers count in full": {"outlier": 1e9},
}


class Study(NamedTuple):
    batches: phasewatch.Batches
    quality: Attributes
    conditions: Attributes
    splits: list  # of the ids to fit on and to test
    ordered: bool


def study_of(name, data, seed):
    if name in ("fermenter", "stretched fermenter", "fermenter with faults"):
        random = np.random.default_rng(seed)
        faults = [*draw_faults(FAULTS, 4, seed, onset=(60, 250)), *[None] * 128] if "faults" in name else []
        made = penicillin(160 - len(faults), [faults[at] for at in random.permutation(len(faults))], seed)
        batches, tables = made.batches, (made.quality, made.conditions)
        if "stretched" in name:
            batches = spoiling.each_batch(batches, lambda batch: stretched(batch, random))
    else:
        batches = phasewatch.read(data / name / "batches.csv")
        tables = (data / name / "quality.csv", data / name / "conditions.csv")
        tables = [path if path.exists() else Attributes() for path in tables]
    quality, conditions = read_attributes(tables[0], batches), read_attributes(tables[1], batches, True)
    ids = [batch.id for batch in in_order(batches)]
    if name in ("sbr", "dryer"):
        folds = np.random.default_rng(seed).permutation(len(ids)) % 5
        splits = [[np.array(ids)[side].tolist() for side in (folds != at, folds == at)] for at in range(5)]
        return Study(batches, quality, conditions, splits, False)
    cut = round(FITTED * len(ids))
    if name == "bosch":  # no lot is split
        lots = meta(data / name, "lot")
        cut = next(at for at, batch in enumerate(ids) if lots[batch] == lots[ids[cut]])
    return Study(batches, quality, conditions, [(ids[:cut], ids[cut:])], True)


def stretched(batch, random):
    """Each third of the batch takes 85% to 115% of its time, and its pace is related to the one before."""
    paces = 1 + 0.15 * (0.7 * random.uniform(-1, 1) + 0.3 * random.uniform(-1, 1, 3))
    ends = np.r_[0, np.cumsum(paces) * (len(batch) - 1) / 3]
    rows = np.interp(np.arange(int(ends[-1]) + 1), ends, np.linspace(0, len(batch) - 1, 4))
    return replace(batch, time=np.arange(1.0, len(rows) + 1), values=batch.values[np.rint(rows).astype(int)])


def usual_duration(batches):
    return np.median([batch.time[-1] - batch.time[0] for batch in batches])


def results_of(study, ids):
    return np.column_stack([study.quality.column(name, ids) for name in study.quality.names])


def monitored(study, fitted, later, quality=True):
    """Only where there is an order is each result given once its batch has ended."""
    first = study.quality.names[0]
    specs = {first: (np.nanquantile(study.quality.column(first, fitted), OFF_SPEC), None)}
    given = {"quality": study.quality, "specs": specs} if quality else {}
    model = phasewatch.fit(study.batches.select(fitted), conditions=study.conditions, **given)
    known = study.quality if quality and study.ordered else None
    return model, model.monitor(study.batches.select(later), quality=known, conditions=study.conditions)


def row_at(batch, elapsed):
    return min(np.searchsorted(batch.time - batch.time[0], elapsed), len(batch) - 1)


def ours(study, courses=40):
    """(shares, batches, attributes, 3) forecasts, the results, counts of flags, and the course's hits."""
    tables, counts, inside = [], Counter(), []
    for fitted, later in study.splits:
        (model, results), usual = (
            monitored(study, fitted, later),
            usual_duration(study.batches.select(fitted)),
        )
        columns = [model.targets.index(name) for name in study.quality.names]
        for batch in study.batches.select(later):
            found, first = results.outlooks[batch.id], study.quality.names[0]
            tables.append(found.table()[[row_at(batch, share * usual) for share in SHARES]][:, columns, :3])
            if first in (known := study.quality.of(batch.id)):
                counts[known[first] < model.schema.specs[first].low, bool(found.off_spec().any())] += 1
        for batch in study.batches.select(later[:courses]):
            for tag, (elapsed, _, low, high) in results.run(batch.id, len(batch) // 2).course().items():
                ran = elapsed <= batch.time[-1] - batch.time[0]
                rows = [row_at(batch, each - model.schema.period / 2) for each in elapsed[ran]]
                truth = batch.values[rows, study.batches.tags.index(tag)]
                inside += ((low[ran] <= truth) & (truth <= high[ran]))[np.isfinite(truth)].tolist()
    truth = results_of(study, [batch for _, later in study.splits for batch in later])
    return np.swapaxes(tables, 0, 1), truth, counts, np.mean(inside or 0)


def theirs(study, share):
    found = []
    for fitted, later in study.splits:
        ids, table = fitted + later, study.conditions
        columns = [table.column(name, ids) for name in table.numbers]
        for own in table.categories.values():
            columns += [[own.get(batch) == kind for batch in ids] for kind in sorted(set(own.values()))]
        conditions = np.reshape(columns, (-1, len(ids))).T.astype(float)
        until, batches = share * usual_duration(study.batches.select(fitted)), study.batches.select(ids)
        found.append(rivals(batches, conditions, results_of(study, ids), len(fitted), until, study.ordered))
    return {name: np.concatenate([each[name] for each in found]) for name in found[0]}


def q2(forecasts, truth):
    """The mean over the attributes."""
    return float(np.mean(1 - np.nanmean((forecasts - truth) ** 2, axis=0) / np.nanvar(truth, axis=0)))


def quality(studies):
    row("Set", ["At", "phasewatch", "Multiway PLS", "Ridge", "Extra trees", "Lab's trend", "Lead"], True)
    ratios, intervals = [], {}
    for name, study in studies.items():
        tables, truth, counts, course = ours(study)
        for share, table in zip(SHARES, tables, strict=True):
            own, others = (
                q2(table[..., 0], truth),
                [q2(each, truth) for each in theirs(study, share).values()],
            )
            row(
                name,
                [
                    f"{min(share, 1):.0%}",
                    *(f"{each:.2f}" for each in (own, *others)),
                    f"{own - max(others):+.2f}",
                ],
            )
            ratios += [(1 - own) / (1 - others[0])] * (name in SETS)
        held = ((tables[..., 1] <= truth) & (truth <= tables[..., 2]))[:, np.isfinite(truth)]
        widths = np.median(tables[..., 2] - tables[..., 1], axis=1)
        intervals[name] = (held, np.mean(widths[-1] / widths[0]), counts, course)
    print(
        f"\nSquared error against multiway PLS's, as a geometric mean: {np.exp(np.mean(np.log(ratios))):.2f}"
    )
    columns = [
        "90% intervals held",
        "Width at the end, of that at 25%",
        "In spec, but flagged",
        "Off spec, and flagged",
    ]
    row("Set", [*columns, "Course's band held"], True)
    for name, (held, narrowing, counts, course) in intervals.items():
        flagged = [
            f"{counts[off, True]} of {counts[off, True] + counts[off, False]}" for off in (False, True)
        ]
        row(name, [f"{held.mean():.0%}", f"{narrowing:.2f}", *flagged, f"{course:.0%}"])
    pooled = np.concatenate([own[0] for name, own in intervals.items() if studies[name].ordered], axis=1)
    print(f"\nPooled over the sets in order, the intervals held {pooled.mean():.1%}.")


def shuffled(studies):
    row("Quality shuffled among the batches", ["Said to be beyond forecasting"], True)
    for name, study in studies.items():
        ids, random = study.splits[0][0][-100:], np.random.default_rng(0)
        results = results_of(study, ids).T
        columns = {f"q{at}": random.permutation(results[at % len(results)]) for at in range(SHUFFLES)}
        model = phasewatch.fit(
            study.batches.select(ids), quality={"batch": ids} | columns, conditions=study.conditions
        )
        said = sum(model.summary()["forecasts"][each]["basis"] == "nothing" for each in columns)
        row(name, [f"{said} of {SHUFFLES}"])


def time_left(studies):
    """The median is that of the fitted batches, and never leaves less than no time."""
    row("Time left", ["At", "Mean error", "Of the median duration", "Less by", "90% intervals held"], True)
    for name, study in studies.items():
        found = {"half the usual duration": [], "half its own duration": []}
        for fitted, later in study.splits:
            (_, results), usual = (
                monitored(study, fitted, later, False),
                usual_duration(study.batches.select(fitted)),
            )
            for batch in study.batches.select(later):
                elapsed, table = batch.time - batch.time[0], results.outlooks[batch.id].table()
                for own, half in zip(found.values(), (usual / 2, elapsed[-1] / 2), strict=True):
                    at = row_at(batch, half)
                    own += [[elapsed[-1], max(usual, elapsed[at]), *table[at, 0, :3]]] * bool(
                        half < elapsed[-1]
                    )
        for when, rows in found.items():
            truth, median, forecast, low, high = np.array(rows).T
            own, plain = np.abs(forecast - truth).mean(), np.abs(median - truth).mean()
            held = np.mean((low <= truth) & (truth <= high))
            row(name, [when, f"{own:.1f}", f"{plain:.1f}", f"{1 - own / plain:.0%}", f"{held:.0%}"])


def ablation(studies):
    row("Q² at 50% and 100%", list(studies), True)
    for title, changes in ABLATIONS.items():
        with patch("phasewatch.model.forecasting.Parameters", partial(Parameters, **changes)):
            found = [ours(study, 0)[:2] for study in studies.values()]
        row(
            title,
            [", ".join(f"{q2(own[..., 0], truth):.2f}" for own in tables[1:]) for tables, truth in found],
        )


def cpu(work):
    begun = time.process_time()
    work()
    return time.process_time() - begun


def speed(seed):
    from pyod.models.knn import KNN

    made = penicillin(100, draw_faults(FAULTS, 3, seed, onset=(60, 250)), seed, plants.seasons())
    tags, random = made.batches.tags, np.random.default_rng(seed)
    results = {
        batch.id: made.quality[batch.id]
        | {tag: batch.values[-1, tags.index(tag)] * random.normal(1, 0.002) for tag in ("biomass", "volume")}
        for batch in made.batches
    }
    results = {
        batch: {f"final {name}": value for name, value in own.items()} for batch, own in results.items()
    }
    specs = {"final titre": (1.3, None)}
    model = phasewatch.fit(made.batches, made.labels, specs, quality=results, conditions=made.conditions)

    def per_sample(ask):
        """Over batches that each have a fault, with the baseline moving on after each."""
        baseline, costs = model.baseline, []
        for batch in made.batches.items[-24:]:
            rows = [dict(zip(tags, values, strict=True)) for values in batch.values.tolist()]
            run = model.start(batch.id, baseline=baseline, conditions=made.conditions[batch.id])
            costs.append(cpu(lambda run=run, rows=rows: [ask(run.update(each)) for each in rows]) / len(rows))
            baseline = baseline.after(run).with_results(batch.id, results[batch.id])
        return np.median(costs)

    references = np.concatenate([batch.values for batch in made.batches.items[:60]])
    references = (references - references.mean(axis=0)) / references.std(axis=0)
    knn = KNN(n_neighbors=3).fit(references)
    pyod = (
        min(cpu(lambda: [knn.decision_function(each[None]) for each in references[:400:4]]) for _ in range(5))
        / 100
    )
    row("CPU time of a sample, over whole batches", ["phasewatch", "PyOD kNN, one row", "Ratio"], True)
    asks = {"A verdict with diagnosis": "fault", "The same, and three forecasts": "forecasts"}
    for title, name in asks.items():
        own = per_sample(attrgetter(name))
        row(title, [f"{own * 1e6:.0f} µs", f"{pyod * 1e6:.0f} µs", f"{pyod / own:.1f}x"])


def large(seed):
    random, shape = np.random.default_rng(seed), (1000, 1000, 50)
    levels = random.normal(size=(shape[0], 1, 5))
    values = random.normal(0, 0.2, shape) + np.sin(np.outer(np.arange(shape[1]) / 300, np.arange(1, 51) / 10))
    values += levels @ random.normal(0, 0.2, (5, shape[2]))
    batches = phasewatch.read(values)
    results = {"batch": batches.ids} | {
        f"q{at}": levels[:, 0, at] + random.normal(0, 0.3, 1000) for at in range(3)
    }
    tracemalloc.start()
    begun = time.perf_counter()
    seconds = cpu(lambda: phasewatch.fit(batches, quality=results))
    cells = [time.perf_counter() - begun, seconds, 1 + tracemalloc.get_traced_memory()[1] / values.nbytes]
    row("Fit", ["Seconds", "CPU seconds", "Peak memory, in times the data"], True)
    row("1,000 x 1,000 x 50, with three attributes", [f"{each:.1f}" for each in cells])


def main():
    parts = ("quality", "shuffled", "time-left", "speed", "ablation", "large")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:4])
    parser.add_argument("--sets", nargs="+", default=[*SETS, "fermenter with faults"])
    parser.add_argument("--seed", type=int, default=100)
    given = parser.parse_args()

    def studies(names):
        return {name: study_of(name, given.data, given.seed) for name in names}

    work = {
        "quality": lambda: quality(studies(given.sets)),
        "shuffled": lambda: shuffled(studies(name for name in given.sets if name in SETS)),
        "time-left": lambda: time_left(studies(("dryer", "tablet", "stretched fermenter"))),
        "speed": lambda: speed(given.seed),
        "ablation": lambda: ablation(studies(name for name in given.sets if name in SETS)),
        "large": lambda: large(given.seed),
    }
    for part in given.parts:
        work[part]()


if __name__ == "__main__":
    main()
