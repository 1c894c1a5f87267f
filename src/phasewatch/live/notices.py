"""Alarms going out. The journal is the queue: each outlet takes it in order, and at least once."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NoReturn

import httpx

from phasewatch.live.config import WebhookConfig
from phasewatch.live.plant.alarms import State
from phasewatch.live.refusals import CannotStore
from phasewatch.live.store import history
from phasewatch.live.store.database import Database
from phasewatch.live.store.history import Record

LOOK_EVERY = 0.2  # seconds, as are the rest
LONGEST_WAIT = 30.0
TIMEOUT = 10.0

Send = Callable[[Record], Awaitable[None]]  # raises ConnectionError unless the notice was accepted
log = logging.getLogger(__name__)


class Outlet:
    def __init__(self, name: str, send: Send, database: Database) -> None:
        self.name = name
        self.trouble: str | None = None
        self._send = send
        self._database = database
        stored = database.sql.execute("SELECT delivered FROM outlets WHERE name = ?", (name,)).fetchone()
        self._delivered: int = stored["delivered"] if stored else history.journal_end(database.sql)

    @property
    def unsent(self) -> int:
        return history.journal_end(self._database.sql) - self._delivered

    async def run(self) -> NoReturn:
        await self._remember()
        while True:
            for entry in history.journal_after(self._database.sql, self._delivered, 100):
                if entry["state"] != State.SHELVED or entry["event"] == "shelved":
                    await self._deliver(self._notice(entry))
                self._delivered = entry["id"]
                await self._remember()
            if not self.unsent:
                await asyncio.sleep(LOOK_EVERY)

    def _notice(self, entry: Record) -> Record:
        own = {
            "id": f"{self._database.id}-{entry['id']}",
            "at": datetime.fromtimestamp(entry["at"], UTC).isoformat(),
        }
        return entry | own

    async def _deliver(self, notice: Record) -> None:
        wait = LOOK_EVERY
        while True:
            try:
                await self._send(notice)
                self.trouble = None
                return
            except ConnectionError as error:
                if self.trouble != str(error):
                    log.warning("%s: not delivered, and will be tried again: %s", self.name, error)
                self.trouble = str(error)
            await asyncio.sleep(wait)
            wait = min(2 * wait, LONGEST_WAIT)

    async def _remember(self) -> None:
        save = partial(
            self._database.sql.execute, "REPLACE INTO outlets VALUES (?, ?)", (self.name, self._delivered)
        )
        with suppress(CannotStore):  # at worst, a notice goes out twice
            await self._database.write(save)


def webhook(config: WebhookConfig) -> Send:
    headers = {"Authorization": f"Bearer {config.token.get_secret_value()}"} if config.token else {}
    trust = ssl.create_default_context()

    async def send(notice: Record) -> None:
        """Errors leave out the address, which may be a secret."""
        try:
            async with (
                httpx.AsyncClient(headers=headers, verify=trust, trust_env=False, timeout=TIMEOUT) as client,
                client.stream(
                    "POST", config.address, json=notice, headers={"Idempotency-Key": notice["id"]}
                ) as answer,
            ):
                if not answer.is_success:
                    raise ConnectionError(f"the receiver answered {answer.status_code}")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ConnectionError(type(error).__name__) from None

    return send
