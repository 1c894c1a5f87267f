"""What a kind of database must add to the common SQL."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Protocol

from sqlalchemy import Connection, Engine, Insert, Select, Table

from phasewatch.live.domain.samples import Record


class Backend(Protocol):
    name: str  # for messages, so with no password
    shared: bool  # whether several instances may use it, one of them active
    engine: Engine
    insert: Callable[[Table], Any]  # one that has `on_conflict_do_update`

    def reserve(self) -> AbstractContextManager[object]:
        """Keep other instances out, unless it is `shared`."""

    def make_writer(self, sql: Connection) -> None:
        """Prepare the one connection that writes."""

    def begin(self, sql: Connection) -> None:
        """Begin a transaction that will write."""

    def version(self, sql: Connection) -> int:
        """Begin a transaction in which no other instance migrates. 0 is an empty database."""

    def set_version(self, sql: Connection, version: int) -> None: ...

    def set_view(self, sql: Connection, name: str, query: Select[Any]) -> None: ...

    def append(self, sql: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        """Insert many rows in the fastest way. They have every column, in the form that it is stored in."""

    def writers(self, sql: Connection) -> list[int]:
        """The sessions of other instances that are, or take themselves to be, active."""

    def evict(self, sql: Connection, writer: int) -> None:
        """End such a session, so that it gives up its locks."""


def put(sql: Connection, backend: Backend, table: Table, rows: Iterable[Record]) -> None:
    """Insert whole rows, or replace those with the same key. The last of each key stands."""
    keys = table.primary_key.columns.keys()
    latest = {tuple(row[key] for key in keys): row for row in rows}
    sql.execute(_upsert(backend.insert, table), list(latest.values()))


@cache  # building a statement takes longer than running it
def _upsert(dialect_insert: Callable[[Table], Any], table: Table) -> Insert:
    statement, keys = dialect_insert(table), table.primary_key.columns.keys()
    others = {column.name: column for column in statement.excluded if column.name not in keys}
    return statement.on_conflict_do_update(index_elements=keys, set_=others)
