"""Bringing a database to the present schema, in one transaction.

To add a table, an index, a view's column, or a column that may be null or has a server default: declare it
and raise VERSION. Any other change also needs a function in STEPS. Version 1 exists only as SQLite.
"""

import logging
import secrets
from collections.abc import Callable

from sqlalchemy import Connection, insert, inspect, update
from sqlalchemy.schema import CreateColumn

from phasewatch.errors import InputError
from phasewatch.live.domain.samples import has_zone
from phasewatch.live.store import tables
from phasewatch.live.store.backend import Backend
from phasewatch.live.store.tables import metadata, service
from phasewatch.live.store.views import VIEWS
from phasewatch.live.store.workbench import tables as _workbench_tables  # noqa: F401 (it declares them)
from phasewatch.model.clock import as_number

VERSION = 2

log = logging.getLogger(__name__)


def checked_version(sql: Connection, backend: Backend) -> int:
    if (version := backend.version(sql)) > VERSION:
        raise InputError(
            f"{backend.name}: the database has version {version}, newer than {VERSION}; upgrade phasewatch"
        )
    return version


def migrate(sql: Connection, backend: Backend, version: int) -> None:
    """Within the transaction that found this `version`."""
    for step in range(version or VERSION, VERSION):
        log.info("%s: upgrading from version %d", backend.name, step)
        if step in STEPS:
            STEPS[step](sql)
    _add_what_is_declared(sql)
    for name, query in VIEWS.items():
        backend.set_view(sql, name, query)
    if not version:
        sql.execute(insert(service).values(id=secrets.token_hex(4), secret=secrets.token_hex(32)))
    # A new epoch keeps out an instance of the older release that is still running.
    sql.execute(update(service).values(version=VERSION, epoch=service.c.epoch + 1))
    backend.set_version(sql, VERSION)


def _add_what_is_declared(sql: Connection) -> None:
    metadata.create_all(sql)
    for table in metadata.sorted_tables:
        present = {column["name"] for column in inspect(sql).get_columns(table.name)}
        for column in table.columns:
            if column.name not in present:
                sql.exec_driver_sql(f"ALTER TABLE {table.name} ADD {CreateColumn(column).compile(sql)}")
        for index in table.indexes:
            index.create(sql, checkfirst=True)


def _from_version_1(sql: Connection) -> None:
    """Times were in columns of no type, and a batch had one sample for each time."""
    driver = sql.connection.driver_connection
    assert driver
    driver.create_function("as_json", 1, lambda value: None if value is None else tables.as_json(value))
    driver.create_function("is_stamped", 1, lambda time: as_number(time)[1])
    driver.create_function("has_zone", 1, has_zone)
    verdict = "phase, score, alarm, tag, fault, confidence, status"
    for statement in (
        "ALTER TABLE batches ADD stamped BOOLEAN",
        """UPDATE batches SET onset = as_json(onset),
            stamped = (SELECT is_stamped(time) FROM samples WHERE batch_id = batches.id LIMIT 1)""",
        *(
            f"ALTER TABLE batches ADD {each}"
            for each in ("zoned BOOLEAN", "first_at DOUBLE", "last_at DOUBLE")
        ),
        """UPDATE batches SET
            zoned = (SELECT has_zone(time) FROM samples WHERE batch_id = batches.id LIMIT 1),
            first_at = (SELECT min(position) FROM samples WHERE batch_id = batches.id),
            last_at = (SELECT max(position) FROM samples WHERE batch_id = batches.id AND ended IS NOT NULL)
            WHERE stamped""",
        "PRAGMA legacy_alter_table = ON",  # a view that a user has added must go on naming `samples`
        "ALTER TABLE samples RENAME TO samples_1",
        "PRAGMA legacy_alter_table = OFF",
        """CREATE TABLE samples (
            batch_id BIGINT NOT NULL, position DOUBLE NOT NULL, arrived DOUBLE NOT NULL,
            readings TEXT NOT NULL, time TEXT NOT NULL, phase INTEGER NOT NULL, score DOUBLE,
            alarm BOOLEAN NOT NULL, tag TEXT, fault TEXT, confidence DOUBLE, status TEXT NOT NULL)""",
        f"""INSERT INTO samples
            SELECT batch_id, position, arrived, readings, as_json(time), {verdict} FROM samples_1""",
        "DROP TABLE samples_1",
        """CREATE TABLE memos (
            unit TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (unit, name))""",
        "INSERT INTO memos SELECT unit, 'feed', state FROM feeds",
        "DROP TABLE feeds",
        "DELETE FROM outlets WHERE name = ''",
    ):
        sql.exec_driver_sql(statement)


STEPS: dict[int, Callable[[Connection], None]] = {1: _from_version_1}  # by the version that they start from
