"""A query's result, a page at a time."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
from sqlalchemy import Connection, text

from phasewatch.data.connectors.sql.columns import as_column, distinct_names
from phasewatch.data.connectors.sql.database import Database
from phasewatch.data.connectors.sql.statement import Statement
from phasewatch.errors import InputError
lazy from phasewatch.data.connectors.sql.postgres import bulk_pages, open_writers, set_zone

PAGE_CELLS = 500_000
FAILED = "the query failed"

Range = tuple[datetime, datetime]


class Query:
    def __init__(self, database: Database, given: str, zone: str | None = None) -> None:
        """`zone` is that of the database's timestamps, where they have none of their own."""
        self.database = database
        self.statement = Statement(given, database.name)
        self.writers = frozenset[str]()  # transactions that had its tables open after the last `poll`
        self._zone = zone
        self._clause = text(self.statement.written(":{}".format, lambda rest: rest.replace(":", r"\:")))
        self._spelling: tuple[str, bool] | None = None

    def pages(self, within: Range | None = None) -> Iterator[pl.DataFrame]:
        """However many rows there are. A failure may come after some pages, which then must not be used."""
        with self.database.connect() as sql, self.database.failures(FAILED):
            values = self._values(sql, within)
            if self.database.kind == "postgresql":
                yield from bulk_pages(self.database, sql, self.statement, values, self._session_zone)
            else:
                yield from self._fetched(sql, values)

    def poll(self, within: Range | None = None) -> Iterator[pl.DataFrame]:
        """The same for a few rows, asked for often."""
        with self.database.connect() as sql, self.database.failures(FAILED):
            if self.database.kind != "postgresql":
                yield from self._fetched(sql, self._values(sql, within))
                return
            set_zone(sql, self._session_zone)
            yield from self._fetched(sql, self._values(sql, within))
            self.writers = open_writers(sql)

    @property
    def _session_zone(self) -> str | None:
        return self._zone or ("UTC" if self.statement.parameters else None)

    def _fetched(self, sql: Connection, values: dict[str, Any]) -> Iterator[pl.DataFrame]:
        with closing(sql.execute(self._clause, values, execution_options={"stream_results": True})) as result:
            names = distinct_names(list(result.keys()), self.database.name)
            while rows := result.fetchmany(max(1, PAGE_CELLS // len(names))):
                yield pl.DataFrame(dict(zip(names, map(as_column, zip(*rows, strict=True)), strict=True)))

    def _values(self, sql: Connection, within: Range | None) -> dict[str, Any]:
        if not (wanted := self.statement.parameters):
            return {}
        if not within:
            raise InputError(
                f"{self.database.name}: the query has :{min(wanted)}, so it needs --from or --to"
            )
        values: dict[str, Any] = {}
        for name, moment in zip(("start", "end"), within, strict=True):
            values |= {f"{name}_s": round(moment.timestamp()), f"{name}_ms": round(moment.timestamp() * 1000)}
            values[name] = self._bound(sql, moment) if name in wanted else None
        return {name: values[name] for name in wanted}

    def _bound(self, sql: Connection, moment: datetime) -> datetime | str:
        local = moment.astimezone(ZoneInfo(self._zone) if self._zone else UTC).replace(tzinfo=None)
        if self.database.kind != "sqlite":
            return moment if self.database.kind == "postgresql" else local
        self._spelling = self._spelling or self._spelling_of_times(sql)
        between, in_utc = self._spelling or (" ", False)
        return (moment.astimezone(UTC).replace(tzinfo=None) if in_utc else local).isoformat(between)

    def _spelling_of_times(self, sql: Connection) -> tuple[str, bool] | None:
        """SQLite compares times as text, so a bound must have its T or space where the rows have theirs."""
        widest = {
            "start": "0001-01-01 00:00:00",
            "end": "9999-01-01 00:00:00",
            "end_s": 2**62,
            "end_ms": 2**62,
        }
        values = {name: widest.get(name, 0) for name in self.statement.parameters}
        with closing(sql.execute(self._clause, values)) as result:
            row = result.fetchone()
        stamps = (
            re.fullmatch(r"\d{4}-\d\d-\d\d([T ])\d\d:.*?(Z|\+00:?00)?", str(cell)) for cell in row or ()
        )
        return next(((found[1], bool(found[2])) for found in stamps if found), None)
