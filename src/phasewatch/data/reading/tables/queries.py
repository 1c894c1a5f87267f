"""A database's URL, with its query, as one table."""

from collections.abc import Iterator
from contextlib import closing

import polars as pl

from phasewatch.data.connectors.moments import time_range
from phasewatch.data.connectors.urls import shown
from phasewatch.data.names import some
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.frames import FrameStream
from phasewatch.errors import InputError, Option
from phasewatch.progress import count_rows
lazy from phasewatch.data.connectors.sql.database import Database
lazy from phasewatch.data.connectors.sql.query import Query

MOST_TABLES = 8  # that a message lists


def query_stream(url: str, options: ReadOptions) -> FrameStream:
    """The query follows a `#` in the URL, or else it is the option."""
    address, _, own = url.partition("#")
    name, within = shown(url), time_range(options.start, options.end, options.time_zone)
    if name != shown(address):
        raise InputError(f"{name}: within a password, write # as %23")
    database = Database(address)
    if not (given := own or options.query):
        with closing(database):
            tables = database.tables()
        known = f"; it has {some(tables, MOST_TABLES)}" if tables else ""
        how = t'say {Option("query")} "SELECT ..."'
        if options.plain_list:
            how = t"add #TABLE or #SELECT ... to the URL"
        raise InputError(t"{name}: a database needs a query, so {how}{known}")
    query = Query(database, given, options.time_zone)
    if options.plain_list and not within and query.statement.parameters:
        raise InputError(
            f"{name}: nothing binds :start or :end here; --from and --to are for the data and batch times"
        )
    if within and not own and not query.statement.parameters:
        raise InputError(
            t"{name}: for {Option('start')} and {Option('end')}, the query must use :start and :end"
        )

    def pages() -> Iterator[pl.DataFrame]:
        with closing(database):
            yield from count_rows(query.pages(within), f"Reading {name}")

    return FrameStream(f"{name}#{own}" if own.isidentifier() else name, pages, "a query")
