"""The default detector on spoiled histories and on live batches that differ from the history's record.

    python benchmarks/robustness.py [--data DIR]

Every figure comes from `Model.monitor` at default settings, on batches that had no part in the fit.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from public import good_batches, row

import phasewatch
from phasewatch.simulate import FAULTS, draw_faults, penicillin, spoiling
from phasewatch.simulate.fermentation import SENSORS, TAGS

NOISE = np.array([noise for _, *noise in SENSORS.values()]).T  # fixed, and as a share of the reading
PLAIN = penicillin(1).batches.items[0].values
USUAL_NOISE, RANGE = NOISE[0] + NOISE[1] * np.median(PLAIN, axis=0), np.ptp(PLAIN, axis=0)


def hiding(good, names, each, small):
    return lambda seed: penicillin(good, draw_faults(names(seed), each, seed, small, (60, 250)), seed).batches


def some(count):
    return lambda seed: np.random.default_rng(seed).choice(FAULTS, count, replace=False).tolist()


def wild(value, count, length=1):
    return lambda seed: spoiling.with_wild_cells(
        penicillin(40, seed=seed).batches, value, count, seed, length
    )


HISTORIES = {
    "40 clean batches": lambda seed: penicillin(40, seed=seed).batches,
    "40, with 4 cells of -9999": wild(-9999, 4),
    "40, with 5 dropouts to 0": wild(0, 5),
    "40, with 60 dropouts of 3 samples": wild(0, 60, 3),
    "17 clean batches": lambda seed: penicillin(17, seed=seed).batches,
    "20, of which 3 have faults": hiding(17, some(3), 1, small=False),
    "20, of which 3 have small faults": hiding(17, some(3), 1, small=True),
    "50, of which 6 have one fault": hiding(44, some(1), 6, small=False),
    "50, of which 6 have one small fault": hiding(44, some(1), 6, small=True),
}


def as_recorded(batch):
    return batch


def faster(times):
    return lambda batch: spoiling.resampled(batch, times, USUAL_NOISE / 2)


def joined(hour):
    return lambda batch: spoiling.rows_of(batch, slice(hour, None))


def joined_unawares(hour):
    return lambda batch: replace(joined(hour)(batch), time=batch.time[:-hour])


def seldom(batch):
    return spoiling.read_seldom(batch, TAGS.index("penicillin"), 24, sum(batch.id.encode()) % 24)


def kept_every(count):
    def interpolated(batch):
        kept = np.r_[: len(batch) : count, len(batch) - 1]
        columns = [np.interp(batch.time, batch.time[kept], column[kept]) for column in batch.values.T]
        return replace(batch, values=np.column_stack(columns))

    return interpolated


def squeezed(spoil, widths):
    return lambda batch: spoil(batch, widths)


LIVE = {  # how the history was recorded, and how the live batches are
    "As the history": (as_recorded, as_recorded),
    "In single precision": (
        as_recorded,
        lambda batch: replace(batch, values=batch.values.astype("f4").astype(float)),
    ),
    "Sampled twice as often": (as_recorded, faster(2)),
    "Sampled ten times as often": (as_recorded, faster(10)),
    "Sampled a third as often": (as_recorded, lambda batch: spoiling.rows_of(batch, slice(None, None, 3))),
    "History compressed to twice its noise": (squeezed(spoiling.compressed, 2 * USUAL_NOISE), as_recorded),
    "History compressed to 1% of its range": (squeezed(spoiling.compressed, RANGE / 100), as_recorded),
    "History interpolated from every fifth sample": (kept_every(5), as_recorded),
    "History held within three times its noise": (
        squeezed(spoiling.with_deadband, 3 * USUAL_NOISE),
        as_recorded,
    ),
    "Live deadband of the noise": (as_recorded, squeezed(spoiling.with_deadband, USUAL_NOISE)),
    "Live deadband of three times the noise": (
        as_recorded,
        squeezed(spoiling.with_deadband, 3 * USUAL_NOISE),
    ),
    "Live deadband of 1% of the range": (as_recorded, squeezed(spoiling.with_deadband, RANGE / 100)),
    "Live values compressed to twice the noise": (
        as_recorded,
        squeezed(spoiling.compressed, 2 * USUAL_NOISE),
    ),
    "Followed from its 5th hour": (as_recorded, joined(4)),
    "Followed from its 150th hour": (as_recorded, joined(149)),
    "From its 5th hour, with no clock to say so": (as_recorded, joined_unawares(4)),
    "From its 150th hour, with no clock to say so": (as_recorded, joined_unawares(149)),
    "A tag measured once a day": (seldom, seldom),
    "A gap of 30% of the batch": (as_recorded, lambda batch: spoiling.rows_of(batch, np.r_[:100, 220:400])),
}


def recorded_history(record, seed):
    return spoiling.each_batch(penicillin(40, seed=seed).batches, record)


def measure(title, history, live, seeds):
    flagged, caught, left_out = [], [], []
    for seed in seeds:
        model = phasewatch.fit(history(2 * seed))
        new = penicillin(50, draw_faults(FAULTS, 3, seed, small=True), seed=2 * seed + 1)
        results = model.monitor(
            spoiling.each_batch(new.batches, live), {b: "fault" for b in new.batches.ids[50:]}
        )
        flagged += results.summary["alarm"][:50].to_list()
        caught += results.summary["alarm"][50:].to_list()
        left_out.append(len(model.provenance.left_out))
    row(title, [f"{np.mean(flagged):.1%}", f"{np.mean(caught):.1%}", f"{np.mean(left_out):.1f}"])


def short_histories(folder, seeds):
    """A tag is shifted by its whole range, from half-way on."""
    for name in ("etch", "nylon", "dryer"):
        batches = good_batches(folder / name)
        for count in (5, 8, 12):
            flagged, caught = [], []
            for seed in seeds:
                order = np.random.default_rng(seed).permutation(batches.ids[:34]).tolist()
                model, new = phasewatch.fit(batches.select(order[:count])), batches.select(order[count:])
                flagged += model.monitor(new, frozen=True).summary["alarm"].to_list()
                ranges = np.ptp(np.concatenate([batch.values for batch in batches.select(order)]), axis=0)
                broken = [
                    replace(
                        batch,
                        id=f"{tag}",
                        values=batch.values + np.outer(batch.time > np.median(batch.time), shift),
                    )
                    for tag, shift in enumerate(np.diag(ranges * (-1) ** seed))
                    for batch in [new.items[tag]]
                    if shift.any()
                ]
                caught += (
                    model.monitor(replace(new, items=tuple(broken)), frozen=True).summary["alarm"].to_list()
                )
            row(f"{name}, {count} batches", [f"{np.mean(flagged):.1%}", f"{sum(caught)} of {len(caught)}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--histories", type=int, default=8)
    parser.add_argument("--only", default="", help="words that a row's title must have")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.histories)

    columns = ["Good batches flagged", "Small faults caught", "Batches left out"]
    row("History", columns, heading=True)
    for title, history in HISTORIES.items():
        if arguments.only in title:
            measure(title, history, as_recorded, seeds)
    row("Live batches", columns, heading=True)
    for title, (past, live) in LIVE.items():
        if arguments.only in title:
            measure(title, partial(recorded_history, past), live, seeds)
    if arguments.data:
        row("Short history", ["Good batches flagged", "Gross faults caught"], heading=True)
        short_histories(arguments.data, seeds)


if __name__ == "__main__":
    main()
