"""The tables in whatever the caller gave."""

import csv
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from phasewatch.data.reading import limits
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables import folders, workbooks
from phasewatch.data.reading.tables.frames import frame_table, parquet_table
from phasewatch.data.reading.tables.table import Found, NoTable, Table
from phasewatch.data.reading.tables.text import text_table
from phasewatch.errors import InputError
from phasewatch.progress import track

_DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    csv.Error,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


class OtherFile(NoTable):
    """A file in a folder that by its extension is no table at all."""


def find_tables(
    sources: Sequence[Any], options: ReadOptions, most_bytes: int = limits.READ_BYTES, captions: bool = True
) -> Iterator[Found]:
    """`captions` says whether a row of words below a header gives units, or is data."""
    listed = []
    for path in map(Path, filter(is_path, sources)):
        with reporting(str(path)):
            listed += folders.files_at(path)
    files = folders.named(listed)
    for file, name in track(files, "Reading", len(files)):
        with reporting(str(file.path)):
            yield from _in_file(file, name, len(files) == 1, options, most_bytes, captions)
    yield from _in_frames(sources)


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def source_name(sources: Sequence[Any]) -> str:
    """Names them all in messages."""
    if not (paths := list(filter(is_path, sources))):
        return "the data"
    return f"{paths[0]} and {len(sources) - 1} more" if len(sources) > 1 else str(paths[0])


@contextmanager
def reporting(source: str) -> Iterator[None]:
    """Turn what the libraries say of a damaged file into one message."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{source}: there is no such file") from error
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise InputError(f"{source}: cannot be read: {cause}") from error


def _in_file(
    file: folders.File, name: str, only_file: bool, options: ReadOptions, most_bytes: int, captions: bool
) -> Iterator[Found]:
    source, optional = str(file.path), file.in_folder
    if file.is_other:
        yield Found(source, partial(_refuse_other, source), optional)
        return
    with file.path.open("rb") as stream:
        limits.require_within(file.path.stat().st_size, most_bytes, "bytes", source)
        start = stream.peek(4)
        if start.startswith(workbooks.SIGNATURES):
            book = workbooks.Workbook(stream.read(), source, options)
            for sheet in book.sheets:
                opener = partial(book.table, sheet, book.batch_name(sheet, name, only_file), captions)
                yield Found(book.place(sheet), opener, optional or len(book.sheets) > 1)
        elif start.startswith(b"PAR1"):
            yield Found(source, partial(parquet_table, file.path, name, most_bytes), optional)
        else:
            opener = partial(text_table, stream, source, name, options, most_bytes, captions)
            yield Found(source, opener, optional)


def _in_frames(sources: Sequence[Any]) -> Iterator[Found]:
    for number, given in enumerate((each for each in sources if not is_path(each)), 1):
        by_batch = isinstance(given, Mapping) and all(hasattr(frame, "columns") for frame in given.values())
        frames = given if by_batch else {number: given}
        for key, frame in frames.items():
            source = f"frame {key}" if by_batch or len(sources) > 1 else "the frame"
            yield Found(source, partial(frame_table, frame, source, str(key)))


def _refuse_other(source: str) -> Table:
    raise OtherFile(f"{source}: not a table")
