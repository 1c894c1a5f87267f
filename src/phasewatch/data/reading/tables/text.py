"""Tables of delimited text."""

import codecs
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import polars as pl

from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.dialect import Dialect, dialect_of
from phasewatch.data.reading.tables.heading import TITLE_ROWS, extent, find_heading, padded, rows_to_inspect
from phasewatch.data.reading.tables.lines import blocks_of_lines
from phasewatch.data.reading.tables.table import Chunk, NoTable, Table
from phasewatch.errors import InputError


def text_table(
    file: io.BufferedReader, source: str, name: str, options: ReadOptions, most_bytes: int, captions: bool
) -> Table:
    """The table's chunks can be taken once, while `file` is open."""
    blocks = blocks_of_lines(file, source, most_bytes)
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    if not first or first.isspace():
        raise NoTable(f"{source}: the file is empty")
    lines = list(islice(io.BytesIO(first), rows_to_inspect(options)))
    if b"\0" in lines[0] or first.count(b"\0", 0, 1024) > 100:
        raise InputError(
            f"{source}: it is not a table: not CSV, text, gzip, Parquet or Excel; "
            "text in UTF-16 needs its byte-order mark"
        )
    dialect = dialect_of(lines[: (options.header_row or TITLE_ROWS) + 20], options)
    records = list(dialect.records(dialect.delimited(b"".join(lines))))
    heading = find_heading([row for row, _ in records], options, source, captions)
    _, lines_above = records[heading.end - 1]
    body = chain([first[sum(map(len, lines[:lines_above])) :]], blocks)

    def chunks(numeric: Collection[int], decimal: str | None) -> Iterator[Chunk]:
        parser = _Parser(source, dialect, heading.header, numeric, decimal == ",")
        row = lines_above + 1
        for block in body:
            chunk = parser.parse(dialect.delimited(block), row)
            row += chunk.height
            yield chunk

    return Table(
        source,
        name,
        heading.header,
        heading.units,
        heading.head,
        chunks,
        form=f"text with {dialect.name}",
        separator=dialect.separator,
        title_rows=heading.title_rows,
    )


@dataclass
class _Parser:
    """Parses each block in the fastest way that reads all of it."""

    source: str
    dialect: Dialect
    header: list[str]
    numeric: Collection[int]
    decimal_comma: bool
    has_words: bool = False  # among its numbers; remembered, so that later blocks are not tried twice

    def parse(self, block: bytes, first_row: int) -> Chunk:
        chunk = self._regular(block, first_row) or self._irregular(block, first_row)
        # Cells past the header mean that the ones before them may have moved.
        for column in chunk.cells[extent(self.header) :]:
            if (filled := column.cast(pl.String).str.strip_chars() != "").any():
                raise self._too_wide(first_row + filled.arg_true()[0])
        return chunk

    def _regular(self, block: bytes, first_row: int) -> Chunk | None:
        typed = {str(n): pl.Float64 if n in self.numeric else pl.String for n in range(len(self.header))}
        # Beside decimal commas a point groups thousands, but polars would take it for a decimal point.
        has_points = self.decimal_comma and b"." in block
        if not self.has_words and not has_points:
            if (frame := self._frame(block, typed)) is not None:
                return Chunk(frame.get_columns(), {}, first_row)
            self.has_words = True
        if (text := self._frame(block, dict.fromkeys(typed, pl.String))) is None:
            return None
        chunk = Chunk(text.get_columns(), {}, first_row)
        if self.numeric:
            numbers = self._frame(block.replace(b".", b"_") if has_points else block, typed, lenient=True)
            if numbers is not None and numbers.height == text.height:
                chunk.numbers.update({n: numbers.to_series(n) for n in self.numeric})
        return chunk

    def _frame(self, block: bytes, schema: dict[str, Any], lenient: bool = False) -> pl.DataFrame | None:
        # Polars takes the width from the first line, so a short or doubtful one gets a header above it.
        separator, first = self.dialect.separator, block[: block.find(b"\n")]
        headed = b'"' in first or first.count(separator.encode()) != len(schema) - 1
        try:
            return pl.read_csv(
                separator.join(schema).encode() + b"\n" + block if headed else block,
                schema=schema,
                has_header=headed,
                separator=separator,
                decimal_comma=self.decimal_comma,
                ignore_errors=lenient,
            )
        except pl.exceptions.PolarsError:
            return None

    def _irregular(self, block: bytes, first_row: int) -> Chunk:
        """Slowly, for lines with stray quotes or with more separators than the first lines had."""
        rows, width, line = [], len(self.header), 0
        for row, next_line in self.dialect.records(block):
            if any(row[width:]):
                raise self._too_wide(first_row + line)
            if next_line > line + 1 and self._swallows_a_row(row):
                raise InputError(f"{self.source}, row {first_row + line}: a quote opens and is not closed")
            rows.append(padded(row, width))
            line = next_line
        frame = pl.DataFrame(rows, {str(n): pl.String for n in range(width)}, orient="row")
        return Chunk(frame.select(pl.all().replace("", None)).get_columns(), {}, first_row)

    def _swallows_a_row(self, row: list[str]) -> bool:
        return any(cell.count(self.dialect.separator) >= len(self.header) - 1 > 0 for cell in row)

    def _too_wide(self, row: int) -> InputError:
        return InputError(
            f"{self.source}, row {row}: there are more cells than the header's {extent(self.header)} names; "
            f"a cell that holds {self.dialect.separator!r} needs quotes, "
            "and --separator or --header-row may help"
        )
