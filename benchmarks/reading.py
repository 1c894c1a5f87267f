"""Reading a large CSV, tidy and messy, beside polars alone."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

TAGS, SAMPLES, BATCHES_AT_ONCE = 50, 1000, 25
CHILD = """
import resource, sys, time, polars as pl
from phasewatch.data.reading import read
path, wall, cpu = sys.argv[1], time.perf_counter(), time.process_time()
{call}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - wall, time.process_time() - cpu, peak)
"""
POLARS = {
    "tidy": "pl.read_csv(path)",
    "messy": "pl.read_csv(path, separator=';', decimal_comma=True, skip_rows=1, skip_rows_after_header=1,"
    " null_values=['Bad'], encoding='utf8-lossy', try_parse_dates=True)",
}


def write(path: Path, messy: bool, size: float) -> None:
    """Messy: title, units row, Windows-1252, semicolons, decimal commas, day-first stamps, 0.1% words."""
    rng, rows = np.random.default_rng(0), SAMPLES * BATCHES_AT_ONCE
    tags = pl.DataFrame(rng.normal(50, 20, (rows, TAGS)).round(4))
    head = ",".join(["batch", "time", *tags.columns]) + "\n"
    if messy:
        tags = tags.select(pl.when(pl.Series(rng.random(rows) > 0.001)).then(name) for name in tags.columns)
        head = f"Plant export\n{head.replace(',', ';')};{';°C' * TAGS}\n"
    with path.open("wb") as file:
        file.write(head.encode("cp1252"))
        row = np.arange(rows)
        while file.tell() < size:
            time = (
                pl.Series("time", row * 60_000).cast(pl.Datetime("ms"))
                if messy
                else pl.Series("time", row % SAMPLES)
            )
            frame = pl.DataFrame([pl.Series("batch", row // SAMPLES), time, *tags])
            how = {
                "separator": ";",
                "decimal_comma": True,
                "null_value": "Bad",
                "datetime_format": "%d.%m.%Y %H:%M:%S",
            }
            file.write(frame.write_csv(include_header=False, **how if messy else {}).encode())
            row = row + rows


def measure(call: str, path: Path) -> np.ndarray:
    """Seconds, CPU seconds and peak bytes, in a process of its own."""
    command = [sys.executable, "-c", CHILD.format(call=call), str(path)]
    return np.array(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split(), float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    print(
        "| File | polars, s | phasewatch, s | Ratio | Ratio of CPU time | Peak memory / file size |\n"
        + "|---" * 6
        + "|"
    )
    for name, call in POLARS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, f"{name}.csv"), name == "messy", arguments.megabytes * 1e6)
            runs = [[measure(each, path) for each in (call, "read(path)")] for _ in range(arguments.repeats)]
            peer, ours = np.min(runs, axis=0)
            ratios = (*ours[:2] / peer[:2], ours[2] / path.stat().st_size)
            print(
                f"| {name} | {peer[0]:.2f} | {ours[0]:.2f} | "
                + " | ".join(f"{each:.2f}" for each in ratios)
                + " |"
            )


if __name__ == "__main__":
    main()
