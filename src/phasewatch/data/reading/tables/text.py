"""Tables of delimited text."""

import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import polars as pl

from phasewatch.data.reading.options import NO_COLUMN, ReadOptions
from phasewatch.data.reading.tables.dialect import Dialect, dialect_of
from phasewatch.data.reading.tables.heading import has_row_names, padded
from phasewatch.data.reading.tables.lines import blocks_of_lines
from phasewatch.data.reading.tables.sections import Record, Section, as_tables, rows_to_inspect, sections_of
from phasewatch.data.reading.tables.table import Chunk, Misfit, NoTable, Origin, Table
from phasewatch.errors import InputError

PART_LINES = 100_000
ROW_NAME_LINES = 30
_QUOTED_BEFORE_PLAIN = re.compile(rb'"\d+".*[,;\t| ]-?\d[\d.,]*(?![^,;\s|])')  # unlike a file that quotes all


class TextFile:
    """The chunks of its tables can be taken once, while `file` is open."""

    def __init__(self, file: io.BufferedReader, source: str, origin: Origin, most_bytes: int) -> None:
        self._source, self._origin = source, origin
        self._blocks = blocks_of_lines(file, source, most_bytes)
        self._taken: list[bytes] = []

    def tables(self, options: ReadOptions) -> list[Table]:
        self._taken += islice(self._blocks, 0 if self._taken else 2)
        first = b"".join(self._taken[:1])
        if not first or first.isspace():
            raise NoTable(f"{self._source}: the file is empty")
        lines = list(islice(io.BytesIO(first), rows_to_inspect(options)))
        if b"\0" in lines[0] or first.count(b"\0", 0, 1024) > 100:
            raise InputError(
                f"{self._source}: it is not a table: not CSV, text, gzip, Parquet or Excel; "
                "text in UTF-16 needs its byte-order mark"
            )
        small = len(self._taken) == 1
        complete = small and sum(map(len, lines)) == len(first)
        # With no time to go missing, a second header would pass for a row of bad readings.
        hasty = not options.several_tables and not (small and options.time == NO_COLUMN)
        if hasty and (tables := self._tables(lines, options, complete, small)):
            return tables
        self._taken += self._blocks
        return self._tables(
            [line for block in self._taken for line in io.BytesIO(block)], options, True, small
        )

    def _tables(self, lines: list[bytes], options: ReadOptions, complete: bool, small: bool) -> list[Table]:
        dialect = dialect_of(lines, options)
        sections = sections_of(_records(lines, dialect, options), options, self._source, complete)

        def blocks(section: Section) -> Iterator[bytes]:
            if complete:
                stop = section.stop or len(lines)
                for start in range(section.start, stop, PART_LINES):
                    yield b"".join(lines[start : min(stop, start + PART_LINES)])
            else:
                yield self._taken.pop(0)[sum(map(len, lines[: section.start])) :]
                while self._taken:
                    yield self._taken.pop(0)
                yield from self._blocks

        def chunks(
            section: Section, source: str, numeric: Collection[int], decimal: str | None
        ) -> Iterator[Chunk]:
            parser = _Parser(source, dialect, section, numeric, decimal == ",")
            row = section.start + 1
            for block in blocks(section):
                chunk = parser.parse(dialect.delimited(block), row)
                row += chunk.height
                yield chunk

        seen = "all" if complete else "the top" if small else "a little"
        return as_tables(
            sections, self._source, self._origin, chunks, f"text with {dialect.name}", seen, dialect.separator
        )


def _records(lines: list[bytes], dialect: Dialect, options: ReadOptions) -> Iterator[Record]:
    """With an empty cell above R's row names."""
    records = dialect.records(map(dialect.delimited, lines))
    top = list(islice(records, ROW_NAME_LINES))
    quoted = all(_QUOTED_BEFORE_PLAIN.match(line) for line in lines[1:ROW_NAME_LINES] if line.strip())
    if top[0][0] and has_row_names([row for row, _ in top if row], quoted, options):
        top[0][0].insert(0, "")
    return chain(top, records)


@dataclass
class _Parser:
    """Parses each block in the fastest way that reads all of it."""

    source: str
    dialect: Dialect
    section: Section
    numeric: Collection[int]
    decimal_comma: bool
    has_words: bool = False  # among its numbers; remembered, so that later blocks are not tried twice

    def parse(self, block: bytes, first_row: int) -> Chunk:
        chunk = self._regular(block, first_row) or self._irregular(block, first_row)
        # Cells past the header mean that the ones before them may have moved.
        for column in (chunk.cells[n] for n in self.section.spare):
            if (filled := column.cast(pl.String).str.strip_chars() != "").any():
                raise self._too_wide(first_row + filled.arg_true()[0])
        return chunk

    def _regular(self, block: bytes, first_row: int) -> Chunk | None:
        typed = {
            str(n): pl.Float64 if n in self.numeric else pl.String for n in range(len(self.section.header))
        }
        # Beside decimal commas a point groups thousands, but polars would take it for a decimal point.
        points = block.count(b".") if self.decimal_comma else 0
        if not self.has_words:
            frame = self._frame(block, typed)
            if frame is not None and (not points or points == _points_in_text(frame)):
                return Chunk(frame.get_columns(), {}, first_row)
            self.has_words = True
        if (text := self._frame(block, dict.fromkeys(typed, pl.String))) is None:
            return None
        chunk = Chunk(text.get_columns(), {}, first_row)
        if self.numeric:
            numbers = self._frame(block.replace(b".", b"_") if points else block, typed, lenient=True)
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
        rows, width, line = [], len(self.section.header), 0
        for row, next_line in self.dialect.records(io.BytesIO(block)):
            if any(row[width:]):
                raise self._too_wide(first_row + line)
            if next_line > line + 1 and self._swallows_a_row(row):
                raise InputError(f"{self.source}, row {first_row + line}: a quote opens and is not closed")
            rows.append(padded(row, width))
            line = next_line
        frame = pl.DataFrame(rows, {str(n): pl.String for n in range(width)}, orient="row")
        return Chunk(frame.select(pl.all().replace("", None)).get_columns(), {}, first_row)

    def _swallows_a_row(self, row: list[str]) -> bool:
        return any(cell.count(self.dialect.separator) >= len(self.section.header) - 1 > 0 for cell in row)

    def _too_wide(self, row: int) -> InputError:
        return Misfit(
            f"{self.source}, row {row}: there are more cells than the header has names; "
            f"name every column, and put quotes around a cell that holds {self.dialect.separator!r}"
        )


def _points_in_text(frame: pl.DataFrame) -> int:
    """As dates have them."""
    texts = (column for column in frame if column.dtype == pl.String)
    return sum(int(column.str.count_matches(".", literal=True).sum()) for column in texts)
