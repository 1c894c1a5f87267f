"""What a model expects of data. Names are matched here, once; the methods see only arrays."""

from collections import Counter
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.batches import Batch, Batches, natural_order, same_unit
from phasewatch.data.samples import NOT_GIVEN, UNFAMILIAR, Samples
from phasewatch.errors import InputError
from phasewatch.model.clock import Clock


@dataclass(frozen=True, eq=False)
class Schema:
    tags: Annotated[tuple[str, ...], "tags"]
    units: Annotated[tuple[str, ...], "tags"]  # of measure; empty where not known
    presence: Annotated[Floats, "tags"]  # share of the history's samples that have the tag
    period: float  # the usual time between samples
    time_unit: str | None
    timestamps: bool
    step_column: str | None
    steps: tuple[str, ...]
    campaign_column: str | None
    campaigns: tuple[str, ...]

    @classmethod
    def of(cls, good: Batches) -> Self:
        """Everything is put in a fixed order, so that the order of the input changes nothing."""
        present = sum(np.count_nonzero(~np.isnan(batch.values), axis=0) for batch in good)
        presence = dict(zip(good.tags, np.divide(present, sum(map(len, good))), strict=True))
        tags = tuple(sorted((tag for tag in good.tags if presence[tag] > 0), key=natural_order))
        gaps = np.concatenate([np.diff(batch.time) for batch in good])
        if not tags:
            raise InputError(f"{good.source}: the good batches have no readings")
        if not (gaps > 0).any():
            raise InputError(f"{good.source}: time does not advance within any good batch")
        steps = {step for batch in good for step in set(batch.steps or ()) if step is not None}
        campaigns = Counter(batch.campaign for batch in good if batch.campaign is not None)
        return cls(
            tags=tags,
            units=tuple(good.units.get(tag, "") for tag in tags),
            presence=np.array([presence[tag] for tag in tags]),
            period=float(np.median(gaps[gaps > 0])),
            time_unit=good.time_unit,
            timestamps=good.timestamps,
            step_column=good.step_column if steps else None,
            steps=tuple(sorted(steps, key=natural_order)),
            campaign_column=good.campaign_column if campaigns else None,
            campaigns=tuple(sorted(campaigns, key=natural_order)),
        )

    def widened(self, good: Batches) -> Self:
        """With the steps and campaigns that these batches add. The old ones keep their codes."""

        def joined(known: tuple[str, ...], seen: set[str | None]) -> tuple[str, ...]:
            return (*known, *sorted(filter(None, seen - set(known)), key=natural_order)) if known else ()

        steps = joined(self.steps, {step for batch in good for step in batch.steps or ()})
        return replace(
            self, steps=steps, campaigns=joined(self.campaigns, {batch.campaign for batch in good})
        )

    def columns_in(self, batches: Batches) -> list[int]:
        """Where each of the model's tags is among the data's."""
        if absent := [tag for tag in self.tags if tag not in batches.tags]:
            spare = [tag for tag in batches.tags if tag not in self.tags]
            named = ", ".join(_with_suggestion(tag, spare) for tag in absent[:10])
            more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
            raise InputError(f"{batches.source}: the model needs tags that are absent: {named}{more}")
        if self.step_column and not batches.step_column:
            raise InputError(f"{batches.source}: the model needs the recipe step column {self.step_column!r}")
        for tag, unit in zip(self.tags, self.units, strict=True):
            if unit and not same_unit(given := batches.units.get(tag) or unit, unit):
                raise InputError(
                    f"{batches.source}: {tag!r} is in {given}, but the model learned it in {unit}"
                )
        where = {tag: column for column, tag in enumerate(batches.tags)}
        return [where[tag] for tag in self.tags]

    def samples(self, batches: Batches) -> dict[str, Samples]:
        columns = self.columns_in(batches)
        return {batch.id: self._samples(batch, batches, columns) for batch in batches}

    def clock(self, time_unit: str | None, timestamps: bool) -> Clock:
        """A clock for one batch whose time is given in this way."""
        return Clock(self.period, self.time_unit, time_unit, unlike=timestamps != self.timestamps)

    def step_code(self, name: str | None) -> int:
        return self._step_codes.get(name, UNFAMILIAR) if self.steps else NOT_GIVEN

    def campaign_code(self, name: str | None) -> int:
        if name is None or not self.campaigns:
            return NOT_GIVEN
        return self.campaigns.index(name) if name in self.campaigns else UNFAMILIAR

    @cached_property
    def _step_codes(self) -> dict[str | None, int]:
        return {None: NOT_GIVEN} | {name: code for code, name in enumerate(self.steps)}

    def _samples(self, batch: Batch, batches: Batches, columns: list[int]) -> Samples:
        in_order = columns == list(range(len(batches.tags)))
        values = batch.values if in_order else batch.values.take(columns, axis=1)
        step: Ints = np.full(len(batch), NOT_GIVEN)
        if batch.steps is not None:
            step[:] = [self.step_code(name) for name in batch.steps]
        elapsed = self.clock(batches.time_unit, batches.timestamps).elapsed(batch.time)
        # One memory layout, so that each kernel is compiled once.
        return Samples(
            elapsed, np.require(values, np.float64, ["C", "W"]), step, self.campaign_code(batch.campaign)
        )


def _with_suggestion(tag: str, spare: list[str]) -> str:
    near = [name for name in spare if name.lower() == tag.lower()] or get_close_matches(tag, spare, 1)
    return f"{tag!r} (the data has {near[0]!r})" if near else repr(tag)
