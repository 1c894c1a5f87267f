"""What good batches read at each position along the batch, for each campaign."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.phases.smoothing import fill_gaps, local_variance, steady_mean, steady_variance

WINSOR = 4.0  # spreads; a reading further out counts as this far
LEAST_SHARE = 0.1  # of a tag's median spread, for where batches happen to agree
ROUGH_SAMPLES = 4  # of a batch in a cell, for the passes that only find the bounds
PRIOR_BATCHES = 10  # that a campaign's spread is taken to share with the others


class Placed(NamedTuple):
    """Samples, with where each one lies."""

    elapsed: Floats  # (samples,)
    values: Floats  # (samples, tags)
    position: Floats  # (samples,) in cells, with a fraction
    campaign: Ints  # (samples,)

    def thinned(self, stride: int) -> Placed:
        return Placed._make(np.ascontiguousarray(each[::stride]) for each in self) if stride > 1 else self

    def settled(self) -> Placed:
        """A whole batch, all in the campaign that it turned out to belong to."""
        return self._replace(campaign=self.campaign[-1:].repeat(len(self.campaign)))


class Moments(NamedTuple):
    """Of residuals, by campaign, cell and tag."""

    count: Floats  # type: ignore[assignment]
    total: Floats
    squares: Floats


class Profile(NamedTuple):
    mean: Annotated[Floats, "campaigns cells tags"]
    spread: Annotated[Floats, "campaigns cells tags"]

    @classmethod
    def fit(cls, batches: Sequence[Placed], campaigns: int, cells: int, floor: Floats) -> Profile:
        """Winsorised means and spreads, smoothed where only chance roughens them.

        `floor` is each tag's least spread.
        """
        mean, bound = np.zeros((campaigns, cells, len(floor))), np.full((cells, len(floor)), np.inf)
        rough = [each.thinned(len(each.elapsed) // (ROUGH_SAMPLES * cells)) for each in batches]
        mean += _means(moments(rough, mean, bound))
        for _ in range(2):
            sums = moments(rough, mean, bound)
            mean += _means(sums)
            bound = WINSOR * np.maximum(np.sqrt(_variance(sums)), floor)
        # Two halves of the history differ as the mean differs from the truth.
        odd, even = (moments(batches[first::2], mean, bound) for first in (0, 1))
        sums = Moments._make(map(np.add, odd, even, strict=True))
        count = sums.count.sum(axis=0)
        error = (odd.total - even.total).sum(axis=0) / np.sqrt(np.maximum(count, 1))
        mean += _means(sums)
        variance = np.maximum(_variance(sums), floor**2 / 4)
        members = np.bincount([each.campaign[-1] for each in batches], minlength=campaigns)[:, None]
        for own, readings, most in zip(mean, np.maximum(sums.count, 1), np.maximum(members, 1), strict=True):
            own[:] = steady_mean(
                own, error / np.sqrt(readings), np.sqrt(variance / np.minimum(readings, most))
            )

        variance = steady_variance(variance, np.minimum(count, len(batches)))
        # Campaigns share the shape of the variance along the batch, and each has its own level.
        ratio = (sums.squares / variance).sum(axis=1) / np.maximum(sums.count.sum(axis=1), 1)
        level = (members * ratio + PRIOR_BATCHES) / (members + PRIOR_BATCHES) if campaigns > 1 else 1
        spread = np.sqrt(variance * (level * (1 + 1 / np.maximum(members, 1)))[:, None])
        least = np.maximum(floor, LEAST_SHARE * np.median(np.sqrt(variance), axis=0))
        return cls(mean, np.maximum(spread, least))

    def compare(self, placed: Placed) -> tuple[Floats, Floats]:
        """The expected values and their spreads."""
        expected, spread = np.empty(placed.values.shape), np.empty(placed.values.shape)
        _compare(self.mean, self.spread, placed.position, placed.campaign, expected, spread)
        return expected, spread

    def deviations(self, placed: Placed) -> Floats:
        """From the expected values, in spreads."""
        expected, spread = self.compare(placed)
        return np.divide(np.subtract(placed.values, expected, out=expected), spread, out=spread)


def moments(batches: Sequence[Placed], mean: Floats, bound: Floats) -> Moments:
    """Of the residuals from `mean` (campaigns, cells, tags), each kept within `bound` (cells, tags)."""
    sums = np.zeros((3, *mean.shape))
    for placed in batches:
        _accumulate(placed.values, placed.position, placed.campaign, mean, bound, sums)
    return Moments(*sums)


def zone_means(values: Floats, share: Floats, zones: int) -> Floats:
    """(zones, tags) Mean values in equal parts of a batch, by each sample's share of it; NaN if unseen."""
    zone = np.minimum(share * zones, zones - 1).astype(np.int64).astype(float)
    placed = Placed(share, values, zone, np.zeros(len(zone), np.int64))
    shape = (zones, values.shape[1])
    count, total, _ = moments([placed], np.zeros((1, *shape)), np.full(shape, np.inf))
    return np.divide(total[0], count[0], out=np.full(shape, np.nan), where=count[0] > 0)


def _means(sums: Moments) -> Floats:
    """Where a campaign has no reading, it departs from the others as it does on either side."""
    common = fill_gaps(sums.total.sum(axis=0), sums.count.sum(axis=0))
    if len(sums.count) == 1:
        return common[None]
    return common + np.array(
        [fill_gaps(total - count * common, count) for count, total, _ in zip(*sums, strict=True)]
    )


def _variance(sums: Moments) -> Floats:
    squares = np.maximum(sums.squares - sums.total**2 / np.maximum(sums.count, 1), 0)
    return local_variance(squares.sum(axis=0), np.maximum(sums.count - 1, 0).sum(axis=0))


@kernel
def _accumulate(
    values: Floats, position: Floats, campaign: Ints, mean: Floats, bound: Floats, sums: Floats
) -> None:
    for row in range(len(values)):
        group, cell, before = np.uint64(campaign[row]), np.uint64(position[row] + 0.5), int(position[row])
        after, share = np.uint64(min(before + 1, mean.shape[1] - 1)), position[row] - before
        for tag in range(values.shape[1]):
            base = mean[group, np.uint64(before), tag]
            residual = values[row, tag] - base - share * (mean[group, after, tag] - base)
            known = not np.isnan(residual)
            residual = min(max(residual, -bound[cell, tag]), bound[cell, tag]) if known else 0.0
            sums[0, group, cell, tag] += known
            sums[1, group, cell, tag] += residual
            sums[2, group, cell, tag] += residual * residual


@kernel
def _compare(
    means: Floats, spreads: Floats, position: Floats, campaign: Ints, expected: Floats, spread: Floats
) -> None:
    last = means.shape[1] - 1
    for row in range(len(position)):
        group, cell = np.uint64(campaign[row]), int(position[row])
        share = position[row] - cell
        earlier, before = np.uint64(max(cell - 1, 0)), np.uint64(cell)
        after, later = np.uint64(min(cell + 1, last)), np.uint64(min(cell + 2, last))
        for tag in range(means.shape[2]):
            slope = means[group, after, tag] - means[group, before, tag]
            expected[row, tag] = means[group, before, tag] + share * slope
            # Between two cells, a jump may have come at any moment; a ramp is known to be straight.
            bend = abs(slope - (means[group, before, tag] - means[group, earlier, tag]))
            bend = min(bend, abs(means[group, later, tag] - means[group, after, tag] - slope))
            width = (1 - share) * spreads[group, before, tag] + share * spreads[group, after, tag]
            spread[row, tag] = max(width, 0.5 * bend * min(1.0, 20 * share * (1 - share)))
