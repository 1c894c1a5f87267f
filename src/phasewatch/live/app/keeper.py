"""One unit's changes, taken in turn. A turn fetches what the domain needs, and hands on its events.

Memory runs ahead of the database, and nobody is answered until the database has caught up. If it cannot,
the unit is loaded from it again.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from phasewatch.data.labels import NORMAL
from phasewatch.errors import InputError
from phasewatch.live.app.commits import Committer
from phasewatch.live.app.following import Following
from phasewatch.live.app.models import stored_edition
from phasewatch.live.app.replays import Replays
from phasewatch.live.domain.alarms import Alarm, AlarmChanged
from phasewatch.live.domain.attributes import Sheet
from phasewatch.live.domain.batch import Batch, BatchRecord, Ending
from phasewatch.live.domain.callers import Caller
from phasewatch.live.domain.editions import Edition, listing
from phasewatch.live.domain.lab_samples import LabSamples
from phasewatch.live.domain.refusals import Conflict, NotFound, Unavailable
from phasewatch.live.domain.samples import GivenTime, Record, Sample
from phasewatch.live.domain.silence import Liveness
from phasewatch.live.domain.unit import Unit, UnitState
from phasewatch.live.store import history, loading
from phasewatch.live.store.database import Database
from phasewatch.model.conditions import as_number
from phasewatch.model.run import Values


@dataclass
class Counter:
    last: int = 0

    def __call__(self) -> int:
        self.last += 1
        return self.last


@dataclass(frozen=True)
class Shared:
    """What all units have in common."""

    database: Database
    committer: Committer
    batch_ids: Counter
    alarm_ids: Counter
    frozen: bool


class Keeper:
    """It is all that a unit has once it has left plant.toml."""

    def __init__(self, name: str, shared: Shared) -> None:
        self.name = name
        self.liveness = Liveness()
        self.unit = Unit(name, UnitState(), shared.alarm_ids)
        self._shared = shared
        self._database = shared.database
        self._committer = shared.committer
        self._turn = asyncio.Lock()
        self._spoilt = False  # memory holds what the database may not
        self._replays = Replays(shared.database, lambda: (*shared.committer.unsaved(), *self.unit.events))
        self.following = Following(self, shared.database, self._replays)

    def restore(self, state: UnitState) -> None:
        self.unit = Unit(self.name, state, self._shared.alarm_ids)
        self._spoilt = self._turn.locked()  # a turn that is under way began on other facts

    def forget(self) -> None:
        self.restore(UnitState())
        self._spoilt = True

    async def submit[Result](
        self, work: Callable[..., Awaitable[Result]], *arguments: Any
    ) -> asyncio.Future[Result]:
        """Do `work` in this unit's turn. The future has its outcome, refusals too, once that is on disk."""
        async with self._turn:
            outcome: Result | Exception
            try:
                if trouble := self._committer.trouble:
                    raise Unavailable(f"nothing was stored: {trouble}")
                if self._spoilt:
                    await self._reload()
                outcome = await work(*arguments)
                if self._spoilt:
                    raise Unavailable("nothing was stored: the change before this one failed")
            except BaseException as error:
                self._spoilt |= bool(self.unit.collect()) or not isinstance(error, InputError | Unavailable)
                if not isinstance(error, Exception):
                    raise
                outcome = error
            return self._committer.submit(self.unit.collect(), outcome, self._spoil)

    async def refresh(self) -> None:
        """Stop showing what could not be stored."""
        if self._spoilt and not self._turn.locked():
            async with self._turn:
                await self._reload()

    async def change[Result](self, work: Callable[..., Awaitable[Result]], *arguments: Any) -> Result:
        return await (await self.submit(work, *arguments))

    def is_due(self, now: float) -> bool:
        return self.liveness.is_due(self.unit, now)

    async def attend(self) -> None:
        await self.change(self._tend)

    # The methods from here on are the work of a turn.

    async def _tend(self) -> None:
        for batch in self.liveness.abandoned(self.unit, time.time()):
            await self._resume(batch)
        self.liveness.tend(self.unit, time.time())

    async def find(self, name: str) -> Batch | None:
        unit = self.unit
        if batch := unit.known.get(name):
            return batch
        if batch := await self._database.recall(loading.batch, self.name, name):
            unit.known[name] = batch
        return batch

    async def end(self, name: str, by: Ending = Ending.CALL) -> BatchRecord:
        await self._resume(batch := await self._known(name))
        self.unit.end(batch, by, time.time())
        return batch.record

    async def end_all(self) -> None:
        for name in list(self.unit.running):
            await self.end(name, Ending.TAG)

    async def by_hand(
        self, by: Caller, action: str, work: Callable[..., Awaitable[BatchRecord]], name: str, *more: Any
    ) -> BatchRecord:
        """Start or end a batch. If a person has thereby changed anything, it goes into the audit trail."""
        if by.is_program:
            return await work(name, *more)
        before = (batch := await self.find(name)) and batch.record
        if (record := await work(name, *more)) != before:
            old, new = (
                each and (f"ended by {each.ended_by}" if each.ended else "running")
                for each in (before, record)
            )
            self.unit.audit(by, action, time.time(), old, new, batch=name)
        return record

    async def label(
        self, name: str, label: str | None, onset: GivenTime | None, by: Caller, why: str | None
    ) -> BatchRecord:
        batch = await self._known(name)
        await self._committer.submit([])
        first = await self._database.recall(history.samples_after, batch.record.id, None, 1)
        old = {"label": batch.record.label, "onset": batch.record.onset}
        self.unit.label(batch, label, onset, by.name, first[0].position if first else None)
        self.unit.audit(by, "label changed", time.time(), old, {"label": label, "onset": onset}, why, name)
        return batch.record

    async def accept(self, names: list[str], words: str, by: Caller, why: str | None) -> None:
        """Call the batches of a sudden change normal, all or none."""
        batches = [await self._known(name) for name in names]
        if unfit := [each.name for each in batches if each.record.label or not each.record.ended]:
            raise Conflict(f"batch {unfit[0]} has been given a cause or opened again meanwhile; look again")
        for batch in batches:
            self.unit.label(batch, NORMAL, None, by.name, None)
            old, new = ({"label": label, "onset": None} for label in (None, NORMAL))
            self.unit.audit(by, "label changed", time.time(), old, new, why, batch.name)
        self.unit.audit(by, "change accepted", time.time(), None, {"normal": names}, why, subject=words)

    async def relabel(self, name: str, seen: tuple[str | None, GivenTime | None], *cause: Any) -> BatchRecord:
        """As `label`, unless the batch's label and onset are no longer those that the caller has seen."""
        record = (await self._known(name)).record
        if (record.label, record.onset) != seen:
            raise Conflict(f"{record.labelled_by} has meanwhile changed the true cause of batch {name}")
        return await self.label(name, *cause)

    async def fill_in(self, name: str, sheet: Sheet, given: Values, by: Caller, why: str | None) -> Record:
        """Record or correct a batch's conditions or its lab results."""
        batch = await self._known(name)
        model = (await self._edition(batch)).model
        new = sheet.amended(model, old := getattr(batch.record, sheet), given)
        if new != old:
            self.unit.fill_in(batch, sheet, new)
            self.unit.audit(by, f"{sheet} changed", time.time(), old, new, why, name)
        counts = not batch.record.ended or self.unit.ledger.reaches(batch.record)
        return sheet.told(model, new) | {"started": True, "counts": counts}

    async def add_lab_sample(self, name: str, sample: Sample, by: Caller, why: str | None) -> LabSamples:
        batch = await self._known(name)
        if batch.record.ended:
            raise Conflict(f"batch {name} has ended; record the lab's result as its quality")
        tags = (await self._edition(batch)).model.tags
        for tag, value in sample.values.items():
            if tag not in tags:
                raise InputError(f"the model has no tag {tag[:100]!r}; it has {listing(tags)}")
            as_number(tag, value)
        if (lab := batch.with_lab_samples([sample])) != batch.record.lab_samples:
            self.unit.take_lab_samples(batch, lab, time.time(), by, why)
        return lab

    async def _edition(self, batch: Batch) -> Edition:
        batch.edition = batch.edition or await stored_edition(self._database, batch.record.model)
        return batch.edition

    async def _catch_up(self, batch: Batch) -> None:
        """A replay of the stored samples brings the run's state back. Its conditions may change meanwhile."""
        edition = await self._edition(batch)
        while not batch.follower:
            follower = await self._replays.follower(edition, batch.record)
            await self._replays.replay(follower, batch.record, batch.totals.samples)
            if follower.fits(batch.record) and follower.run.samples == batch.totals.samples:
                batch.follower = batch.follower or follower

    async def _resume(self, batch: Batch) -> None:
        """A batch's end needs its run too, for the share that went unseen and for a second fault."""
        if batch.latest and not batch.record.ended:
            with suppress(Exception):  # its next sample meets the same, and its sender is told
                await self._catch_up(batch)

    async def purge(self, name: str, ended_before: float) -> BatchRecord:
        self.unit.purge(batch := await self._known(name), ended_before, time.time())
        return batch.record

    async def on_alarm(
        self, alarm_id: int, action: Callable[[Unit, Alarm, float], Alarm], by: Caller
    ) -> Alarm:
        if not (alarm := self.listed(alarm_id)):
            await self._committer.submit([])
            alarm = await self._database.recall(history.known_alarm, alarm_id)
        changed = action(self.unit, alarm, time.time())
        for step in [event for event in self.unit.events if isinstance(event, AlarmChanged)]:
            old, new = (
                {"state": each.state, "shelved_until": each.shelved_until} for each in (alarm, step.alarm)
            )
            subject = f"alarm {alarm.id}: {alarm.message}"
            self.unit.audit(by, f"alarm {step.event}", step.at, old, new, step.comment, alarm.batch, subject)
        return changed

    def listed(self, alarm_id: int) -> Alarm | None:
        return next((alarm for alarm in self.unit.alarms.listed.values() if alarm.id == alarm_id), None)

    async def _known(self, name: str) -> Batch:
        if not (batch := await self.find(name)):
            raise NotFound(f"unit {self.name} has no batch {name!r}")
        return batch

    def _spoil(self) -> None:
        self._spoilt = True

    async def _reload(self) -> None:
        """A batch whose samples were all stored keeps its run, and needs no replay."""
        if not (troubled := self._committer.trouble):
            await self._committer.submit([])
        state = await self._database.recall(loading.unit, self.name)
        for batch in state.running:
            old = self.unit.running.get(batch.name)
            if old and (old.record.id, old.totals.samples) == (batch.record.id, batch.totals.samples):
                batch.edition = old.edition
                batch.follower = old.follower if old.follower and old.follower.fits(batch.record) else None
        self.restore(state)
        # Until the trouble is over, a commit that got no answer may still land.
        self._spoilt = bool(troubled or self._committer.trouble)
