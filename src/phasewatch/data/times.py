"""Cells as times."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Floats
from phasewatch.data.numbers import NUMBER, as_numbers
from phasewatch.data.table import Chunk, Table

Kind = Literal["number", "serial", "clock", "stamp"]  # a serial is Excel's count of days
Orders = dict[
    bool, Floats
]  # seconds, by whether the day is taken to come first; an impossible order is absent

DAY = 86400.0
_SERIAL_1970 = 25569
_CLOCK = (
    r"^(?:1899-12-3\d |1900-01-(?P<day>\d\d) |(?P<days>\d+)(?: days?,? |d |\.))?"
    r"(?P<h>\d+):(?P<m>[0-5]?\d)(?::(?P<s>[0-5]?\d(?:[.,]\d+)?))?\s*(?P<half>[AaPp])?(?:\.?[Mm]\.?)?$"
)
# Applied in turn to a timestamp, these give its format. %< and %> are day and month, in either order.
_FORMAT_RULES = (
    (r"^\d{8}([T _]?)\d{6}", r"%Y%m%d\1%H%M%S"),
    (r"^\d{8}\b", "%Y%m%d"),
    (r"(:.*?)(Z|[-+]\d\d(:?\d\d)?)$", r"\1%#z"),
    (r"\d\d?:\d\d?:\d\d?(\.\d+)?", "%H:%M:%S%.f"),
    (r"\d\d?:\d\d", "%H:%M"),
    (r"(?i)%H(.*)[AP]M", r"%I\1%p"),
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "%A"),
    (r"(?i)(?<![%a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", "%B"),
    (r"\d{4}([-/.])(?:\d\d?)([-/.])\d\d?", r"%Y\1%m\2%d"),
    (r"\d{4}", "%Y"),
    (r"^(%A,? )?\d\d?([-/.] ?)\d\d?([-/.])", r"\1%<\2%>\3"),
    (r"^(?=.*%B)(\D*)\d\d?", r"\1%d"),
    (r"\d\d", "%y"),
)
_OFFSETS = {
    "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3,
    "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip
# Applied in turn to the cells that the first cell's format did not read.
_RESPELLINGS = (
    (r"\s+", " "),
    (r"^[ '\"=]+|[ \"]+$", ""),
    (r"(:\d\d:\d\d)[,:](\d+)", "$1.$2"),
    (r" (\d\d?)\.(\d\d)\.(\d\d)$", " $1:$2:$3"),
    (r"(?i)([ap])\. ?m\.", "${1}m"),
    (r"(?i)(\d)(st|nd|rd|th)\b", "$1"),
    (r"(?:UTC|GMT)([-+])", "$1"),
    (r"(?i)\b(mär|mrz)\w*", "Mar"),
    (r"(?i)\bmai\b", "May"),
    (r"(?i)\bokt\w*", "Oct"),
    (r"(?i)\bdez\w*", "Dec"),
    (r"(?i)\b(jan|feb|jun|jul|sep)\w+", "$1"),
)


class Times(NamedTuple):
    orders: Orders  # NaN where a cell is no time
    zoned: bool = False


def kind_of(head: Sequence[str], dated: bool) -> Kind | None:
    """What most of a column's first cells are. `dated` says that its name promises dates."""
    kinds = Counter(_kind(cell) for cell in head[:25] if re.search(r"\d", cell))
    kind = kinds.most_common(1)[0][0] if kinds else None
    if kind == "number" and all(re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", cell) for cell in head[:25]):
        return "serial" if dated or any(len(cell) > 12 for cell in head[:25]) else kind
    if kind == "number" and re.fullmatch(
        r"(19|20)\d\d[01]\d[0-3]\d" + (r"(\d{6})?" if dated else r"\d{6}"), head[0]
    ):
        return "stamp"
    return kind


def as_times(
    table: Table, chunk: Chunk, column: int, kind: Kind, decimal: str | None, day_first: bool | None
) -> Times:
    cells = chunk.cells[column]
    if kind == "stamp":
        return _stamps(cells, day_first)
    if kind == "clock":
        return Times(_either(_clock(cells)))
    numbers = as_numbers(table, chunk, [column], decimal, None).values[:, 0]
    if kind == "serial":
        numbers = np.round((np.where(np.abs(numbers) < 1e5, numbers, np.nan) - _SERIAL_1970) * DAY, 3)
    return Times(_either(numbers))


def to_utc(local: Floats, zone: str, ambiguous: Literal["earliest", "latest"] = "earliest") -> Floats:
    """NaN for a time that the clocks skipped."""
    return _seconds(_datetimes(local).dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null"))


def to_local(utc: Floats, zone: str) -> Floats:
    return _seconds(_datetimes(utc).dt.convert_time_zone(zone).dt.replace_time_zone(None))


def _kind(cell: str) -> Kind | None:
    if re.match(_CLOCK, cell):
        return "clock"
    if _format(cell) and not cell.isdigit():
        return "stamp"
    if NUMBER.fullmatch(cell.strip("'=\"")):
        return "number"
    return "stamp" if _format(_respelled(pl.Series([cell]))[0]) else None


def _either(times: Floats) -> Orders:
    return {True: times, False: times}


def _clock(cells: pl.Series) -> Floats:
    """Times of day and durations."""
    parts = cells.cast(pl.String).str.strip_chars().str.extract_groups(_CLOCK).struct.unnest()
    day, days, hour, minute, second = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64) for name in ("day", "days", "h", "m", "s")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p").cast(pl.Float64))
    seconds = pl.coalesce(day, days, 0) * DAY + hour * 3600 + minute * 60 + second.fill_null(0)
    return parts.select(seconds).to_series().to_numpy()


def _stamps(cells: pl.Series, day_first: bool | None) -> Times:
    if isinstance(cells.dtype, pl.Datetime):
        return Times(_either(_seconds(cells)), cells.dtype.time_zone is not None)
    cells = cells.cast(pl.String)
    first = next((form for cell in cells.head(5).drop_nulls() if (form := _format(cell))), None)
    orders = _parsed(cells, first, day_first) if first else _either(np.full(len(cells), np.nan))
    zoned = bool(first and "%#z" in first)
    unread = np.flatnonzero(np.isnan(np.fmax(orders[True], orders[False])) & cells.is_not_null().to_numpy())
    if len(unread):
        rest = _respelled(cells.gather(unread))
        examples = rest.filter(rest.str.replace_all(r"\d", "0").is_first_distinct()).head(500)
        forms = list(dict.fromkeys(filter(None, map(_format, examples))))
        zoned = zoned or (not first and bool(forms) and "%#z" in forms[0])
        orders = {order: times.copy() for order, times in orders.items()}
        for form in [form for form in forms if ("%#z" in form) == zoned][:20]:
            for order, times in _parsed(rest, form, day_first).items():
                orders[order][unread] = np.fmax(orders[order][unread], times)
    if orders[True] is orders[False] or np.array_equal(orders[True], orders[False], equal_nan=True):
        return Times(_either(orders[True]), zoned)
    # The order that reads more cells is the right one; a cell that it does not read is reported as no time.
    unreadable = {order: np.isnan(times).sum() for order, times in orders.items()}
    return Times(
        {order: orders[order] for order in orders if unreadable[order] == min(unreadable.values())}, zoned
    )


def _parsed(cells: pl.Series, form: str, day_first: bool | None) -> Orders:
    def parse(day_first: bool) -> Floats:
        first, second = ("%d", "%m") if day_first else ("%m", "%d")
        exact = form.replace("%<", first).replace("%>", second)
        try:
            seconds = _seconds(cells.str.to_datetime(exact, strict=False, time_unit="us"))
        except pl.exceptions.PolarsError:  # no timestamp has this format
            return np.full(len(cells), np.nan)
        return np.where(np.abs(seconds) < 9e9, seconds, np.nan)  # %Y also reads the year 11

    if (
        day_first is None and "%<" in form and "%<." not in form
    ):  # with points, the day comes first everywhere
        return {order: parse(order) for order in (True, False)}
    return _either(parse(day_first is not False))


def _format(cell: str) -> str | None:
    if "%" in cell or len(cell) > 60:
        return None
    for pattern, replacement in _FORMAT_RULES:
        cell = re.sub(pattern, replacement, cell, count=1)
    whole = re.search("%[d<]", cell) and re.search("%[Yy]", cell)
    return cell if whole and re.fullmatch(r"(%(\.f|#z|.)|[-/.:,_T ])+", cell) else None


def _respelled(cells: pl.Series) -> pl.Series:
    cell = pl.first()
    for pattern, replacement in _RESPELLINGS:
        cell = cell.str.replace_all(pattern, replacement)
    offsets = [f" {hours:+03}:00" for hours in _OFFSETS.values()]
    return (
        cells.to_frame().select(cell.str.replace_many([f" {zone}" for zone in _OFFSETS], offsets)).to_series()
    )


def _seconds(stamps: pl.Series) -> Floats:
    return stamps.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6


def _datetimes(seconds: Floats) -> pl.Series:
    return pl.Series(np.rint(seconds * 1e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
