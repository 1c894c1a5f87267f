"""Group commit: the events of every change that waits share one transaction, and so one fsync."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from phasewatch.live import metrics
from phasewatch.live.domain.alarms import AlarmChanged
from phasewatch.live.domain.events import Event, Rejected, SamplesJudged
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.store import history, recording, tables, upkeep
from phasewatch.live.store.database import Database, Deposed, StoreFailure

REST = 1.0  # seconds between attempts after a failure
STUCK = 10.0  # seconds that a commit may take before it counts as trouble
LEAST_ROOM, MOST_ROOM = 1 << 20, 32 << 20  # bytes that must fit before a failure is over
STANDBY = "this instance is the standby"

log = logging.getLogger(__name__)


class _Change(NamedTuple):
    events: list[Event]
    outcome: Any
    future: asyncio.Future[Any]
    spoil: Callable[[], None] | None


class Committer:
    """The database works in its thread while the next samples are judged."""

    def __init__(self, database: Database) -> None:
        self.active = False
        self.journal_end = 0  # the last entry that is committed
        self.listeners: list[Callable[[list[Event]], None]] = []  # of each commit, until it is closed
        self._database = database
        self._failure: str | None = None
        self._waiting: list[_Change] = []
        self._writing: list[_Change] = []
        self._writing_since = 0.0
        self._work = asyncio.Event()

    @property
    def trouble(self) -> str | None:
        """Why nothing can be stored, if so."""
        if not self.active:
            return STANDBY
        stuck = self._writing and time.monotonic() - self._writing_since > STUCK
        return "the database does not answer" if stuck else self._failure

    def submit(
        self, events: list[Event], outcome: Any = None, spoil: Callable[[], None] | None = None
    ) -> asyncio.Future[Any]:
        """The outcome, a result or an exception, comes once these events and all before them are on disk.

        If they cannot be stored, `spoil` is called at once, and the outcome is Unavailable.
        """
        change = _Change(events, outcome, asyncio.get_running_loop().create_future(), spoil)
        if trouble := self.trouble:
            _refuse([change], trouble)
        else:
            self._waiting.append(change)
            self._work.set()
        return change.future

    def unsaved(self) -> Iterator[Event]:
        return (event for change in (*self._writing, *self._waiting) for event in change.events)

    async def open(self) -> None:
        self.journal_end = await self._database.recall(history.last_id, tables.journal)
        self.active, self._failure = True, None

    def close(self) -> None:
        self.active, self.listeners = False, []
        self._refuse_all(STANDBY)

    async def run(self) -> NoReturn:
        """Until this instance is deposed."""
        while True:
            await self._work.wait()
            self._work.clear()
            self._writing, self._waiting, self._writing_since = self._waiting, [], time.monotonic()
            events = [event for change in self._writing for event in change.events]
            try:
                if events or self._database.backend.shared:  # there, even an answer needs the lease
                    await self._database.write(recording.record, self._database.backend, events)
            except Deposed:
                raise
            except StoreFailure as error:
                await self._recover(str(error), _size(events))
                continue
            metrics.COMMIT_SECONDS.observe(time.monotonic() - self._writing_since)
            for listener in (self._count, *self.listeners):
                listener(events)
            for change in self._writing:
                _settle(change.future, change.outcome)
            self._writing = []

    async def _recover(self, failure: str, size: int) -> None:
        """A small write may still fit on a disk that is full, so the test is a large one."""
        database = self._database
        log.error("%s: cannot be written: %s", database.backend.name, failure)
        self._failure = failure
        self._refuse_all(failure)
        while self._failure:
            await asyncio.sleep(REST)
            try:
                await database.write(upkeep.fill_probe, 0)  # it keeps the lease: no standby would do better
                await database.write(upkeep.fill_probe, min(LEAST_ROOM + 2 * size, MOST_ROOM))
                await database.write(upkeep.fill_probe, 0)
                await self.open()  # a commit that got no answer may have added to the journal
            except Deposed:
                raise
            except StoreFailure as error:
                self._failure = str(error)
        log.info("%s: can be written again", database.backend.name)

    def _refuse_all(self, trouble: str) -> None:
        """Those that wait were decided on top of those that failed."""
        changes, self._writing, self._waiting = [*self._writing, *self._waiting], [], []
        _refuse(changes, trouble)

    def _count(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, SamplesJudged):
                metrics.SAMPLES.labels(event.batch.record.unit).inc(len(event.samples))
            elif isinstance(event, AlarmChanged):
                self.journal_end += 1
            elif isinstance(event, Rejected):
                metrics.REJECTS.labels(event.unit).inc()


def _size(events: list[Event]) -> int:
    judged = (each for event in events if isinstance(event, SamplesJudged) for each in event.samples)
    return sum(len(sample.readings) + 100 for sample in judged)


def _refuse(changes: list[_Change], trouble: str) -> None:
    for change in changes:
        if change.events and change.spoil:
            change.spoil()
        _settle(change.future, Unavailable(f"nothing was stored: {trouble}"))


def _settle(future: asyncio.Future[Any], outcome: Any) -> None:
    with suppress(asyncio.InvalidStateError):  # whoever waited has been cancelled
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
            future.exception()  # it is no fault if nobody waits any more
        else:
            future.set_result(outcome)
