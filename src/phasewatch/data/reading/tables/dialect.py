"""What separates the cells of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.heading import DATA, extent
from phasewatch.data.reading.vocabulary import has_role

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_MARK = re.compile(rb"[;\t|]|\D,|,\D|[.:]\d+,\d+[.,]")  # that cannot be a decimal comma
_SEVERAL = re.compile(r"[;\t|]|,(?![\d ])|,.*,|,\d*[.:]")  # cells, taken for one
SAMPLED_LINES = 12  # from the end, and as many from all over


class Dialect(NamedTuple):
    separator: str
    spaces: re.Pattern[bytes] | None = None  # set the columns apart, and are turned into the separator

    @property
    def name(self) -> str:
        return "spaces" if self.spaces else SEPARATORS.get(self.separator, repr(self.separator))

    def delimited(self, lines: bytes) -> bytes:
        if not self.spaces:
            return lines
        return self.spaces.sub(self.separator.encode(), re.sub(rb"(?m)^ +|^# (?! )", b"", lines))

    def records(self, delimited: Iterable[bytes]) -> Iterator[tuple[list[str], int]]:
        """Each row's cells, with the number of lines up to its end."""
        lines = (line.decode(errors="replace").replace("\r", "") for line in delimited)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        return ((list(map(str.strip, row)), reader.line_num) for row in reader)


_SPACED = (
    Dialect("\t", re.compile(rb"  +| (?!\d\d?:\d\d|[AP]M\b|[\[(])")),  # not within a timestamp or a name
    Dialect("\t", re.compile(rb"  +")),
    Dialect("\t", re.compile(rb"  +|(?<=\d) (?=\d)")),
)


def dialect_of(lines: list[bytes], options: ReadOptions) -> Dialect:
    """The one that cuts the data into whole numbers and times. A preamble has little say."""
    if options.separator not in (None, " "):
        return Dialect(options.separator)
    lines = [line for line in lines[max(0, (options.header_row or 0) - 1) :] if not line.isspace()]
    step = len(lines) // SAMPLED_LINES + 1
    sample = lines if options.plain_list else lines[:-SAMPLED_LINES:step] + lines[-SAMPLED_LINES:]
    text = b"".join(sample)
    marked = [Dialect(mark) for mark in SEPARATORS if mark.encode() in text and not options.separator]
    plainly_marked = 2 * sum(map(bool, map(_MARK.search, sample))) > len(sample) or options.plain_list
    spaced = _SPACED if b" " in text and not (marked and plainly_marked) else ()
    if len(dialects := [*marked, *spaced]) < 2:
        return dialects[0] if dialects else Dialect(",")

    def merit(dialect: Dialect) -> tuple[float, ...]:
        rows = [
            row for line in sample for row, _ in dialect.records([dialect.delimited(line.strip(b"\r\n "))])
        ]
        if not (rows := [row for row in rows if extent(row) > 1]):
            return ()
        agreeing = Counter(map(len, rows)).most_common(1)[0][1]
        if options.plain_list:
            return max(sum(map(has_role, row)) for row in rows), agreeing
        cleanly = sum(_clean_cells(row[:50]) for row in rows)
        return (cleanly / 2 if dialect.spaces else cleanly), agreeing

    best = max(dialects, key=merit)
    return max(_SPACED, key=lambda each: (_alike(each, lines[:300]), merit(each))) if best.spaces else best


def _alike(dialect: Dialect, lines: list[bytes]) -> int:
    """How many lines are as wide. Only the header shows whether single spaces lie within names."""
    widths = Counter(dialect.delimited(line.strip()).count(b"\t") for line in lines)
    return max((count for width, count in widths.items() if width), default=0)


def _clean_cells(row: list[str]) -> float:
    """The number of cells that are one number or time, times their share."""
    count = sum(bool(DATA.match(cell)) and not _SEVERAL.search(cell) for cell in row)
    return count**2 / max(1, sum(map(bool, row)))
