"""What is known of whole batches: conditions before, quality after, and the ranges that must be kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats


class Spec(NamedTuple):
    """The range that a tag or a quality attribute must keep, bounds included. None is no bound."""

    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False)
class Attributes:
    """Values by attribute and then by batch id, as the data spells it. A missing value has no entry."""

    numbers: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    categories: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)  # of measure, by attribute
    notes: tuple[str, ...] = ()  # a sentence for each thing that was matched loosely or not used
    source: str = "the attributes"  # names the file in messages

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.numbers, *self.categories)

    def of(self, batch: str) -> dict[str, float | str]:
        """What is known of one batch."""
        columns: dict[str, Mapping[str, float | str]] = {**self.numbers, **self.categories}
        return {name: column[batch] for name, column in columns.items() if batch in column}

    def column(self, name: str, batches: Sequence[str]) -> Floats:
        """A numeric attribute for these batches, NaN where missing."""
        return np.array([self.numbers[name].get(batch, np.nan) for batch in batches], float)
