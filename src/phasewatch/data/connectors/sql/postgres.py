"""What PostgreSQL does better than the general way: bulk reads and writes, and showing who is writing."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from typing import Any

import adbc_driver_postgresql
import polars as pl
import pyarrow
from adbc_driver_manager import AdbcConnection, AdbcStatement
from psycopg.conninfo import make_conninfo
from sqlalchemy import URL, Connection, Table, text

from phasewatch.data.connectors.sql.columns import distinct_names, from_decimals
from phasewatch.data.connectors.sql.database import Database
from phasewatch.data.connectors.sql.libpq import with_defaults
from phasewatch.data.connectors.sql.statement import Statement

PAGE_BYTES = 8 * 2**20
REAL, INTERVAL, NUMERIC = 700, 1186, 1700
_AS_THEY_ARE = (16, 20, 21, 23, 25, REAL, 701, 1042, 1043)  # booleans, numbers and text
_TIMES = (1082, 1114, 1184)
# By default a dead server goes unnoticed for two hours.
_SETTINGS = {
    "connect_timeout": "10",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
_SET = "SELECT set_config(:name, :value, true)"
_WRITERS = """
    SELECT DISTINCT theirs.virtualtransaction FROM pg_locks ours
    JOIN pg_locks theirs USING (database, relation)
    WHERE ours.pid = pg_backend_pid() AND theirs.mode = 'RowExclusiveLock' AND ours.relation >= 16384
"""


def defaults(url: URL) -> dict[str, str]:
    """The settings that the URL leaves open."""
    given = {name: ",".join(values) for name, values in url.normalized_query.items()}
    given["host"] = ",".join(filter(None, [url.host, given.get("host")]))
    return {name: value for name, value in with_defaults(_SETTINGS | given).items() if name not in given}


def set_zone(sql: Connection, zone: str | None) -> None:
    """For this transaction. A timestamp with no zone is then compared as if it were in this one."""
    if zone:
        sql.execute(text(_SET), {"name": "TimeZone", "value": zone})


def open_writers(sql: Connection) -> frozenset[str]:
    """The transactions that may yet add rows to the tables which this one has read."""
    return frozenset(sql.scalars(text(_WRITERS)))


def bulk_pages(
    database: Database, sql: Connection, statement: Statement, values: dict[str, Any], zone: str | None
) -> Iterator[pl.DataFrame]:
    """Through ADBC, which streams with COPY. COPY takes no parameters, so they are bound as settings."""
    query = statement.written(lambda name: f"(current_setting('phasewatch.{name}_')::{_type_of(name)})")
    unbound = statement.written(lambda name: f"(NULL::{_type_of(name)})")
    with _cursor(sql) as cursor:
        described = cursor.execute(f"SELECT * FROM ({unbound}\n) AS q LIMIT 0", binary=True).description
    sql.rollback()
    names = distinct_names([column.name for column in described], database.name)
    kinds = [column.type_code for column in described]
    own = [f"c{n}" for n in range(len(names))]
    selected = ", ".join(f"{_selected(name, kind)} AS {name}" for name, kind in zip(own, kinds, strict=True))
    settings = {f"phasewatch.{name}_": str(value) for name, value in values.items()}
    _, arguments = database.engine.dialect.create_connect_args(database.url)
    address = make_conninfo(**{name: value for name, value in arguments.items() if name != "context"})
    with adbc_driver_postgresql.connect(address) as server, AdbcConnection(server) as connection:
        _set(
            connection,
            settings | {"transaction_read_only": "on"} | ({"TimeZone": zone} if zone else {}),
        )
        with AdbcStatement(connection) as copy:
            copy.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(PAGE_BYTES)})
            copy.set_sql_query(f"SELECT {selected} FROM ({query}\n) AS q({', '.join(own)})")
            with closing(_streamed(copy)) as pages:
                for page in pages:
                    yield pl.DataFrame(
                        dict(zip(names, map(_converted, page, kinds, strict=True), strict=True))
                    )


def copy_into(sql: Connection, table: Table, rows: pl.DataFrame) -> None:
    quoting = sql.dialect.identifier_preparer
    command = (
        f"COPY {quoting.format_table(table)} ({', '.join(map(quoting.quote, rows.columns))}) FROM STDIN CSV"
    )
    with _cursor(sql) as cursor, cursor.copy(command) as copy:
        copy.write(
            rows.with_columns(pl.col(pl.String).str.replace_all("\0", "")).write_csv(include_header=False)
        )


def _streamed(statement: AdbcStatement) -> Generator[pl.DataFrame]:
    """The waiting is done in a thread, so that Ctrl-C can cancel a slow query.

    polars could take the stream itself, but would hold the GIL meanwhile, and so stop the reader.
    """
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        try:
            handle, _ = _awaited(pool.submit(statement.execute_query))
            stream = stack.enter_context(pyarrow.RecordBatchReader.from_stream(handle))
            while (page := _awaited(pool.submit(next, stream, None))) is not None:
                yield pl.DataFrame(page)
        except KeyboardInterrupt:
            statement.cancel()
            raise


def _awaited(future: Future[Any]) -> Any:
    while not wait([future], 0.2).done:  # under polars' signal handler, no endless wait is interrupted
        pass
    return future.result()


def _cursor(sql: Connection) -> Any:
    driver: Any = sql.connection.driver_connection
    return driver.cursor()


def _type_of(parameter: str) -> str:
    return "bigint" if parameter.endswith(("_s", "_ms")) else "timestamptz"


def _set(connection: AdbcConnection, settings: dict[str, str]) -> None:
    """For one transaction, since a pooler may give the session to another program afterwards."""
    connection.set_autocommit(False)
    with AdbcStatement(connection) as statement:
        statement.set_sql_query("SELECT set_config($1, $2, true)")
        rows = pl.DataFrame({"name": list(settings), "value": list(settings.values())})
        statement.bind_stream(rows.to_arrow())  # pyarrow's own lists would load pandas, which takes long
        statement.execute_update()


def _selected(name: str, kind: int) -> str:
    if kind == INTERVAL:
        return f"(extract(epoch FROM {name}) * 1e6)::bigint"
    if kind in _TIMES:  # a batch that is still running may end at infinity
        return f"CASE WHEN isfinite({name}) THEN {name} END"
    return name if kind in _AS_THEY_ARE else f"{name}::text"


def _converted(column: pl.Series, kind: int) -> pl.Series:
    if kind == REAL:  # 5.1, as every other client shows it, and not 5.099999904
        return column.cast(pl.String).cast(pl.Float64)
    if kind == INTERVAL:
        return column.cast(pl.Duration("us"))
    return from_decimals(column) if kind == NUMERIC else column
