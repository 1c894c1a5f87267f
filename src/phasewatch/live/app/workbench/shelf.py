"""The workbench's way into the database."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, NoReturn

from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.callers import Caller
from phasewatch.live.domain.events import Event
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.domain.workbench import Candidate, Dataset, Parts, new_id
from phasewatch.live.store.database import Database
from phasewatch.live.store.workbench import blobs, records
from phasewatch.live.store.workbench.records import Kept


class Shelf:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.turn = asyncio.Lock()  # held from reading a record to writing it back
        self.revision = new_id()  # a page loads again when it changes
        self._unclaimed: set[str] = set()  # blobs whose record is yet to be written
        self._untidy = asyncio.Event()

    async def get[Kind: Kept](self, kind: type[Kind], record_id: str) -> Kind:
        return await self.database.read(records.known, kind, record_id)

    async def find[Kind: Kept](self, kind: type[Kind], **where: Any) -> list[Kind]:
        return await self.database.read(records.found, kind, where)

    async def free_name(self, kind: type[Dataset] | type[Candidate], name: str) -> str:
        """People and the audit trail go by names, so no two have the same."""
        taken = await self.database.read(records.names, kind)
        numbered = (f"{name} ({number})" for number in count(2))
        return next(each for each in chain([name], numbered) if each not in taken)

    async def change(
        self, put: Iterable[Kept] = (), remove: Iterable[Kept] = (), events: Iterable[Event] = ()
    ) -> None:
        await self.database.write(records.change, self.database.backend, put, remove, events)
        self.revision = new_id()
        self._untidy.set()

    async def write(self, blob: str, start: int, content: bytes) -> None:
        for first in range(0, len(content), blobs.PIECE):
            await self.database.write(blobs.write, blob, start + first, content[first : first + blobs.PIECE])

    async def stream(self, blob: str) -> AsyncIterator[bytes]:
        start = 0
        while content := await self.database.read(blobs.piece, blob, start):
            yield content
            start += len(content)

    async def whole(self, blob: str) -> bytes:
        return await self.database.read(blobs.whole, blob)

    @asynccontextmanager
    async def storing(self, folder: Path) -> AsyncIterator[Parts]:
        """Each of the folder's files as a blob. Any that no record holds after the block is deleted."""
        parts = {path.name: new_id() for path in folder.iterdir()}
        self._unclaimed.update(parts.values())
        try:
            for name, blob in parts.items():
                with (folder / name).open("rb") as file:
                    while content := await asyncio.to_thread(file.read, blobs.PIECE):
                        await self.write(blob, file.tell() - len(content), content)
            yield parts
        finally:
            self._unclaimed.difference_update(parts.values())
            self._untidy.set()

    async def sweep(self) -> NoReturn:
        """Delete the blobs that no record holds, such as those of a job that a restart cut off."""
        while True:
            self._untidy.clear()
            with suppress(Unavailable):
                spared = set(self._unclaimed)
                unused = await self.database.read(blobs.unused) - spared - self._unclaimed
                # A blob may have been both begun and claimed during that look, so only a second one is sure.
                for blob in unused and unused & await self.database.read(blobs.unused):
                    while await self.database.write(blobs.delete_piece, blob):
                        pass
            await self._untidy.wait()
            await asyncio.sleep(2)  # an upload of many files is many changes


def audited(by: Caller, action: str, subject: str | None, **facts: Any) -> Audited:
    return Audited(time.time(), by, action, subject=subject, **facts)
