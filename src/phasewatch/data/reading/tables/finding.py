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
from phasewatch.data.connectors.urls import is_url, shown
from phasewatch.data.reading import limits
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.frames import FrameStream, frame_table, parquet_table
from phasewatch.data.reading.tables.table import Found, Origin
from phasewatch.data.reading.tables.text import TextFile
from phasewatch.errors import InputError
from phasewatch.progress import track
lazy from phasewatch.data.reading.tables.queries import query_stream
lazy from phasewatch.data.reading.tables.workbooks import Workbook

_EXTENSION = re.compile(r"(?i)\.((csv|tsv|tab|txt|dat|prn)(\.gz)?|gz|parquet|pq|xls[xmb]?|ods)$")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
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


def files_at(path: Path, subfolders: bool) -> list[File]:
    if not path.exists() and re.search(r"[*?]", path.name):  # Windows' shells leave patterns to the program
        matches = sorted(path.parent.glob(re.sub(r"\*+", "*", path.name)))
        return [File(match, in_folder=False) for match in matches or [path]]
    if not path.is_dir():
        return [File(path, in_folder=False)]
    inside = [entry for entry in path.iterdir() if not entry.name.startswith((".", "~$"))]
    inside.sort(key=lambda entry: natural_order(entry.name))
    if subfolders or not any(map(_has_table_extension, inside)):  # then perhaps a folder per batch or year
        inside = [
            file for each in inside for file in (sorted(each.rglob("[!.~]*.*")) if each.is_dir() else [each])
        ]
    if not any(map(_has_table_extension, inside)):
        raise InputError(f"{path}: the folder holds no CSV, text, Parquet or Excel file")
    return [File(entry, in_folder=True) for entry in inside]


def origins(files: Sequence[File]) -> dict[File, Origin]:
    """Each file once. Files of the same name are told apart by as many of their folders as it takes."""
    distinct = {file.path.resolve(): file for file in files}
    stems = {whole: _EXTENSION.sub("", file.path.name) or file.path.name for whole, file in distinct.items()}
    names = shortest_names({whole: (*whole.parent.parts[1:], stem) for whole, stem in stems.items()})
    return {file: Origin(names[whole], whole, names[whole]) for whole, file in distinct.items()}


def shortest_names(paths: Mapping[Path, tuple[str, ...]]) -> dict[Path, str]:
    """The last of each one's parts, with those before it that tell it from the others."""
    counts = Counter(parts[-n:] for parts in paths.values() for n in range(1, len(parts) + 1))
    names = {}
    for path, parts in paths.items():
        depth = next((n for n in range(1, len(parts)) if counts[parts[-n:]] == 1), min(2, len(parts)))
        names[path] = unicodedata.normalize("NFC", "/".join(parts[-depth:]))
    return names


def _has_table_extension(path: Path) -> bool:
    return bool(_EXTENSION.search(path.name))


def find_tables(
    sources: Sequence[Any], options: ReadOptions, most_bytes: int = limits.READ_BYTES
) -> Iterator[Found]:
    listed = []
    for path in map(Path, filter(is_path, sources)):
        with reporting(str(path)):
            listed += files_at(path, options.subfolders)
    files = origins(listed)
    for file, origin in track(files.items(), "Reading", len(files)):
        with reporting(str(file.path)):
            yield from _in_file(file, origin, len(files) == 1, options, most_bytes)
    yield from _in_frames([query_stream(each, options) if is_url(each) else each for each in sources])


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and not is_url(source)


def source_name(sources: Sequence[Any]) -> str:
    """Names them all in messages."""
    names = (each.name if isinstance(each, FrameStream) else each for each in sources)
    if not (
        paths := [shown(each) if is_url(each) else each for each in names if is_url(each) or is_path(each)]
    ):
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
    file: File, origin: Origin, only_file: bool, options: ReadOptions, most_bytes: int
) -> Iterator[Found]:
    source, optional = str(file.path), file.in_folder
    if file.is_other:
        yield Found(source, lambda _: [], optional)
        return
    with file.path.open("rb") as stream:
        limits.require_within(file.path.stat().st_size, most_bytes, "bytes", source)
        start = stream.peek(4)
        if start.startswith(_WORKBOOK_STARTS):
            book = Workbook(stream.read(), source, options)
            for sheet in book.sheets:
                opener = partial(book.tables, sheet, origin, only_file)
                yield Found(book.place(sheet), opener, optional or len(book.sheets) > 1)
        elif start.startswith(b"PAR1"):
            yield Found(source, lambda _: [parquet_table(file.path, origin, most_bytes)], optional)
        else:
            yield Found(source, TextFile(stream, source, origin, most_bytes).tables, optional)


def _in_frames(sources: Sequence[Any]) -> Iterator[Found]:
    def found(frame: Any, source: str, name: str) -> Found:
        return Found(source, lambda _: [frame_table(frame, source, Origin(name))])

    for number, given in enumerate((each for each in sources if not is_path(each)), 1):
        if isinstance(given, FrameStream):
            yield found(given, given.name, given.name)
        elif isinstance(given, Mapping) and all(hasattr(frame, "columns") for frame in given.values()):
            yield from (found(frame, f"frame {key}", str(key)) for key, frame in given.items())
        else:
            yield found(given, f"frame {number}" if len(sources) > 1 else "the frame", str(number))
