"""Models by their content, so that a batch keeps its own whatever happens to the file."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from weakref import WeakValueDictionary

from phasewatch.errors import InputError
from phasewatch.model.model import Model, load
from phasewatch.model.schema import Schema

_loaded: WeakValueDictionary[str, Model] = WeakValueDictionary()


def columns(schema: Schema) -> list[str]:
    """Every name that a model takes from a sample."""
    return [*schema.tags, *filter(None, (schema.step_column, schema.campaign_column))]


def stored_model(sql: Connection, digest: str) -> Model:
    if model := _loaded.get(digest):
        return model
    (content,) = sql.execute("SELECT content FROM models WHERE digest = ?", (digest,)).fetchone()
    return _loaded.setdefault(digest, load(f"the stored model {digest[:12]}", content))


@dataclass(frozen=True, eq=False)
class Edition:
    """What a model file held at one time."""

    digest: str
    content: bytes
    model: Model

    def keep(self, sql: Connection) -> None:
        if not sql.execute("SELECT 1 FROM models WHERE digest = ?", (self.digest,)).fetchone():
            names = json.dumps(columns(self.model.schema))
            sql.execute("INSERT INTO models VALUES (?, ?, ?)", (self.digest, names, self.content))


class ModelFile:
    """A path that may get a new model at any time. Units with the same path share one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._seen: tuple[int, ...] = ()
        self._latest: Edition | str = ""  # or why it cannot be used

    def latest(self) -> Edition:
        try:
            stat = self.path.stat()
            if self._seen != (seen := (stat.st_mtime_ns, stat.st_size, stat.st_ino)):
                self._latest, self._seen = self._open(self.path.read_bytes()), seen
        except OSError as error:
            raise InputError(f"{self.path}: cannot be read: {error.strerror}") from error
        if isinstance(self._latest, str):
            raise InputError(self._latest)
        return self._latest

    def _open(self, content: bytes) -> Edition | str:
        digest = hashlib.sha256(content).hexdigest()
        try:
            model = _loaded.get(digest) or _loaded.setdefault(digest, _warmed(load(self.path, content)))
        except InputError as error:
            return str(error)
        return Edition(digest, content, model)


def _warmed(model: Model) -> Model:
    """Load the kernels now, those of an alarm included, and not when a sample waits."""
    run = model.start()
    for value in (0.0, 1e9, -1e9):
        run.update(dict.fromkeys(model.tags, value))
    return model
