"""The time of each row of a table."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Ints
from phasewatch.data.reading.blocks.values import Tally
from phasewatch.data.reading.layout.guessing import Layout
from phasewatch.data.reading.parsing.seconds import DAY, Orders, Times, any_order, either_order
from phasewatch.data.reading.parsing.times import as_times
from phasewatch.data.reading.tables.table import Chunk, Table, as_text, plain_name
from phasewatch.errors import InputError

MOST_SUSPECTS = 1000  # rows with no time that are looked into, in one chunk


@dataclass
class RowTimes:
    table: Table
    layout: Layout
    tally: Tally
    zoned: bool | None = None  # None until a row has had a time

    def read(self, chunk: Chunk) -> tuple[Orders, Flags]:
        """The times, and which rows have one. Footers and repeated headers do not."""
        orders = self._orders(chunk) if self.layout.kinds else self._row_numbers(chunk)
        timeless = np.logical_or.reduce([np.isnan(times) for times in orders.values()])
        if timeless.any():
            self._set_aside(chunk, np.flatnonzero(timeless))
        return orders, ~timeless

    def _row_numbers(self, chunk: Chunk) -> Orders:
        return either_order(chunk.first_row + np.arange(chunk.height, dtype=float))

    def _orders(self, chunk: Chunk) -> Orders:
        orders, zoned = self._column(chunk, "time")
        if "date" in self.layout.kinds:
            in_days = self.layout.kinds["time"] == "number"
            clock = np.round(any_order(orders) * DAY, 3) if in_days else np.round(any_order(orders), 6)
            dates = self._column(chunk, "date").orders
            orders, zoned = {order: days // DAY * DAY + clock for order, days in dates.items()}, False
        if len(orders) == 1:
            (self.tally.day_first,) = orders
        if not np.isnan(any_order(orders)).all():
            if self.zoned not in (None, zoned):
                raise InputError(f"{self.table.source}: some timestamps have a zone and some have none")
            self.zoned = zoned
        return orders

    def _column(self, chunk: Chunk, role: str) -> Times:
        layout = self.layout
        column, kind = layout.roles[role], layout.kinds[role]
        return as_times(self.table, chunk, column, kind, layout.decimal, self.tally.day_first)

    def _set_aside(self, chunk: Chunk, rows: Ints) -> None:
        """Count rows that have no time, and refuse those that would take data with them."""
        table, layout = self.table, self.layout
        cells = pl.DataFrame({str(n): as_text(column.gather(rows)) for n, column in enumerate(chunk.cells)})
        times = [layout.roles[role] for role in layout.kinds]
        time_name = table.header[layout.roles["time"]]
        like_data = pl.all_horizontal(pl.nth(times).str.contains(r"\d")) & pl.any_horizontal(
            pl.nth(layout.readings).str.contains(r"^[-+]?[\d.,]+")
        )
        like_header = pl.any_horizontal(pl.all() == time_name)
        suspects = cells.select((like_data | like_header).fill_null(False)).to_series().arg_true()
        for n in suspects.head(MOST_SUSPECTS):
            place = f"{table.source}, row {chunk.first_row + rows[n]}"
            row = [plain_name(cell or "") for cell in cells.row(n)]
            if time_name not in row:
                time = " ".join(row[column] for column in times)
                raise InputError(f"{place}: {time[:60]!r} is not a time of the kind that the other rows have")
            if row != table.header and sum(cell in table.header for cell in row if cell) > 1:
                raise InputError(
                    f"{place}: a second header has other columns; put each table in a file of its own"
                )
        self.tally.rows["with no time"] += cells.filter(pl.any_horizontal(pl.all().is_not_null())).height
