"""Samples and batches from values that arrive by exception. What is held is stored, so it survives a kill."""

import json
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any, NamedTuple

from phasewatch.data.holding import SLACK, times_before
from phasewatch.errors import InputError
from phasewatch.live import metrics
from phasewatch.live.domain.batch import Ending, check_name
from phasewatch.live.domain.samples import Sample
from phasewatch.live.domain.timing import longest_gap
from phasewatch.live.sources.inlet import Inlet

MOST_FILLED = 10_000  # samples made from one held value while nothing is heard
MEMO = "feed"


class Lead(Enum):
    """What is known of the time that leads up to an update."""

    HEARD = auto()  # no change was heard of, which counts only for as long as a silence is not suspect
    STEADY = auto()  # a history has no change in it
    UNKNOWN = auto()  # so it has no samples


class Update(NamedTuple):
    """What a source says at one time, in seconds since 1970. Even an empty one says that time has passed."""

    time: float
    values: dict[str, Any] | None  # by address, with None for a bad one; or None if all are lost
    batch: str | None = None  # the batch tag, if it was reported; empty between batches
    began: float | None = None  # when the batch tag took this value, if that was before we listened
    lead: Lead = Lead.HEARD
    is_sample: bool = False  # as a row with a column per tag is, whatever the period


@dataclass
class Held:
    time: float = 0.0  # every sample before this is taken
    values: dict[str, Any] = field(default_factory=dict)
    times: dict[str, float] = field(default_factory=dict)
    batch_tag: str | None = None
    batch_tag_time: float = 0.0
    batch_id: int | None = None  # the batch that the next three belong to
    start: float = 0.0
    period: float = 1.0
    taken: int = 0


# These three are the work of a change.


async def feed(inlet: Inlet, updates: Iterable[Update], late_until: float = 0.0) -> None:
    """Take in updates. The samples before `late_until` are being caught up on."""
    feeding = _Feeding(inlet, await held_by(inlet), late_until)
    for update in updates:
        await feeding.take(update)
    _keep(inlet, feeding.held)


async def held_by(inlet: Inlet) -> Held:
    return Held(**json.loads(inlet.unit.memos.get(MEMO, "{}")))


async def begin_again(inlet: Inlet, at: float, between_batches: bool) -> None:
    """Forget all that is held, and take updates from this time on, even if it has been passed."""
    if inlet.config.knows_batches:
        await inlet.end_all()
    _keep(inlet, Held(at, batch_tag="" if between_batches else None, batch_tag_time=at))


def _keep(inlet: Inlet, held: Held) -> None:
    inlet.unit.remember(MEMO, json.dumps(vars(held)))


@dataclass
class _Feeding:
    inlet: Inlet
    held: Held
    late_until: float

    async def take(self, update: Update) -> None:
        inlet, held, is_new = self.inlet, self.held, update.time >= self.held.time
        if update.time < held.time - _longest_gap(inlet) and (update.values or update.batch is not None):
            return _reject(inlet, f"a change is dated {_stamp(update.time)}; check the sender's clock")
        await self._sample_before(update.time, update.lead)
        if update.batch is not None and update.time >= held.batch_tag_time:
            await self._follow_batch_tag(update)
        self._put(update)
        if update.is_sample and is_new:
            await self._add([update.time])

    def _put(self, update: Update) -> None:
        held = self.held
        if update.values is None:
            held.values, held.times = {}, {}
            return
        for address, value in update.values.items():
            if update.time >= held.times.get(address, 0):
                held.values[address], held.times[address] = value, update.time
        if update.time < held.time:
            metrics.LATE_READINGS.labels(self.inlet.name).inc(len(update.values))

    async def _follow_batch_tag(self, update: Update) -> None:
        inlet, held = self.inlet, self.held
        previous, held.batch_tag, held.batch_tag_time = held.batch_tag, update.batch, update.time
        current = inlet.unit.current
        if update.batch == previous and (current or not await _was_removed(inlet, update.batch)):
            return
        await inlet.end_all()
        if not update.batch:
            return
        _, name = await inlet.namesakes(update.batch)
        try:
            check_name(name)
        except InputError as error:
            _reject(inlet, str(error))
            return
        began, now = update.began, held.time
        await inlet.start(name, joined=previous is None or began is not None)
        if began is not None and now - began > _longest_gap(inlet):
            _reject(inlet, f"batch {name}: its tag is dated {_stamp(began)}; check the source's clock")
        elif began is not None:
            # Time counts from a batch's first sample, so the part that was missed opens with empty ones.
            values, held.values, held.time = held.values, {}, began
            await self._sample_before(began)
            await self._sample_before(now)
            held.values = values
        await self._sample_before(now)

    async def _sample_before(self, until: float, lead: Lead = Lead.HEARD) -> None:
        inlet, held = self.inlet, self.held
        heard, held.time = held.time, max(until, held.time)
        if not (batch := inlet.unit.current):
            return
        # A batch that has no sample yet, and began long before now, was dated by a clock that was not set.
        if batch.record.id != held.batch_id or (not held.taken and until - held.start > _longest_gap(inlet)):
            held.batch_id, held.start, held.taken = batch.record.id, held.time, 0
            held.period, heard = inlet.liveness.period or 1.0, held.time
        # No value is held through a silence: the samples in it are left out.
        reach = 0.0 if lead == Lead.UNKNOWN else MOST_FILLED * held.period
        if lead == Lead.HEARD:
            reach = min(max(inlet.liveness.patience(batch), 2 * held.period), reach)
        due = times_before(held.start + held.taken * held.period, held.period, min(held.time, heard + reach))
        held.taken += len(due)
        if held.time > heard + reach:
            held.taken = max(held.taken, math.ceil((held.time - SLACK - held.start) / held.period))
        await self._add(due)

    async def _add(self, times: list[float]) -> None:
        if not (times and (batch := self.inlet.unit.current)):
            return
        values = dict(self.held.values)
        try:
            await self.inlet.add(
                batch.name, [Sample.at(_stamp(at), values, late=at < self.late_until) for at in times]
            )
        except InputError as error:  # the feed must go on, or it would never see this batch end
            _reject(self.inlet, str(error))


async def _was_removed(inlet: Inlet, name: str | None) -> bool:
    """Whether the batch that the tag still shows ended only because its unit was out of plant.toml."""
    latest = (await inlet.namesakes(name))[0] if name else None
    return bool(latest and latest.record.ended_by == Ending.REMOVAL)


def _longest_gap(inlet: Inlet) -> float:
    return longest_gap(inlet.liveness.period or 1.0)


def _reject(inlet: Inlet, reason: str) -> None:
    inlet.unit.reject(reason, time.time())


def _stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat()
