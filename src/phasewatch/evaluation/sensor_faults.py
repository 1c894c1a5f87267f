"""Sensor faults put on a good batch: each changes one tag from an onset on, given in elapsed time.

Sizes are in the tag's own units. A missing reading stays missing, and the batch given is never changed.
"""

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.samples import Samples


def bias(samples: Samples, tag: int, onset: float, size: float) -> Samples:
    """The sensor reads `size` too high."""
    return _offset(samples, tag, onset, size)


def drift(samples: Samples, tag: int, onset: float, size: float) -> Samples:
    """The error grows evenly from nothing at the onset to `size` at the batch's end."""
    remaining = samples.elapsed[-1] - onset
    grown = (samples.elapsed - onset) / remaining if remaining > 0 else 1.0
    return _offset(samples, tag, onset, size * grown)


def frozen(samples: Samples, tag: int, onset: float) -> Samples:
    """The sensor repeats its first reading from the onset on."""
    values = samples.values.copy()
    rows = np.flatnonzero((samples.elapsed >= onset) & ~np.isnan(values[:, tag]))
    values[rows, tag] = values[rows[:1], tag]
    return samples._replace(values=values)


def _offset(samples: Samples, tag: int, onset: float, error: Floats | float) -> Samples:
    values = samples.values.copy()
    values[:, tag] += np.where(samples.elapsed >= onset, error, 0.0)
    return samples._replace(values=values)
