"""Reading CSV files beside polars alone: a large one, tidy and messy, or with --shapes awkward ones."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

TAGS, SAMPLES, BATCHES_AT_ONCE = 50, 1000, 25
CHILD = """
import pathlib, resource, sys, time, polars as pl
from phasewatch.data.reading import read
path, wall, cpu = pathlib.Path(sys.argv[1]), time.perf_counter(), time.process_time()
{call}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - wall, time.process_time() - cpu, peak)
"""
PLAIN = "pl.read_csv(path)"
TOLD_THE_MESS = (
    "pl.read_csv(path, separator=';', decimal_comma=True, skip_rows=1, skip_rows_after_header=1,"
    " null_values=['Bad'], encoding='utf8-lossy', try_parse_dates=True)"
)
EACH_FILE = "[pl.read_csv(file) for file in path.iterdir()]"
MESSY = {"separator": ";", "decimal_comma": True, "null_value": "Bad", "datetime_format": "%d.%m.%Y %H:%M:%S"}

Case = tuple[Callable[[Path], None], str]  # what writes the data, and how polars reads it


def readings(rows: int, tags: int) -> pl.DataFrame:
    return pl.DataFrame(np.random.default_rng(0).normal(50, 20, (rows, tags)).round(4))


def stamps(minutes: np.ndarray) -> pl.Series:
    return pl.Series("time", minutes * 60_000).cast(pl.Datetime("ms"))


def write_large(path: Path, messy: bool, size: float) -> None:
    """Messy: title, units row, Windows-1252, semicolons, decimal commas, day-first stamps, 0.1% words."""
    rng, rows = np.random.default_rng(1), SAMPLES * BATCHES_AT_ONCE
    tags = readings(rows, TAGS)
    head = ",".join(["batch", "time", *tags.columns]) + "\n"
    if messy:
        tags = tags.select(pl.when(pl.Series(rng.random(rows) > 0.001)).then(name) for name in tags.columns)
        head = f"Plant export\n{head.replace(',', ';')};{';°C' * TAGS}\n"
    with path.open("wb") as file:
        file.write(head.encode("cp1252"))
        row = np.arange(rows)
        while file.tell() < size:
            time = stamps(row) if messy else pl.Series("time", row % SAMPLES)
            frame = pl.DataFrame([pl.Series("batch", row // SAMPLES), time, *tags])
            file.write(frame.write_csv(include_header=False, **MESSY if messy else {}).encode())
            row = row + rows


def write_wide(path: Path, batches: int, samples: int, tags: int) -> None:
    row = np.arange(batches * samples)
    readings(len(row), tags).with_columns(batch=row // samples, time=row % samples).write_csv(path)


def write_folder(path: Path) -> None:
    path.mkdir()
    text = readings(100, 10).with_row_index("time").write_csv()
    for batch in range(5000):
        (path / f"B{batch}.csv").write_text(text)


def write_by_reading(path: Path) -> None:
    row, tags = np.arange(10_000_000), pl.Series([f"TI{n}" for n in range(20)])
    columns = {
        "batch": row // (len(tags) * SAMPLES),
        "time": stamps(row // len(tags)),
        "tag": tags.gather(row % len(tags)),
        "value": readings(len(row), 1).to_series(),
        "quality": "Good",
    }
    pl.DataFrame(columns).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


SHAPES: dict[str, Case] = {
    "10 batches of 100 samples, 10 tags": (partial(write_wide, batches=10, samples=100, tags=10), PLAIN),
    "5,000 files of 100 samples": (write_folder, EACH_FILE),
    "100,000 batches of 10 samples": (partial(write_wide, batches=100_000, samples=10, tags=10), PLAIN),
    "2,000 tags, 4,000 samples": (partial(write_wide, batches=20, samples=200, tags=2000), PLAIN),
    "10 million rows, a row per reading": (write_by_reading, PLAIN),
}


def measure(call: str, path: Path) -> np.ndarray:
    """Seconds, CPU seconds and peak bytes, in a process of its own."""
    command = [sys.executable, "-c", CHILD.format(call=call), str(path)]
    return np.array(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split(), float)


def compare(case: Case, repeats: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The best figures of polars and of phasewatch, and the file's size."""
    write, call = case
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "data.csv"))
        runs = [[measure(each, path) for each in (call, "read(path)")] for _ in range(repeats)]
        peer, ours = np.min(runs, axis=0)
        return peer, ours, path.stat().st_size


def print_header(*names: str) -> None:
    print(f"| {' | '.join(names)} |\n{'|---' * len(names)}|")


def print_row(name: str, *figures: float) -> None:
    print(f"| {name} | {' | '.join(f'{figure:.2f}' for figure in figures)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--shapes", action="store_true")
    arguments = parser.parse_args()
    if arguments.shapes:
        print_header("Data", "polars, CPU s", "phasewatch, CPU s")
        for name, case in SHAPES.items():
            peer, ours, _ = compare(case, arguments.repeats)
            print_row(name, peer[1], ours[1])
        return
    print_header(
        "File", "polars, s", "phasewatch, s", "Ratio", "Ratio of CPU time", "Peak memory / file size"
    )
    for name, call in (("tidy", PLAIN), ("messy", TOLD_THE_MESS)):
        write = partial(write_large, messy=name == "messy", size=arguments.megabytes * 1e6)
        peer, ours, size = compare((write, call), arguments.repeats)
        print_row(name, peer[0], ours[0], *ours[:2] / peer[:2], ours[2] / size)


if __name__ == "__main__":
    main()
