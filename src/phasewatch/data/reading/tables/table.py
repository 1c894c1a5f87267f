"""One table from any container: its header, its first rows, and the rest in chunks."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import polars as pl

from phasewatch.data.cells import FORMULA
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.vocabulary import split_units
from phasewatch.errors import InputError

HEAD_ROWS = 200  # that guesses look at
_GUARDED = f"^'({FORMULA})"
_PADDING = " \t\r\n\0\u00a0\u200b\ufeff"


class NoTable(InputError):
    """A file or sheet holds no batch data. Among others in a folder or workbook, it is only set aside."""


class Misfit(InputError):
    """A row does not fit its table, and may belong to another."""


class Origin(NamedTuple):
    """Where a table lies, which names its batch if it has no batch column."""

    name: str  # of the batch, unless other tables show otherwise
    path: Path | None = None
    file: str = ""  # the file's name, without its extension
    sheet: str = ""  # empty unless the workbook has several
    section: int = 0  # counted from 1, if the file or sheet has several


class Chunk(NamedTuple):
    cells: list[pl.Series]  # a column each
    numbers: dict[int, pl.Series]  # of some text columns, the cells that the container read as numbers
    first_row: int  # counted from 1, as an editor does

    @property
    def height(self) -> int:
        return len(self.cells[0])


class Chunks(Protocol):
    def __call__(self, numeric: Collection[int], decimal: str | None, /) -> Iterator[Chunk]:
        """The rows of data. The container may itself parse the columns that should be `numeric`."""


@dataclass(eq=False)
class Table:
    source: str  # names it in messages
    origin: Origin
    header: list[str]  # empty where a column has no name
    units_row: list[str]
    head: list[list[str]]  # each column's first cells that are not empty
    chunks: Chunks
    form: str  # for `inspect`
    separator: str | None = None  # None unless it is text
    titles: Sequence[str] = ()  # the rows above the header
    seen: str = "all"  # how much was searched for more tables: or "the top", or of a large file "a little"

    @cached_property
    def names(self) -> list[str]:
        return [name for name, _ in self._split]

    @cached_property
    def units(self) -> list[str]:
        below = {n: re.sub(r"^[\[(](.*)[\])]$", r"\1", cell) for n, cell in enumerate(self.units_row)}
        return [unit or below.get(n, "") for n, (_, unit) in enumerate(self._split)]

    @cached_property
    def _split(self) -> list[tuple[str, str]]:
        return split_units(self.header)

    def whole(self) -> Chunk:
        """All of a small table."""
        chunks = list(self.chunks(range(len(self.header)) if self.separator is None else (), None))
        if len(chunks) == 1:
            return chunks[0]
        columns = zip(*(chunk.cells for chunk in chunks), strict=True)
        return Chunk([pl.concat(list(parts)) for parts in columns], {}, chunks[0].first_row)


class Found(NamedTuple):
    """A file, sheet or frame that is yet to be opened. Use it before asking for the next."""

    source: str
    open: Callable[[ReadOptions], list[Table]]
    optional: bool = False  # nobody named it: it lies in a folder or workbook, and may be something else


@lru_cache(maxsize=2**16)
def plain_name(cell: str) -> str:
    """A cell of the header."""
    words = unicodedata.normalize("NFC", cell).replace("\u200b", "").strip("\ufeff").split()
    return re.sub(_GUARDED, r"\1", " ".join(words).removeprefix("# "))


def as_text(column: pl.Series) -> pl.Series:
    """A column of ids or names, null where empty."""
    text = pl.first().cast(pl.String)
    if column.dtype.is_float():
        text = pl.first().fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    plain = (
        text.str.normalize("NFC")
        .str.strip_chars(_PADDING)
        .str.replace(r'^=?"(.*)"$', "$1")
        .str.replace(r"^'(\d+)$", "$1")
        .str.replace(_GUARDED, "$1")
        .replace("", None)
    )
    return column.to_frame().select(plain).to_series()
