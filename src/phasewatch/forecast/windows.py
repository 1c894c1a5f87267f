"""A batch so far, in bounded space: each tag's statistics in consecutive windows of its own time."""

from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.data.samples import Samples

COUNT, SUM, SQUARES, LEAST, MOST, LAST = range(6)


class Grid(NamedTuple):
    """A window closes with the first sample at or after its edge. The last one closed is a batch's stage."""

    edges: Annotated[Floats, "stages"]
    centre: Annotated[Floats, "tags"]  # taken off each reading
    reach: Annotated[Floats, "tags"]  # at which it is then clipped

    @classmethod
    def of(cls, batches: list[Samples], period: float, stages: int) -> Self:
        durations = [each.elapsed[-1] for each in batches]
        usual, longest = max(float(np.median(durations)), period), np.quantile(durations, 0.9)
        edges = np.linspace(0, usual, int(np.clip(round(usual / period), 1, stages)) + 1).tolist()
        while (later := edges[-1] + edges[1] * 1.3 ** (len(edges) - stages)) <= longest:
            edges.append(later)
        some = np.concatenate([each.values[:: 1 + len(each.values) // 50] for each in batches[-40:]])
        low, high = np.nan_to_num(np.fmin.reduce(some)), np.nan_to_num(np.fmax.reduce(some))
        return cls(np.maximum(np.array(edges) - period / 2, 0), (low + high) / 2, 2 * (high - low))

    def empty(self) -> Floats:
        return np.zeros((len(self.edges), 6, len(self.centre)))

    def add(self, windows: Floats, stage: int, samples: Samples) -> Ints:
        """Take in the next samples of a batch at `stage`, -1 at first. Give the stage after each."""
        stages = np.empty(len(samples.elapsed), np.int64)
        _gather(*self, samples.elapsed, samples.values, stage, windows, stages)
        return stages


@kernel
def _gather(
    edges: Floats,
    centre: Floats,
    reach: Floats,
    elapsed: Floats,
    values: Floats,
    stage: int,
    windows: Floats,
    stages: Ints,
) -> None:
    for row in range(len(elapsed)):
        window = stage + 1
        while stage + 1 < len(edges) and elapsed[row] >= edges[stage + 1]:
            window = stage = stage + 1
        stages[row] = stage
        for tag in range(values.shape[1] if window < len(edges) else 0):
            if not np.isnan(values[row, tag]):
                value = min(max(values[row, tag] - centre[tag], -reach[tag]), reach[tag])
                first = windows[window, COUNT, tag] == 0
                windows[window, COUNT, tag] += 1
                windows[window, SUM, tag] += value
                windows[window, SQUARES, tag] += value * value
                windows[window, LEAST, tag] = value if first else min(value, windows[window, LEAST, tag])
                windows[window, MOST, tag] = value if first else max(value, windows[window, MOST, tag])
                windows[window, LAST, tag] = value
