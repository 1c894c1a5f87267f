"""Alarms going out. The journal is the queue: each outlet takes it in order, and at least once."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn, Protocol

from phasewatch.data.connectors.moments import as_datetime
from phasewatch.live.app.commits import Committer
from phasewatch.live.domain.alarms import State, Step
from phasewatch.live.domain.events import Rejected
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.domain.samples import Record
from phasewatch.live.store import history, upkeep
from phasewatch.live.store.database import Database

LOOK_EVERY = 0.1  # seconds, as are the rest
LONGEST_WAIT = 30.0
BANNER_LIFE = 3600.0  # after a notice has been given up

# Raises ConnectionRefusedError if the receiver turned this notice down, or else ConnectionError.
Send = Callable[[Record], Awaitable[None]]
log = logging.getLogger(__name__)


class Outlet(Protocol):
    """Anything that goes out, as the dashboard and the metrics see it."""

    name: str

    @property
    def unsent(self) -> int: ...

    @property
    def trouble(self) -> str | None: ...

    async def open(self) -> None:
        """Once this instance is the active one, and before anything is judged."""

    async def run(self) -> Any: ...


class Notices:
    """A notice is given up only if the receiver refuses it both before and after accepting a later one."""

    def __init__(self, name: str, send: Send, database: Database, committer: Committer) -> None:
        self.name = name
        self._send = send
        self._database = database
        self._committer = committer
        self._delivered = 0  # the journal has gone out up to this entry
        self._tried = 0  # and the entries from there to this one were refused
        self._passed: int | None = None  # a later entry that was accepted meanwhile
        self._failure: str | None = None
        self._given_up = -math.inf

    @property
    def unsent(self) -> int:
        return max(0, self._committer.journal_end - self._delivered)

    @property
    def trouble(self) -> str | None:
        if self._failure:
            return f"Alarms are not reaching {self.name}: {self._failure}."
        recent = time.monotonic() - self._given_up < BANNER_LIFE
        return f"A notice was refused by {self.name}; /api/rejects says which." if recent else None

    async def open(self) -> None:
        self._delivered = await self._database.write(upkeep.open_outlet, self._database.backend, self.name)

    async def run(self) -> NoReturn:
        wait = LOOK_EVERY
        while True:
            progress = False
            with suppress(Unavailable):
                progress = bool(self.unsent) and await self._advance()
            wait = min(2 * wait, LONGEST_WAIT) if self.unsent and not progress else LOOK_EVERY
            if not progress:
                await self._rest(wait)

    async def _advance(self) -> bool:
        """Try the oldest notice, and if that is refused, one that has not been tried."""
        if not (oldest := await self._next(self._delivered)):
            return False
        try:
            if oldest["id"] != self._passed and _is_told(oldest):
                await self._offer(oldest)
        except ConnectionRefusedError as refusal:
            if not self._passed or oldest["id"] > self._passed:
                return await self._try_later(max(oldest["id"], self._tried))
            await self._give_up(oldest, refusal)
        except ConnectionError:
            return False
        self._delivered, self._failure = oldest["id"], None
        await self._database.write(upkeep.set_delivered, self._database.backend, self.name, oldest["id"])
        return True

    async def _try_later(self, after: int) -> bool:
        while (entry := await self._next(after)) and not _is_told(entry):
            after = entry["id"]
        if not entry:
            return False
        try:
            await self._offer(entry)
            self._passed = entry["id"]
        except ConnectionRefusedError:
            self._tried = entry["id"]
        except ConnectionError:
            return False
        return True

    async def _next(self, after: int) -> Record | None:
        return next(iter(await self._database.recall(history.journal_after, after, 1)), None)

    async def _offer(self, entry: Record) -> None:
        if not self._committer.trouble:  # a full disk must not keep back what is already in the journal
            await self._committer.submit([])  # but an instance that has been replaced must stay quiet
        times = {name: entry[name] and as_datetime(entry[name]).isoformat() for name in ("at", "late_from")}
        try:
            await self._send(entry | times | {"id": f"{self._database.id}-{entry['id']}"})
        except ConnectionError as error:
            if self._failure != str(error):
                log.warning("%s: not delivered, and will be tried again: %s", self.name, error)
            self._failure = str(error)
            raise

    async def _give_up(self, entry: Record, refusal: Exception) -> None:
        reason = f"The notice of journal entry {entry['id']} was not delivered to {self.name}: {refusal}."
        await self._committer.submit([Rejected(time.time(), entry["unit"], reason)])
        log.error(reason)
        self._given_up = time.monotonic()

    async def _rest(self, seconds: float) -> None:
        """A new alarm does not wait for an old one's next attempt."""
        known, until = self._committer.journal_end, time.monotonic() + seconds
        while known == self._committer.journal_end and time.monotonic() < until:
            await asyncio.sleep(LOOK_EVERY)


def _is_told(entry: Record) -> bool:
    return entry["state"] != State.SHELVED or entry["event"] == Step.SHELVED
