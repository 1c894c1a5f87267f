"""What good batches read at each position along the batch, for each campaign."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel

REACH = 2  # cells on either side that share their spread
LARGEST = 1e6  # spreads; keeps sums finite when a tag that never varied moves


class Placed(NamedTuple):
    """Samples, with where each one lies."""

    elapsed: Floats  # (samples,)
    values: Floats  # (samples, tags)
    position: Floats  # (samples,) in cells, with a fraction
    campaign: Ints  # (samples,)

    def settled(self) -> "Placed":
        """A whole batch, all in the campaign that it turned out to belong to."""
        return self._replace(campaign=self.campaign[-1:].repeat(len(self.campaign)))


@dataclass(frozen=True, eq=False)
class Profile:
    mean: Annotated[Floats, "campaigns cells tags"]
    spread: Annotated[Floats, "campaigns cells tags"]

    @classmethod
    def fit(cls, batches: Sequence[Placed], campaigns: int, cells: int, floor: Floats) -> Self:
        """`floor` is each tag's least spread."""
        shape = (campaigns, cells, len(floor))
        count, total, _ = moments(batches, shape)
        common = fill_gaps(total.sum(axis=0), count.sum(axis=0))
        mean = common + fill_gaps(total - count * common, count) if campaigns > 1 else common[None]
        variance = cls(mean, np.ones(shape))._variance(batches)
        if campaigns > 1:
            # A campaign departs from the common mean only where its batches show that it does.
            doubt = variance / np.maximum(count, 1)
            trust = 1 - 2 * doubt / np.maximum(smooth((mean - common) ** 2, REACH), 1e-300)
            mean = common + np.maximum(trust, 0) * (mean - common)
            variance = variance * (
                1 + 3 / np.maximum(count.max(axis=1, keepdims=True), 2)
            )  # few batches, more doubt
        spread = np.sqrt(variance)
        return cls(mean, np.maximum(spread, np.maximum(floor, 0.1 * np.median(spread, axis=(0, 1)))))

    def compare(self, placed: Placed) -> tuple[Floats, Floats, Floats]:
        """The expected values, their spreads, and the deviations from them in spreads."""
        shape = placed.values.shape
        expected, spread, deviation = np.empty(shape), np.empty(shape), np.empty(shape)
        _compare(self.mean, self.spread, *placed[1:], expected, spread, deviation)
        return expected, spread, deviation

    def _variance(self, batches: Sequence[Placed]) -> Floats:
        gaps = (each._replace(values=each.values - self.compare(each)[0]) for each in batches)
        count, _, squares = moments(gaps, self.mean.shape)
        freedom = np.maximum(count - 1, 0)
        pooled = local_variance(squares.sum(axis=0), freedom.sum(axis=0))
        if len(count) == 1:
            return pooled[None]
        # Campaigns share the shape of the variance along the batch, and each has its own level.
        ratio = (squares / np.maximum(pooled, 1e-300)).sum(axis=1) / np.maximum(freedom.sum(axis=1), 1)
        size = freedom.max(axis=1)
        return pooled * ((size * ratio + 10) / (size + 10))[:, None]


def moments(batches: Iterable[Placed], shape: tuple[int, ...]) -> Floats:
    """The count, sum and sum of squares of the readings, by campaign, cell and tag."""
    sums = np.zeros((3, *shape))
    for placed in batches:
        _accumulate(*placed[1:], sums)
    return sums


def local_variance(squares: Floats, count: Floats) -> Floats:
    """Variance by cell. Neighbours may widen a cell, as events come early or late, but never narrow it."""
    shared = fill_gaps(smooth(squares, REACH), smooth(count, REACH))
    return np.maximum(shared, squares / np.maximum(count, 1))


def smooth(table: Floats, reach: int) -> Floats:
    """A moving average along the cells, which are the last axis but one."""
    total, weight = table.copy(), np.ones((table.shape[-2], 1))
    for shift in range(1, reach + 1):
        total[..., shift:, :] += table[..., :-shift, :]
        total[..., :-shift, :] += table[..., shift:, :]
        weight[shift:] += 1
        weight[:-shift] += 1
    return total / weight


def fill_gaps(total: Floats, count: Floats) -> Floats:
    """Averages by cell, interpolated across cells with no readings."""
    seen = count > 0
    average = total / np.where(seen, count, 1)
    cells = np.arange(total.shape[-2])
    for *campaign, tag in np.argwhere(seen.any(axis=-2) & ~seen.all(axis=-2)):
        column, known = average[(*campaign, slice(None), tag)], seen[(*campaign, slice(None), tag)]
        column[:] = np.interp(cells, cells[known], column[known])
    return average


def least_spread(batches: Sequence[Floats]) -> Floats:
    """For each tag, a spread below which a difference means nothing: half a step of its last digit."""
    values = np.concatenate([each[:: 1 + len(each) * len(batches) // 20_000] for each in batches])
    low = np.fmin.reduce([np.fmin.reduce(each) for each in batches])
    high = np.fmax.reduce([np.fmax.reduce(each) for each in batches])
    steps = np.diff(np.sort(values, axis=0), axis=0)
    resolution = np.fmin.reduce(np.where(steps > 1e-6 * (high - low), steps, np.nan), initial=np.inf)
    resolution = np.minimum(resolution, high - low)
    return np.fmax(np.fmax(0.5 * resolution, 1e-5 * (high - low)), np.fmax(1e-12 * np.abs(high), 1e-30))


@kernel
def _accumulate(values: Floats, position: Floats, campaign: Ints, sums: Floats) -> None:
    for row in range(len(values)):
        group, cell = np.uint64(campaign[row]), np.uint64(position[row] + 0.5)
        for tag in range(values.shape[1]):
            value = values[row, tag]
            known = not np.isnan(value)
            value = value if known else 0.0
            sums[0, group, cell, tag] += known
            sums[1, group, cell, tag] += value
            sums[2, group, cell, tag] += value * value


@kernel
def _compare(
    means: Floats,
    spreads: Floats,
    values: Floats,
    position: Floats,
    campaign: Ints,
    expected: Floats,
    spread: Floats,
    deviation: Floats,
) -> None:
    for row in range(len(values)):
        group, before = campaign[row], int(position[row])
        after, share = min(before + 1, means.shape[1] - 1), position[row] - before
        for tag in range(values.shape[1]):
            mean = means[group, before, tag] + share * (means[group, after, tag] - means[group, before, tag])
            width = (1 - share) * spreads[group, before, tag] + share * spreads[group, after, tag]
            gap = (values[row, tag] - mean) / width
            expected[row, tag], spread[row, tag] = mean, width
            deviation[row, tag] = LARGEST if gap > LARGEST else -LARGEST if gap < -LARGEST else gap
