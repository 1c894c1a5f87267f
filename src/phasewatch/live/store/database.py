"""One SQLite file, written in groups: every change that waits shares one commit, and so one fsync."""

import asyncio
import logging
import secrets
import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from phasewatch.errors import InputError
from phasewatch.live import metrics
from phasewatch.live.refusals import CannotStore

VERSION = 1
APPLICATION_ID = int.from_bytes(b"PhWa")
REST = 1.0  # seconds without writes after a failure, as each one makes batches replay

Result = TypeVar("Result")
log = logging.getLogger(__name__)


class _Write(NamedTuple):
    change: Callable[[], Any]
    undo: Callable[[], None]
    outcome: asyncio.Future[Any]


class Database:
    """Used from the event loop only. A group runs with no pause, so nothing sees what is not committed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.trouble: str | None = None  # why the last commit failed
        self._waiting: list[_Write] = []
        self._failed_at = -REST
        try:
            with ExitStack() as opened:
                path.touch(0o600)
                self._lock(opened)
                self.sql = opened.enter_context(closing(_connect(path)))
                self._prepare()
                self.id, self.secret = self.sql.execute("SELECT id, secret FROM service").fetchone()
                self.close = opened.pop_all().close
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"{path}: cannot be used as the database: {cause}") from error

    def write(
        self, change: Callable[[], Result], undo: Callable[[], None] = lambda: None
    ) -> asyncio.Future[Result]:
        """Make a change, in the order asked. The result comes once it is on disk.

        If the change is rolled back, `undo` must drop what it did in memory. A change that raises
        InputError before it has written anything must have left memory as it was.
        """
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._flush)
        self._waiting.append(_Write(change, undo, outcome := loop.create_future()))
        return outcome

    async def read(self, query: Callable[..., Result], *arguments: Any) -> Result:
        """Run `query(connection, *arguments)` on one snapshot, without holding up the samples."""

        def run() -> Result:
            with closing(_connect(self.path)) as sql:
                sql.execute("BEGIN")
                return query(sql, *arguments)

        return await asyncio.to_thread(run)

    def _flush(self) -> None:
        writes, self._waiting = self._waiting, []
        with metrics.COMMIT_SECONDS.time():
            while writes:
                writes = self._commit(writes)

    def _commit(self, writes: list[_Write]) -> list[_Write]:
        """Settle these writes. If one fails halfway, settle it alone and return the others to try again."""
        if time.monotonic() - self._failed_at < REST:
            return self._refuse(writes)
        sql, outcomes, at_start = self.sql, [], self.sql.total_changes
        try:
            sql.execute("BEGIN IMMEDIATE")
            for write in writes:
                before = sql.total_changes
                try:
                    outcomes.append(write.change())
                except sqlite3.OperationalError:
                    raise
                except Exception as error:
                    if not isinstance(error, InputError) or sql.total_changes != before:
                        self._roll_back(writes)
                        _settle(write, error)
                        return [other for other in writes if other is not write]
                    outcomes.append(error)
            sql.execute("COMMIT")
        except sqlite3.Error as error:
            self._roll_back(writes)
            if not self.trouble:
                log.error("%s: cannot be written: %s", self.path, error)
            self.trouble, self._failed_at = str(error), time.monotonic()
            return self._refuse(writes)
        if self.trouble and sql.total_changes != at_start:
            log.info("%s: can be written again", self.path)
            self.trouble = None
        for write, outcome in zip(writes, outcomes, strict=True):
            _settle(write, outcome)
        return []

    def _roll_back(self, writes: list[_Write]) -> None:
        with suppress(sqlite3.Error):
            self.sql.rollback()
        for write in writes:
            write.undo()

    def _refuse(self, writes: list[_Write]) -> list[_Write]:
        for write in writes:
            _settle(write, CannotStore(f"nothing was stored: {self.trouble}"))
        return []

    def _lock(self, opened: ExitStack) -> None:
        """A second SQLite file serves as a lock that works everywhere and that a kill releases."""
        lock = opened.enter_context(closing(sqlite3.connect(f"{self.path.resolve()}-lock", timeout=2)))
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            raise InputError(f"{self.path}: another phasewatch service is using this database") from error

    def _prepare(self) -> None:
        sql = self.sql
        tables, application, version = sql.execute(
            "SELECT (SELECT count(*) FROM sqlite_master), * FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != APPLICATION_ID:
            raise InputError(f"{self.path}: this is another program's database")
        if version > VERSION:
            raise InputError(
                f"{self.path}: the database has version {version}, newer than {VERSION}; upgrade phasewatch"
            )
        sql.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        sql.executescript("PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 4000")
        sql.executescript(f"PRAGMA journal_size_limit = {64 << 20}")
        if not tables:
            sql.executescript("BEGIN;" + files(__package__).joinpath("schema.sql").read_text("utf-8"))
            sql.execute("INSERT INTO service VALUES (?, ?)", (secrets.token_hex(4), secrets.token_hex(32)))
            sql.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            sql.execute(f"PRAGMA user_version = {VERSION}")
            sql.execute("COMMIT")


def _connect(path: Path) -> sqlite3.Connection:
    sql = sqlite3.connect(path.resolve(), isolation_level=None, timeout=1)
    sql.row_factory = sqlite3.Row
    return sql


def _settle(write: _Write, outcome: Any) -> None:
    if write.outcome.cancelled():
        return
    if isinstance(outcome, Exception):
        write.outcome.set_exception(outcome)
    else:
        write.outcome.set_result(outcome)
