"""Samples as the methods see them: plain arrays, in the model's tag order and time unit."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints

NOT_GIVEN = -1  # code of a step or campaign that was left empty
UNFAMILIAR = -2  # code of one that the history does not have
HOLD = -3  # code of a step that it does not have either, but that was named as a hold
NO_HOLD = -4  # code of any other step, where the history has none: all it does is end a hold


class Samples(NamedTuple):
    """One or more consecutive samples of one batch."""

    elapsed: Floats  # (samples,) since the batch began; never decreases, but may repeat
    values: Floats  # (samples, tags), C-contiguous, NaN where missing; a whole row may be NaN
    step: Ints  # (samples,) code of the recipe step
    campaign: int = NOT_GIVEN
    unseen: float = 0.0  # how long its own clock says that the batch had run before `elapsed` began
    conditions: Floats = np.empty(0)  # the batch's: categories one-hot, NaN where missing

    def rows(self, chosen: slice | Flags) -> Samples:
        return Samples(self.elapsed[chosen], self.values[chosen], self.step[chosen], *self[3:])


@dataclass(frozen=True, eq=False)
class History:
    """The good batches that a detector learns from, oldest first."""

    batches: dict[str, Samples]
    period: float  # the usual time between samples
    muted: tuple[int, ...] = ()  # tags that get an expected range, but give no evidence
    wild_runs: dict[int, int] = field(default_factory=dict)  # by tag, its longest run of wild readings
    eras: dict[str, int] = field(default_factory=dict)  # by batch; rises where the plant is known to change

    def select(self, ids: Iterable[str]) -> Self:
        return replace(self, batches={batch_id: self.batches[batch_id] for batch_id in ids})

    def without(self, ids: Iterable[str]) -> Self:
        dropped = set(ids)
        return self.select(batch for batch in self.batches if batch not in dropped)
