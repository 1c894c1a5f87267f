"""The table of batch, start and end that cuts a continuous log."""

from typing import NamedTuple

import numpy as np

from phasewatch.data.reading.layout.columns import Columns
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.parsing.stamps import Orders, Times, any_order
from phasewatch.data.reading.parsing.times import DATED, Kind, as_times, clock_kind, kind_of
from phasewatch.data.reading.tables.finding import find_tables, reporting
from phasewatch.data.reading.tables.table import Table, as_text
from phasewatch.errors import InputError


class BatchTimes(NamedTuple):
    source: str
    ids: list[str | None]
    start: Orders
    end: Orders  # NaN where not given
    timestamps: bool
    zoned: bool
    others: dict[str, list[str | None]]  # the cells of its other columns, one of which may name the vessels


def lists_batch_times(table: Table, options: ReadOptions) -> bool:
    """Whether a table among the data is one, though nobody said so."""
    columns = _columns(table, options)
    return {"batch", "end"} <= set(columns.roles) and bool(_kind(columns)) and not columns.candidates("time")


def given_batch_times(options: ReadOptions) -> BatchTimes | None:
    if options.batch_times is None:
        return None
    shared = ("batch", "day_first", "time_unit", "time_format", "decimal", "time_zone", "start", "end")
    own = ReadOptions(**{name: getattr(options, name) for name in shared}, plain_list=True)
    for found in find_tables([options.batch_times], own):
        with reporting(found.source):
            return read_batch_times(found.open(own)[0], own)
    return None


def read_batch_times(table: Table, options: ReadOptions) -> BatchTimes:
    columns = _columns(table, options)
    columns.take("batch", columns.free)
    roles, kind, form = columns.roles, _kind(columns), None
    if kind is None and options.time_format and "start" in roles:
        kind, form = "stamp", options.time_format
    elif kind == "clock":
        kind = clock_kind(table.head[roles["start"]], table.header[roles["start"]], options.time_unit) or kind
    if kind is None or "batch" not in roles:
        raise InputError(f"{table.source}: batch times need the columns batch, start and end")
    chunk = table.whole()
    ids = as_text(chunk.cells[roles["batch"]]).to_list()

    def times(column: int) -> Times:
        found = as_times(table, chunk, column, kind, options.decimal, options.day_first, form)
        cells = as_text(chunk.cells[column])
        for n in np.flatnonzero(np.isnan(any_order(found.orders))).tolist():
            if ids[n] and any(map(str.isdigit, cells[n] or "")):
                raise InputError(f"{table.source}, row {chunk.first_row + n}: {cells[n]!r} is not a time")
        return found

    start = times(roles["start"])
    end = (
        times(roles["end"]).orders
        if "end" in roles
        else dict.fromkeys(start.orders, np.full(len(ids), np.nan))
    )
    others = {columns.name(n): as_text(chunk.cells[n]).to_list() for n in columns.free}
    return BatchTimes(table.source, ids, start.orders, end, kind in DATED, start.zoned, others)


def _columns(table: Table, options: ReadOptions) -> Columns:
    columns = Columns(table)
    if options.batch:
        columns.take("batch", columns.named(options.batch))
    columns.guess("batch")
    for role in ("start", "end"):
        columns.guess(role, lambda n: not table.head[n] or options.time_format or kind_of(table.head[n]))
    return columns


def _kind(columns: Columns) -> Kind | None:
    return kind_of(columns.table.head[columns.roles["start"]]) if "start" in columns.roles else None
