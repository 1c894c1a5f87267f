"""Timestamps, which may mix formats and leave day and month in doubt, as seconds since 1970."""

import re
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Floats

HOUR = 3600.0
DAY = 86400.0

# Times, by whether the day is taken to come before the month. An order that the dates rule out is absent,
# and orders that agree share one array.
Orders = dict[bool, Floats]
MOST_FORMATS = 20  # in one column
FARTHEST = 9e9  # seconds from 1970; %Y would also read the year 11
ZONE = "%#z"
FIRST, SECOND = "%<", "%>"  # day and month, in either order

# Applied in turn to a timestamp, these give its format.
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
# How they begin in English, German, French, Italian, Spanish, Portuguese, Dutch, Polish and Scandinavian.
_MONTHS = {
    "Jan": "j[aä]n|gen|ene|sty", "Feb": "f[eé][bv]|lut", "Mar": "m[aä]r|mrz|mrt|maa", "Apr": "a[pvb]r|kwi",
    "May": "ma[yigj]|mei", "Jun": "jun|juin|giu|cze", "Jul": "jul|juil|lug|lip", "Aug": "aug|ao[uû]|ago|sie",
    "Sep": "se[pt]|wrz", "Oct": "o[cktu]t|pa[źz]", "Nov": "nov|lis", "Dec": "d[eé][czs]|dic|gru",
}  # fmt: skip
# Applied in turn to the cells that the first cell's format did not read.
_RESPELLINGS = (
    (r"\s+", " "),
    (r"^[ '\"=]+|[ \"]+$", ""),
    (r"^(\w{3} \w{3} \d\d?) ([\d:]+(?: [A-Z]+)?) (\d{4})$", "$1 $3 $2"),  # Java puts the year last
    (r"(:\d\d:\d\d)[,:](\d+)", "$1.$2"),
    (r" (\d\d?)\.(\d\d)\.(\d\d)$", " $1:$2:$3"),
    (r"(?i)([ap])\. ?m\.", "${1}m"),
    (r"(?i)(\d)(st|nd|rd|th)\b", "$1"),
    (r"(?:UTC|GMT)([-+])", "$1"),
    (r"^[\p{L}-]+\.?,? (\d\d?(\W+(de )?\p{L}{3}|[./-]\d))", "$1"),  # the day of the week
    (r"(?i) del? ", " "),
    *((rf"(?i)(\b|\d)(?:{names})\p{{L}}*\.?", f"${{1}}{month}") for month, names in _MONTHS.items()),
    (r"(\d)\.? (\p{L}{3}) ", "$1 $2 "),
)


class Times(NamedTuple):
    orders: Orders  # NaN where a cell is no time
    zoned: bool = False


def either_order(times: Floats) -> Orders:
    return {True: times, False: times}


def any_order(orders: Orders) -> Floats:
    return next(iter(orders.values()))


def as_seconds(stamps: pl.Series) -> Floats:
    zone = getattr(stamps.dtype, "time_zone", None)
    return stamps.cast(pl.Datetime("us", zone)).cast(pl.Int64).to_numpy() / 1e6


def to_utc(local: Floats, zone: str, ambiguous: Literal["earliest", "latest"] = "earliest") -> Floats:
    """NaN for a time that the clocks skipped."""
    return as_seconds(_as_stamps(local).dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null"))


def to_local(utc: Floats, zone: str) -> Floats:
    return as_seconds(_as_stamps(utc).dt.convert_time_zone(zone).dt.replace_time_zone(None))


def _as_stamps(seconds: Floats) -> pl.Series:
    return pl.Series(np.rint(seconds * 1e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))


def as_stamps(cells: pl.Series, day_first: bool | None) -> Times:
    if isinstance(cells.dtype, pl.Datetime):
        return Times(either_order(as_seconds(cells)), cells.dtype.time_zone is not None)
    cells = cells.cast(pl.String)
    usual = next(filter(None, map(format_of, filter(None, cells.slice(0, 5).to_list()))), None)
    orders = _parsed(cells, usual, day_first) if usual else either_order(np.full(len(cells), np.nan))
    missing = np.isnan(np.fmax(orders[True], orders[False]))
    if missing.sum() > cells.null_count():
        unread = np.flatnonzero(missing & cells.is_not_null().to_numpy())
        rest = respelled(cells.gather(unread))
        formats = _formats_in(rest)
        usual = usual or next(iter(formats), "")
        orders = {order: times.copy() for order, times in orders.items()}
        for form in [form for form in formats if (ZONE in form) == (ZONE in usual)][:MOST_FORMATS]:
            for order, times in _parsed(rest, form, day_first).items():
                orders[order][unread] = np.fmax(orders[order][unread], times)
        for n in unread[rest.str.contains(r"[ T]24:00(:00(\.0+)?)?$").to_numpy()].tolist():  # the day's end
            for order, times in as_stamps(
                pl.Series([cells[n].replace("24:00", "00:00")]), day_first
            ).orders.items():
                orders[order][n] = times[0] + DAY
    return Times(_possible(orders), ZONE in (usual or ""))


def has_date(form: str) -> bool:
    return bool(re.search("%[djeDFx]", form))


def in_format(cells: pl.Series, form: str) -> Times:
    """By a format of `strptime`. One with no date gives the time of day."""
    form = form.replace(".%f", "%.f")
    if not has_date(form):
        cells, form = "1970-01-01 " + cells, "%Y-%m-%d " + form
    elif not re.search("%[YyDFx]", form):  # a leap year, so that every day is one
        cells, form = "1972 " + cells, "%Y " + form
    times = _parsed(cells.str.strip_chars(), form, True)[True]
    if np.isnan(times).any() and re.search("%[bB]", form):
        times = np.fmax(times, _parsed(respelled(cells), form.replace("%b", "%B"), True)[True])
    return Times(either_order(times), bool(re.search("%[:#]?z", form)))


def _formats_in(cells: pl.Series) -> list[str]:
    examples = cells.filter(cells.str.replace_all(r"\d", "0").is_first_distinct()).head(500)
    return list(dict.fromkeys(filter(None, map(format_of, examples))))


def _parsed(cells: pl.Series, form: str, day_first: bool | None) -> Orders:
    def parse(day_first: bool) -> Floats:
        first, second = ("%d", "%m") if day_first else ("%m", "%d")
        exact = form.replace(FIRST, first).replace(SECOND, second)
        try:
            seconds = as_seconds(cells.str.to_datetime(exact, strict=False, time_unit="us"))
        except pl.exceptions.PolarsError:  # no timestamp has this format
            return np.full(len(cells), np.nan)
        return np.where(np.abs(seconds) < FARTHEST, seconds, np.nan)

    dotted = f"{FIRST}." in form  # then the day comes first, in every country
    if day_first is None and FIRST in form and not dotted:
        return {order: parse(order) for order in (True, False)}
    return either_order(parse(day_first is not False))


def _possible(orders: Orders) -> Orders:
    """The order that reads more cells is the right one."""
    if orders[True] is orders[False] or np.array_equal(orders[True], orders[False], equal_nan=True):
        return either_order(orders[True])
    unread = {order: np.isnan(times).sum() for order, times in orders.items()}
    return {order: times for order, times in orders.items() if unread[order] == min(unread.values())}


def format_of(cell: str) -> str | None:
    """For `strptime`, once FIRST and SECOND are filled in. None if the cell is no timestamp."""
    if "%" in cell or len(cell) > 60:
        return None
    for pattern, replacement in _FORMAT_RULES:
        cell = re.sub(pattern, replacement, cell, count=1)
    has_day_and_year = re.search("%[d<]", cell) and re.search("%[Yy]", cell)
    return cell if has_day_and_year and re.fullmatch(r"(%(\.f|#z|.)|[-/.:,_T ])+", cell) else None


def respelled(cells: pl.Series) -> pl.Series:
    """With English months, numeric zones and the usual punctuation."""
    cell = pl.first()
    for pattern, replacement in _RESPELLINGS:
        cell = cell.str.replace_all(pattern, replacement)
    zones = {f" {zone}": f" {hours:+03}:00" for zone, hours in _OFFSETS.items()}
    return cells.to_frame().select(cell.str.replace_many(zones)).to_series()
