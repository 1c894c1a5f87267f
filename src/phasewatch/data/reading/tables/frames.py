"""Tables whose columns have types: Parquet files, and polars and pandas frames."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from phasewatch.data.reading import limits
from phasewatch.data.reading.tables.table import HEAD_ROWS, Chunk, NoTable, Origin, Table, plain_name
from phasewatch.errors import InputError

CHUNK_CELLS = 4_000_000


@dataclass(frozen=True)
class FrameStream:
    """One table as polars frames with the same columns, such as the pages of a query's result.

    It stands wherever a path does. `open` is called again if the data overturns a first guess.
    """

    name: str  # in messages, and of its batch if it has no batch column
    open: Callable[[], Iterable[pl.DataFrame]]
    form: str = "frames"  # for `inspect`


def parquet_table(path: Path, origin: Origin, most_bytes: int) -> Table:
    frame = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    height, width = frame.select(pl.len()).collect().item(), frame.collect_schema().len()
    limits.require_within(8 * height * width, most_bytes, "bytes once decompressed", str(path))
    rows = _chunk_rows(width)
    parts = (frame.slice(start, rows).collect() for start in range(0, height, rows))
    return _typed_table(parts, str(path), origin, "Parquet")


def frame_table(frame: Any, source: str, origin: Origin) -> Table:
    if isinstance(frame, FrameStream):
        return _typed_table(iter(frame.open()), source, origin, frame.form)
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        frame = _from_pandas(frame, source)
    elif isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, pl.DataFrame):
        raise InputError(f"a {type(frame).__name__} cannot be read: give paths, a data frame or a 3-D array")
    return _typed_table(frame.iter_slices(_chunk_rows(frame.width)), source, origin, "frame")


def _chunk_rows(width: int) -> int:
    return max(HEAD_ROWS, CHUNK_CELLS // max(1, width))


def _typed_table(frames: Iterator[pl.DataFrame], source: str, origin: Origin, form: str) -> Table:
    frames = (frame for frame in frames if not frame.is_empty())
    first: list[pl.DataFrame] = []
    while sum(map(len, first)) < HEAD_ROWS and (frame := next(frames, None)) is not None:
        first.append(frame)
    if not first:
        raise NoTable(f"{source}: there are no rows of data")
    top = pl.concat([frame.head(HEAD_ROWS) for frame in first], how="vertical_relaxed").head(HEAD_ROWS)
    limits.require_within(top.width, limits.COLUMNS, "columns", source)

    def chunks(*_: object) -> Iterator[Chunk]:
        row = 1
        for frame in chain(first, frames):
            yield Chunk(
                [_simple(column) for column in frame.select(pl.selectors.by_name(top.columns))], {}, row
            )
            row += frame.height

    header = ["" if column.startswith("__index_level") else plain_name(column) for column in top.columns]
    units = ["s" if dtype in (pl.Duration, pl.Time) else "" for dtype in top.dtypes]
    head = [list(filter(None, _simple(column).cast(pl.String).to_list())) for column in top]
    return Table(source, origin, header, units, head, chunks, form)


def _simple(column: pl.Series) -> pl.Series:
    """As numbers, timestamps or text."""
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return pl.repeat(f"({column.dtype.base_type()})", len(column), eager=True)
    return column if column.dtype.is_numeric() or column.dtype == pl.Datetime else column.cast(pl.String)


def _from_pandas(frame: Any, source: str) -> pl.DataFrame:
    """Levels of the index become columns, if they have a name or hold timestamps."""
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    index = [(level.name or "timestamp", level) for level in levels if level.name or level.dtype.kind == "M"]
    columns = [(name, level.to_series()) for name, level in index if name not in frame.columns]
    converted = {}
    for name, column in [*columns, *frame.items()]:
        if str(name) in converted:
            raise InputError(f"{source}: two columns are named {str(name)!r}")
        converted[str(name)] = _from_pandas_series(column)
    return pl.DataFrame(converted)


def _from_pandas_series(column: Any) -> pl.Series:
    """By way of numpy, because polars' own conversion needs pyarrow."""
    if getattr(column.dtype, "tz", None):
        return _from_pandas_series(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    kind = column.dtype.kind
    if kind in "Mm":
        return pl.Series(column.to_numpy().astype(f"{kind}8[us]"))
    if kind == "f":
        return pl.Series(column.to_numpy(float, na_value=float("nan")), nan_to_null=True)
    if kind in "iu" and not column.hasnans:
        return pl.Series(column.to_numpy())
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pl.Series([None if absent else str(cell) for cell, absent in cells], dtype=pl.String)
