"""Holds: recipe steps, such as a wait or a manual addition, during which a batch's clock stops."""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from phasewatch.arrays import Ints
from phasewatch.data.samples import HOLD, NO_HOLD, NOT_GIVEN, Samples
from phasewatch.model.schema import Schema

SETTLING_SHARE = 0.05  # of the usual duration
SETTLING_PERIODS = 5  # at least


class Pause(IntEnum):
    NONE = 0
    HELD = 1
    SETTLING = 2


class Holds(NamedTuple):
    steps: tuple[int, ...]  # their codes; none if no hold was named
    settling: float  # the time after a hold for which a batch is not judged

    @classmethod
    def of(cls, schema: Schema) -> Self:
        names = set(map(str.casefold, schema.holds))
        steps = (
            (*(code for code, step in enumerate(schema.steps) if step.casefold() in names), HOLD)
            if names
            else ()
        )
        return cls(steps, max(SETTLING_SHARE * schema.duration, SETTLING_PERIODS * schema.period))


class Stopwatch:
    """One batch's own time."""

    def __init__(self, holds: Holds) -> None:
        self._holds = holds
        self._time: float | None = None
        self._stopped, self._resumed, self._held = 0.0, -np.inf, False

    def step(self, samples: Samples) -> tuple[Samples, Ints]:
        """The samples as a detector is to see them, with no readings while paused; and each one's `Pause`."""
        elapsed, step = samples.elapsed, samples.step
        if not self._holds.steps:
            return samples, np.zeros(len(step), np.int64)
        # A sample that gives no step is still in the one before.
        given = np.maximum.accumulate(np.where(step != NOT_GIVEN, np.arange(1, len(step) + 1), 0))
        held = np.r_[self._held, np.isin(step, self._holds.steps)][given]
        intervals = np.diff(elapsed, prepend=elapsed[0] if self._time is None else self._time)
        stopped = np.cumsum(np.r_[self._stopped, intervals * held])[1:]
        own = elapsed - stopped
        resumed = np.maximum(np.maximum.accumulate(np.where(held, own, -np.inf)), self._resumed)
        self._time, self._stopped, self._resumed, self._held = elapsed[-1], stopped[-1], resumed[-1], held[-1]
        pause = np.where(held, Pause.HELD, Pause.SETTLING * (own - resumed <= self._holds.settling))
        values = np.where(pause[:, None], np.nan, samples.values)
        step = np.where(held | (step == NO_HOLD), NOT_GIVEN, step)
        return samples._replace(elapsed=own, values=values, step=step), pause


def without_holds(samples: Samples, holds: Holds) -> Samples:
    """A past batch as it would have been without them."""
    seen, pause = Stopwatch(holds).step(samples)
    return seen.rows(pause != Pause.HELD) if pause.any() and (pause != Pause.HELD).any() else seen
