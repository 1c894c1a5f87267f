"""One table from any container: its header, its first rows, and the rest in chunks."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from phasewatch.data import limits
from phasewatch.data.names import has_role, looks_like_unit, split_units
from phasewatch.data.options import ReadOptions
from phasewatch.data.writing import FORMULA
from phasewatch.errors import InputError

Rows = Sequence[Sequence[str]]

HEAD_ROWS = 200  # that guesses look at
TITLE_ROWS = 100
_DATA = re.compile(
    r"[-+]?[\d.,]*\d([eE][-+]?\d+)?$|\d+[-/.: ](\d+|[A-Za-z]{3})[-/.: ]\d|\d+:\d\d|\w+ \d+, \d"
)
_GUARDED = f"^'({FORMULA})"


class NoTable(InputError):
    """A file or sheet holds no batch data. Among others in a folder or workbook, it is only set aside."""


class Chunk(NamedTuple):
    cells: list[pl.Series]  # a column each
    numbers: dict[
        int, pl.Series
    ]  # for some columns of text, the cells that the container could read as numbers
    first_row: int  # counted from 1, as an editor does


@dataclass(frozen=True, eq=False)
class Table:
    source: str  # names it in messages
    name: str  # of its batch, if it has no batch column
    header: list[str]  # empty where a column has no name
    units_row: list[str]
    head: list[list[str]]  # each column's first cells that are not empty
    chunks: Callable[
        [Collection[int], str | None], Iterator[Chunk]
    ]  # given the numeric columns and decimal mark
    form: str  # for `inspect`
    separator: str | None = None
    title_rows: int = 0

    @cached_property
    def names(self) -> list[str]:
        return [name for name, _ in self._split]

    @cached_property
    def units(self) -> list[str]:
        below = [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell) for cell in self.units_row]
        return [unit or (below[n] if n < len(below) else "") for n, (_, unit) in enumerate(self._split)]

    @cached_property
    def _split(self) -> list[tuple[str, str]]:
        return split_units(self.header)

    def whole(self) -> Chunk:
        """All of a small table."""
        chunks = list(self.chunks((), None))
        if len(chunks) == 1:
            return chunks[0]
        columns = zip(*(chunk.cells for chunk in chunks), strict=True)
        return Chunk([pl.concat(list(parts)) for parts in columns], {}, chunks[0].first_row)


class Heading(NamedTuple):
    row: int
    header: list[str]
    units: list[str]
    end: int  # the first row of data

    def head(self, rows: Rows) -> list[list[str]]:
        body = rows[self.end : self.end + HEAD_ROWS]
        return [[row[n] for row in body if n < len(row) and row[n]] for n in range(len(self.header))]


def find_heading(rows: Rows, options: ReadOptions, source: str, units: bool) -> Heading:
    """Find the header below any title lines, and if `units` the rows of units or descriptions below it."""
    rows = [row if any(row) else [] for row in rows]
    if not any(rows):
        raise NoTable(f"{source}: it is empty")
    row = options.header_row - 1 if options.header_row else best_header(rows, options)[1]
    if row >= len(rows) or not rows[row]:
        raise InputError(f"{source}: --header-row is {row + 1}, but no header is there")
    header = [plain_name(cell) for cell in rows[row]]
    limits.require_within(extent(header), limits.TAGS + 100, "columns", source)
    times = [n for n, name in enumerate(header) if has_role(name, ("time", "date", "start", "counter"))]
    end = row + 1
    while end < len(rows) and (not rows[end] or (units and end <= row + 4 and _is_caption(rows[end], times))):
        end += 1
    if end == len(rows):
        raise NoTable(f"{source}: there are no rows of data below the header")
    captions = max(rows[row + 1 : end], key=lambda cells: sum(map(looks_like_unit, cells)), default=[])
    width = max(extent(header), *map(len, rows[end : end + HEAD_ROWS]))
    return Heading(row, (header + [""] * width)[:width], list(captions), end)


def best_header(rows: Rows, options: ReadOptions) -> tuple[tuple[int, ...], int]:
    """The row most like a header, and how much so: of words, as wide as the data, with names that we know."""
    usual = Counter(extent(row) for row in rows[-HEAD_ROWS:][::-1] if any(row)).most_common(1)[0][0]
    named = options.named_columns
    best: tuple[tuple[int, ...], int] = ((), 0)
    data_rows = 0
    for n, row in enumerate(rows[:TITLE_ROWS]):
        filled = [cell for cell in row if cell]
        if not filled:
            continue
        words = [cell for cell in filled if not _DATA.match(cell)]
        roles = sum(
            cell.lower() in named or (not cell[-1].isdigit() and has_role(plain_name(cell))) for cell in words
        )
        wordy = len(filled) > 1 and (roles > 0 or 2 * len(words) > len(filled))
        likeness = (wordy, 2 * len(filled) > usual or roles > 1, roles, extent(row) >= usual)
        if likeness > best[0]:
            best, data_rows = (likeness, n), 0
        data_rows += extent(row) == usual and len(words) < len(filled)
        if data_rows > 10 and all(best[0]):
            break
    return best


def extent(row: Sequence[str]) -> int:
    """A row's width without its trailing empty cells."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1]), 0)


def plain_name(cell: str) -> str:
    return re.sub(
        _GUARDED, r"\1", " ".join(cell.replace("\u200b", "").strip("\ufeff").split()).removeprefix("# ")
    )


def as_text(column: pl.Series) -> pl.Series:
    """Ids and names, null where empty, without the guards that keep a spreadsheet from changing them."""
    text = column.cast(pl.String)
    if column.dtype.is_float():
        text = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = text.str.strip_chars(" \t\r\n\u00a0\u200b\ufeff").str.replace(r'^=?"(.*)"$', "$1")
    return text.str.replace(r"^'(\d+)$", "$1").str.replace(_GUARDED, "$1").replace("", None)


def _is_caption(row: Sequence[str], times: list[int]) -> bool:
    data = [n for n, cell in enumerate(row) if _DATA.match(cell)]
    if not times:
        return not data
    timed = any(re.search(r"\d", row[n]) for n in times if n < len(row))
    return not timed and all(row[n] == "1" for n in data)
