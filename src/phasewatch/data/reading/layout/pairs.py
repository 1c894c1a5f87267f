"""Tables in which each tag has its own column of times, as PI DataLink and WinCC trends write them."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import polars as pl

from phasewatch.data.reading.parsing.times import kind_of
from phasewatch.data.reading.tables.heading import extent
from phasewatch.data.reading.tables.table import Chunk, Table
from phasewatch.data.reading.vocabulary import has_role, split_unit

_HEADER = ["time", "tag", "value"]
_VALUE = _HEADER.index("value")


def stacked(table: Table) -> Table:
    """With a row per reading if the table is such pairs of columns, and otherwise as it is."""
    if not (tags := _tags(table)):
        return table

    def chunks(numeric: Collection[int], decimal: str | None) -> Iterator[Chunk]:
        for chunk in table.chunks(tags.keys() if _VALUE in numeric else (), decimal):
            for n, tag in tags.items():
                time, value = chunk.cells[n - 1], chunk.cells[n]
                filled = time.is_not_null() | value.is_not_null()
                name = pl.select(pl.when(filled).then(pl.lit(tag))).to_series()
                numbers = {_VALUE: chunk.numbers[n]} if n in chunk.numbers else {}
                yield Chunk([time, name, value], numbers, chunk.first_row)

    times = [cell for n in tags for cell in table.head[n - 1]]
    values = [cell for n in tags for cell in table.head[n]]
    return replace(
        table, header=_HEADER, units_row=[], head=[times, list(tags.values()), values], chunks=chunks
    )


def _tags(table: Table) -> dict[int, str]:
    """By the column of their values, which follows that of their times."""
    width = extent(table.header)
    if width < 4 or width % 2:
        return {}
    tags: dict[int, str] = {}
    for n in range(1, width, 2):
        tag = _tag(table.header[n - 1], table.header[n], table.header[0])
        if not tag or tag in tags.values() or (table.head[n - 1] and kind_of(table.head[n - 1]) != "stamp"):
            return {}
        tags[n] = tag
    return {n: _with_unit(tag, table.units[n]) for n, tag in tags.items()}


def _tag(above_times: str, above_values: str, above_first_times: str) -> str | None:
    if above_times == above_first_times and (not above_times or has_role(above_times, ("time",))):
        return above_values
    tag, _, last = above_times.rpartition(" ")  # "Flow Time" beside "Flow ValueY"
    return tag if tag and has_role(last, ("time",)) and above_values.startswith(tag) else None


def _with_unit(tag: str, unit: str) -> str:
    return f"{split_unit(tag)[0]} [{unit}]" if unit else tag
