"""Working out the entries of a unit's ledger, outside the unit's turn wherever that can be."""

import asyncio
import hashlib
import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from phasewatch.data.labelling import as_label
from phasewatch.live.app.models import stored_edition
from phasewatch.live.app.replays import Replays
from phasewatch.live.domain.batch import BatchRecord, Follower
from phasewatch.live.domain.ledger import Entered, Entry, Ledger
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.store import history
from phasewatch.live.store import ledger as stored
from phasewatch.live.store.database import Database, StoreFailure
from phasewatch.model.baseline import Baseline

if TYPE_CHECKING:
    from phasewatch.live.app.keeper import Keeper

FEW = 3  # entries that a new batch waits for; with more due, it starts from the latest baseline that there is
PATIENCE = 5.0  # seconds that a person waits for the rest

log = logging.getLogger(__name__)


class Following:
    def __init__(self, keeper: "Keeper", database: Database, replays: Replays) -> None:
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
                earlier, committed = (
                    committed,
                    await self._keeper.submit(self._hand_in, ledger, version, entered),
                )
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

    async def latest(self) -> Baseline | None:
        """What a new batch would start from; None until a batch has ended under the unit's model."""
        if not (head := self._ledger.marks.head):
            return None
        edition = await stored_edition(self._database, (await self._record(head.batch_id)).model)
        return await self._replays.baseline(edition, head.baseline)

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
            record = batch.record if batch else await self._record(entry.batch_id)
            follower = batch.follower if batch and batch.record.ended else None
            return await self._after(ledger, entry, before, record, follower)
        except StoreFailure:
            raise
        except Exception:  # one batch must not stop the unit from following the rest
            if version != ledger.version:
                return None
            log.exception("%s: batch %d could not move the baseline", entry.unit, entry.batch_id)
            return Entered(entry.passed_over(before))

    async def _after(
        self,
        ledger: Ledger,
        entry: Entry,
        before: Entry | None,
        record: BatchRecord,
        follower: Follower | None,
    ) -> Entered:
        """A batch that began from another baseline than it now would is judged again, as by a replay."""
        earlier, followed = (
            before.baseline if before else None,
            await self._entry(ledger, record.follows or 0),
        )
        began = followed and (followed.baseline or record.baseline)
        label = as_label(record.label) if record.label else None
        basis = _digest(repr((earlier, before and before.drifted, began, label, record.samples)).encode())
        if basis == entry.basis:
            return Entered(entry)
        edition = follower.edition if follower else await stored_edition(self._database, record.model)
        baseline = await self._replays.baseline(edition, earlier)
        if not (follower and began == record.baseline and follower.run.samples == record.samples):
            follower = Follower(edition, record, await self._replays.baseline(edition, began))
            await self._replays.replay(follower, record, 0 if record.purged else record.samples or 0)
        baseline = baseline.after(follower.run, label)
        content = await asyncio.to_thread(baseline.to_bytes)
        self._latest = self._replays.keep(digest := _digest(content), baseline)
        return Entered(entry.worked_out(before, baseline, digest, basis), content)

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
