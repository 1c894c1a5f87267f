"""Samples as the methods see them: plain arrays, in the model's tag order and time unit."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from phasewatch.arrays import Floats, Ints

NOT_GIVEN = -1  # code of a step or campaign that was left empty
UNFAMILIAR = -2  # code of one that the history does not have


class Samples(NamedTuple):
    """One or more consecutive samples of one batch."""

    elapsed: Floats  # (samples,) since the batch's first sample; never decreases, but may repeat
    values: Floats  # (samples, tags), C-contiguous, NaN where missing; a whole row may be NaN
    step: Ints  # (samples,) code of the recipe step
    campaign: int = NOT_GIVEN


@dataclass(frozen=True, eq=False)
class History:
    """The good batches that a detector learns from."""

    batches: dict[str, Samples]
    period: float  # the usual time between samples
    # By batch; rises where the baseline is known to change.
    eras: dict[str, int] = field(default_factory=dict)

    def select(self, ids: Iterable[str]) -> "History":
        return replace(self, batches={batch_id: self.batches[batch_id] for batch_id in ids})
