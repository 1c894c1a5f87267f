"""Speed at default settings, through the library and the command line, beside the peers.

    python benchmarks/speed.py --data DIR [--only peers|commands|scaling|largest]

Needs the `bench` dependency group, and Linux for the memory figures.
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

import phasewatch
from phasewatch.data.writing import tidy, write_table
from phasewatch.simulate import FAULTS, draw_faults, penicillin

COMPONENTS = 3


def best(work, repeats=3):
    """The shortest of a few runs, in seconds."""
    times = []
    for _ in range(repeats):
        begun = time.perf_counter()
        work()
        times.append(time.perf_counter() - begun)
    return min(times)


def shown(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def table(*header):
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def versus(work, ours, peer, theirs):
    row(work, shown(ours), peer, shown(theirs), f"{theirs / ours:.1f}x")


def taught_fermenter():
    history = penicillin(60, draw_faults(FAULTS, 5, seed=21, onset=(60, 250)), seed=21)
    return history, phasewatch.fit(history.batches, history.labels)


def aligned(batches):
    """Equal lengths, which the peers need. Making them so is not counted against them."""
    import pandas as pd

    grid = np.linspace(0, 1, int(np.median([len(batch) for batch in batches])))
    return {
        batch.id: pd.DataFrame(
            {
                tag: np.interp(grid, np.linspace(0, 1, len(batch)), column)
                for tag, column in zip(batches.tags, batch.values.T, strict=True)
            }
        )
        for batch in batches
    }


def live_updates():
    from process_improve.batch import BatchPCA
    from pyod.models.knn import KNN

    history, model = taught_fermenter()
    (batch,) = new = penicillin(0, draw_faults(["feed_step"], onset=50), seed=22).batches
    rows = [dict(zip(new.tags, values, strict=True)) for values in batch.values.tolist()]
    costs = np.empty((20, len(rows)))
    for repeat in costs:
        run = model.start()
        for index, values in enumerate(rows):
            begun = time.perf_counter()
            verdict = run.update(values, time=float(index))
            repeat[index] = time.perf_counter() - begun
    assert verdict.fault is not None
    early, late = np.median(costs[:, 60:110]), np.median(costs[:, -50:])

    good = history.batches.select(model.provenance.good)
    references = np.concatenate([each.values for each in good])
    centre, spread = references.mean(axis=0), references.std(axis=0)
    knn = KNN(n_neighbors=3).fit((references - centre) / spread)
    queries = (batch.values[::4, None] - centre) / spread
    pyod = best(lambda: [knn.decision_function(query) for query in queries]) / len(queries)
    pca, frame = BatchPCA(n_components=COMPONENTS).fit(aligned(good)), aligned(new)[batch.id]
    online = best(lambda: [pca.predict_online(frame, upto) for upto in range(20, 400, 40)]) / 10
    versus("`run.update` with diagnosis, early in a batch", early, "PyOD kNN, one row", pyod)
    versus("The same, late in the batch", late, "PyOD kNN, one row", pyod)
    versus("The same, late in the batch", late, "process-improve, one step", online)


def finished_batches(nylon):
    import pandas as pd
    from process_improve.batch import BatchMonitor, BatchPCA

    with redirect_stdout(None):  # it announces a remote solver, which nothing here calls
        from pyphi import batch as pyphi

    frames = aligned(nylon)
    stacked = pd.concat(frames, names=["batch", None]).reset_index(level=0).reset_index(drop=True)

    def fit_improve():
        return BatchMonitor(BatchPCA(n_components=COMPONENTS).fit(frames)).fit(frames)

    def fit_pyphi():
        fitted = pyphi.mpca(stacked, COMPONENTS)
        pyphi.monitor(fitted, stacked, shush=True)
        return fitted

    model, improve = phasewatch.fit(nylon), fit_improve()
    with redirect_stdout(None):
        phi = fit_pyphi()
        fits = {"process-improve": best(fit_improve, 2), "pyphi": best(fit_pyphi, 2)}
        # pyphi's public replay also draws charts; its pass that sets the limits replays without them.
        replays = {
            "process-improve": best(lambda: [improve.monitor(frame) for frame in frames.values()], 2),
            "pyphi": best(lambda: pyphi.monitor(phi, stacked, shush=True), 2),
        }
    for work, ours, theirs in (
        ("Fit with limits, nylon", best(lambda: phasewatch.fit(nylon)), fits),
        ("Replay of nylon's batches", best(lambda: model.monitor(nylon)), replays),
    ):
        for peer, seconds in theirs.items():
            versus(work, ours, peer, seconds)


def peers(data):
    table("Work", "phasewatch", "Peer", "Its time", "Faster by")
    live_updates()
    finished_batches(phasewatch.read(data / "nylon" / "batches.csv"))


def commands(data):
    def command(*words, **environment):
        line = [sys.executable, "-m", "phasewatch", *map(str, words)]
        subprocess.run(line, check=True, capture_output=True, env=os.environ | environment)

    table("Command", "Time")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        taught_fermenter()[1].save(folder / "model.pwm")
        for name, count in (("one", 0), ("many", 999)):
            write_table(
                tidy(penicillin(count, draw_faults(["feed_step"]), seed=23).batches), folder / f"{name}.csv"
            )
        monitor = ("monitor", folder / "model.pwm", "--out", folder / "verdicts.csv")
        for title, words in {
            "`--help`": ["--help"],
            "`monitor`, one batch": [*monitor, folder / "one.csv"],
            "`monitor`, 1,000 batches": [*monitor, folder / "many.csv"],
            "`inspect`, 1,000 batches": ["inspect", folder / "many.csv"],
            "`fit`, nylon": ["fit", data / "nylon" / "batches.csv", "--out", folder / "nylon.pwm"],
            "`demo`": ["demo", "--out", folder / "demo"],
        }.items():
            row(title, shown(best(lambda words=words: command(*words))))
        row("`evaluate`, nylon", shown(best(lambda: command("evaluate", data / "nylon" / "batches.csv"), 1)))
        first = best(
            lambda: command("demo", "--out", folder / "demo", NUMBA_CACHE_DIR=str(folder / "cache")), 1
        )
        row("`demo`, the first run ever", shown(first))


def plant(batches, samples, tags):
    """Smooth trajectories with shared batch offsets, wander and noise."""
    rng = np.random.default_rng(0)
    share = np.linspace(0, 1, samples)[:, None]
    course = 10 * np.sin(share * rng.uniform(2, 9, tags) + rng.uniform(0, 6, tags))
    mixing, cube = rng.normal(size=(4, tags)), np.empty((batches, samples, tags))
    for values in cube:
        wander = rng.normal(size=4) + rng.normal(size=(samples, 4)).cumsum(axis=0) / np.sqrt(samples)
        values[:] = course + 0.2 * wander @ mixing + 0.1 * rng.normal(size=(samples, tags))
    return cube


def fit_and_replay(shape):
    """Run in a process of its own, so that its peak memory is this job's."""

    def peak():  # getrusage would start from the parent's peak
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    phasewatch.fit(plant(8, 30, 3)).monitor(plant(2, 30, 3))
    idle, cube = peak(), plant(*shape)
    begun = time.perf_counter()
    model = phasewatch.fit(cube)
    fitting, memory = time.perf_counter() - begun, peak() - idle
    with tempfile.TemporaryDirectory() as folder:
        model.save(file := Path(folder) / "model.pwm")
        size = file.stat().st_size
    return (
        " x ".join(f"{length:,}" for length in shape),
        f"{cube.nbytes / 1e6:.0f} MB",
        shown(fitting),
        f"{memory / 1e6:.0f} MB",
        shown(best(lambda: model.monitor(cube), 1)),
        f"{size / 1e6:.1f} MB",
    )


def sizes(*shapes):
    table("Batches x samples x tags", "Data", "Fit", "Fit's memory, data included", "Replay", "Model file")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for cells in pool.map(fit_and_replay, shapes):
            row(*cells)


def scaling(_):
    more_batches = [(30, 200, 5), (300, 200, 5), (3000, 200, 5)]
    sizes(*more_batches, (30, 2000, 5), (30, 20_000, 5), (30, 200, 50), (30, 200, 500))


def largest(_):
    sizes((1000, 1000, 50), (20, 50_000, 14))


def main():
    parts = {part.__name__: part for part in (peers, commands, scaling, largest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
