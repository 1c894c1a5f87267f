"""Gross outliers among the batches that were given as good."""

from typing import NamedTuple

import numpy as np

from phasewatch.data.samples import History
from phasewatch.detect.protocol import Detector
from phasewatch.phases.course import window_means

WINDOWS = 10
LASTING = 2  # windows
FEWEST = 12  # batches; among fewer, none can be called unusual
MOST = 0.06  # of the batches; a departure that more of them share is part of the process
ROBUST_SPREADS = 5.0
BEYOND_OTHERS = 1.8
LEAST_SPREADS = 2.5


class Outlier(NamedTuple):
    tag: int
    high: bool
    progress: float

    def reason(self, tags: tuple[str, ...]) -> str:
        side = "above" if self.high else "below"
        return (
            f"gross outlier: {tags[self.tag]} is far {side} the others from {self.progress:.0%} of the way in"
        )


def find_outliers(detector: Detector, history: History) -> dict[str, Outlier]:
    """Batches with a tag that stays far from all the others' for a fifth of the batch."""
    if len(history.batches) < FEWEST:
        return {}
    edges = np.arange(WINDOWS) / WINDOWS
    summaries = []
    for samples in history.batches.values():
        found = detector.step(detector.start(), samples)
        summaries.append(
            window_means((samples.values - found.expected) / found.spread, found.progress, edges)
        )
    offset = np.array(summaries) - np.median(summaries, axis=0)
    size = np.abs(offset)
    most = int(MOST * len(size)) + 1
    # The outliers widened the spreads that they are measured in, so the yardstick is the other batches.
    usual, others = 1.48 * np.median(size, axis=0), np.sort(size, axis=0)[-most - 1]
    excess = size / np.maximum(np.maximum(ROBUST_SPREADS * usual, BEYOND_OTHERS * others), LEAST_SPREADS)
    lasting = np.sort(excess, axis=1)[:, -LASTING]
    ids, outliers = list(history.batches), {}
    for index in sorted(np.argsort(-lasting.max(axis=1), kind="stable")[:most]):
        if lasting[index, tag := int(lasting[index].argmax())] > 1:
            window = int((excess[index, :, tag] > 1).argmax())
            outliers[ids[index]] = Outlier(tag, bool(offset[index, window, tag] > 0), window / WINDOWS)
    return outliers
