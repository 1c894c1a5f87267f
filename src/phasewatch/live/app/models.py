"""Opening models, from their files and from the database. It may take seconds, so it is done in a thread."""

import asyncio
import hashlib
import threading
from pathlib import Path
from typing import Protocol
from weakref import WeakValueDictionary

from phasewatch.data.labels import NORMAL
from phasewatch.errors import InputError
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.outlook import outlook
from phasewatch.live.store import history
from phasewatch.live.store.database import Database
from phasewatch.model.loading import load
from phasewatch.model.model import Model

_in_use: WeakValueDictionary[str, Edition] = WeakValueDictionary()
_opening = threading.Lock()  # many units may want one model at once


async def stored_edition(database: Database, digest: str) -> Edition:
    if edition := _in_use.get(digest):
        return edition
    content = await database.recall(history.model_content, digest)
    return await asyncio.to_thread(open_edition, f"the stored model {digest[:12]}", content)


def open_edition(name: Path | str, content: bytes) -> Edition:
    digest = hashlib.sha256(content).hexdigest()
    with _opening:
        if not (edition := _in_use.get(digest)):
            model = load(name, content)
            _warm(model)
            edition = _in_use[digest] = Edition(digest, content, model)
    return edition


def _warm(model: Model) -> None:
    """Load the kernels of alarms, forecasts and a batch's end now, and not when a sample waits."""
    run = model.start(baseline=model.baseline)
    for value in (0.0, 1e9, -1e9):
        outlook(run.update(dict.fromkeys(model.tags, value)), model.schema)
    model.baseline.after(run, NORMAL)


class ModelSource(Protocol):
    """Where a unit's next batch gets its model. As text, it names that place."""

    async def latest(self) -> Edition: ...


class ModelFile:
    """A path that may get a new model at any time. Units with the same path share one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._seen: tuple[int, ...] = ()
        self._latest: Edition | str = ""  # or why it cannot be used
        self._looking = asyncio.Lock()

    def __str__(self) -> str:
        return str(self.path)

    async def latest(self) -> Edition:
        async with self._looking:
            try:
                stat = self.path.stat()
                if self._seen != (seen := (stat.st_mtime_ns, stat.st_size, stat.st_ino)):
                    self._latest, self._seen = await asyncio.to_thread(self._open), seen
            except OSError as error:
                raise InputError(f"{self.path}: cannot be read: {error.strerror}") from error
        if isinstance(self._latest, str):
            raise InputError(self._latest)
        return self._latest

    def _open(self) -> Edition | str:
        try:
            return open_edition(self.path, self.path.read_bytes())
        except InputError as error:
            return str(error)
