"""Speed at default settings, through the library and the command line, beside the peers.

    python benchmarks/speed.py --data DIR [--released CHECKOUT] [--only PART]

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
from functools import partial
from pathlib import Path
from unittest.mock import patch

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


def taught_fermenter(forecasts=False):
    history = penicillin(60, draw_faults(FAULTS, 5, seed=21, onset=(60, 250)), seed=21)
    if not forecasts:
        return history, phasewatch.fit(history.batches, history.labels)
    quality = {
        batch.id: dict(zip("abc", batch.values[-1, [3, 10, 13]], strict=True)) for batch in history.batches
    }
    return history, phasewatch.fit(history.batches, history.labels, quality=quality)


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

    def costs(start):
        """Early in the batch, and late."""
        taken = np.empty((20, len(rows)))
        for repeat in taken:
            run = start()
            for index, values in enumerate(rows):
                begun = time.perf_counter()
                verdict = run.update(values, time=float(index))
                repeat[index] = time.perf_counter() - begun
        assert verdict.fault is not None
        return np.median(taken[:, 60:110]), np.median(taken[:, -50:])

    (early, late), (_, following) = costs(model.start), costs(lambda: model.start(baseline=model.baseline))
    _, forecasting = costs(taught_fermenter(forecasts=True)[1].start)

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
    versus("The same, with a baseline", following, "PyOD kNN, one row", pyod)
    versus("The same, with three forecasts of quality", forecasting, "PyOD kNN, one row", pyod)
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
            "pyphi, its pass that sets the limits": best(lambda: pyphi.monitor(phi, stacked, shush=True), 2),
        }
    for work, ours, theirs in (
        ("Fit with limits, nylon", best(lambda: phasewatch.fit(nylon)), fits),
        ("Replay of nylon's batches", best(lambda: model.monitor(nylon)), replays),
    ):
        for peer, seconds in theirs.items():
            versus(work, ours, peer, seconds)


def peers(arguments):
    table("Work", "phasewatch", "Peer", "Its time", "Faster by")
    live_updates()
    finished_batches(phasewatch.read(arguments.data / "nylon" / "batches.csv"))


def command(*words, **environment):
    line = [sys.executable, "-m", "phasewatch", *map(str, words)]
    subprocess.run(line, check=True, capture_output=True, env=os.environ | environment)


def common_work(data):
    """Seconds for what the released version can do too, by whichever phasewatch is imported."""
    nylon, (_, model) = phasewatch.read(data / "nylon" / "batches.csv"), taught_fermenter()
    fitted, many = phasewatch.fit(nylon), penicillin(1000, seed=23).batches
    times = {"Fit, nylon": best(lambda: phasewatch.fit(nylon))}
    for shape in ((30, 200, 50), (30, 200, 500), (300, 200, 5), (30, 20_000, 5)):
        times[f"Fit, {dimensions(shape)}"] = best(partial(phasewatch.fit, plant(*shape)), 2)
    times["Replay of nylon's batches"] = best(lambda: fitted.monitor(nylon))
    times["Replay of 1,000 fermenter batches"] = best(lambda: model.monitor(many), 2)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model.save(folder / "model.pwm")
        write_table(tidy(many), folder / "many.csv")
        write_table(tidy(many.select(many.ids[:1])), folder / "one.csv")
        times["Reading them from a CSV file"] = best(lambda: phasewatch.read(folder / "many.csv"))
        monitor = partial(command, "monitor", folder / "model.pwm", folder / "one.csv")
        times["`monitor`, one batch"] = best(monitor, 5)
        demo = partial(command, "demo", "--out", folder / "demo", NUMBA_CACHE_DIR=str(folder / "cache"))
        times["`demo`, the first run ever"] = best(demo, 1)
    return times


def released(arguments):
    def times_of(source):
        with (
            patch.dict(os.environ, PYTHONPATH=str(source)),
            patch.object(sys, "path", [str(source), *sys.path]),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            return pool.submit(common_work, arguments.data).result()

    if arguments.released:
        new, old = times_of(Path(phasewatch.__file__).parents[1]), times_of(arguments.released / "src")
        table("Work", "Now", "0.1.0", "Faster by")
        for work, seconds in new.items():
            row(work, shown(seconds), shown(old[work]), f"{old[work] / seconds:.2g}x")


def commands(arguments):
    data = arguments.data
    table("Command", "Time")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        taught_fermenter()[1].save(folder / "model.pwm")
        write_table(tidy(penicillin(999, draw_faults(["feed_step"]), seed=23).batches), folder / "many.csv")
        monitor = ("monitor", folder / "model.pwm", "--out", folder / "verdicts.csv")
        for title, words in {
            "`--help`": ["--help"],
            "`monitor`, 1,000 batches": [*monitor, folder / "many.csv"],
            "`inspect`, 1,000 batches": ["inspect", folder / "many.csv"],
            "`fit`, nylon": ["fit", data / "nylon" / "batches.csv", "--out", folder / "nylon.pwm"],
            "`explore`, nylon": ["explore", data / "nylon" / "batches.csv"],
            "`demo`": ["demo", "--out", folder / "demo"],
        }.items():
            row(title, shown(best(lambda words=words: command(*words))))
        row("`evaluate`, nylon", shown(best(lambda: command("evaluate", data / "nylon" / "batches.csv"), 1)))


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


def dimensions(shape):
    return " x ".join(f"{length:,}" for length in shape)


def peak():
    """Of this process's memory. getrusage would start from the parent's."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def each_in_a_process(work, tasks):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for cells in pool.map(work, tasks):
            row(*cells)


def fit_and_replay(shape):
    phasewatch.fit(plant(8, 30, 3)).monitor(plant(2, 30, 3))
    idle, cube = peak(), plant(*shape)
    begun = time.perf_counter()
    model = phasewatch.fit(cube)
    fitting, memory = time.perf_counter() - begun, peak() - idle
    with tempfile.TemporaryDirectory() as folder:
        model.save(file := Path(folder) / "model.pwm")
        size = file.stat().st_size
    return (
        dimensions(shape),
        f"{cube.nbytes / 1e6:.0f} MB",
        shown(fitting),
        f"{memory / 1e6:.0f} MB",
        shown(best(lambda: model.monitor(cube), 1)),
        f"{size / 1e6:.1f} MB",
    )


def sizes(*shapes):
    table("Batches x samples x tags", "Data", "Fit", "Fit's memory, data included", "Replay", "Model file")
    each_in_a_process(fit_and_replay, shapes)


def with_quality(call):
    def work(cube):
        batches = phasewatch.read(cube)
        quality = {each.id: dict(zip("abc", each.values[-1, :3], strict=True)) for each in batches}
        return getattr(phasewatch, call)(batches, quality=quality)

    work(plant(20, 30, 3))
    idle, cube = peak(), plant(1000, 1000, 50)
    return f"`{call}`", shown(best(partial(work, cube), 1)), f"{(peak() - idle) / cube.nbytes:.1f}x"


def scaling(_):
    more_batches = [(30, 200, 5), (300, 200, 5), (3000, 200, 5)]
    sizes(*more_batches, (30, 2000, 5), (30, 20_000, 5), (30, 200, 50), (30, 200, 500))


def largest(_):
    sizes((1000, 1000, 50), (20, 50_000, 14))
    table(
        "1,000 x 1,000 x 50, with three quality attributes", "Time", "Memory, data included, over the data's"
    )
    each_in_a_process(with_quality, ["fit", "explore"])


def main():
    parts = {part.__name__: part for part in (peers, released, commands, scaling, largest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--released", type=Path, help="a checkout of 0.1.0, to time beside this one")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
