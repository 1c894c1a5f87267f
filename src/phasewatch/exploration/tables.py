"""Summaries of tables with holes in them. Where there is nothing to summarise they give NaN, in silence."""

import numpy as np

from phasewatch.arrays import Floats, Ints


def quantile(table: Floats, share: float) -> Floats:
    """Down the first axis. Numpy's own warns of empty columns, which no thread can safely silence."""
    if not len(table):
        return np.full(table.shape[1:], np.nan)
    ordered, place = np.sort(table, axis=0), share * np.maximum((~np.isnan(table)).sum(axis=0) - 1, 0)
    low, high = (
        np.take_along_axis(ordered, each(place).astype(int)[None], 0)[0] for each in (np.floor, np.ceil)
    )
    return low + (place % 1) * (high - low)


def median(table: Floats) -> Floats:
    return quantile(table, 0.5)


def mean(table: Floats) -> Floats:
    """Down the first axis."""
    count = (~np.isnan(table)).sum(axis=0)
    return np.nansum(table, axis=0) / np.where(count, count, np.nan)


def robust_spread(table: Floats) -> Floats:
    """The median absolute deviation, scaled to a normal standard deviation."""
    return 1.48 * median(np.abs(table - median(table)))


def members_of(group: Ints) -> list[Ints]:
    return [np.flatnonzero(group == each) for each in np.unique(group)]


def centred(table: Floats, group: Ints) -> Floats:
    """Less the median of each row's group."""
    offsets = np.empty_like(table)
    for rows in members_of(group):
        offsets[rows] = table[rows] - median(table[rows])
    return offsets


def window_means(table: Floats, windows: Ints) -> Floats:
    """From (batches, zones, tags) to (batches, windows, tags), given each window's first zone and end."""
    first, end = windows.T
    within = (
        (np.arange(table.shape[1]) >= first[:, None]) & (np.arange(table.shape[1]) < end[:, None])
    ) * 1.0
    sums, counts = within @ np.nan_to_num(table), within @ ~np.isnan(table)
    # Half of the zones in which the tag is usually read, so that a lab value counts too.
    enough = counts >= np.maximum(np.median(counts, axis=0) / 2, 1)
    return sums / np.where(enough, counts, np.nan)
