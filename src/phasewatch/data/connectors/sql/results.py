"""Tables of results in a plant's database. They take the columns of whatever is written to them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from phasewatch.data.connectors.failures import persisting
from phasewatch.data.connectors.sql.database import Database
from phasewatch.data.connectors.sql.statement import TABLE_NAME
from phasewatch.data.connectors.urls import shown
from phasewatch.errors import InputError
lazy from phasewatch.data.connectors.sql.postgres import copy_into

WRITTEN = "phasewatch_written"  # only a table with this column is ever changed
KEYS = ("unit", "batch")
ROWS_AT_ONCE = 50_000

Key = tuple[str, str]  # a unit, or "" if none was named, and a batch


class ResultTable:
    def __init__(self, database: Database, name: str) -> None:
        if not (parts := TABLE_NAME.fullmatch(name)):
            raise InputError(
                f"{database.name}: name the table to write, as in URL#verdicts or URL#schema.verdicts"
            )
        self.name = f"{database.name}, table {name}"
        self._database = database
        self._schema, self._table = parts.groups()
        self._failed = f"the table {name} cannot be written"

    def check(self) -> None:
        with self._database.connect() as sql, self._database.failures(self._failed):
            self._existing(sql)

    def write(self, frames: Iterable[pl.DataFrame], replacing: Collection[Key]) -> None:
        """In one transaction, delete the rows of the batches to be replaced, and add these."""
        now = pl.lit(datetime.now(UTC)).alias(WRITTEN)
        with self._database.connect() as sql, self._database.failures(self._failed):
            self._take_turn(sql)
            table, doomed = self._existing(sql), [dict(zip(KEYS, key, strict=True)) for key in replacing]
            for frame in frames:
                table, frame = self._fitted(sql, table, frame.with_columns(now))
                if doomed:
                    sql.execute(sa.delete(table).where(*(self._is_of(table, key) for key in KEYS)), doomed)
                    doomed = []
                for rows in frame.iter_slices(ROWS_AT_ONCE):
                    self._insert(sql, table, rows)
            sql.commit()

    def _is_of(self, table: sa.Table, key: str) -> sa.ColumnElement[bool]:
        if self._database.kind == "oracle":  # it stores empty text as null
            return sa.func.coalesce(table.c[key], " ") == sa.func.coalesce(sa.bindparam(key), " ")
        return table.c[key] == sa.bindparam(key)

    def _take_turn(self, sql: sa.Connection) -> None:
        """Two runs at once would each miss the rows that the other is adding."""
        if self._database.kind == "sqlite":
            sql.exec_driver_sql("BEGIN IMMEDIATE")
        elif self._database.kind == "postgresql":
            sql.execute(
                sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(f"phasewatch {self._table}")))
            )

    def _existing(self, sql: sa.Connection) -> sa.Table | None:
        if not sa.inspect(sql).has_table(self._table, self._schema):
            return None
        found = sa.inspect(sql).get_columns(self._table, self._schema)
        table = self._declared(sa.Column(each["name"], each["type"]) for each in found)
        if not all(name in table.c for name in (WRITTEN, *KEYS)):
            raise InputError(
                f"{self.name}: phasewatch did not make this table, and leaves it alone; choose another"
            )
        return table

    def _declared(self, columns: Iterable[sa.Column[Any]]) -> sa.Table:
        return sa.Table(self._table, sa.MetaData(), *columns, schema=self._schema)

    def _fitted(
        self, sql: sa.Connection, table: sa.Table | None, frame: pl.DataFrame
    ) -> tuple[sa.Table, pl.DataFrame]:
        """Make or widen the table. Numbers that meet a column of timestamps get their own, and vice versa."""
        if table is None:
            table = self._declared(map(_column, frame))
            sa.Index(f"{self._table}_batches", *table.c[KEYS])
            table.create(sql)
        elif not all(name in table.c for name in frame.columns[:4]):
            raise InputError(f"{self.name}: it holds another kind of result; choose another table")
        for column in frame.select(name for name in frame.columns if name in table.c):
            is_stamp = column.dtype == pl.Datetime
            if column.dtype != pl.Null and is_stamp != isinstance(table.c[column.name].type, sa.DateTime):
                frame = frame.rename({column.name: f"{column.name}_{'stamp' if is_stamp else 'number'}"})
        for new in [_column(each) for each in frame if each.name not in table.c]:
            table.append_column(new)
            name = sql.dialect.identifier_preparer.format_table(table)
            sql.exec_driver_sql(f"ALTER TABLE {name} ADD {CreateColumn(new).compile(sql)}")
        zoned = pl.selectors.datetime(time_zone="*")
        return table, frame.with_columns(
            zoned.dt.convert_time_zone("UTC"), pl.selectors.float().fill_nan(None)
        )

    def _insert(self, sql: sa.Connection, table: sa.Table, rows: pl.DataFrame) -> None:
        if self._database.kind == "postgresql":
            copy_into(sql, table, rows)
        else:
            sql.execute(sa.insert(table), rows.to_dicts())


def _column(values: pl.Series) -> sa.Column[Any]:
    dtype = values.dtype
    kind: Any = sa.UnicodeText().with_variant(sa.Unicode(2000), "mssql", "oracle")
    if values.name in KEYS:  # not every database can index text of any length
        kind = sa.UnicodeText().with_variant(sa.Unicode(220), "mssql", "oracle", "mysql", "mariadb")
    elif isinstance(dtype, pl.Datetime):
        kind = sa.DateTime(timezone=bool(dtype.time_zone))
    elif dtype == pl.Boolean:
        kind = sa.Boolean()
    elif dtype.is_numeric():
        kind = sa.BigInteger() if dtype.is_integer() else sa.Double()
    return sa.Column(values.name, kind)


def with_unit(frame: pl.DataFrame, unit: str) -> pl.DataFrame:
    own = pl.col("unit").fill_null(unit) if "unit" in frame.columns else pl.lit(unit).alias("unit")
    return frame.select(own, pl.exclude("unit"))


@contextmanager
def result_writer(url: str, unit: str = "") -> Iterator[Callable[[pl.DataFrame], None]]:
    """The frames wait on disk, so that the plant's database is not kept locked while batches are judged."""
    address, _, name = url.partition("#")
    if shown(url) != shown(address):
        raise InputError(f"{shown(url)}: within a password, write # as %23")
    with (
        closing(Database(address, writes=True)) as database,
        TemporaryDirectory(prefix="phasewatch-") as folder,
    ):
        table, parts, batches = ResultTable(database, name), list[Path](), set[Key]()
        persisting(table.check)

        def append(frame: pl.DataFrame) -> None:
            parts.append(Path(folder, f"{len(parts)}.arrow"))
            (frame := with_unit(frame, unit)).write_ipc(parts[-1])
            batches.update(frame.select(KEYS).unique().rows())

        yield append
        persisting(lambda: table.write((pl.read_ipc(part.read_bytes()) for part in parts), batches))
