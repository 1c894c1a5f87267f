"""The kinds of time that a column may hold, and how each is read."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl

from phasewatch.arrays import Floats
from phasewatch.data.reading.parsing.numbers import NUMBER, as_numbers
from phasewatch.data.reading.parsing.stamps import (
    DAY,
    HOUR,
    Times,
    as_stamps,
    either_order,
    format_of,
    in_format,
    respelled,
)
from phasewatch.data.reading.tables.table import Chunk, Table
from phasewatch.data.reading.vocabulary import time_unit

# A serial is Excel's count of days. A clock is a time of day or a duration, and minutes are one as mm:ss.
Kind = Literal["number", "serial", "clock", "minutes", "stamp", "empty"]
NUMERIC = ("number", "serial")
DATED = ("stamp", "serial")

_DIGIT, _AS_ZEROS = re.compile(r"\d"), str.maketrans("123456789", "0" * 9)
_SERIAL_1970 = 25569
_SERIAL = re.compile(r"[3-6]\d{4}([.,]\d+)?")  # from 1982 to 2091
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?P<clock>\d{6})?")
_SIMPLE_NUMBER = re.compile(r"\d+|\d{1,7}[.,]\d+|\d+([.,]\d+)? ?(ms|s|sec|min|h)")
_CLOCK = (
    r"^(?P<sign>-)?(?:1899-12-3\d |1900-01-(?P<day>\d\d) |(?P<days>\d+)(?: days?,? |d |\.))?"
    r"(?P<h>\d+):(?P<m>(?:[0-5]?\d|60)(?:[.,]\d+)?)(?::(?P<s>(?:[0-5]?\d|60)(?:[.,]\d+)?))?\s*(?P<half>[AaPp])?(?:\.?[Mm]\.?)?$"
)


def kind_of(head: Sequence[str], dated: bool = False) -> Kind | None:
    """What most of a column's first cells are. `dated` says that its name promises dates."""
    cells = head[:25]
    kind = _commonest_kind([cell for cell in cells if _DIGIT.search(cell)])
    if kind != "number":
        return kind
    if all(map(_SERIAL.fullmatch, cells)):
        return "serial" if dated or any(len(cell) > 12 for cell in cells) else "number"
    compact = _COMPACT.fullmatch(cells[0])
    return "stamp" if compact and (dated or compact["clock"]) else "number"


def clock_kind(head: Sequence[str], name: str, unit: str | None) -> Kind | None:
    """Whether times such as 09:30 begin with hours or minutes, if the cells, their `name` or a `unit` say."""
    short = [cell for cell in head if re.fullmatch(r"-?\d+:\d+([.,]\d+)?", cell)]
    if 2 * len(short) < len(head) and short[:1] != head[:1]:
        return "clock"
    if pattern := re.search(r"(?i)\b(?:(h+|hrs?)|(m+|min))\W[ms]+(in|ec)?\b", name):
        unit = unit or ("h" if pattern[1] else "s")
    if unit := unit or time_unit(name, ""):
        return "clock" if unit in ("h", "d") else "minutes"
    longer = any(a.startswith("59:") and a in short and b.count(":") == 2 for a, b in pairwise(head))
    return "minutes" if longer or any(re.search("[.,]", cell) for cell in short) else None


def parsed_times(cells: pl.Series, kind: Kind, day_first: bool | None, form: str | None = None) -> Times:
    """Of the kinds that are not numbers."""
    if form and kind != "minutes" and cells.dtype == pl.String:
        return in_format(cells, form)
    if kind in ("clock", "minutes"):
        return Times(either_order(_clock_seconds(cells, kind == "minutes")))
    return as_stamps(cells, day_first)


def as_times(
    table: Table,
    chunk: Chunk,
    column: int,
    kind: Kind,
    decimal: str | None,
    day_first: bool | None,
    form: str | None = None,
) -> Times:
    if kind == "empty":  # in the first rows
        kind = kind_of(chunk.cells[column].drop_nulls().head(25).cast(pl.String).to_list()) or "number"
    if kind not in NUMERIC:
        return parsed_times(chunk.cells[column], kind, day_first, form)
    numbers = as_numbers(table, chunk, [column], decimal).values[:, 0]
    if kind == "serial":
        days = np.where(np.abs(numbers) < 1e5, numbers, np.nan) - _SERIAL_1970
        numbers = np.round(days * DAY, 3)
    return Times(either_order(numbers))


def _commonest_kind(cells: list[str]) -> Kind | None:
    """Cells that differ only in their digits are of one kind, so one of them is looked at."""
    shapes = [cell.translate(_AS_ZEROS) for cell in cells]
    examples = dict(zip(shapes, cells, strict=True))
    kinds: Counter[Kind | None] = Counter()
    for shape, count in Counter(shapes).items():
        kinds[_kind(examples[shape])] += count
    return kinds.most_common(1)[0][0] if kinds else None


def _kind(cell: str) -> Kind | None:
    if _SIMPLE_NUMBER.fullmatch(cell):
        return "number"
    if re.match(_CLOCK, cell):
        return "clock"
    if format_of(cell):
        return "stamp"
    if NUMBER.fullmatch(cell.strip("'=\"")):
        return "number"
    return "stamp" if format_of(respelled(pl.Series([cell]))[0]) else None


def _clock_seconds(cells: pl.Series, minutes_first: bool) -> Floats:
    parts = cells.cast(pl.String).str.strip_chars().str.extract_groups(_CLOCK).struct.unnest()
    day, days, hour, minute, second = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64) for name in ("day", "days", "h", "m", "s")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half == "a").then(hour % 12).when(half == "p").then(hour % 12 + 12).otherwise(hour)
    seconds = pl.coalesce(day, days, 0) * DAY + hour * HOUR + minute * 60 + second.fill_null(0)
    if minutes_first:
        seconds = pl.when(second.is_null()).then(seconds / 60).otherwise(seconds)
    seconds = pl.when(pl.col("sign").is_null()).then(seconds).otherwise(-seconds).round(6)
    return parts.select(seconds).to_series().to_numpy()
