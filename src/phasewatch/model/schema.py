"""What a model expects of data. Names are matched here, once; the methods see only arrays."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.attributes import Attributes, Spec
from phasewatch.data.batches import Batch, Batches, natural_order, same_unit
from phasewatch.data.samples import HOLD, NO_HOLD, NOT_GIVEN, UNFAMILIAR, Samples
from phasewatch.errors import InputError
from phasewatch.forecast.answers import DURATION
from phasewatch.model.clock import Clock
from phasewatch.model.conditions import Conditions

LOST_AFTER = 10  # periods without a reading
SELDOM = 6  # periods that a tag usually goes unread at some point, for it to have a rate of its own
GAP_PERIODS, GAP_SHARE = 5, 0.02  # an interval is a gap past this many periods, and this share of a batch
SAMPLED_BATCHES = 25


@dataclass(frozen=True, eq=False)
class Schema:
    tags: Annotated[tuple[str, ...], "tags"]
    units: Annotated[tuple[str, ...], "tags"]  # of measure; empty where not known
    patience: Annotated[Floats, "2 tags"]  # the time without a reading after which a tag is missing, and lost
    period: float  # the usual time between samples
    longest_interval: float  # between samples that is not a gap
    duration: float  # of a usual batch
    time_unit: str | None
    timestamps: bool
    origin: tuple[float, ...]  # the usual and the latest first time, if the batches count from a start
    step_column: str | None
    steps: tuple[str, ...]
    campaign_column: str | None
    campaigns: tuple[str, ...]
    holds: tuple[str, ...] = ()
    specs: dict[str, Spec] = field(default_factory=dict)
    form: dict[str, Any] = field(default_factory=dict)  # of the history's files; see `Batches.form`
    conditions: Conditions = field(default_factory=Conditions)
    quality: dict[str, str] = field(default_factory=dict)  # the attributes that are forecast, and their units

    @classmethod
    def of(cls, good: Batches) -> Self:
        """Everything is put in a fixed order, so that the order of the input changes nothing."""
        present = np.any([~np.isnan(np.fmax.reduce(batch.values)) for batch in good], axis=0)
        columns = sorted(np.flatnonzero(present), key=lambda column: natural_order(good.tags[column]))
        tags = tuple(good.tags[column] for column in columns)
        gaps = np.concatenate([np.diff(batch.time) for batch in good])
        if not tags:
            raise InputError(f"{good.source}: the good batches have no readings")
        if not (gaps > 0).any():
            raise InputError(f"{good.source}: time does not advance within any good batch")
        period = float(np.median(gaps[gaps > 0]))
        duration = float(np.median([batch.time[-1] - batch.time[0] for batch in good]))
        sampled = sorted(good, key=lambda batch: natural_order(batch.id))[:: 1 + len(good) // SAMPLED_BATCHES]
        silence = np.median([_longest_silence(batch, period) for batch in sampled], axis=0)[columns]
        usual_gap = float(np.median([np.diff(batch.time).max(initial=0) for batch in sampled]))
        seldom = silence > max(SELDOM * period, 1.5 * usual_gap)
        first, middle, last = np.quantile([batch.time[0] for batch in good], [0.1, 0.5, 0.9]).tolist()
        counted = not good.timestamps and last - first <= max(2 * period, GAP_SHARE * duration)
        steps = {step for batch in good for step in set(batch.steps or ()) if step is not None}
        campaigns = Counter(batch.campaign for batch in good if batch.campaign is not None)
        return cls(
            tags=tags,
            units=tuple(good.units.get(tag, "") for tag in tags),
            patience=np.where(
                seldom, np.outer([1.25, 2.5], silence), period * np.array([[0.5], [LOST_AFTER - 0.5]])
            ),
            period=period,
            longest_interval=max(GAP_PERIODS * period, GAP_SHARE * duration, 1.5 * usual_gap),
            duration=duration,
            time_unit=good.time_unit,
            timestamps=good.timestamps,
            origin=(middle, last) if counted else (),
            step_column=good.step_column if steps else None,
            steps=tuple(sorted(steps, key=natural_order)),
            campaign_column=good.campaign_column if campaigns else None,
            campaigns=tuple(sorted(campaigns, key=natural_order)),
            form=dict(good.form),
        )

    @cached_property
    def targets(self) -> tuple[str, ...]:
        return (DURATION, *self.quality)

    def told(self, holds: Sequence[str], specs: Mapping[str, Spec]) -> Self:
        """With what an engineer knows. A step is matched whatever its letter case."""
        known = [*self.tags, *self.quality]
        if absent := [name for name in specs if name not in known]:
            kind = "tag or quality attribute" if self.quality else "tag"
            raise InputError(f"specs: there is no {kind} {_with_suggestion(absent[0], known)}")
        if both := [name for name in specs if name in self.tags and name in self.quality]:
            raise InputError(
                f"specs: {both[0]!r} is both a tag and a quality attribute; rename the attribute"
            )
        return replace(self, holds=tuple(holds), specs=self.specs | dict(specs))

    def columns_of(self, tags: Sequence[str], asking: str) -> tuple[int, ...]:
        if absent := [tag for tag in tags if tag not in self.tags]:
            raise InputError(f"{asking}: there is no tag {_with_suggestion(absent[0], list(self.tags))}")
        return tuple(self.tags.index(tag) for tag in tags)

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

    def samples(self, batches: Batches, conditions: Attributes | None = None) -> dict[str, Samples]:
        columns, table = self.columns_in(batches), conditions or Attributes()
        return {batch.id: self._samples(batch, batches, columns, table) for batch in batches}

    def clock(self, time_unit: str | None, timestamps: bool) -> Clock:
        """A clock for one batch whose time is given in this way."""
        return Clock(self.period, self.time_unit, time_unit, unlike=timestamps != self.timestamps)

    def step_code(self, name: str | None) -> int:
        if (code := self._step_codes.get(name)) is not None:
            return code
        held = name is not None and name.casefold() in map(str.casefold, self.holds)
        if held or self.steps:
            return HOLD if held else UNFAMILIAR
        return NO_HOLD if self.holds and name is not None else NOT_GIVEN

    def unseen(self, first: float, clock: Clock) -> float:
        """How long a batch had run before its first sample, if it counts time as the history did."""
        if not self.origin or len(clock.rates) > 1:
            return 0.0
        (usual, latest), first = self.origin, first * clock.rates[0]
        return first - usual if latest + 1.5 * self.period < first < usual + 1.5 * self.duration else 0.0

    def campaign_code(self, name: str | None) -> int:
        if name is None or not self.campaigns:
            return NOT_GIVEN
        return self.campaigns.index(name) if name in self.campaigns else UNFAMILIAR

    @cached_property
    def _step_codes(self) -> dict[str | None, int]:
        return {None: NOT_GIVEN} | {name: code for code, name in enumerate(self.steps)}

    def _samples(self, batch: Batch, batches: Batches, columns: list[int], table: Attributes) -> Samples:
        in_order = columns == list(range(len(batches.tags)))
        values = batch.values if in_order else batch.values.take(columns, axis=1)
        step: Ints = np.full(len(batch), NOT_GIVEN)
        if batch.steps is not None:
            step[:] = [self.step_code(name) for name in batch.steps]
        clock = self.clock(batches.time_unit, batches.timestamps)
        unseen = 0.0 if batches.timestamps else self.unseen(float(batch.time[0]), clock)
        try:
            elapsed = clock.elapsed(batch.time)
        except InputError as error:
            raise InputError(f"{batches.source}: batch {batch.id}: {error}") from None
        # One memory layout, so that each kernel is compiled once.
        values = np.require(values, np.float64, ["C", "W"])
        conditions = self.conditions.encode_all(table, batch.id)
        return Samples(elapsed, values, step, self.campaign_code(batch.campaign), unseen, conditions)


def _longest_silence(batch: Batch, period: float) -> Floats:
    """(tags,) The longest time for which each tag went unread."""
    missing, start = np.isnan(batch.values), batch.time[0] - period
    if not missing.any():
        return np.zeros(missing.shape[1])
    read_at = np.maximum.accumulate(np.where(missing, start, batch.time[:, None]))
    return (batch.time[:, None] - read_at).max(axis=0) + period


def _with_suggestion(tag: str, spare: list[str]) -> str:
    near = [name for name in spare if name.lower() == tag.lower()] or get_close_matches(tag, spare, 1)
    return f"{tag!r} (the data has {near[0]!r})" if near else repr(tag)
