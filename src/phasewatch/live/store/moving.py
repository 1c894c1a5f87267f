"""Copying a SQLite database into PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import Connection, Result, Table, column, delete, func, insert, select, update

from phasewatch.errors import InputError
from phasewatch.live.config import PostgresUrl
from phasewatch.live.store import migrations, tables
from phasewatch.live.store.backend import Backend
from phasewatch.live.store.database import StoreFailure, failures, opened, reserved
from phasewatch.progress import track

ROWS_AT_ONCE = 10_000


def move(path: Path, url: PostgresUrl) -> dict[str, int]:
    """Copy everything or nothing, and return each table's number of rows. The file is left as it is."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        with (
            opened(url) as target,
            _at_present_version(path) as source,
            failures(source),
            failures(target),
            source.engine.connect() as old,
            target.engine.begin() as new,
        ):
            _require_unused(new, target)
            return {table.name: _copy(old, new, target, table) for table in tables.metadata.sorted_tables}
    except StoreFailure as error:
        raise InputError(f"{path}: nothing was copied to {url}: {error}") from None


@contextmanager
def _at_present_version(path: Path) -> Iterator[Backend]:
    """An older database is upgraded in a copy, so that its own release can still open it."""
    with reserved(path, upgrade=False) as (source, version), ExitStack() as stack:
        if not version:
            raise InputError(f"{path}: this database is empty")
        if version < migrations.VERSION:
            with failures(source):
                copy = Path(stack.enter_context(TemporaryDirectory(dir=path.parent)), path.name)
                with closing(sqlite3.connect(path)) as old, closing(sqlite3.connect(copy)) as new:
                    old.backup(new)
            source = stack.enter_context(opened(copy))
        yield source


def _require_unused(sql: Connection, target: Backend) -> None:
    if target.writers(sql):
        raise InputError(f"{target.name}: a phasewatch service is using this database")
    sql.execute(update(tables.service).values(epoch=tables.service.c.epoch + 1))  # and none may begin to
    if any(_count(sql, table) for table in (tables.batches, tables.alarms, tables.audit)):
        raise InputError(
            f"{target.name}: this database has batches, alarms or an audit trail already; use a new one"
        )
    for table in reversed(tables.metadata.sorted_tables):
        sql.execute(delete(table))


def _copy(old: Connection, new: Connection, target: Backend, table: Table) -> int:
    count = _count(old, table)
    if table is tables.samples:  # as they are stored, which is many times faster
        rows: Result[Any] = old.execute(select(*map(column, table.columns.keys())).select_from(table))
        for some in track(rows.partitions(ROWS_AT_ONCE), "Copying samples", -(-count // ROWS_AT_ONCE)):
            target.append(new, table, some)
    else:
        for records in old.execute(select(table)).mappings().partitions(1 if "content" in table.c else 1000):
            new.execute(insert(table), [dict(record) for record in records])
    if (copied := _count(new, table)) != count:
        raise StoreFailure(f"{copied} of {count} rows of {table.name} arrived")
    return count


def _count(sql: Connection, table: Table) -> int:
    return sql.execute(select(func.count()).select_from(table)).scalar_one()
