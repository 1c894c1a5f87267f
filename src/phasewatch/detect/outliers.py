"""Gross outliers among the batches that were given as good.

Only a few are ever named: a departure that more batches share is part of the process.
"""

import numpy as np

from phasewatch.data.samples import History
from phasewatch.detect.held_out import Departure, Outcome
from phasewatch.detect.protocol import Detector
from phasewatch.phases.course import window_means

FEWEST = 12  # batches; among fewer, none can be called unusual
MOST = 0.06  # of the batches
WINDOWS = 10
LASTING = 2  # windows
ROBUST_SPREADS = 5.0
BEYOND_OTHERS = 1.8
LEAST_SPREADS = 2.5
FEWEST_HELD_OUT = 20
ABOVE_PEAKS = 1.1


def far_from_median(detector: Detector, history: History) -> dict[str, Departure]:
    """Batches with a tag far from the median for a fifth of the batch. Two alike cannot hide each other."""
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
            outliers[ids[index]] = Departure(tag, bool(offset[index, window, tag] > 0), window / WINDOWS)
    return outliers


def lastingly_abnormal(outcomes: dict[str, Outcome], already: int) -> dict[str, Departure]:
    """Held-out batches that stay for long above what ordinary ones touch even once."""
    room = round(MOST * (len(outcomes) + already)) - already
    if room < 1 or len(outcomes) < FEWEST_HELD_OUT:
        return {}
    ordinary = sorted(outcome.peak for outcome in outcomes.values())[-room - 2]
    worst = sorted(outcomes.items(), key=lambda pair: -pair[1].sustained)[:room]
    return {
        batch: outcome.departure for batch, outcome in worst if outcome.sustained > ABOVE_PEAKS * ordinary
    }
