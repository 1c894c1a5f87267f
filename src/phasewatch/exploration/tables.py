"""Summaries of tables with holes in them. Where there is nothing to summarise they give NaN, in silence."""

import warnings

import numpy as np

from phasewatch.arrays import Floats, Ints


def median(table: Floats) -> Floats:
    """Down the first axis."""
    if not len(table):
        return np.full(table.shape[1:], np.nan)
    if not np.isnan(table).any():
        return np.median(table, axis=0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmedian(table, axis=0)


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
    sums, counts = (
        np.diff(np.pad(each.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))[:, windows], axis=2)[:, :, 0]
        for each in (np.nan_to_num(table), ~np.isnan(table))
    )
    # Half of the zones in which the tag is usually read, so that a lab value counts too.
    enough = counts >= np.maximum(np.median(counts, axis=0) / 2, 1)
    return sums / np.where(enough, counts, np.nan)
