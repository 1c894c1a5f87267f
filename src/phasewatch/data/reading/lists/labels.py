"""The table of batch, label and onset."""

import math
import re
from typing import Any, NamedTuple

from phasewatch.arrays import Floats
from phasewatch.data.batches import SECONDS, Batches
from phasewatch.data.names import listed
from phasewatch.data.reading.layout.columns import Columns
from phasewatch.data.reading.lists.rows import each_table
from phasewatch.data.reading.parsing.stamps import Times, to_utc
from phasewatch.data.reading.parsing.times import DATED, as_times, clock_kind, kind_of
from phasewatch.data.reading.tables.table import Chunk, Table, as_text
from phasewatch.data.reading.vocabulary import time_unit
from phasewatch.errors import InputError


class Entry(NamedTuple):
    batch: str
    name: str
    onsets: tuple[float, ...] = ()  # two, if day and month are in doubt
    elapsed: bool = False  # the onset counts from the batch's start


def read_entries(source: Any, batches: Batches) -> list[Entry]:
    """Of several tables, the first with a column that is named as labels are."""
    tables = each_table(source, lambda table: (table, _entries(table, batches)))
    table, entries = max(tables, key=lambda each: bool(Columns(each[0]).candidates("label")))
    if not entries:
        raise InputError(f"{table.source}: no row has both a batch and a label")
    return entries


def _entries(table: Table, batches: Batches) -> list[Entry]:
    headless = not Columns(table).candidates("batch") and table.header[0] in batches.ids
    roles, chunk = _roles(table, headless), table.whole()
    ids, names = (as_text(chunk.cells[roles[role]]).to_list() for role in ("batch", "label"))
    onsets: list[tuple[float, ...]] = [()] * len(ids)
    elapsed = False
    if "onset" in roles:
        onsets, elapsed = _onsets(table, chunk, roles["onset"], names, batches)
    entries = [Entry(*row, elapsed) for row in zip(ids, names, onsets, strict=True)]
    if headless:
        entries.insert(0, Entry(table.header[0], table.header[1]))
    else:  # the header may be repeated
        entries = [entry for entry in entries if [entry.batch, entry.name] != table.header[:2]]
    return [entry for entry in entries if entry.batch and entry.name]


def _roles(table: Table, headless: bool) -> dict[str, int]:
    columns = Columns(table)
    if not headless:
        for role in ("batch", "label", "onset"):
            columns.guess(role)
        if len(table.header) == 3:
            columns.take("onset", columns.candidates("start"))
    columns.take("batch", columns.free)
    filled = [n for n in columns.free if table.head[n]]
    if len(filled) == 1:
        columns.take("label", filled)
    if "label" not in columns.roles:
        raise InputError(
            f"{table.source}: labels need a header with batch and label, but it has {listed(table.header)}"
        )
    return columns.roles


def _onsets(
    table: Table, chunk: Chunk, column: int, names: list[str | None], batches: Batches
) -> tuple[list[tuple[float, ...]], bool]:
    """Each row's possible onsets, and whether they count from the batch's start."""
    cells = as_text(chunk.cells[column]).fill_null("").to_list()
    kind = kind_of([cell for cell in cells if cell]) or "number"
    if kind == "clock":  # as mm:ss, if the data's times were
        unit = "s" if batches.form.get("options", {}).get("clock_unit") == "s" else None
        kind = clock_kind(list(filter(None, cells)), table.header[column], unit) or kind
    decimal = None
    if table.separator == ";":
        decimal = "," if any("," in cell for cell in cells) else "."
    times = as_times(table, chunk, column, kind, decimal, None)
    if kind in DATED:
        orders = _on_the_clock_of(batches, times, table.source)
    else:
        unit = "s" if kind in ("clock", "minutes") else time_unit(table.names[column], table.units[column])
        orders = [_in_the_unit_of(batches, each, unit) for each in times.orders.values()]
    onsets = [
        tuple(sorted({float(time) for time in row if not math.isnan(time)}))
        for row in zip(*orders, strict=True)
    ]
    for row, (cell, name, onset) in enumerate(zip(cells, names, onsets, strict=True), chunk.first_row):
        if name and not onset and re.search(r"\d", cell):
            raise InputError(f"{table.source}, row {row}: the onset {cell!r} is not a time")
    return onsets, batches.timestamps and kind not in DATED


def _on_the_clock_of(batches: Batches, times: Times, source: str) -> list[Floats]:
    if not batches.timestamps or (times.zoned and not batches.time_zone):
        what = "timestamps with a zone" if times.zoned else "timestamps"
        raise InputError(f"{source}: onsets are {what}, but the data's times are not")
    if batches.time_zone and not times.zoned:
        return [to_utc(each, batches.time_zone) for each in times.orders.values()]
    return list(times.orders.values())


def _in_the_unit_of(batches: Batches, times: Floats, unit: str | None) -> Floats:
    return times * SECONDS[unit] / SECONDS[batches.time_unit] if unit and batches.time_unit else times
