"""What separates the cells of a text file."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.heading import best_header, extent

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


class Dialect(NamedTuple):
    separator: str
    spaces: re.Pattern[bytes] | None = None  # set the columns apart, and are turned into the separator

    @property
    def name(self) -> str:
        return "spaces" if self.spaces else SEPARATORS.get(self.separator, repr(self.separator))

    def delimited(self, lines: bytes) -> bytes:
        if not self.spaces:
            return lines
        return self.spaces.sub(self.separator.encode(), re.sub(rb"(?m)^ +", b"", lines))

    def records(self, delimited: bytes) -> Iterator[tuple[list[str], int]]:
        """Each row's cells, with the number of lines up to its end."""
        text = io.StringIO(delimited.decode(errors="replace").replace("\r", ""), newline="\n")
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
        return (([cell.strip() for cell in row], reader.line_num) for row in reader)


class _Merit(NamedTuple):
    """Of the header that a dialect gives. Earlier fields count for more."""

    wordy: bool = False
    broad: bool = False
    known_names: int = 0
    rows_agree: bool = False
    width: int = 0

    @property
    def convincing(self) -> bool:
        return self.wordy and self.broad and self.known_names > 0


_SPACED = (
    Dialect("\t", re.compile(rb"  +| (?!\d\d?:\d\d|[AP]M\b|[\[(])")),  # not within a timestamp or a name
    Dialect("\t", re.compile(rb"  +")),
)


def dialect_of(lines: list[bytes], options: ReadOptions) -> Dialect:
    """The one that gives the best header, and rows as wide as it."""
    if options.separator not in (None, " "):
        return Dialect(options.separator)
    head = b"".join(lines)

    def merit(dialect: Dialect) -> _Merit:
        rows = [row for row, _ in dialect.records(dialect.delimited(head)) if any(row)]
        if not rows:
            return _Merit()
        likeness, top = best_header(rows, options)
        agreeing = sum(len(row) == len(rows[top]) for row in rows[top:]) / len(rows[top:])
        return _Merit(likeness.wordy, likeness.broad, likeness.known_names, agreeing > 0.8, extent(rows[top]))

    marked = [Dialect(mark) for mark in SEPARATORS if mark.encode() in head and not options.separator]
    if marked:
        best = marked[0] if len(marked) == 1 else max(marked, key=merit)
        if best.separator == "\t" or best.separator.encode() in lines[0] or merit(best).convincing:
            return best
    return max([*marked, *_SPACED], key=merit)
