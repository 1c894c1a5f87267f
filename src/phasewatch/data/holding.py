"""Samples from readings that arrive one tag at a time, at different rates or only on change.

The rule, for files and for the live service alike:

- Samples fall at the batch's start and every `period` after it, up to its end.
- A sample has each tag's latest reading at or before its time, however old. No later reading is used.
- A bad reading is a reading: the tag is missing from then until its next good one. So it is before its first.

`hold` applies the rule to all of a tag's readings at once, and `Holder` to readings as they come.
"""

import math
from collections.abc import Iterator
from typing import Generic, TypeVar

import numpy as np

from phasewatch.arrays import Floats

Value = TypeVar("Value")

SLACK = 1e-6  # times this close are one time, whatever rounding did to them


def sample_times(start: float, end: float, period: float) -> Floats:
    return start + period * np.arange(math.floor((end - start + SLACK) / period) + 1)


def hold(times: Floats, values: Floats, at: Floats) -> Floats:
    """One tag's value at each time of `at`, from its readings in time order."""
    return np.concatenate([[np.nan], values])[np.searchsorted(times, at + SLACK, side="right")]


class Holder(Generic[Value]):
    """One batch's held values. Take `before(time)` ahead of each `put`, and `through(time)` at the end."""

    def __init__(self, start: float, period: float, held: dict[str, Value] | None = None) -> None:
        self.held = dict(held or {})  # readings from before the batch still stand
        self._start = start
        self._period = period
        self._taken = 0

    @property
    def next_time(self) -> float:
        return self._start + self._period * self._taken

    def put(self, tag: str, value: Value) -> None:
        self.held[tag] = value

    def before(self, time: float) -> list[tuple[float, dict[str, Value]]]:
        """The samples, not yet taken, that a reading at `time` is too late for."""
        return list(self._take(time - SLACK))

    def through(self, time: float) -> list[tuple[float, dict[str, Value]]]:
        """The samples not yet taken, up to and including `time`."""
        return list(self._take(time + SLACK))

    def _take(self, until: float) -> Iterator[tuple[float, dict[str, Value]]]:
        while self.next_time < until:
            yield self.next_time, dict(self.held)
            self._taken += 1
