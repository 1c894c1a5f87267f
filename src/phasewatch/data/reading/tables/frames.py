"""Tables whose columns have types: Parquet files, and polars and pandas frames."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from phasewatch.data.reading import limits
from phasewatch.data.reading.tables.table import HEAD_ROWS, Chunk, NoTable, Table, plain_name
from phasewatch.errors import InputError

CHUNK_CELLS = 4_000_000


def parquet_table(path: Path, name: str, most_bytes: int) -> Table:
    frame = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    height = frame.select(pl.len()).collect().item()
    size = 8 * height * frame.collect_schema().len()
    limits.require_within(size, most_bytes, "bytes once decompressed", str(path))
    return _typed_table(frame, height, str(path), name, "Parquet")


def frame_table(frame: Any, source: str, name: str) -> Table:
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        frame = _from_pandas(frame, source)
    elif isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, pl.DataFrame):
        raise InputError(f"a {type(frame).__name__} cannot be read: give paths, a data frame or a 3-D array")
    return _typed_table(frame.lazy(), frame.height, source, name, "frame")


def _typed_table(frame: pl.LazyFrame, height: int, source: str, name: str, form: str) -> Table:
    schema = frame.collect_schema()
    if not height or not schema.len():
        raise NoTable(f"{source}: there are no rows of data")
    limits.require_within(schema.len(), limits.COLUMNS, "columns", source)
    chunk_rows = max(1, CHUNK_CELLS // schema.len())

    def columns(start: int, count: int) -> list[pl.Series]:
        return [_simple(column) for column in frame.slice(start, count).collect()]

    def chunks(*_: object) -> Iterator[Chunk]:
        return (Chunk(columns(start, chunk_rows), {}, start + 1) for start in range(0, height, chunk_rows))

    header = ["" if column.startswith("__index_level") else plain_name(column) for column in schema.names()]
    units = ["s" if dtype in (pl.Duration, pl.Time) else "" for dtype in schema.dtypes()]
    head = [list(filter(None, column.cast(pl.String).to_list())) for column in columns(0, HEAD_ROWS)]
    return Table(source, name, header, units, head, chunks, form)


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
