"""Where the header is, among title lines above and units or descriptions below."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from phasewatch.data.reading import limits
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.table import HEAD_ROWS, NoTable, plain_name
from phasewatch.data.reading.vocabulary import has_role, looks_like_unit
from phasewatch.errors import InputError

Rows = Sequence[Sequence[str]]

TITLE_ROWS = 100
CAPTION_ROWS = 4
# A number, a date or a time of day.
_DATA = re.compile(
    r"[-+]?[\d.,]*\d([eE][-+]?\d+)?$|\d+[-/.: ](\d+|[A-Za-z]{3})[-/.: ]\d|\d+:\d\d|\w+ \d+, \d"
)


class Heading(NamedTuple):
    header: list[str]
    units: list[str]
    head: list[list[str]]
    title_rows: int  # that are not empty
    end: int  # the first row of data


class Likeness(NamedTuple):
    """How much a row is like a header. Earlier fields count for more."""

    wordy: bool = False
    broad: bool = False
    known_names: int = 0
    full_width: bool = False


def rows_to_inspect(options: ReadOptions) -> int:
    return (options.header_row or TITLE_ROWS) + HEAD_ROWS


def find_heading(rows: Rows, options: ReadOptions, source: str, captions: bool) -> Heading:
    """`captions` says whether rows of words below the header give units and descriptions, or are data."""
    rows = [row if any(row) else [] for row in rows]
    if not any(rows):
        raise NoTable(f"{source}: it is empty")
    top = options.header_row - 1 if options.header_row else best_header(rows, options)[1]
    if top >= len(rows) or not rows[top]:
        raise InputError(f"{source}: --header-row is {top + 1}, but no header is there")
    header = [plain_name(cell) for cell in rows[top]]
    limits.require_within(extent(header), limits.COLUMNS, "columns", source)
    end = _first_data_row(rows, top, header, CAPTION_ROWS if captions else 0)
    if end is None:
        raise NoTable(f"{source}: there are no rows of data below the header")
    body = rows[end : end + HEAD_ROWS]
    width = max(extent(header), *map(len, body))
    head = [[row[n] for row in body if n < len(row) and row[n]] for n in range(width)]
    units = max(rows[top + 1 : end], key=lambda cells: sum(map(looks_like_unit, cells)), default=[])
    return Heading(
        _over_values(padded(header, width), head), list(units), head, sum(map(any, rows[:top])), end
    )


def best_header(rows: Rows, options: ReadOptions) -> tuple[Likeness, int]:
    """The row most like a header: of words, as wide as the data, with names that we know."""
    usual = Counter(extent(row) for row in reversed(rows[-HEAD_ROWS:]) if any(row)).most_common(1)[0][0]
    named = options.named_columns
    best: tuple[Likeness, int] | None = None
    data_rows = 0
    for n, row in enumerate(rows[:TITLE_ROWS]):
        if not (filled := [cell for cell in row if cell]):
            continue
        words = [cell for cell in filled if not _DATA.match(cell)]
        known = sum(cell.lower() in named or _is_known(cell) for cell in words)
        likeness = Likeness(
            wordy=len(filled) > 1 and (known > 0 or 2 * len(words) > len(filled)),
            broad=2 * len(filled) > usual or known > 1,
            known_names=known,
            full_width=extent(row) >= usual,
        )
        if best is None or likeness > best[0]:
            best, data_rows = (likeness, n), 0
        data_rows += extent(row) == usual and len(words) < len(filled)
        if data_rows > 10 and all(best[0]):
            break
    return best or (Likeness(), 0)


def extent(row: Sequence[str]) -> int:
    """A row's width without its trailing empty cells."""
    width = len(row)
    while width and not row[width - 1]:
        width -= 1
    return width


def padded(row: list[str], width: int) -> list[str]:
    return (row + [""] * width)[:width]


def _is_known(cell: str) -> bool:
    """`Batch` is a column's name, but `Batch 7` is a cell."""
    return not cell[-1].isdigit() and has_role(plain_name(cell))


def _first_data_row(rows: Rows, top: int, header: list[str], most_captions: int) -> int | None:
    times = [n for n, name in enumerate(header) if has_role(name, ("time", "date", "start", "counter"))]
    for n in range(top + 1, len(rows)):
        if rows[n] and (n > top + most_captions or not _is_caption(rows[n], times)):
            return n
    return None


def _is_caption(row: Sequence[str], times: list[int]) -> bool:
    data = [cell for cell in row if _DATA.match(cell)]
    if not times:
        return not data
    timed = any(re.search(r"\d", row[n]) for n in times if n < len(row))
    return not timed and all(cell == "1" for cell in data)  # 1 is the unit of a ratio


def _over_values(header: list[str], head: list[list[str]]) -> list[str]:
    """PI DataLink names a tag above its times, and leaves the column of its values unnamed."""
    in_pairs = len(header) >= 4 and len(header) % 2 == 0 and all(header[::2]) and not any(header[1::2])
    if in_pairs and all(any(":" in cell and _DATA.match(cell) for cell in times) for times in head[::2]):
        return ["", *header[:-1]]
    return header
