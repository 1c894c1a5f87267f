"""Ten million readings from PostgreSQL, beside the libraries that only fetch them."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import psycopg

TAGS, SAMPLES = 20, 1000
CHILD = """
import resource, sys, time
url, query = sys.argv[1:]
{imports}
wall, cpu = time.perf_counter(), time.process_time()
{call}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - wall, time.process_time() - cpu, peak / 1e6)
"""
READERS = {
    "ADBC": (
        "import pyarrow, adbc_driver_postgresql.dbapi as adbc",
        "with adbc.connect(url) as db, db.cursor() as cursor: cursor.execute(query).fetch_arrow_table()",
    ),
    "connectorx": ("import pyarrow, connectorx", "connectorx.read_sql(url, query, return_type='arrow')"),
    "phasewatch": (
        "import psycopg, phasewatch.data.connectors.sql.postgres; from phasewatch import read",
        "read(url, query=query)",
    ),
}
# connectorx has no build for Python 3.15, so uv gives it an environment of its own.
UV = Path(__file__).parents[1] / ".tools" / "bin" / "uv"
PYTHONS = {
    "connectorx": [UV, *["run", "-q", "--no-project", "-p", "3.14", "--with", "connectorx,pyarrow", "python"]]
}


def tables(readings: int) -> dict[str, str]:
    def by_reading(kind: str) -> str:
        own = f"'TI' || n % {TAGS} AS tag, {value(kind)} AS value, 192 AS quality"
        return rows(f"n / {TAGS}", own, readings)

    def value(kind: str) -> str:
        return f"round((50 + 20 * random())::numeric, 4)::{kind}"

    def rows(sample: str, own: str, count: int) -> str:
        time = f"timestamptz '2024-01-01' + {sample} * interval '1 min'"
        columns = f"'B' || {sample} / {SAMPLES} AS batch, {time} AS time, {own}"
        return f"SELECT {columns} FROM generate_series(0, {count - 1}) n"

    wide = ", ".join(f"{value('float8')} AS ti{n}" for n in range(TAGS))
    return {
        "A row per reading": by_reading("float8"),
        "The same, as `real`": by_reading("real"),
        "The same, as `numeric`": by_reading("numeric"),
        "A column per tag": rows("n", wide, readings // TAGS),
    }


def measure(reader: str, url: str, query: str) -> np.ndarray:
    """Seconds, seconds of CPU and peak megabytes, in a process of its own."""
    imports, call = READERS[reader]
    command = [
        *PYTHONS.get(reader, [sys.executable]),
        "-c",
        CHILD.format(imports=imports, call=call),
        url,
        query,
    ]
    return np.array(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split(), float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="a database in which the table phasewatch_benchmark may be made")
    parser.add_argument("--readings", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    names = [f"{name}, s" for name in READERS]
    names += ["Ratio to the faster", "The same, in CPU", "Peak MB, ADBC and phasewatch"]
    print(f"| Table | {' | '.join(names)} |")
    print(f"{'|---' * 7}|")
    with psycopg.connect(arguments.url, autocommit=True) as sql:
        for name, rows in tables(arguments.readings).items():
            sql.execute(f"CREATE UNLOGGED TABLE phasewatch_benchmark AS {rows}")
            try:
                sql.execute("VACUUM FREEZE ANALYZE phasewatch_benchmark")
                query = "SELECT * FROM phasewatch_benchmark"
                runs = [
                    [measure(each, arguments.url, query) for each in READERS]
                    for _ in range(arguments.repeats)
                ]
            finally:
                sql.execute("DROP TABLE phasewatch_benchmark")
            seconds, cpu, peaks = np.min(runs, axis=0).T
            ratios = [each[-1] / each[:-1].min() for each in (seconds, cpu)]
            figures = " | ".join(f"{each:.2f}" for each in (*seconds, *ratios))
            print(f"| {name} | {figures} | {peaks[0]:.0f}, {peaks[-1]:.0f} |", flush=True)


if __name__ == "__main__":
    main()
