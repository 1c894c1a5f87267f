"""The sheets of an Excel workbook."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from typing import Literal

import polars as pl

from phasewatch.data.reading import limits
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.heading import find_heading, rows_to_inspect
from phasewatch.data.reading.tables.table import Chunk, Table
from phasewatch.errors import InputError

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DEFAULT_NAME = re.compile(r"(?i)(sheet|tabelle|feuil|hoja|data) ?1?")
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


class Workbook:
    def __init__(self, content: bytes, source: str, options: ReadOptions) -> None:
        import fastexcel

        try:
            if content.startswith(b"PK"):
                _require_modest(content, source)
            self._book = fastexcel.read_excel(content)
        except (fastexcel.FastExcelError, RuntimeError, UnicodeError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{source}: it is not an Excel workbook, or it is damaged or encrypted"
            ) from error
        self._source, self._options = source, options
        self.sheets = self._book.sheet_names
        if options.sheet is not None:
            if options.sheet not in self.sheets:
                raise InputError(
                    f"{source}: there is no sheet {options.sheet!r}; it has {', '.join(self.sheets)}"
                )
            self.sheets = [options.sheet]

    def place(self, sheet: str) -> str:
        return f"{self._source}, sheet {sheet}" if len(self.sheets) > 1 else self._source

    def batch_name(self, sheet: str, file_name: str, only_file: bool) -> str:
        if len(self.sheets) == 1:
            return file_name
        if only_file:
            return sheet
        return file_name if _DEFAULT_NAME.fullmatch(sheet) else f"{file_name}/{sheet}"

    def table(self, sheet: str, name: str, captions: bool) -> Table:
        text = self._load(sheet, "string")
        first = text.head(rows_to_inspect(self._options)).rows()
        rows = [[(cell or "").strip() for cell in row] for row in first]
        heading = find_heading(rows, self._options, self.place(sheet), captions)

        def chunks(numeric: Collection[int], _: str | None) -> Iterator[Chunk]:
            numbers = self._load(sheet, "float")[heading.end :]  # as text they were rounded
            exact = {n: numbers.to_series(n) for n in numeric}
            yield Chunk(text[heading.end :].get_columns(), exact, heading.end + 1)

        return Table(
            self.place(sheet),
            name,
            heading.header,
            heading.units,
            heading.head,
            chunks,
            form="Excel",
            title_rows=heading.title_rows,
        )

    def _load(self, sheet: str, dtype: Literal["string", "float"]) -> pl.DataFrame:
        import fastexcel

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
