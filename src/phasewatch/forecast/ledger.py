"""A unit's latest batches and what the lab has said of them: the part of a baseline that forecasts use."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple, Self

from phasewatch.arrays import Singles
from phasewatch.forecast.parameters import Parameters
from phasewatch.forecast.workspace import Workspace


class Entry(NamedTuple):
    """An ended batch."""

    batch: str
    windows: Annotated[Singles, "stages 2 tags"]
    conditions: Annotated[tuple[float, ...], "conditions"]
    results: Annotated[tuple[float, ...], "targets"]  # its duration, then its quality; NaN where not known
    number: int = 0  # its place in the unit's sequence
    faulty: bool = False  # as a person found

    @property
    def measured(self) -> bool:
        return not all(map(math.isnan, self.results[1:]))


@dataclass(frozen=True, eq=False)
class Ledger:
    forecaster: str  # its fingerprint
    entries: tuple[Entry, ...]  # oldest first
    begun: int  # the number of the unit's first batch after the history
    number: int  # of its next

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace()

    def after(self, entry: Entry, faulty: bool, p: Parameters) -> Self:
        """Old batches go a block at a time, since the factors must then be worked out anew."""
        entries = (*self.entries, entry._replace(number=self.number, faulty=faulty))
        if (self.number - self.begun) % p.block == 0:
            entries = kept(entries, p.measured - p.block, p)
        return self._with(entries, self.number + 1)

    def told(self, batch: str, results: dict[int, float]) -> Self:
        """With these results, by target, for the latest batch of that name."""
        for at in reversed(range(len(self.entries))):
            if (entry := self.entries[at]).batch == batch:
                known = tuple(results.get(target, old) for target, old in enumerate(entry.results))
                entries = (*self.entries[:at], entry._replace(results=known), *self.entries[at + 1 :])
                return self._with(entries, self.number)
        return self

    def _with(self, entries: tuple[Entry, ...], number: int) -> Self:
        following = replace(self, entries=entries, number=number)
        if self.number > self.begun:  # the history's own workspace is shared by every unit
            vars(following)["workspace"] = self.workspace
        return following


def kept(entries: tuple[Entry, ...], measured: int, p: Parameters) -> tuple[Entry, ...]:
    """The latest that have results, and the latest of all, whose results may be yet to come."""
    if len(entries[0].results) == 1:
        return entries[-(p.timed - p.block) :]
    numbers = [entry.number for entry in entries if entry.measured]
    oldest, waiting = min(numbers[-measured:], default=0), entries[-1].number - p.waiting
    return tuple(
        each for each in entries if (each.number >= oldest if each.measured else each.number > waiting)
    )
