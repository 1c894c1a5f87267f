"""Both papers, reproduced beside their own figures.

python benchmarks/papers.py
"""

import timeit
from functools import partial

import diagnosis_paper
import numpy as np

import phasewatch
from phasewatch.cli.console import say, say_table
from phasewatch.phases.division import divide
from phasewatch.settings import Settings
from phasewatch.simulate import multiphase, penicillin

SEEDS = 200
FITS = 5
PROJECTIONS = ("none", "dense", "sparse")
PAPER_BOUNDARIES = {"none": "121, 150", "dense": "119, 150", "sparse": "119, 150"}
STRETCHES = {
    "before the fault": (0, 50),
    "steady": (50, 120),
    "transition": (120, 150),
    "steady again": (150, 200),
}


def boundaries():
    say(f"Phase boundaries (truly 120, 150) on one batch, over {SEEDS} batches and matrices")
    batches, rows = multiphase(SEEDS).batches, []
    for projection in PROJECTIONS:
        given, chosen = (
            [
                divide(batch.values, Settings(projection=projection, phases=phases, seed=seed))
                for seed, batch in enumerate(batches)
            ]
            for phases in (3, None)
        )
        median = ", ".join(f"{start:.0f}" for start in np.median(given, axis=0)[1:])
        rows.append(
            [projection, PAPER_BOUNDARIES[projection], median, share_right(given), share_right(chosen)]
        )
    say_table(["projection", "paper", "median", "within 2, K = 3", "within 2, K from the data"], rows)


def share_right(divisions):
    right = [len(starts) == 3 and np.abs(starts - [0, 120, 150]).max() <= 2 for starts in divisions]
    return f"{np.mean(right):.1%}"


def division_time():
    say("\nDivision time in ms, K = 3, scaling and projection included")
    values, random = multiphase(1).batches.items[0].values, np.random.default_rng(0)
    wide = values @ random.standard_normal((20, 1000)) + random.standard_normal((200, 1000))
    rows = [["paper, 20 tags", 41.9, 12.9, None, 41.9 / 12.9]]
    for trajectory in (values, wide):
        works = [partial(divide, trajectory, Settings(projection=kind, phases=3)) for kind in PROJECTIONS]
        times = [1e3 * min(timeit.repeat(work, number=1, repeat=30)) for work in works]
        rows.append([f"ours, {trajectory.shape[1]} tags", *times, times[0] / times[1]])
    say_table(["", *PROJECTIONS, "none / dense"], rows)


def flagged(model, simulation):
    """(batches, samples): whether each score is over the limit. The paper has no latch on its alarm."""
    scores = model.monitor(simulation.batches).verdicts["score"].to_numpy()
    return scores.reshape(len(simulation.batches), -1) > 1


def blind_spot():
    say(
        f"\nShare of a faulty batch's samples flagged, over {FITS} fits to 40 batches, 20 faulty batches each"
    )
    say('The paper gives a chart only, and calls detection in the transition "poor".')
    methods = {
        "subperiod, the paper's settings": {"detector": "subperiod", "phases": 3, "limit": "paper"},
        "subperiod, 5% of batches": {"detector": "subperiod"},
        "mpca, 5% of batches": {"detector": "mpca"},
        "trajectory, 5% of batches": {"detector": "trajectory"},
    }
    rows = []
    for name, options in methods.items():
        models = (phasewatch.fit(multiphase(40, seed=seed).batches, **options) for seed in range(FITS))
        over = np.vstack([flagged(model, multiphase(0, 20, FITS + n)) for n, model in enumerate(models)])
        rows.append([name, *(f"{over[:, start:end].mean():.1%}" for start, end in STRETCHES.values())])
    say_table(["", *STRETCHES], rows)


def false_alarms():
    say("\nGood penicillin batches under subperiod's three limits: 40 to fit, 200 held out")
    history, new = penicillin(40), penicillin(200, seed=1)
    asked = {"paper": "1% of samples", "sample": "1% of samples", "batch": "5% of batches"}
    rows = []
    for limit, promise in asked.items():
        over = flagged(phasewatch.fit(history.batches, detector="subperiod", limit=limit), new)
        rows.append([limit, promise, f"{over.mean():.2%}", f"{over.any(axis=1).mean():.1%}"])
    say_table(["limit", "asked", "samples flagged", "batches flagged"], rows)


def main():
    say("THE DETECTION PAPER\n")
    boundaries()
    division_time()
    blind_spot()
    false_alarms()
    say("\nTHE DIAGNOSIS PAPER\n")
    diagnosis_paper.main()


if __name__ == "__main__":
    main()
