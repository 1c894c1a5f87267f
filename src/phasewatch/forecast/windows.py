"""A batch so far, in bounded space: each tag's mean and spread in consecutive windows of its own time."""

import math
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints, Singles
from phasewatch.compiled import kernel
from phasewatch.data.samples import Samples
from phasewatch.forecast.parameters import Parameters

MEAN, SPREAD = range(2)  # of a window
PARTS = 4  # into which the windows so far are split
# A tag's features are its mean and its spread in each part, and then these.
LEAST, MOST, LATEST, OVERALL = range(2 * PARTS, 2 * PARTS + 4)
FEATURES = OVERALL + 1
REACH = 3.0  # ranges from the middle of its range, beyond which a tag's reading is far
MOST_STAGES = 60

COUNT, _SUM, _SQUARES, _FAR, _SIDE = range(5)


class Grid(NamedTuple):
    """A window closes with the first sample at or after its edge. The last one closed is a batch's stage."""

    edges: Annotated[Floats, "stages"]
    centre: Annotated[Floats, "tags"]  # taken off each reading
    reach: Annotated[Floats, "tags"]

    @classmethod
    def of(cls, batches: list[Samples], period: float, p: Parameters) -> Self:
        durations = [each.elapsed[-1] for each in batches]
        usual, longest = max(float(np.median(durations)), period), np.quantile(durations, 0.97)
        edges = np.linspace(0, usual, min(round(usual / period), p.stages) + 1).tolist()
        width = edges[1]
        while len(edges) < MOST_STAGES and edges[-1] + width <= longest + period / 2:
            edges.append(edges[-1] + width)
            width *= p.widening
        spaced = batches[:: 1 + len(batches) // 30]
        some = np.sort(
            np.concatenate([each.values[:: 1 + len(each.values) // 40] for each in spaced]), axis=0
        )
        places = np.outer([0.01, 0.99], np.count_nonzero(~np.isnan(some), axis=0)).astype(int)
        low, high = np.nan_to_num(np.take_along_axis(some, places, 0))
        reach = np.where(high > low, REACH * (high - low), np.where(low != 0, np.abs(low), 1.0))
        # Half a period early, so that a sample that is due at an edge closes it whatever its jitter.
        return cls(np.maximum(np.array(edges) - period / 2, 0), (low + high) / 2, reach)

    def empty(self) -> Floats:
        """The sums of a new batch."""
        return np.zeros((len(self.edges), 5, len(self.centre)))

    def add(self, sums: Floats, stage: int, samples: Samples) -> Ints:
        """Take in the next samples of a batch at `stage`, -1 at first. Give the stage after each."""
        stages = np.empty(len(samples.elapsed), np.int64)
        _gather(*self, samples.elapsed, samples.values, stage, sums, stages)
        return stages

    def windows(self, sums: Floats) -> Singles:
        """(stages, 2, tags) The mean, less the centre, and the spread; NaN where there was no reading."""
        windows = np.empty((len(self.edges), 2, len(self.centre)), np.float32)
        _summarise(sums, self.reach, windows)
        return windows

    def windows_of(self, samples: Samples) -> Singles:
        self.add(sums := self.empty(), -1, samples)
        return self.windows(sums)


def features(windows: Singles, conditions: Floats, stage: int) -> Floats:
    """(batches, inputs) Each feature of each tag up to this stage, and then the conditions."""
    found = np.empty((len(windows), FEATURES * windows.shape[3] + conditions.shape[1]))
    found[:, FEATURES * windows.shape[3] :] = conditions
    _features(windows, stage, found)
    return found


@kernel
def _gather(
    edges: Floats,
    centre: Floats,
    reach: Floats,
    elapsed: Floats,
    values: Floats,
    stage: int,
    sums: Floats,
    stages: Ints,
) -> None:
    for row in range(len(elapsed)):
        window = stage + 1
        while stage + 1 < len(edges) and elapsed[row] >= edges[stage + 1]:
            window = stage = stage + 1
        stages[row] = stage
        for tag in range(values.shape[1] if window < len(edges) else 0):
            value = values[row, tag] - centre[tag]
            if abs(value) <= reach[tag]:
                sums[window, COUNT, tag] += 1
                sums[window, _SUM, tag] += value
                sums[window, _SQUARES, tag] += value * value
            elif not np.isnan(value):
                sums[window, _FAR, tag] += 1
                sums[window, _SIDE, tag] += np.sign(value)


@kernel
def _summarise(sums: Floats, reach: Floats, windows: Singles) -> None:
    """Far readings are taken for wild ones, unless they are most of a window."""
    for window in range(len(sums)):
        for tag in range(len(reach)):
            count = sums[window, COUNT, tag]
            mean = sums[window, _SUM, tag] / count
            spread = math.sqrt(abs(sums[window, _SQUARES, tag] / count - mean * mean))
            if sums[window, _FAR, tag] > count:
                mean, spread = math.copysign(reach[tag], sums[window, _SIDE, tag]), 0.0
            windows[window, MEAN, tag], windows[window, SPREAD, tag] = mean, spread


@kernel
def _features(windows: Singles, stage: int, found: Floats) -> None:
    tags = windows.shape[3]
    for batch in range(len(windows)):
        own, count = windows[batch], 1
        for window in range(stage + 1):  # it may have ended by this stage
            for tag in range(tags):
                count = count if np.isnan(own[window, MEAN, tag]) else window + 1
        for tag in range(tags):
            for part in range(PARTS):
                first, seen, total, squares = count * part // PARTS, 0.0, 0.0, 0.0
                for window in range(first, max(count * (part + 1) // PARTS, first + 1)):
                    mean, spread = np.float64(own[window, MEAN, tag]), np.float64(own[window, SPREAD, tag])
                    if not np.isnan(mean):
                        seen, total, squares = seen + 1, total + mean, squares + mean**2 + spread**2
                found[batch, 2 * part * tags + tag] = total / seen
                found[batch, (2 * part + 1) * tags + tag] = math.sqrt(
                    abs(squares / seen - (total / seen) ** 2)
                )
            least = most = latest = np.nan
            seen = total = 0.0
            for window in range(count):
                if not np.isnan(own[window, MEAN, tag]):
                    latest = np.float64(own[window, MEAN, tag])
                    least, most = (min(least, latest), max(most, latest)) if seen else (latest, latest)
                    seen, total = seen + 1, total + latest
            found[batch, LEAST * tags + tag], found[batch, MOST * tags + tag] = least, most
            found[batch, LATEST * tags + tag], found[batch, OVERALL * tags + tag] = latest, total / seen
