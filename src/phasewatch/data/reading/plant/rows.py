"""The rows of a unit's query as readings, by the layouts, times, numbers and qualities that files have."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.batches import EARLIEST, SECONDS
from phasewatch.data.connectors.history import READINGS
from phasewatch.data.reading.assembly.clocks import steady
from phasewatch.data.reading.blocks.block import Coded, coded, together
from phasewatch.data.reading.blocks.timing import RowTimes
from phasewatch.data.reading.blocks.values import Tally
from phasewatch.data.reading.layout.columns import Columns
from phasewatch.data.reading.layout.guessing import Layout, layout_of
from phasewatch.data.reading.options import NO_COLUMN, ReadOptions, Revision
from phasewatch.data.reading.parsing.numbers import as_numbers
from phasewatch.data.reading.parsing.stamps import any_order
from phasewatch.data.reading.tables.frames import frame_table
from phasewatch.data.reading.tables.table import Chunk, Origin, Table, as_text
from phasewatch.errors import InputError


class RowReader:
    """The first page settles the layout, so that a poll of one row is read as a year of them is."""

    def __init__(
        self, source: str, options: dict[str, Any], batch_tag: str | None, tags: Collection[str]
    ) -> None:
        self.layout: Layout | None = None
        self.units: dict[str, str] = {}
        self._source, self._batch_tag = source, batch_tag
        self._options = ReadOptions.of(options | {"keep": list(tags)})
        self._tally = Tally(self._options.day_first)
        self._header: list[str] = []
        self._spellings = {tag.lower(): tag for tag in tags}

    def read(self, page: pl.DataFrame, only_names: bool = False) -> pl.DataFrame:
        """With `only_names`, it may leave out all but the batches, steps and campaigns."""
        table = frame_table(page, self._source, Origin(self._source))
        is_first, chunk = self._header != table.header, table.whole()
        try:
            if is_first:
                self._settle(table)
            readings = pl.concat(
                [READINGS.to_frame(), *self._readings(table, chunk, only_names and not is_first)]
            )
            self._tally.qualities.settle(self._source, self._options)
        except Revision as revision:
            if not is_first:
                raise InputError(revision) from None
            self._options, self._tally = (
                replace(self._options, **revision.changes),
                Tally(self._options.day_first),
            )
            return self.read(page, only_names)
        self._header = table.header
        return readings

    def _settle(self, table: Table) -> None:
        batch = self._batch_tag if self._batch_tag and Columns(table).named(self._batch_tag) else NO_COLUMN
        self._options = replace(self._options, batch=batch)
        self.layout = layout = layout_of(table, self._options)
        if not layout.clock.columns:
            raise InputError(
                f"{self._source}: the query gives no column of times; name it, as in reading.time"
            )
        if self._batch_tag and not (layout.tag or layout.batch):
            raise Columns(table).absent("batch", self._batch_tag)

    def _readings(self, table: Table, chunk: Chunk, only_names: bool) -> Iterator[pl.DataFrame]:
        layout = self.layout
        assert layout
        chunk = layout.with_all_values(chunk)
        tags = together([coded(chunk.cells[n]) for n in layout.tag], " ")
        named = _as_names(tags) if tags else None
        time, timed = self._times(table, chunk, tags.codes if tags else None)
        rows = pl.DataFrame({"time": time})
        for n, start in () if only_names and layout.batch else layout.readings.items():
            tag = pl.lit(self._spelled(start, table, n) if named is None else named)
            tag = pl.concat_str(pl.lit(f"{start} "), tag) if start and named is not None else tag
            value, cells = as_numbers(table, chunk, [n], layout.decimal).values[:, 0], chunk.cells[n]
            good = ~self._bad(table, chunk, n, ~np.isnan(value))
            text = as_text(cells) if cells.dtype == pl.String or cells.dtype.is_integer() else None
            yield _frame(rows, tag, pl.Series(value, nan_to_null=True), text, good).filter(timed)
        if named is not None and "measure" in layout.roles:
            pairs = pl.DataFrame(
                {"tag": named, "unit": _as_names(coded(chunk.cells[layout.roles["measure"]]))}
            )
            self.units |= dict(pairs.drop_nulls().unique("tag").rows())
        yield from self._names(table, chunk, rows, timed)

    def _names(self, table: Table, chunk: Chunk, rows: pl.DataFrame, timed: Flags) -> Iterator[pl.DataFrame]:
        """Columns of steps, campaigns and batches become tags. An empty step leaves the last one standing."""
        assert self.layout

        def as_tag(name: str, n: int) -> pl.DataFrame:
            return _frame(rows, pl.lit(name), None, _as_names(coded(chunk.cells[n])), timed).filter(timed)

        for n in (n for role, n in self.layout.roles.items() if role in ("step", "campaign")):
            given = as_tag(self._spelled(table.names[n], table, n), n).drop_nulls("text")
            yield given.unique("time", keep="last", maintain_order=True)
        if self._batch_tag and self.layout.batch:
            yield as_tag(self._batch_tag, int(self.layout.batch[0])).unique(
                ["time", "text"], maintain_order=True
            )

    def _spelled(self, name: str, table: Table, n: int) -> str:
        """As plant.toml has it: PostgreSQL gives `pH` as `ph`, and Oracle as `PH`."""
        name = name if name in self._spellings.values() else self._spellings.get(name.lower(), name)
        if table.units[n]:
            self.units[name] = table.units[n]
        return name

    def _bad(self, table: Table, chunk: Chunk, column: int, numbered: Flags) -> Flags:
        assert self.layout
        judges = {table.header[n]: chunk.cells[n] for n in self.layout.qualities.get(column, ())}
        return self._tally.qualities.bad(judges, numbered, self.layout.quality_scope, self._options)

    def _times(self, table: Table, chunk: Chunk, series: Ints | None) -> tuple[Floats, Flags]:
        """In UTC. Live, a wrong zone would put every reading hours early or late, so none is assumed."""
        layout = self.layout
        assert layout
        reader, zone = RowTimes(table, layout, self._tally, self._options), self._options.time_zone
        orders, timed = reader.read(chunk, layout.clock)
        time = any_order(orders).copy()
        if not all(np.array_equal(each, time, equal_nan=True) for each in orders.values()):
            raise InputError(
                f"{self._source}: its dates may have the day or the month first; set reading.day_first"
            )
        if not layout.clock.timestamps:
            time *= SECONDS[layout.clock.unit or "s"]
            if layout.own_clocks or (time[timed] < EARLIEST).any():
                raise InputError(f"{self._source}: the query's times must be timestamps, or count from 1970")
        elif layout.own_clocks:
            raise InputError(f"{self._source}: the query must give one column of times")
        elif timed.any() and not reader.zoned:
            if not zone:
                raise InputError(
                    f"{self._source}: its timestamps have no zone; give it as time_zone, such as UTC"
                )
            tags = None if series is None else series[timed]
            time[timed], _ = steady(time[timed], tags, zone, self._source)
        return time, timed


def _as_names(column: Coded) -> pl.Series:
    """Far quicker than `as_text`, where few cells differ."""
    return pl.Series([*column.names, None], dtype=pl.String).gather(column.codes)


def _frame(
    rows: pl.DataFrame, tag: pl.Expr, value: pl.Series | None, text: pl.Series | None, good: Flags
) -> pl.DataFrame:
    is_good = pl.lit(pl.Series(good))
    return rows.with_columns(
        tag=tag,
        value=pl.when(is_good).then(pl.lit(value)).cast(pl.Float64),
        text=pl.when(is_good).then(pl.lit(text)).cast(pl.String),
        good=is_good,
    )
