"""Tables from files, folders, workbooks and frames."""

import csv
import io
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from phasewatch.data import limits
from phasewatch.data.batches import natural_order
from phasewatch.data.options import ReadOptions
from phasewatch.data.table import HEAD_ROWS, TITLE_ROWS, Chunk, NoTable, Table, find_heading, plain_name
from phasewatch.data.text import text_table
from phasewatch.errors import InputError
from phasewatch.progress import track

CHUNK_CELLS = 4_000_000
_EXTENSION = re.compile(r"(?i)\.((csv|tsv|tab|txt|dat|prn)(\.gz)?|gz|parquet|pq|xls[xmb]?|ods)$")
_DAMAGE = (
    EOFError,
    zlib.error,
    csv.Error,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


class Found(NamedTuple):
    """A table that is yet to be opened. Use it before asking for the next."""

    source: str
    open: Callable[[], Table]
    optional: bool  # nobody named it: it lies in a folder or workbook, and may be something else


def find_tables(
    sources: Sequence[Any], options: ReadOptions, most: int = limits.READ_BYTES, units: bool = True
) -> Iterator[Found]:
    """`most` limits a file's bytes. `units` says whether a row of words below a header gives units."""
    files = {
        file.resolve(): (file, optional)
        for each in sources
        if is_path(each)
        for file, optional in _files(each)
    }
    stems = Counter(_stem(file) for file, _ in files.values())
    for whole, (file, optional) in track(files.items(), "Reading", len(files)):
        name = _stem(file) if stems[_stem(file)] == 1 else f"{whole.parent.name}/{_stem(file)}"
        if optional and not _EXTENSION.search(file.name):
            yield Found(str(file), partial(_not_a_table, file), True)
            continue
        with reporting(str(file)), file.open("rb") as opened:
            for found in _tables_in(file, opened, name, options, most, units, len(files) == 1):
                yield found._replace(optional=found.optional or optional)
    for number, each in enumerate((each for each in sources if not is_path(each)), 1):
        by_batch = isinstance(each, Mapping) and all(hasattr(frame, "columns") for frame in each.values())
        for key, frame in each.items() if by_batch else [(number, each)]:
            source = f"frame {key}" if by_batch or len(sources) > 1 else "the frame"
            yield Found(source, partial(_frame_table, frame, source, str(key)), False)


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


@contextmanager
def reporting(source: str) -> Iterator[None]:
    """Turn what the libraries say of a damaged file into one message."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{source}: there is no such file") from error
    except (OSError, *_DAMAGE) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise InputError(f"{source}: cannot be read: {cause}") from error


def _files(source: Any) -> list[tuple[Path, bool]]:
    path = Path(source)
    with reporting(str(path)):
        if not path.exists() and re.search(
            r"[*?]", path.name
        ):  # Windows' shells leave patterns to the program
            matches = sorted(path.parent.glob(re.sub(r"\*+", "*", path.name)))
            return [(match, False) for match in matches or [path]]
        if not path.is_dir():
            return [(path, False)]
        inside = [entry for entry in path.iterdir() if not entry.name.startswith((".", "~$"))]
    inside.sort(key=lambda entry: natural_order(entry.name))
    if not any(_EXTENSION.search(entry.name) for entry in inside):  # then perhaps a folder per batch or year
        inside = [file for entry in inside if entry.is_dir() for file in sorted(entry.rglob("[!.~]*.*"))]
    if not any(_EXTENSION.search(entry.name) for entry in inside):
        raise InputError(f"{path}: the folder holds no CSV, text, Parquet or Excel file")
    return [(entry, True) for entry in inside]


def _stem(file: Path) -> str:
    return _EXTENSION.sub("", file.name) or file.name


def _not_a_table(file: Path) -> Table:
    raise NoTable(f"{file}: not a table")


def _tables_in(
    path: Path, file: io.BufferedReader, name: str, options: ReadOptions, most: int, units: bool, alone: bool
) -> Iterator[Found]:
    source, magic = str(path), file.peek(4)[:4]
    limits.require_within(path.stat().st_size, most, "bytes", source)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        yield from _sheets(file.read(), source, name, options, units, alone)
    elif magic == b"PAR1":
        yield Found(source, partial(_parquet_table, path, name, most), False)
    else:
        yield Found(source, partial(text_table, file, source, name, options, most, units), False)


def _parquet_table(path: Path, name: str, most: int) -> Table:
    frame = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    height = frame.select(pl.len()).collect().item()
    limits.require_within(
        8 * height * frame.collect_schema().len(), most, "bytes once decompressed", str(path)
    )
    return _typed_table(frame, height, str(path), name, "Parquet")


def _frame_table(frame: Any, source: str, name: str) -> Table:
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
    limits.require_within(schema.len(), limits.TAGS + 100, "columns", source)
    step = max(1, CHUNK_CELLS // schema.len())

    def columns(start: int, count: int) -> list[pl.Series]:
        return [_simple(column) for column in frame.slice(start, count).collect()]

    def chunks(*_: object) -> Iterator[Chunk]:
        return (Chunk(columns(start, step), {}, start + 1) for start in range(0, height, step))

    head = [column.drop_nulls().cast(pl.String).to_list() for column in columns(0, HEAD_ROWS)]
    units = ["s" if dtype in (pl.Duration, pl.Time) else "" for dtype in schema.dtypes()]
    header = ["" if column.startswith("__index_level") else plain_name(column) for column in schema.names()]
    return Table(
        source, name, header, units, [[cell for cell in cells if cell] for cells in head], chunks, form
    )


def _simple(column: pl.Series) -> pl.Series:
    """As numbers, timestamps or text."""
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return pl.Series([f"({column.dtype.base_type()})"] * len(column), dtype=pl.String)
    return column if column.dtype.is_numeric() or column.dtype == pl.Datetime else column.cast(pl.String)


def _from_pandas(frame: Any, source: str) -> pl.DataFrame:
    """By way of numpy, because polars' own conversion needs pyarrow."""
    index = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    named = [
        (level.name or "timestamp", level.to_series())
        for level in index
        if level.dtype.kind == "M" or level.name
    ]
    columns = [(name, column) for name, column in named if name not in frame.columns] + list(frame.items())
    converted = {}
    for name, column in columns:
        if str(name) in converted:
            raise InputError(f"{source}: two columns are named {str(name)!r}")
        if zone := getattr(column.dtype, "tz", None):
            column = column.dt.tz_convert(None)
        if column.dtype.kind in "Mm":
            series = pl.Series(column.to_numpy().astype(f"{column.dtype.kind}8[us]"))
        elif column.dtype.kind == "f":
            series = pl.Series(column.to_numpy(float, na_value=float("nan")), nan_to_null=True)
        elif column.dtype.kind in "iu" and not column.hasnans:
            series = pl.Series(column.to_numpy())
        else:
            cells = zip(column.tolist(), column.isna().tolist(), strict=True)
            series = pl.Series([None if absent else str(cell) for cell, absent in cells], dtype=pl.String)
        converted[str(name)] = series.dt.replace_time_zone("UTC") if zone else series
    return pl.DataFrame(converted)


def _sheets(
    content: bytes, source: str, name: str, options: ReadOptions, units: bool, alone: bool
) -> Iterator[Found]:
    import fastexcel

    def load(sheet: str, dtype: Any) -> pl.DataFrame:
        try:
            return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        except (fastexcel.FastExcelError, RuntimeError) as error:
            raise InputError(f"{source}: the sheet {sheet!r} cannot be read") from error

    def table(sheet: str, place: str) -> Table:
        text = load(sheet, "string")
        first = text.head((options.header_row or TITLE_ROWS) + HEAD_ROWS).rows()
        rows = [[(cell or "").strip() for cell in row] for row in first]
        heading = find_heading(rows, options, place, units)

        def chunks(numeric: Any, _: object) -> Iterator[Chunk]:
            numbers = load(sheet, "float")[heading.end :]  # as text they were rounded
            yield Chunk(
                text[heading.end :].get_columns(), {n: numbers[:, n] for n in numeric}, heading.end + 1
            )

        found = Table(place, name, heading.header, heading.units, heading.head(rows), chunks, "Excel")
        if len(sheets) > 1 and not (
            re.fullmatch(r"(?i)(sheet|tabelle|feuil|hoja|data) ?1?", sheet) and not alone
        ):
            found = replace(found, name=sheet if alone else f"{name}/{sheet}")
        return replace(found, title_rows=sum(map(any, rows[: heading.row])))

    if content.startswith(b"PK"):
        _require_modest(content, source)
    try:
        book = fastexcel.read_excel(content)
    except fastexcel.FastExcelError as error:
        raise InputError(f"{source}: it is not an Excel workbook, or it is damaged or encrypted") from error
    sheets = book.sheet_names
    if options.sheet is not None:
        if options.sheet not in sheets:
            raise InputError(f"{source}: there is no sheet {options.sheet!r}; it has {', '.join(sheets)}")
        sheets = [options.sheet]
    for sheet in sheets:
        place = f"{source}, sheet {sheet}" if len(sheets) > 1 else source
        yield Found(place, partial(table, sheet, place), len(sheets) > 1)


def _require_modest(content: bytes, source: str) -> None:
    """A sheet is loaded whole, up to its farthest cell."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.require_within(size, limits.WORKBOOK_BYTES, "bytes once decompressed", source)
            starts = [archive.open(member).read(4096) for member in archive.namelist() if "sheets/" in member]
    except (NotImplementedError, RuntimeError, UnicodeError, zipfile.BadZipFile) as error:
        raise InputError(f"{source}: it is not an Excel workbook, or it is damaged or encrypted") from error
    for letters, rows in re.findall(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', b"".join(starts)):
        columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
        limits.require_within(columns * int(rows), limits.SHEET_CELLS, "cells in one sheet", source)
