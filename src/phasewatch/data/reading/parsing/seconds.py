"""Times as seconds since 1970, the form in which they pass through the reader."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Floats

HOUR = 3600.0
DAY = 86400.0

# Times, by whether the day is taken to come before the month. An order that the dates rule out is absent,
# and orders that agree share one array.
Orders = dict[bool, Floats]


class Times(NamedTuple):
    orders: Orders  # NaN where a cell is no time
    zoned: bool = False


def either_order(times: Floats) -> Orders:
    return {True: times, False: times}


def any_order(orders: Orders) -> Floats:
    return next(iter(orders.values()))


def as_seconds(stamps: pl.Series) -> Floats:
    return stamps.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6


def to_utc(local: Floats, zone: str, ambiguous: Literal["earliest", "latest"] = "earliest") -> Floats:
    """NaN for a time that the clocks skipped."""
    return as_seconds(_as_stamps(local).dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null"))


def to_local(utc: Floats, zone: str) -> Floats:
    return as_seconds(_as_stamps(utc).dt.convert_time_zone(zone).dt.replace_time_zone(None))


def _as_stamps(seconds: Floats) -> pl.Series:
    return pl.Series(np.rint(seconds * 1e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
