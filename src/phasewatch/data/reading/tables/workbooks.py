"""The sheets of an Excel workbook."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import count
from typing import Literal

import fastexcel
import polars as pl

from phasewatch.data.reading import limits
from phasewatch.data.reading.options import NO_COLUMN, ReadOptions
from phasewatch.data.reading.tables.sections import Section, as_tables, rows_to_inspect, sections_of
from phasewatch.data.reading.tables.table import Chunk, Origin, Table
from phasewatch.errors import InputError

_DEFAULT_NAME = re.compile(r"(?i)(sheet|tabelle|feuil|hoja|data) ?1?")
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


class Workbook:
    def __init__(self, content: bytes, source: str, options: ReadOptions) -> None:
        try:
            if content.startswith(b"PK"):
                _require_modest(content, source)
            self._book = fastexcel.read_excel(content)
        except (fastexcel.FastExcelError, RuntimeError, UnicodeError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{source}: it is not an Excel workbook, or it is damaged or encrypted"
            ) from error
        self._source = source
        self.sheets = self._book.sheet_names
        if options.sheet in self.sheets:
            self.sheets = [options.sheet]
        elif options.given("sheet"):
            raise InputError(
                f"{source}: there is no sheet {options.sheet!r}; it has {', '.join(self.sheets)}"
            )

    def place(self, sheet: str) -> str:
        return f"{self._source}, sheet {sheet}" if len(self.sheets) > 1 else self._source

    def tables(self, sheet: str, origin: Origin, only_file: bool, options: ReadOptions) -> list[Table]:
        if len(self.sheets) > 1:
            within = origin.name if _DEFAULT_NAME.fullmatch(sheet) else f"{origin.name}/{sheet}"
            origin = origin._replace(name=sheet if only_file else within, sheet=sheet)
        text = self._load(sheet, "string")
        numbers = cache(partial(self._load, sheet, "float"))  # as text they were rounded

        def chunks(section: Section, _: str, numeric: Collection[int], __: str | None) -> Iterator[Chunk]:
            rows = slice(section.start, section.stop)
            exact = {n: numbers().to_series(n)[rows] for n in numeric}
            yield Chunk(text[rows].get_columns(), exact, section.start + 1)

        def search(most: int) -> list[Table]:
            rows = ([(cell or "").strip() for cell in row] for row in text.head(most).iter_rows())
            complete = most >= text.height
            sections = sections_of(zip(rows, count(1)), options, self.place(sheet), complete)
            return as_tables(
                sections, self.place(sheet), origin, chunks, "Excel", "all" if complete else "the top"
            )

        hasty = not options.several_tables and options.time != NO_COLUMN
        return (hasty and search(rows_to_inspect(options))) or search(text.height)

    def _load(self, sheet: str, dtype: Literal["string", "float"]) -> pl.DataFrame:
        try:
            return self._book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        except (fastexcel.FastExcelError, RuntimeError) as error:
            raise InputError(f"{self._source}: the sheet {sheet!r} cannot be read") from error


def _require_modest(content: bytes, source: str) -> None:
    """A sheet is loaded whole, up to its farthest cell."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.require_within(size, limits.WORKBOOK_BYTES, "bytes once decompressed", source)
        starts = [archive.open(member).read(4096) for member in archive.namelist() if "sheets/" in member]
    for letters, rows in _LAST_CELL.findall(b"".join(starts)):
        columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
        limits.require_within(columns * int(rows), limits.SHEET_CELLS, "cells in one sheet", source)
