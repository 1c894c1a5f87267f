"""Keeping the accounts, and an administrator's changes to them. Requests are checked against memory."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from phasewatch.errors import InputError
from phasewatch.live.app import passwords
from phasewatch.live.app.commits import Committer
from phasewatch.live.domain.accounts import AccessChange, Account, Directory
from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.callers import Caller
from phasewatch.live.domain.refusals import Conflict, Unavailable
from phasewatch.live.domain.samples import Record
from phasewatch.live.store import accounts as store
from phasewatch.live.store.database import Database

LOOK_EVERY = 1.0  # seconds, and less than a takeover needs
MOST_UNSAVED = 1000


def token_digest(token: bytes) -> str:
    """A program's token is long and random, so it needs no slow hash."""
    return hashlib.sha256(token).hexdigest()


class Accounts:
    def __init__(self, database: Database, committer: Committer) -> None:
        self.directory = Directory()
        self._database = database
        self._committer = committer
        self._turn = asyncio.Lock()
        self._seen: int | None = None
        self._unsaved: list[AccessChange] = []

    async def watch(self) -> NoReturn:
        """A standby thus follows the active instance's changes."""
        while True:
            await asyncio.sleep(LOOK_EVERY)
            with suppress(Unavailable):
                await self.catch_up()

    async def catch_up(self) -> None:
        async with self._turn:
            await self._load()
            if (changes := list(self._unsaved)) and not self._committer.trouble:
                await self._database.write(store.save, self._database.backend, changes)
                del self._unsaved[: len(changes)]

    async def note(self, change: AccessChange) -> None:
        """It holds at once and is stored when it can be, so that people can sign in to see what is wrong."""
        if len(self._unsaved) >= MOST_UNSAVED:
            raise Unavailable(f"nothing was stored: {self._committer.trouble}")
        self._unsaved.append(change)
        self.directory.apply(change)
        if not self._committer.trouble:
            with suppress(Unavailable):
                await self.catch_up()

    async def add(self, by: Caller, account: Account, password: str | None, why: str | None) -> Record:
        """A program's answer has its `token`, which is never shown again."""
        account.check_role()
        secret, answer = await _new_secret(account, password)
        new = account.with_secret(secret, temporary=not answer)

        def decide() -> AccessChange:
            self.directory.check_new(new.name)
            return AccessChange(_entry(by, "account added", new, None, new.shown, why), new)

        return await self._change(decide) | answer

    async def edit(self, by: Caller, name: str, changes: Record, why: str | None) -> Record:
        def decide() -> AccessChange:
            new = self.directory.edited(old := self.directory.known(name), changes)
            if not (keys := [key for key in changes if old.shown[key] != new.shown[key]]):
                raise Conflict(f"{old.name} is like that already")
            before, after = ({key: each.shown[key] for key in keys} for each in (old, new))
            action = "token revoked" if new.program and "active" in keys else "account changed"
            return AccessChange(_entry(by, action, new, before, after, why), new)

        return await self._change(decide)

    async def reset(self, by: Caller, name: str, password: str | None, why: str | None) -> Record:
        """Give a person a temporary password, or a program a new token."""
        secret, answer = await _new_secret(self.directory.known(name), password)

        def decide() -> AccessChange:
            old = self.directory.known(name)
            new = replace(old, active=old.active or bool(answer)).with_secret(secret, temporary=not answer)
            before, after = ({"active": each.active, "temporary": each.temporary} for each in (old, new))
            action = "token replaced" if answer else "password reset"
            return AccessChange(_entry(by, action, new, before, after, why), new)

        return await self._change(decide) | answer

    async def choose_password(self, proven: Account, password: str) -> Account:
        secret = await passwords.hashed(password, proven.name)

        def decide() -> AccessChange:
            if (old := self.directory.known(proven.name)).generation != proven.generation:
                raise Conflict("the account has just been changed; sign in again")
            return AccessChange(_entry(old.caller, "password changed", old), old.with_secret(secret))

        await self._change(decide)
        return self.directory.known(proven.name)

    async def _change(self, decide: Callable[[], AccessChange]) -> Record:
        if trouble := self._committer.trouble:
            raise Unavailable(f"nothing was stored: {trouble}")
        async with self._turn:
            await self._load()
            change = decide()
            await self._database.write(store.save, self._database.backend, [change])
            self.directory.apply(change)
        assert change.account
        return change.account.shown

    async def _load(self) -> None:
        if loaded := await self._database.read(store.load, self._seen):
            self.directory, self._seen = loaded
            for change in self._unsaved:
                self.directory.apply(change)


async def _new_secret(account: Account, password: str | None) -> tuple[str, Record]:
    """What is stored, and what the administrator is told."""
    if not account.program:
        return await passwords.hashed(password or "", account.name), {}
    if password:
        raise InputError("a program has no password; the service makes its token")
    token = f"pw_{secrets.token_urlsafe(32)}"
    return token_digest(token.encode()), {"token": token}


def _entry(
    by: Caller,
    action: str,
    account: Account,
    old: Record | None = None,
    new: Record | None = None,
    why: str | None = None,
) -> Audited:
    return Audited(time.time(), by, action, old, new, why, subject=account.name)
