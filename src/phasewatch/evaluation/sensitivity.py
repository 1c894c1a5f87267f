"""How small a sensor fault is still caught, found by putting faults on held-out good batches."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from phasewatch.data.samples import Samples
from phasewatch.evaluation import sensor_faults
from phasewatch.model.judge import Judge
from phasewatch.model.run import Run

OCTAVES = (-6.0, 10.0)  # the sizes searched, as powers of 2 times the tag's usual scatter
HALVINGS = 7  # which finds a size to within 9%
ONSETS = (0.2, 0.6)  # as shares of the batch
MOST_BATCHES = 20
BUDGET = 200_000_000  # readings judged, for each detector


class Trial(NamedTuple):
    """One tag of one batch. A size is in the tag's own units, and infinite if none was caught."""

    tag: str
    bias: float
    drift: float
    frozen: bool | None  # None if the tag would not have moved anyway


class Plan(NamedTuple):
    batches: tuple[str, ...]
    tags: tuple[str, ...]


def plan(good: Sequence[str], tags: Sequence[str], samples: float) -> Plan:
    """As many trials as the budget allows: wide or long data gets fewer batches, and then fewer tags."""
    affordable = max(1, int(BUDGET / ((2 * HALVINGS + 1) * samples * len(tags))))
    batches = min(MOST_BATCHES, max(1, affordable // len(tags)))
    return Plan(_spaced(good, batches), _spaced(tags, affordable))


def trials(judge: Judge, samples: Samples, tags: Sequence[str], turn: int) -> Iterator[Trial]:
    """Put faults on a batch that raises no alarm by itself. The onset and the sign vary with `turn`."""

    def caught(faulty: Samples) -> bool:
        return bool(Run(judge, "").step(faulty).alarm.any())

    onset = samples.elapsed[-1] * np.interp((0.5 + turn * 0.618) % 1, (0, 1), ONSETS)
    later = samples.elapsed >= onset
    scatters = np.median(Run(judge, "").step(samples).detection.spread[later], axis=0) * (-1) ** turn
    for tag, name in enumerate(judge.schema.tags):
        readings = samples.values[later, tag]
        readings = readings[~np.isnan(readings)]
        if name not in tags or not len(readings):
            continue
        bias, drift = (
            _smallest(lambda size: caught(fault(samples, tag, onset, size)), scatters[tag])  # noqa: B023
            for fault in (sensor_faults.bias, sensor_faults.drift)
        )
        frozen = caught(sensor_faults.frozen(samples, tag, onset)) if np.ptp(readings) else None
        yield Trial(name, bias, drift, frozen)


def _smallest(caught: Callable[[float], bool], scatter: float) -> float:
    low, high = OCTAVES
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if caught(scatter * 2**middle) else (middle, high)
    return float(abs(scatter) * 2**high) if high < OCTAVES[1] else math.inf


def _spaced(names: Sequence[str], most: int) -> tuple[str, ...]:
    count = min(most, len(names))
    return tuple(names[(2 * index + 1) * len(names) // (2 * count)] for index in range(count))
