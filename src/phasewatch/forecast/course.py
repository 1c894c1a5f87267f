"""Each tag's course from here: that of the most similar good batches, moved by how this one differs."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Singles
from phasewatch.data.samples import Samples
from phasewatch.forecast.windows import MEAN, Grid

BATCHES = 60
POINTS = 5  # in each window
SIMILAR = 0.5  # the share of the batches that is used
FEWEST_SIMILAR = 15
FEWEST_READINGS = 3
Z = 1.645


class Paths(NamedTuple):
    """The latest good batches, less the grid's centre. They are NaN once they have ended."""

    times: Annotated[Floats, "points"]
    readings: Annotated[Singles, "paths points tags"]
    means: Annotated[Singles, "paths stages tags"]
    conditions: Annotated[Floats, "paths conditions"]

    @classmethod
    def of(cls, batches: list[Samples], windows: list[Singles], grid: Grid, period: float) -> Self:
        batches, edges = batches[-BATCHES:], np.r_[0, grid.edges[1:] + period / 2]
        count = min(POINTS * (len(edges) - 1), round(edges[-1] / period))
        times = np.interp(np.linspace(0, len(edges) - 1, count + 1), np.arange(len(edges)), edges)
        readings = np.array([_sampled(each, times, period) for each in batches]) - grid.centre
        readings[np.abs(readings) > grid.reach] = np.nan
        means = np.array([each[:, MEAN] for each in windows[-BATCHES:]])
        return cls(times, readings.astype(np.float32), means, np.array([each.conditions for each in batches]))

    def course(self, windows: Singles, conditions: Floats, stage: int, later: slice) -> tuple[Floats, Floats]:
        """(points, tags) What is expected at the `later` points, and half the width of the band."""
        means, own = self.means[:, : stage + 1].astype(float), windows[: stage + 1, MEAN].astype(float)
        recency: Floats = 0.7 ** np.arange(stage, -1.0, -1)[:, None]
        distance = _distance(means, own, recency) + _distance(self.conditions[:, None], conditions[None], 1.0)
        distance[np.isnan(means[:, -1]).all(axis=1)] = np.inf
        near = np.argsort(distance, kind="stable")[: max(FEWEST_SIMILAR, int(SIMILAR * len(distance)))]

        # Each later reading is regressed on the same tag's latest window.
        y = np.ma.masked_invalid(self.readings[near, later].astype(float))
        latest = np.nan_to_num(means[near, -1] - own[-1])  # so this batch is at 0
        x = np.ma.array(np.broadcast_to(latest[:, None], y.shape), mask=np.ma.getmaskarray(y))
        count, (x_mean, y_mean) = y.count(axis=0), (x.mean(axis=0), y.mean(axis=0))
        x, y = x - x_mean, y - y_mean
        xx, xy, yy = ((one * other).sum(axis=0).filled(0) for one, other in ((x, x), (x, y), (y, y)))
        xx, free = np.where(xx > 0, xx, np.inf), np.maximum(count - 2, 1)
        noise = np.maximum(yy - xy**2 / xx, 0) / free
        slope = xy / xx * (xy**2 / xx) / (xy**2 / xx + noise + 1e-300)  # shrunk, where it may be chance
        offset = x_mean.filled(0)
        variance = noise * (1 + 1 / np.maximum(count, 1) + offset**2 / xx)
        expected = np.where(count >= FEWEST_READINGS, y_mean.filled(np.nan) - slope * offset, np.nan)
        return expected, (Z + 2 / free) * np.sqrt(variance)  # nearly Student's t


def _sampled(batch: Samples, times: Floats, period: float) -> Floats:
    """The reading at each time or just after; a tag that has none there is interpolated."""
    rows = np.minimum(batch.elapsed.searchsorted(times - period / 2), len(batch.elapsed) - 1)
    values = batch.values[rows]
    for tag in np.flatnonzero(np.isnan(values).any(axis=0)):
        if (read := ~np.isnan(batch.values[:, tag])).any():
            values[:, tag] = np.interp(batch.elapsed[rows], batch.elapsed[read], batch.values[read, tag])
    values[times > batch.elapsed[-1] + period / 2] = np.nan
    return values


def _distance(past: Floats, own: Floats, weights: Floats | float) -> Floats:
    """(paths,) The weighted mean of the squared differences, in spreads."""
    if not past.size:
        return np.zeros(len(past))
    known = np.ma.masked_invalid(past)
    squares = np.ma.masked_invalid(((known - own) / known.std(axis=0)) ** 2).clip(0, 25)
    return np.ma.filled((squares * weights).sum(axis=(1, 2)) / ((squares >= 0) * weights).sum(axis=(1, 2)), 0)
