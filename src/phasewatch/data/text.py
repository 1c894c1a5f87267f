"""Delimited text, plain or gzipped, read in blocks so that no file is ever in memory twice."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import polars as pl

from phasewatch.data import limits
from phasewatch.data.options import ReadOptions
from phasewatch.data.table import (
    HEAD_ROWS,
    TITLE_ROWS,
    Chunk,
    NoTable,
    Table,
    best_header,
    extent,
    find_heading,
)
from phasewatch.errors import InputError

BLOCK_BYTES = 16 * 2**20
ENCODINGS = ("utf_8", "utf_16", "cp1252")  # the last would accept almost any bytes
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# Columns set apart by spaces become tabbed. A single space before a time of day joins it to its date.
_SPACES = re.compile(rb"  +| (?!\d\d?:\d\d|[AP]M\b|[\[(])"), re.compile(rb"  +")


def text_table(
    file: io.BufferedReader, source: str, name: str, options: ReadOptions, most: int, units: bool
) -> Table:
    """The table's chunks can be taken once, while `file` is open."""
    blocks = _whole_lines(_as_utf8(_unpacked(file, source, most), source), source)
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    if b"\0" in first[:1024]:
        raise InputError(f"{source}: it is not a table: not CSV, text, gzip, Parquet or Excel")
    if not first.strip():
        raise NoTable(f"{source}: the file is empty")
    count = (options.header_row or TITLE_ROWS) + HEAD_ROWS
    lines = list(islice(io.BytesIO(first), count))
    separator, spaces = _separator(lines[: count - HEAD_ROWS + 20], options)
    records = list(_records(_tabbed(b"".join(lines), spaces), separator))
    rows = [row for row, _ in records]
    heading = find_heading(rows, options, source, units)
    taken = records[heading.end - 1][1]
    body = chain([first[sum(map(len, lines[:taken])) :]], blocks)
    parser = _Parser(source, separator, heading.header)

    def chunks(numeric: Collection[int], decimal: str | None) -> Iterator[Chunk]:
        row = taken + 1
        for block in body:
            yield (chunk := parser.parse(_tabbed(block, spaces), numeric, decimal == ",", row))
            row += len(chunk.cells[0])

    form = f"text with {'spaces' if spaces else SEPARATORS.get(separator, repr(separator))}"
    titles = sum(map(any, rows[: heading.row]))
    return Table(
        source, name, heading.header, heading.units, heading.head(rows), chunks, form, separator, titles
    )


@dataclass
class _Parser:
    source: str
    separator: str
    header: list[str]
    has_words: bool = False  # among its numbers; remembered, so that later blocks are not tried twice

    def parse(self, block: bytes, numeric: Collection[int], decimal_comma: bool, row: int) -> Chunk:
        columns = range(len(self.header))
        typed = {str(n): pl.Float64 if n in numeric else pl.String for n in columns}
        # Polars takes the width from the first line, so a short or doubtful one gets a header above it.
        first = block[: block.find(b"\n")]
        headed = b'"' in first or first.count(self.separator.encode()) != len(typed) - 1
        lines = self.separator.join(typed).encode() + b"\n" + block if headed else block
        # Beside decimal commas a point groups thousands, but polars would take it for a decimal point.
        pointless = lines.replace(b".", b"_") if decimal_comma and b"." in lines else lines
        dialect = {"separator": self.separator, "decimal_comma": decimal_comma, "has_header": headed}
        if not self.has_words and pointless is lines:
            if (frame := _parsed(lines, schema=typed, **dialect)) is not None:
                return self._checked(Chunk(frame.get_columns(), {}, row))
            self.has_words = True
        text = _parsed(lines, schema=dict.fromkeys(typed, pl.String), **dialect)
        if text is None:
            return self._checked(Chunk(self._irregular(block, row), {}, row))
        numbers = _parsed(pointless, schema=typed, ignore_errors=True, **dialect) if numeric else None
        found = (
            {} if numbers is None or numbers.height != text.height else {n: numbers[:, n] for n in numeric}
        )
        return self._checked(Chunk(text.get_columns(), found, row))

    def _irregular(self, block: bytes, first_row: int) -> list[pl.Series]:
        """Slowly, for lines with stray quotes or with more separators than the first lines had."""
        rows, width, line = [], len(self.header), 0
        for row, next_line in _records(block, self.separator):
            if any(row[width:]):
                raise self._too_wide(first_row + line)
            if next_line > line + 1 and max(cell.count(self.separator) for cell in row) >= width - 1 > 0:
                raise InputError(f"{self.source}, row {first_row + line}: a quote opens and is not closed")
            rows.append((row + [""] * width)[:width])
            line = next_line
        frame = pl.DataFrame(rows, {str(n): pl.String for n in range(width)}, orient="row")
        return frame.select(pl.all().replace("", None)).get_columns()

    def _checked(self, chunk: Chunk) -> Chunk:
        """Cells past the header mean that the ones before them may have moved."""
        for column in chunk.cells[extent(self.header) :]:
            if (filled := column.cast(pl.String).str.strip_chars() != "").any():
                raise self._too_wide(chunk.first_row + filled.arg_true()[0])
        return chunk

    def _too_wide(self, row: int) -> InputError:
        return InputError(
            f"{self.source}, row {row}: there are more cells than the header's {extent(self.header)} names; "
            f"a cell that holds {self.separator!r} needs quotes, and --separator or --header-row may help"
        )


def _parsed(lines: bytes, **how: object) -> pl.DataFrame | None:
    try:
        return pl.read_csv(lines, **how)  # type: ignore[arg-type]
    except pl.exceptions.PolarsError:
        return None


def _records(lines: bytes, separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, with the number of lines up to its end."""
    text = io.StringIO(lines.decode(errors="replace").replace("\r", ""), newline="\n")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=separator != " ")
    return (([cell.strip() for cell in row], reader.line_num) for row in reader)


def _separator(lines: list[bytes], options: ReadOptions) -> tuple[str, re.Pattern[bytes] | None]:
    """The separator that gives the best header, and rows as wide as it."""
    head = b"".join(lines)

    def merit(way: tuple[str, re.Pattern[bytes] | None]) -> tuple[int, ...]:
        rows = [row for row, _ in _records(_tabbed(head, way[1]), way[0]) if any(row)]
        if not rows:
            return ()
        likeness, header = best_header(rows, options)
        alike = sum(len(row) == len(rows[header]) for row in rows[header:]) / len(rows[header:])
        return (*likeness[:3], alike > 0.8, extent(rows[header]))

    if options.separator not in (None, " "):
        return options.separator, None
    marks = [(mark, None) for mark in SEPARATORS if mark.encode() in head and not options.separator]
    best = max(marks, key=merit, default=None) if len(marks) != 1 else marks[0]
    if best and (best[0] == "\t" or best[0].encode() in lines[0] or all(merit(best)[:3])):
        return best
    return max([*marks, *(("\t", spaces) for spaces in _SPACES)], key=merit)


def _tabbed(block: bytes, spaces: re.Pattern[bytes] | None) -> bytes:
    return spaces.sub(b"\t", re.sub(rb"(?m)^ +", b"", block)) if spaces else block


def _unpacked(file: io.BufferedReader, source: str, most: int) -> Iterator[bytes]:
    packed = file.peek(2)[:2] == b"\x1f\x8b"
    stream = gzip.GzipFile(fileobj=file) if packed else file
    size = 0
    while block := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
        size += len(block)
        limits.require_within(size, most, "bytes", source)
        if packed and size > 2**26 and file.seekable():
            limits.require_within(
                size / file.tell(), limits.EXPANSION, "bytes from each compressed byte", source
            )
        yield block


def _as_utf8(blocks: Iterator[bytes], source: str) -> Iterator[bytes]:
    """The first block that is not plain ASCII settles the encoding."""
    decoder, wide = None, False
    for block in blocks:
        if block.isascii() and not wide:
            yield block
            continue
        if decoder is None:
            encoding = _encoding(block, source)
            decoder, wide = codecs.getincrementaldecoder(encoding)("replace"), encoding == "utf_16"
        yield decoder.decode(block).encode()


def _encoding(block: bytes, source: str) -> str:
    from charset_normalizer import from_bytes

    cut = len(block) >= BLOCK_BYTES
    end = len(block) // 2 * 2 if cut else len(block)
    while cut and end > 2 and block[end - 1] > 127:  # not within a character
        end -= 2
    matches = from_bytes(block[:end], cp_isolation=list(ENCODINGS), threshold=100)
    if not matches:
        raise InputError(f"{source}: it is not Parquet, Excel, or text in UTF-8, UTF-16 or Windows-1252")
    return min((match.encoding for match in matches), key=ENCODINGS.index)


def _whole_lines(blocks: Iterator[bytes], source: str) -> Iterator[bytes]:
    """Blocks that end where a row ends."""
    block = next(blocks, b"")
    old_mac = b"\n" not in block[:-1] and b"\r" in block
    for following in chain(blocks, [b""]):
        block = block.replace(b"\r", b"\n") if old_mac else block
        end = block.rfind(b"\n") + 1 if following else len(block)
        if following and b'"' in block and block.count(b'"', 0, end) % 2:  # within a cell of several lines?
            opening = block.rfind(b'"', 0, end)
            end = block.rfind(b"\n", 0, opening) + 1 if end - opening < 4096 else end
        limits.require_within(len(block) - block.rfind(b"\n"), limits.LINE_BYTES, "bytes in one line", source)
        if end:
            yield block[:end]
        block = block[end:] + following if end < len(block) else following
