"""Writing tables: atomically, and so that no text can become a spreadsheet formula."""

import gzip
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batches
from phasewatch.data.cells import FORMULA
from phasewatch.data.connectors.urls import is_url
from phasewatch.errors import InputError, Option
from phasewatch.files import PathLike, replacing
lazy from phasewatch.data.connectors.sql.results import result_writer

Append = Callable[[pl.DataFrame], None]

_PLAIN_NUMBER = r"^-\d+(\.\d+)?$"
_NOT_WRITTEN = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".pwm")


def write_table(frame: pl.DataFrame, path: PathLike, unit: str | None = None) -> None:
    """Write CSV, or Parquet, TSV or gzip if the extension says so. See `table_writer` for databases."""
    with table_writer(path, unit) as append:
        append(frame)


@contextmanager
def table_writer(path: PathLike, unit: str | None = None) -> Iterator[Append]:
    """Yield a function that appends frames with the same columns. The file appears when the block ends.

    `URL#table` is a table in a database, where these rows then replace any of the same `unit` and batch.
    """
    if is_url(path):
        with result_writer(str(path), unit or "") as append:
            yield append
        return
    name = Path(path).name.lower()
    if name.endswith(_NOT_WRITTEN):
        raise InputError(
            f"{path}: a table cannot be written in this format; use .csv, .tsv, .csv.gz or .parquet"
        )
    with replacing(path) as scratch:
        writer = _parquet_writer if name.endswith((".parquet", ".pq")) else _text_writer
        with writer(scratch) as append:
            yield append


def csv_text(frame: pl.DataFrame, separator: str = ",", header: bool = True) -> str:
    names = _defused(pl.Series(frame.columns, dtype=pl.String))
    safe = pl.DataFrame([_as_written(column).alias(name) for column, name in zip(frame, names, strict=True)])
    return safe.write_csv(separator=separator, include_header=header)


def tidy(batches: Batches) -> pl.DataFrame:
    """A row per sample and a column per tag. Reading it gives the same batches, units included."""
    owner = np.repeat(np.arange(len(batches)), [len(batch) for batch in batches])
    time = np.concatenate([np.empty(0), *(batch.time for batch in batches)])
    values = np.concatenate([np.empty((0, len(batches.tags))), *(batch.values for batch in batches)])
    time_name = _with_unit("time", None if batches.timestamps else batches.time_unit)
    columns = [
        pl.Series("batch", batches.ids, pl.String).gather(owner),
        time_column(time, batches.timestamps, batches.time_zone).alias(time_name),
    ]
    if batches.step_column:
        steps = [step for batch in batches for step in batch.steps or [None] * len(batch)]
        columns.append(pl.Series(batches.step_column, steps, pl.String))
    if batches.campaign_column:
        campaigns = [batch.campaign for batch in batches]
        columns.append(pl.Series(batches.campaign_column, campaigns, pl.String).gather(owner))
    for tag, column in zip(batches.tags, values.T, strict=True):
        columns.append(pl.Series(_with_unit(tag, batches.units.get(tag)), column, nan_to_null=True))
    name, count = Counter(column.name for column in columns).most_common(1)[0]
    if count > 1:
        raise InputError(
            t"{batches.source}: the tidy table needs the name {name!r}; "
            t"leave that tag out with {Option('ignore')}"
        )
    return pl.DataFrame(columns)


def time_column(time: Floats, timestamps: bool, time_zone: str | None) -> pl.Series:
    """`Batch.time` as it was given: numbers, or timestamps in their zone."""
    if not timestamps:
        return pl.Series("time", time, nan_to_null=True)
    microseconds = pl.Series("time", np.rint(time * 1e6), nan_to_null=True).cast(pl.Int64)
    return microseconds.cast(pl.Datetime("us", time_zone))


def _with_unit(name: str, unit: str | None) -> str:
    return f"{name} [{unit}]" if unit else name


@contextmanager
def _text_writer(path: Path) -> Iterator[Append]:
    name = path.name.lower()
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    begun = False
    with (
        path.open("wb") as file,
        gzip.GzipFile("", "wb", 3, file, 0) if name.endswith(".gz") else file as out,
    ):

        def append(frame: pl.DataFrame) -> None:
            nonlocal begun
            for start in range(0, max(frame.height, 1), 200_000):
                out.write(csv_text(frame.slice(start, 200_000), separator, header=not begun).encode())
                begun = True

        yield append


@contextmanager
def _parquet_writer(path: Path) -> Iterator[Append]:
    """Parquet cannot be appended to, so the frames wait on disk."""
    with TemporaryDirectory(prefix="phasewatch-") as folder:
        parts: list[Path] = []

        def append(frame: pl.DataFrame) -> None:
            parts.append(Path(folder, f"{len(parts)}.arrow"))
            frame.write_ipc(parts[-1])

        yield append
        frames = [pl.scan_ipc(part, glob=False) for part in parts] or [pl.LazyFrame()]
        with path.open("wb") as file:
            pl.concat(frames, how="vertical_relaxed").sink_parquet(file)


def _as_written(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Datetime):
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if column.dtype.time_zone else ""))
    if isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return _defused(column.cast(pl.String))
    return column


def _defused(text: pl.Series) -> pl.Series:
    risky = text.str.contains(f"^{FORMULA}") & ~text.str.contains(_PLAIN_NUMBER)
    return ("'" + text).zip_with(risky.fill_null(False), text) if risky.any() else text
