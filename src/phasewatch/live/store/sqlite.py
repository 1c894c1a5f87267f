"""One SQLite file, for one instance."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import batched, chain
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, CreateView, QueuePool, Select, Table, create_engine
from sqlalchemy.dialects.sqlite import insert

from phasewatch.errors import InputError

APPLICATION_ID = int.from_bytes(b"PhWa")
ROWS_AT_ONCE = 64  # each statement gives up the GIL and has to wait for it; each length is prepared once


class Sqlite:
    shared = False

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.insert: Callable[[Table], Any] = insert
        self._path = path.resolve()
        self.engine = create_engine("sqlite://", creator=self._connect, poolclass=QueuePool, pool_size=8)

    @contextmanager
    def reserve(self) -> Iterator[None]:
        """A second SQLite file serves as a lock that works everywhere and that a kill releases."""
        if not self._path.exists():
            self._path.touch(0o600)
        with closing(sqlite3.connect(f"{self._path}-lock", timeout=2, check_same_thread=False)) as lock:
            try:
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                raise InputError(f"{self.name}: another phasewatch service is using this database") from error
            yield

    def make_writer(self, sql: Connection) -> None:
        for setting in ("journal_mode = WAL", "cache_size = -16000", "wal_autocheckpoint = 4000"):
            sql.exec_driver_sql(f"PRAGMA {setting}")
        sql.exec_driver_sql(f"PRAGMA journal_size_limit = {64 << 20}")

    def begin(self, sql: Connection) -> None:
        sql.exec_driver_sql("BEGIN IMMEDIATE")

    def version(self, sql: Connection) -> int:
        self.begin(sql)
        query = (
            "SELECT (SELECT count(*) FROM sqlite_master), * FROM pragma_application_id, pragma_user_version"
        )
        tables, application, version = sql.exec_driver_sql(query).one()
        if tables and application != APPLICATION_ID:
            raise InputError(f"{self.name}: this is another program's database")
        return version if tables else 0

    def set_version(self, sql: Connection, version: int) -> None:
        sql.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
        sql.exec_driver_sql(f"PRAGMA user_version = {version}")

    def set_view(self, sql: Connection, name: str, query: Select[Any]) -> None:
        sql.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        sql.execute(CreateView(query, name))

    def append(self, sql: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        start = f"INSERT INTO {table.name} ({', '.join(table.columns.keys())}) VALUES "
        row = f"({','.join('?' * len(table.columns))})"
        for some in batched(rows, ROWS_AT_ONCE, strict=False):
            sql.exec_driver_sql(start + ",".join([row] * len(some)), tuple(chain.from_iterable(some)))

    def writers(self, sql: Connection) -> list[int]:
        return []

    def evict(self, sql: Connection, writer: int) -> None:
        pass

    def _connect(self) -> sqlite3.Connection:
        sql = sqlite3.connect(self._path, isolation_level=None, timeout=1, check_same_thread=False)
        sql.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")  # a commit is an fsync
        return sql
