"""The three detectors on held-out batches: false alarms, faults caught, delay and the tag named.

    python benchmarks/detection.py --data DIR

Every limit is the model's own, except that a baseline's is moved until it flags as many of the same
held-out good batches as `trajectory` does.
"""

import argparse
from pathlib import Path

import numpy as np
from detection_trials import (
    FOLDS,
    SENSOR_SETS,
    Outcome,
    Trial,
    caught,
    example,
    fermenter,
    good_and_faulty,
    many_small_shifts,
    missed,
    named_rightly,
    public_set,
    shuffled_folds,
    stretched,
    with_gaps,
)
from public import row

from phasewatch.data.reading import read_attributes
from phasewatch.detect.trajectory.parameters import CHARTS, VIEWS

DETECTORS = ("trajectory", "mpca", "subperiod")
SHUFFLES = 4  # of a public set into folds: with 30 good batches, one shuffle says little
HISTORIES = 20  # per simulator: one model's false-alarm rate varies widely from history to history
SPOILED_HISTORIES = 5


def whole_batch_neighbours(folder, seeds):
    """The mean distance to the 3 nearest good batches of the same load, on features of the ended batch."""
    (batches, good, faulty), outcome = good_and_faulty(folder), Outcome()
    load = read_attributes(folder / "conditions.csv", batches.ids, True).numbers["load_kgf"]
    measures = (np.mean, np.std, np.min, np.max)
    features = {batch.id: np.ravel([each(batch.values, axis=0) for each in measures]) for batch in batches}

    def distance(batch, fitted):
        known = np.array([features[each] for each in fitted if load[each] == load[batch]])
        spread = np.where(np.ptp(known, axis=0) > 0, known.std(axis=0), np.inf)
        return np.sort(np.linalg.norm((known - features[batch]) / spread, axis=1))[:3].mean(keepdims=True)

    for _, fold, held_out in shuffled_folds(folder, good, seeds):
        fitted = [batch for batch in good if batch not in held_out]
        outcome.good += [distance(batch, fitted) for batch in held_out]
        outcome.faults += [
            Trial(batch, np.zeros(1), distance(batch, fitted)[None], np.zeros(1))
            for batch in faulty[fold::FOLDS]
        ]
    return outcome


def matched_limits(outcomes):
    return [1.0, *(baseline.limit_flagging(outcomes[0].flagged) for baseline in outcomes[1:])]


def compare(title, outcomes, measure):
    limits = matched_limits(outcomes)
    row(title, [measure(outcome, limit) for outcome, limit in zip(outcomes, limits, strict=True)])


def share_caught(outcome, limit=1.0):
    return f"{caught(outcome.faults, limit)} of {len(outcome.faults)}"


def share_flagged(outcome):
    return f"{outcome.flagged} of {len(outcome.good)} ({outcome.flagged / len(outcome.good):.1%})"


def mean_delay(outcome, limit=1.0):
    return f"{np.mean([each.delay(limit) for each in outcome.faults]):.1f}"


def pooled(outcomes):
    return Outcome(
        [peaks for each in outcomes for peaks in each.good],
        [],
        [t for each in outcomes for t in each.sensors],
    )


def ablation(sets, public, shifts):
    """Each chart is left out in turn, and the others keep their limits."""
    columns = [
        "Good batches flagged",
        "Sensor faults missed",
        "etch",
        "ballscrew",
        "Fermenter delay, h",
        "Many small shifts",
    ]
    row("Without", columns, heading=True)
    names = [f"{'joint ' * chart.joint}{VIEWS[chart.view]}, {chart.span:.2g}" for chart in CHARTS]
    for name, charts in [("nothing", []), *((name, [at]) for at, name in enumerate([*names, "timing"]))]:
        own = {key: outcomes[0].without(charts) for key, outcomes in sets.items()}
        real = pooled([own[key] for key in public])
        shares = (real.flagged / len(real.good), np.mean(missed(real.sensors, 1.0)))
        faults = (share_caught(own["etch"]), share_caught(own["ballscrew"]), mean_delay(own["penicillin"]))
        row(name, [*(f"{share:.1%}" for share in shares), *faults, share_caught(shifts.without(charts))])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + HISTORIES)

    public = sorted(path.parent.name for path in arguments.data.glob("*/batches.csv"))
    sets = {
        name: [public_set(arguments.data / name, seeds[:SHUFFLES], detector=each) for each in DETECTORS]
        for name in public
    }
    sets["penicillin"] = [fermenter(seeds, detector=each) for each in DETECTORS]
    sets["multiphase"] = [example(seeds, detector=each) for each in DETECTORS]
    together = [pooled(column) for column in zip(*(sets[name] for name in public), strict=True)]

    row("Measure", DETECTORS, heading=True)
    for name, outcomes in (sets | {"the public sets pooled": together}).items():
        row(f"Good batches flagged: {name}", list(map(share_flagged, outcomes)))
    for name in ("etch", "sbr", "dupont", "ballscrew", "penicillin"):
        compare(f"Faults caught: {name}", sets[name], share_caught)
    neighbours = whole_batch_neighbours(arguments.data / "ballscrew", seeds)
    limit = neighbours.limit_flagging(sets["ballscrew"][0].flagged)
    row("Faults caught: ballscrew, by 3 neighbours of the whole batch", [share_caught(neighbours, limit)])
    compare("Penicillin: mean delay, h", sets["penicillin"], mean_delay)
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
        row(f"Penicillin, {title}: good flagged", list(map(share_flagged, outcomes)))
        compare(f"Penicillin, {title}: faults caught", outcomes, share_caught)
    ablation(sets, public, many_small_shifts(seeds[:SPOILED_HISTORIES]))


if __name__ == "__main__":
    main()
