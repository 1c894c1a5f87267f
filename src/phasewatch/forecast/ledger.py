"""A unit's latest batches and what the lab has said of them: the part of a baseline that forecasts use."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats

KEPT = 100  # batches


class Entry(NamedTuple):
    batch: str
    forecasts: Annotated[Floats, "stages targets"]  # by the fitted model alone; NaN where not reached
    results: Annotated[Floats, "targets"]  # NaN where not known


@dataclass(frozen=True, eq=False)
class Ledger:
    forecaster: str  # its fingerprint
    entries: tuple[Entry, ...] = ()  # oldest first

    @property
    def batches(self) -> tuple[str, ...]:
        return tuple(entry.batch for entry in self.entries)

    def after(self, entry: Entry) -> Self:
        return replace(self, entries=(*self.entries, entry)[-KEPT:])

    def told(self, batch: str, results: dict[int, float]) -> Self:
        """With these results, by target, for the latest batch of that name."""
        for at in reversed(range(len(self.entries))):
            if (entry := self.entries[at]).batch == batch:
                known = entry.results.copy()
                known[list(results)] = list(results.values())
                entries = (*self.entries[:at], entry._replace(results=known), *self.entries[at + 1 :])
                return replace(self, entries=entries)
        return self

    def errors(self, stage: int) -> Floats:
        return np.array([entry.results - entry.forecasts[stage] for entry in self.entries])
