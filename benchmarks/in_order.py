"""The default detector as a plant meets it: fitted on the past, and judging later batches in order.

python benchmarks/in_order.py --data DIR [--only public|plants|lasting|ablation]
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from public import labelled, row

import phasewatch
from phasewatch.detect.following.parameters import Parameters
from phasewatch.simulate import FAULTS, Fault, draw_faults, penicillin, plants

FITTED = {"etch": 31, "nylon": 28, "actuator": 100}  # good batches; of any other set, half
ORDERED = ("etch", "nylon", "actuator", "cmp", "bosch", "screw", "tablet")
HISTORY, LATER = 50, 120  # simulated batches, of which every fifth later one has a small fault
STEP = 70


def after_the_history(plant):
    return lambda number: plant(max(0, number - HISTORY))


PLANTS = {  # with the later batches that somebody calls normal
    "Steady": (plants.steady, ()),
    "Fouling": (plants.fouling(), ()),
    "Seasons": (plants.seasons(), ()),
    "Maintenance": (plants.maintenance(STEP), range(STEP - HISTORY, STEP - HISTORY + 3)),
    "Sister units": (plants.sister_units(), ()),
    "A sister unit that is new": (plants.sister_units(HISTORY), (1, 3, 5)),
    "Slow fouling that is new": (after_the_history(plants.fouling(0.0005)), ()),
    "Fast fouling that is new": (after_the_history(plants.fouling(0.002)), ()),
    "Seasons that are new": (after_the_history(plants.seasons(200, 0.1)), ()),
}
ABLATIONS = {
    "Nothing": {},
    "Only the slow smoother": {"medium_gain": 0.03, "fast_gain": 0.03, "trend_gain": 0.0},
    "Only the fast smoother": {"slow_gain": 0.4, "medium_gain": 0.4, "trend_gain": 0.0},
    "No trend": {"trend_gain": 0.0},
    "No room for movement": {"creep": 0.0, "lag_doubt": 0.0, "trend_doubt": 0.0},
    "No new campaigns": {"sudden": 1e9},
    "No caution after good batches alarm": {"caution_step": 0.0, "headroom": 0.0},
}


def share(flags):
    return f"{np.sum(flags)} of {len(flags)} ({np.mean(flags):.1%})" if len(flags) else ""


def in_time(folder):
    """The history, the later batches and their labels. The actuator's faulty units come last."""
    batches, labels = labelled(folder)
    if folder.name == "actuator":
        order = sorted(batches, key=lambda batch: labels[batch.id] != "normal")
        labels = {str(place): labels[batch.id] for place, batch in enumerate(order)}
        batches = replace(batches, items=tuple(replace(b, id=str(place)) for place, b in enumerate(order)))
    good = [batch for batch in batches.ids if labels[batch] == "normal"]
    history = good[: FITTED.get(folder.name, len(good) // 2)]
    later = batches.ids[batches.ids.index(history[-1]) + 1 :]
    return batches.select(history), batches.select(later), {batch: labels[batch] for batch in later}


def alarms(model, later, labels, frozen=False):
    """Of the good batches, and of the others."""
    summary = model.monitor(later, labels, frozen=frozen).summary
    good, alarm = (
        np.array([labels[batch] == "normal" for batch in summary["batch"]]),
        summary["alarm"].to_numpy(),
    )
    return alarm[good], alarm[~good]


def public(folder, _):
    columns = ["Fitted on", "Good batches flagged", "Faulty ones caught", "Flagged if frozen", "By `mpca`"]
    row("Set", columns, heading=True)
    for name in ORDERED:
        history, later, labels = in_time(folder / name)
        model, mpca = phasewatch.fit(history), phasewatch.fit(history, detector="mpca")
        fixed = (alarms(each, later, labels, frozen=True)[0] for each in (model, mpca))
        row(name, [str(len(history)), *map(share, (*alarms(model, later, labels), *fixed))])


def followed(title, seeds, frozen=False):
    """The good batches' alarms, the faults' delays (NaN if missed), and the drifting tag after each batch."""
    (plant, reviewed), good, delays, drifting = PLANTS[title], [], [], []
    for seed in seeds:
        faults, course = draw_faults(FAULTS, 3, seed, small=True), [None] * LATER
        course[4::5] = [faults[at] for at in np.random.default_rng(seed).permutation(len(faults))]
        new = penicillin(0, course, 2 * seed + 1, plant, HISTORY)
        model = phasewatch.fit(penicillin(HISTORY, seed=2 * seed, plant=plant).batches)
        results = model.monitor(
            new.batches, {new.batches.ids[at]: "normal" for at in reviewed}, frozen=frozen
        )
        over = results.verdicts.filter(pl.col("score") > 1)
        for batch, alarm, drift, tag in results.summary.select("batch", "alarm", "drift", "drift_tag").rows():
            drifting.append(tag if drift > 1 else None)
            if (onset := new.labels[batch].onset) is None:
                good.append(alarm)
            else:
                first = over.filter(pl.col("batch") == batch, pl.col("time") >= onset)["time"].min()
                delays.append(np.nan if first is None else first - onset)
    return good, np.array(delays), drifting


def simulated(_, seeds):
    columns = ["Good batches flagged", "Small faults caught", "Delay, h", "Batches past the drift limit"]
    row("Fermenter", [*columns, "Tag named", "Flagged if frozen"], heading=True)
    for title in PLANTS:
        good, delays, drifting = followed(title, seeds)
        named = [tag for tag in drifting if tag]
        cells = [
            share(good),
            share(~np.isnan(delays)),
            f"{np.nanmean(delays):.1f}",
            share([*map(bool, drifting)]),
        ]
        frozen = share(followed(title, seeds[:2], frozen=True)[0])
        row(title, [*cells, max(sorted(named), key=named.count, default=""), frozen])


def lasting(_, seeds):
    row("The same fault in 40 batches in a row", ["Unlabelled", "Labelled"], heading=True)
    model = phasewatch.fit(penicillin(HISTORY, seed=2 * seeds[0]).batches)
    for title, fault in {
        "Feed 15% low from 100 h": Fault("feed_step", 100, -0.15),
        "Feed 4% low from 100 h": Fault("feed_step", 100, -0.04),
        "Aeration 1% low from 100 h": Fault("aeration_step", 100, -0.01),
        "Agitator 3% low from the start": Fault("agitator_step", 0, -0.03),
    }.items():
        new = penicillin(0, [fault] * 40, 2 * seeds[0] + 1)
        row(
            title,
            [
                share(model.monitor(new.batches, each).summary["alarm"].to_numpy())
                for each in (None, new.labels)
            ],
        )


def ablation(folder, seeds):
    sets, titles = {name: in_time(folder / name) for name in FITTED}, ("Steady", "Fouling", "Seasons")
    row("Changed", [*sets, *titles], heading=True)
    for name, changes in ABLATIONS.items():
        with patch("phasewatch.detect.following.follower.Parameters", partial(Parameters, **changes)):
            real = [alarms(phasewatch.fit(history), *later) for history, *later in sets.values()]
            made = [followed(title, seeds[:3]) for title in titles]
        cells = [
            f"{good.mean():.0%}" + (f", {bad.mean():.0%} caught" if len(bad) else "") for good, bad in real
        ]
        row(name, cells + [f"{np.mean(good):.0%}, {np.nanmean(delays):.0f} h" for good, delays, _ in made])


def main():
    parts = {"public": public, "plants": simulated, "lasting": lasting, "ablation": ablation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.data, range(arguments.seed, arguments.seed + 8))


if __name__ == "__main__":
    main()
