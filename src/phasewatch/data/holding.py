"""Samples from readings that arrive one tag at a time, at different rates or only on change.

The rule, for files and for the live service alike:

- Samples fall at the batch's start and every `period` after it, up to its end.
- A sample has each tag's latest reading at or before its time, however old. No later reading is used.
- A bad reading is a reading: the tag is missing from then until its next good one. So it is before its first.

`hold` applies the rule to all of a tag's readings at once, and `times_before` serves readings as they come.
"""

import math

import numpy as np

from phasewatch.arrays import Floats

SLACK = 1e-6  # times this close are one time, whatever rounding did to them


def sample_times(start: float, end: float, period: float) -> Floats:
    return start + period * np.arange(math.floor((end - start + SLACK) / period) + 1)


def hold(times: Floats, values: Floats, at: Floats) -> Floats:
    """One tag's value at each time of `at`, from its readings in time order."""
    return np.concatenate([[np.nan], values])[np.searchsorted(times, at + SLACK, side="right")]


def times_before(first: float, period: float, time: float) -> list[float]:
    """The samples, from the one at `first` on, that a reading at `time` is too late for."""
    return [first + period * count for count in range(math.ceil((time - SLACK - first) / period))]
