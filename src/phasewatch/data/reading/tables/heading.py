"""Which of the rows above a table's data name its columns, and which give their units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.table import plain_name
from phasewatch.data.reading.vocabulary import has_role, is_sure, looks_like_unit, names_time

Rows = Sequence[list[str]]

HEADER_ROWS = 25  # of names, descriptions, settings and units, one above the other
_TIMES = (
    r"\d{1,4}([-/.] ?)\d\d?\1\d{2,4}(?!\d)",  # 14.05.2011
    r"-?\d.{0,30}:\d\d",  # whatever begins with a digit and has a time of day
    r"\d\d?[-/ ][^\W\d]{3,10}\.?[-/ ]((19|20)?\d\d)( \d|$)",  # 14-May-11
    r"[^\W\d]{2,10}[.,]? (?=.*\d{4}).*(\d:\d\d|\d, \d)",  # Sat May 14 00:00:00 2011
)
_NUMBER = r"[-+\u2212]? ?(?:[\d.,]|[ '](?=\d\d\d))*\d\.?(?:[eE][-+]?\d+)?(?: ?[°%]\w?| [A-Za-zµ/]{1,4})?\"?$"
TIME = re.compile(rf"['=\"]*(?:{'|'.join(_TIMES)})")
DATA = re.compile(rf"['=\"]*(?:{'|'.join([_NUMBER, *_TIMES])})")


class Heading(NamedTuple):
    header: list[str]  # empty if there is none
    units: list[str]
    top: int  # the header's row


@dataclass
class Stack:
    """The rows above a table's data, which has numbers or times in `columns` and surely in the `anchor`."""

    rows: Rows
    columns: list[int]
    anchor: int
    options: ReadOptions

    def heading(self, top: int | None = None) -> Heading:
        """`top` is the header's row, if it is known."""
        candidates = self._candidates()
        if top is None and not candidates:
            return Heading([], [], len(self.rows))
        if top is None:
            top = max(candidates, key=self._merit) if candidates[1:] else candidates[0]
        header, top, last = self._in_two_rows(top) or (self.rows[top], top, top)
        header = padded(header, max(len(header), self.columns[-1] + 1))
        below = [row for row in self.rows[last + 1 :] if row]
        times = [name for row in below if names_time(name := cell(row, self.anchor), self.options)]
        header[self.anchor] = header[self.anchor] or "".join(times[:1])
        if (unnamed := [n for n in self.columns if not header[n]]) and self.columns[-1] in unnamed:
            for row in (self.rows[n] for n in candidates if n < top and not self._is_units(n)):
                if len({cell(row, n) for n in unnamed} - {""}) == len(unnamed) and not cell(row, self.anchor):
                    header = [name or cell(row, n) for n, name in enumerate(header)]
                    below += [self.rows[n] for n in candidates if self._is_units(n)]
        units = max(below, key=lambda row: sum(map(_is_unit, row)), default=[])
        if not any(map(_is_unit, units)) and any(len(each) > 8 or has_role(each) for each in units):
            units = []
        return Heading([plain_name(each) for each in header], list(units), top)

    def _cells(self, n: int) -> list[str]:
        return [cell(self.rows[n], column) for column in self.columns]

    def _candidates(self) -> list[int]:
        """The broad rows nearest the data, up to an empty one that has names below it."""
        found: list[int] = []
        for n, row in reversed(list(enumerate(self.rows))):
            has_names = not row and any(self._merit(each)[:3] > (True, True, 0.5) for each in found)
            if has_names or len(found) >= HEADER_ROWS:
                break
            if is_broad(row, self.columns) and not any(map(TIME.match, row)):
                found.append(n)
        worded = [n for n, row in enumerate(self.rows[-3:], max(0, len(self.rows) - 3)) if extent(row) > 1]
        return found or [n for n in worded if any(map(_is_known, filter(None, self._cells(n))))][-1:]

    def _is_units(self, n: int) -> bool:
        filled = [each for each in self._cells(n) if each and not names_time(each, self.options)]
        units = list(filter(_is_unit, filled))
        if names_time(cell(self.rows[n], self.anchor), self.options):  # then A, pH and rpm may be names
            return 2 * len(units) > len(filled) and any(each[3:] or not each.isalpha() for each in units)
        return 0 < len(filled) <= 2 * len(units)

    def _merit(self, n: int) -> tuple[float, ...]:
        """Earlier items count for more."""
        filled, corner = list(filter(None, self._cells(n))), cell(self.rows[n], self.anchor)
        times = sum(names_time(each, self.options) for each in filled)
        wordy, distinct = times == 1 or not any(map(DATA.match, filled)), len(set(filled)) / len(filled)
        known = sum(each.lower() in self.options.named_columns for each in self.rows[n])
        known += has_role(corner, ("date", "tag")) or any(has_role(each, ("time",)) for each in filled)
        timed, tags = names_time(corner, self.options), len(filled) - bool(corner)
        place = -n if known or not corner else n  # descriptions lie below the names, and settings above
        return wordy, not self._is_units(n), distinct, timed, known, tags, place

    def _in_two_rows(self, top: int) -> tuple[list[str], int, int] | None:
        """The names with their first and last row, if only a neighbouring row tells them all apart."""
        names = [
            name for n, name in zip(self.columns, self._cells(top), strict=True) if name or n != self.anchor
        ]
        for upper in (top, top - 1) if len(set(names) - {""}) < len(names) else ():
            lower = self._cells(upper + 1) if 0 <= upper < len(self.rows) - 1 else []
            if (
                any(lower)
                and all(lower[1:])
                and not any(map(DATA.match, lower))
                and not self._is_units(upper + 1)
            ):
                joined = _joined(self.rows[upper], self.rows[upper + 1], self.anchor)
                if len({cell(joined, n) for n in self.columns}) == len(self.columns):
                    return joined, upper, upper + 1
        return None


def header_by_names(rows: Rows) -> int:
    """In a table that may be all words: the row with the most names that we know, or else the first."""
    usual = Counter(extent(row) for row in reversed(rows) if row).most_common(1)[0][0]

    def merit(n: int) -> tuple[bool, bool, int, bool]:
        filled = list(filter(None, rows[n]))
        words = [each for each in filled if not DATA.match(each)]
        known = sum(map(_is_known, words))
        wordy = len(filled) > 1 and (known > 0 or 2 * len(words) >= len(filled))
        return wordy, 2 * len(filled) > usual or known > 1, known, extent(rows[n]) >= usual

    return max((n for n, row in enumerate(rows) if row), key=merit)


def has_row_names(rows: Rows, quoted: bool, options: ReadOptions) -> bool:
    """Whether each row begins with its number, for which the header has no cell, as R's `write.table` has it.

    The spare cell could as well be the last. So the numbers must be `quoted` as R quotes them, or the
    header must show that its names belong one column further on.
    """
    header, *body = rows
    numbers = {row[0] for row in body if len(row) == len(header) + 1 and row[-1] and row[0].isdigit()}
    if not 1 < len(body) == len(numbers) or not all(header) or any(map(DATA.match, header[:1])):
        return False
    moved = (
        names_time(name, options) and TIME.match(body[0][n + 1]) and not TIME.match(body[0][n])
        for n, name in enumerate(header)
    )
    return quoted or is_sure(header[0], "batch") or any(moved)


def is_broad(row: list[str], columns: list[int]) -> bool:
    """Whether it has a cell above half of the columns, as a title has not."""
    filled = sum(bool(cell(row, column)) for column in columns)
    return 2 * filled >= len(columns) and (extent(row) > 1 or columns == [0])


def cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def extent(row: Sequence[str]) -> int:
    """A row's width without its trailing empty cells."""
    width = len(row)
    while width and not row[width - 1]:
        width -= 1
    return width


def padded(row: list[str], width: int) -> list[str]:
    return (row + [""] * width)[:width]


def _is_known(name: str) -> bool:
    """`Batch` is a column's name, but `Batch 7` is a cell."""
    return not name[-1].isdigit() and has_role(plain_name(name))


def _is_unit(text: str) -> bool:
    return looks_like_unit(text) or bool(re.fullmatch(r"[\[(].*[\])]", text))


def _joined(upper: list[str], lower: list[str], anchor: int) -> list[str]:
    """A merged cell of the upper row stands over the empty ones after it."""
    width = max(extent(upper), extent(lower))
    spread = accumulate(padded(upper, width), lambda last, name: str(name or last))
    names = [
        f"{a} {b}".strip() if b else cell(upper, n)
        for n, (a, b) in enumerate(zip(spread, padded(lower, width), strict=True))
    ]
    for n, name in enumerate(lower[: anchor + 1]):
        if name and lower.count(name) == 1 and has_role(name):
            names[n] = name
    return names
