"""PostgreSQL, which an active instance and its standbys share. Everything is in one schema of its own."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, CreateView, Select, Table, create_engine, func, inspect, select, text
from sqlalchemy.dialects.postgresql import insert

from phasewatch.data.connectors.sql.libpq import with_defaults
from phasewatch.errors import InputError
from phasewatch.live.config import PostgresUrl
from phasewatch.live.store.tables import service

SCHEMA = "phasewatch"
WRITING, MIGRATING = (int.from_bytes(name) for name in (b"PhWw", b"PhWm"))  # keys of advisory locks
# By default a dead server goes unnoticed for two hours. The URL may set any of these itself.
DEFAULTS: dict[str, Any] = {
    "target_session_attrs": "read-write",
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "keepalives_count": 5,
    "tcp_user_timeout": 10_000,
}
_SESSION = f"""
    SET search_path = {SCHEMA};
    SET extra_float_digits = 3;
    SET tcp_keepalives_idle = 30;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_WRITERS = f"""
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND classid = 0 AND objid = {WRITING} AND pid != pg_backend_pid()
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class Postgres:
    shared = True

    def __init__(self, url: PostgresUrl) -> None:
        self.name = str(url)
        self.insert: Callable[[Table], Any] = insert
        try:
            self.settings = with_defaults(DEFAULTS | conninfo_to_dict(url.secret))
        except psycopg.Error:  # its message may quote the password
            raise InputError(f"{url}: PostgreSQL cannot read this URL, or one of its options") from None
        self.engine = create_engine(
            "postgresql+psycopg://", creator=self._connect, pool_size=8, pool_pre_ping=True
        )

    def reserve(self) -> AbstractContextManager[object]:
        return nullcontext()

    def make_writer(self, sql: Connection) -> None:
        """The lock only shows that a writer is there. It is the epoch that keeps a former one out."""
        sql.execute(select(func.pg_advisory_lock_shared(WRITING)))
        sql.execute(text("SET lock_timeout = '2s'"))

    def begin(self, sql: Connection) -> None:
        pass

    def version(self, sql: Connection) -> int:
        sql.execute(select(func.pg_advisory_xact_lock(MIGRATING)))
        if (encoding := sql.scalar(text("SHOW server_encoding"))) != "UTF8":
            raise InputError(f"{self.name}: its encoding is {encoding}; create it with ENCODING 'UTF8'")
        found = inspect(sql)
        if not found.has_schema(SCHEMA):
            sql.execute(text(f"CREATE SCHEMA {SCHEMA}"))
        elif found.has_table(service.name, SCHEMA):
            return sql.execute(select(service.c.version)).scalar_one()
        elif found.get_table_names(SCHEMA):
            raise InputError(f"{self.name}: the schema {SCHEMA} holds another program's tables")
        return 0

    def set_version(self, sql: Connection, version: int) -> None:
        pass  # the table `service` has it

    def set_view(self, sql: Connection, name: str, query: Select[Any]) -> None:
        sql.execute(CreateView(query, name, or_replace=True))  # dropping it would drop its grants

    def append(self, sql: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        columns = ", ".join(f'"{column.name}"' for column in table.columns)
        driver: Any = sql.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def writers(self, sql: Connection) -> list[int]:
        return list(sql.scalars(text(_WRITERS)))

    def evict(self, sql: Connection, writer: int) -> None:
        sql.execute(select(func.pg_terminate_backend(writer)))

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(**self.settings)
        connection.execute(_SESSION)
        connection.commit()
        return connection
