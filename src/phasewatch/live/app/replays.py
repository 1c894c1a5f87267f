"""Bringing a batch's run back from its stored baseline and samples."""

import asyncio
from collections.abc import Callable, Iterable
from itertools import batched
from weakref import WeakValueDictionary

from phasewatch.live.domain.batch import BatchRecord, Follower
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.events import Event, SamplesJudged
from phasewatch.live.domain.ledger import Entered
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.store import baselines, history
from phasewatch.live.store.database import Database
from phasewatch.model.baseline import Baseline

# Samples judged before other units get a turn. A thread would hold them up more, by its hold on the GIL.
SLICE = 100
BLOCK = 1000  # samples read at once


_in_use: WeakValueDictionary[str, Baseline] = WeakValueDictionary()


class Replays:
    """What is on its way to the database is looked at first, or it could slip in between."""

    def __init__(self, database: Database, unsaved: Callable[[], Iterable[Event]]) -> None:
        self._database, self._unsaved = database, unsaved

    def unsaved[Some](self, kind: type[Some]) -> list[Some]:
        return [event for event in self._unsaved() if isinstance(event, kind)]

    @staticmethod
    def keep(digest: str, baseline: Baseline) -> Baseline:
        return _in_use.setdefault(digest, baseline)

    async def baseline(self, edition: Edition, digest: str | None) -> Baseline:
        if not digest:
            return edition.model.baseline
        judge = edition.model.judge
        if (baseline := _in_use.get(digest)) and baseline.state.model == judge.fingerprint:
            return baseline if baseline.judge is judge else Baseline.of(judge, baseline.state)
        unsaved = (each.content for each in self.unsaved(Entered) if each.entry.baseline == digest)
        content = next(filter(None, unsaved), None) or await self._database.recall(
            baselines.content_of, digest
        )
        return await asyncio.to_thread(edition.baseline, content)

    async def follower(self, edition: Edition, record: BatchRecord) -> Follower:
        """One that has yet to take the first sample."""
        return Follower(edition, record, await self.baseline(edition, record.baseline))

    async def replay(self, follower: Follower, record: BatchRecord, samples: int) -> None:
        """Take it on to this many samples."""
        own = (each.samples for each in self.unsaved(SamplesJudged) if each.batch.record.id == record.id)
        unsaved = [sample for some in own for sample in some]
        while (wanted := samples - follower.run.samples) > 0:
            last = follower.last
            block = await self._database.recall(history.samples_after, record.id, last, min(wanted, BLOCK))
            if not (block := block or [each for each in unsaved if not last or each[:2] > last][:wanted]):
                raise Unavailable(f"the database lacks samples of batch {record.batch}")
            for some in batched(block, SLICE, strict=False):
                follower.replay(some)
                await asyncio.sleep(0)
