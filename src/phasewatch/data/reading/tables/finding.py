"""The tables in whatever the caller gave."""

import csv
import os
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from phasewatch.data.batches import natural_order
from phasewatch.data.reading import limits
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables import workbooks
from phasewatch.data.reading.tables.frames import frame_table, parquet_table
from phasewatch.data.reading.tables.table import Found, NoTable, Table
from phasewatch.data.reading.tables.text import text_table
from phasewatch.errors import InputError
from phasewatch.progress import track

_EXTENSION = re.compile(r"(?i)\.((csv|tsv|tab|txt|dat|prn)(\.gz)?|gz|parquet|pq|xls[xmb]?|ods)$")
_DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    csv.Error,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


class File(NamedTuple):
    path: Path
    in_folder: bool

    @property
    def is_other(self) -> bool:
        """Whether it only lies beside the data, as a picture or a report may."""
        return self.in_folder and not _has_table_extension(self.path)


def files_at(path: Path) -> list[File]:
    if not path.exists() and re.search(r"[*?]", path.name):  # Windows' shells leave patterns to the program
        matches = sorted(path.parent.glob(re.sub(r"\*+", "*", path.name)))
        return [File(match, in_folder=False) for match in matches or [path]]
    if not path.is_dir():
        return [File(path, in_folder=False)]
    inside = [entry for entry in path.iterdir() if not entry.name.startswith((".", "~$"))]
    inside.sort(key=lambda entry: natural_order(entry.name))
    if not any(map(_has_table_extension, inside)):  # then perhaps a folder per batch or year
        inside = [file for entry in inside if entry.is_dir() for file in sorted(entry.rglob("[!.~]*.*"))]
    if not any(map(_has_table_extension, inside)):
        raise InputError(f"{path}: the folder holds no CSV, text, Parquet or Excel file")
    return [File(entry, in_folder=True) for entry in inside]


def named(files: Sequence[File]) -> list[tuple[File, str]]:
    """Each file once, with its name. Files of the same name are told apart by their folders."""
    distinct = {file.path.resolve(): file for file in files}
    stems = {whole: _EXTENSION.sub("", file.path.name) or file.path.name for whole, file in distinct.items()}
    counts = Counter(stems.values())
    names = [stem if counts[stem] == 1 else f"{whole.parent.name}/{stem}" for whole, stem in stems.items()]
    return [
        (file, unicodedata.normalize("NFC", name))
        for file, name in zip(distinct.values(), names, strict=True)
    ]


def _has_table_extension(path: Path) -> bool:
    return bool(_EXTENSION.search(path.name))


class OtherFile(NoTable):
    """A file in a folder that by its extension is no table at all."""


def find_tables(
    sources: Sequence[Any], options: ReadOptions, most_bytes: int = limits.READ_BYTES, captions: bool = True
) -> Iterator[Found]:
    """`captions` says whether a row of words below a header gives units, or is data."""
    listed = []
    for path in map(Path, filter(is_path, sources)):
        with reporting(str(path)):
            listed += files_at(path)
    files = named(listed)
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
    file: File, name: str, only_file: bool, options: ReadOptions, most_bytes: int, captions: bool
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
