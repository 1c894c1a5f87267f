"""Columns of timestamps, which may mix formats and leave day and month in doubt."""

import numpy as np
import polars as pl

from phasewatch.arrays import Floats
from phasewatch.data.reading.parsing.formats import FIRST, SECOND, ZONE, format_of, respelled
from phasewatch.data.reading.parsing.seconds import Orders, Times, as_seconds, either_order

MOST_FORMATS = 20  # in one column
FARTHEST = 9e9  # seconds from 1970; %Y would also read the year 11


def as_stamps(cells: pl.Series, day_first: bool | None) -> Times:
    if isinstance(cells.dtype, pl.Datetime):
        return Times(either_order(as_seconds(cells)), cells.dtype.time_zone is not None)
    cells = cells.cast(pl.String)
    usual = next(filter(None, map(format_of, cells.head(5).drop_nulls())), None)
    orders = _parsed(cells, usual, day_first) if usual else either_order(np.full(len(cells), np.nan))
    unread = np.flatnonzero(np.isnan(np.fmax(orders[True], orders[False])) & cells.is_not_null().to_numpy())
    if len(unread):
        rest = respelled(cells.gather(unread))
        formats = _formats_in(rest)
        usual = usual or next(iter(formats), "")
        orders = {order: times.copy() for order, times in orders.items()}
        for form in [form for form in formats if (ZONE in form) == (ZONE in usual)][:MOST_FORMATS]:
            for order, times in _parsed(rest, form, day_first).items():
                orders[order][unread] = np.fmax(orders[order][unread], times)
    return Times(_possible(orders), ZONE in (usual or ""))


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
