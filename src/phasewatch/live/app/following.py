"""Working out the entries of a unit's ledger, outside the unit's turn wherever that can be."""

import asyncio
import hashlib
import logging
import time
from contextlib import suppress
from dataclasses import replace

from phasewatch.data.labelling import as_label
from phasewatch.live.app.models import stored_edition
from phasewatch.live.app.replays import BLOCK, Replays
from phasewatch.live.domain.attributes import Sheet
from phasewatch.live.domain.batch import Batch, BatchRecord, Follower
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.ledger import Entered, Entry, Ledger
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.store import history
from phasewatch.live.store import ledger as stored
from phasewatch.live.store.database import Database, StoreFailure
from phasewatch.model.baseline import Baseline
from phasewatch.model.outcome import Outcome
lazy from phasewatch.live.app.keeper import Keeper

FEW = 3  # entries that a new batch waits for; with more due, it starts from the latest baseline that there is
PATIENCE = 5.0  # seconds that a person waits for the rest

log = logging.getLogger(__name__)


class Following:
    def __init__(self, keeper: Keeper, database: Database, replays: Replays) -> None:
        self._keeper, self._database, self._replays = keeper, database, replays
        self._working = asyncio.Lock()
        self._latest: Baseline | None = None  # held, so that the next entry and batch need not read it

    @property
    def _ledger(self) -> Ledger:
        return self._keeper.unit.ledger

    async def catch_up(self) -> None:
        """Work out all that is due. Each entry takes the unit's turn only to be handed in."""
        async with self._working:
            committed = None
            while (ledger := self._ledger).backlog:
                version, entered = ledger.version, await self._work_out(ledger)
                earlier = committed
                committed = await self._keeper.submit(self._hand_in, ledger, version, entered)
                if earlier:  # so that no more than two wait for the disk
                    await earlier
            if committed:
                await committed

    async def before_a_batch(self) -> None:
        """For a caller that does not have the unit's turn."""
        if 0 < self._ledger.backlog <= FEW:
            await self.for_a_while()

    async def for_a_while(self) -> None:
        """What is left by then goes on in the background."""
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(PATIENCE):
                await self.catch_up()

    async def within_the_turn(self) -> None:
        """Where one batch ends and the next begins in the same change."""
        while 0 < (ledger := self._ledger).backlog <= FEW:
            await self._hand_in(ledger, ledger.version, await self._work_out(ledger))

    @property
    def is_due(self) -> bool:
        return bool(self._ledger.backlog or self._to_rehearse())

    async def attend(self) -> None:
        """A long batch that began before a correction is replayed as it runs, and not all at its end."""
        await self.catch_up()
        for batch, record in self._to_rehearse():
            assert batch.edition
            with suppress(Exception):  # the same is met, and logged, when its entry is worked out
                batch.rehearsal = await self._rehearsed(batch.edition, record, batch, batch.totals.samples)

    async def purge(self, name: str, ended_before: float) -> BatchRecord:
        """Before a batch gives up its samples, what a correction would need of them is stored."""
        await self.catch_up()
        async with self._working:
            record = await self._database.recall(history.known_batch, self._keeper.name, name)
            try:
                if not record.purged and self._ledger.reaches(record):
                    await self._keep_outcome(record)
            except StoreFailure:
                raise
            except Exception:  # one batch must not keep all later ones from being purged
                log.exception("%s: batch %s can no longer move the baseline", record.unit, name)
            return await self._keeper.change(self._keeper.purge, name, ended_before)

    async def latest(self) -> Baseline | None:
        """What a new batch would start from; None until a batch has ended under the unit's model."""
        if not (head := self._ledger.marks.head):
            return None
        edition = await stored_edition(self._database, (await self._record(head.batch_id)).model)
        return await self._replays.baseline(edition, head.baseline)

    async def _keep_outcome(self, record: BatchRecord) -> None:
        edition = await stored_edition(self._database, record.model)
        outcome = await self._outcome(edition, await self._as_replayed(self._ledger, record))
        content = await asyncio.to_thread(outcome.to_bytes)
        await self._database.write(stored.keep_outcome, self._database.backend, record.id, content)

    def _to_rehearse(self) -> list[tuple[Batch, BatchRecord]]:
        head, behind = self._ledger.marks.head, []
        for batch in self._keeper.unit.running.values() if head else ():
            if head and head.place == batch.record.follows and head.baseline != batch.record.baseline:
                record, own = replace(batch.record, baseline=head.baseline), batch.rehearsal
                done = own.run.samples if own and own.fits(record) else 0
                behind += [(batch, record)] if batch.edition and batch.totals.samples - done >= BLOCK else []
        return behind

    async def _hand_in(self, ledger: Ledger, version: int, entered: Entered | None) -> None:
        if entered and ledger is self._ledger and version == ledger.version:
            ledger.advance(entered, time.time())

    async def _work_out(self, ledger: Ledger) -> Entered | None:
        """The entry that is due; None if the ledger has moved on meanwhile."""
        place, version = ledger.marks.due, ledger.version
        assert place
        batch, before = ledger.fresh.get(place), await self._entry(ledger, place - 1)
        entry = Entry(self._keeper.name, place, batch.record.id if batch else 0)
        try:
            entry = entry if batch else await self._entry(ledger, place) or entry
            record = await self._as_replayed(
                ledger, batch.record if batch else await self._record(entry.batch_id)
            )
            return await self._after(entry, before, record, batch)
        except StoreFailure:
            raise
        except Exception:  # one batch must not stop the unit from following the rest
            if version != ledger.version:
                return None
            log.exception("%s: batch %d could not move the baseline", entry.unit, entry.batch_id)
            return Entered(entry.passed_over(before))

    async def _after(
        self, entry: Entry, before: Entry | None, record: BatchRecord, batch: Batch | None
    ) -> Entered:
        earlier, drifted = (before.baseline, before.drifted) if before else (None, None)
        known = (record.baseline, record.samples, record.label, record.conditions, record.quality)
        if (basis := _digest(repr((earlier, drifted, known)).encode())) == entry.basis:
            return Entered(entry)
        edition = (batch and batch.edition) or await stored_edition(self._database, record.model)
        baseline, outcome = (
            await self._replays.baseline(edition, earlier),
            await self._outcome(edition, record, batch),
        )
        baseline = baseline.after(outcome, as_label(record.label) if record.label else None)
        if results := Sheet.QUALITY.used_by(edition.model, record.quality):
            baseline = baseline.with_results(record.batch, results)
        content = await asyncio.to_thread(baseline.to_bytes)
        self._latest = self._replays.keep(digest := _digest(content), baseline)
        return Entered(entry.worked_out(before, baseline, digest, basis), content)

    async def _as_replayed(self, ledger: Ledger, record: BatchRecord) -> BatchRecord:
        """With the baseline that it would start from now, unless that is past the horizon."""
        followed = await self._entry(ledger, record.follows or 0)
        return replace(record, baseline=(followed.baseline or record.baseline) if followed else None)

    async def _outcome(self, edition: Edition, record: BatchRecord, batch: Batch | None = None) -> Outcome:
        """From the batch's own run if that began as it would now, and otherwise from a replay."""
        if record.purged:
            content = await self._database.recall(stored.outcome, record.id)
            return Outcome.from_bytes(content or b"")
        own, samples = batch and batch.follower, record.samples or 0
        if own and own.fits(record) and own.run.samples == samples:
            return Outcome.of(own.run)
        return Outcome.of((await self._rehearsed(edition, record, batch, samples)).run)

    async def _rehearsed(
        self, edition: Edition, record: BatchRecord, batch: Batch | None, samples: int
    ) -> Follower:
        follower = None
        if batch:  # it is taken away meanwhile, so that no other task steps it too
            follower, batch.rehearsal = batch.rehearsal, None
        if not (follower and follower.fits(record) and follower.run.samples <= samples):
            follower = await self._replays.follower(edition, record)
        await self._replays.replay(follower, record, samples)
        return follower

    async def _entry(self, ledger: Ledger, place: int) -> Entry | None:
        """None stands for the model's own baseline."""
        name, head = self._keeper.name, ledger.marks.head
        if place <= ledger.marks.origin:
            return None
        if head and head.place == place:
            return head._replace(unit=name)
        unsaved = [each.entry for each in self._replays.unsaved(Entered) if each.entry[:2] == (name, place)]
        return unsaved[-1] if unsaved else await self._database.recall(stored.entry, name, place)

    async def _record(self, batch_id: int) -> BatchRecord:
        """A batch stays known until the database has its latest change."""
        known = [batch.record for batch in self._keeper.unit.known.values() if batch.record.id == batch_id]
        return (known or await self._database.recall(history.batches_by_id, [batch_id]))[0]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
