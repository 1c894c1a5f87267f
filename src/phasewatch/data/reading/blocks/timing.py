"""The time of each row of a table."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from phasewatch.arrays import Flags
from phasewatch.data.reading.blocks.values import Tally
from phasewatch.data.reading.layout.guessing import Layout
from phasewatch.data.reading.layout.timing import Clock
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.parsing.stamps import (
    DAY,
    HOUR,
    Orders,
    Times,
    any_order,
    either_order,
    in_format,
)
from phasewatch.data.reading.parsing.times import as_times
from phasewatch.data.reading.tables.sections import is_header
from phasewatch.data.reading.tables.table import Chunk, Misfit, Table, as_text, plain_name

MOST_SUSPECTS = 1000  # rows with no time that are looked into, in one chunk
FOOTER_ROWS = 10


@dataclass
class RowTimes:
    table: Table
    layout: Layout
    tally: Tally
    options: ReadOptions
    zoned: bool | None = None  # None until a row has had a time
    _heading: Misfit | None = None  # what the last chunk ended with: a footer, unless more follows

    def read(self, chunk: Chunk, clock: Clock) -> tuple[Orders, Flags]:
        """The times, and which rows have one. Footers and repeated headers do not."""
        if self._heading and not self.layout.own_clocks:
            raise self._heading
        if not clock.columns:
            numbers = chunk.first_row + np.arange(chunk.height, dtype=float)
            return either_order(numbers), np.ones(chunk.height, bool)
        orders = self._orders(chunk, clock)
        timeless = np.logical_or.reduce([np.isnan(times) for times in orders.values()])
        if timeless.any():
            self._set_aside(chunk, clock, timeless)
        return orders, ~timeless

    def _orders(self, chunk: Chunk, clock: Clock) -> Orders:
        parts: dict[str, Times] = {}
        for part, n in clock.columns.items():
            notation = self.layout.decimal, self.tally.day_first, None if parts else clock.form
            parts[part] = as_times(self.table, chunk, n, clock.kinds[part], *notation)
        if len(parts) > 1:
            orders, zoned = _joined(parts, clock.kinds.get("time") == "number"), False
        else:
            orders, zoned = parts["time"]
        if clock.scale != 1:
            orders = either_order(np.round(any_order(orders) * clock.scale, 6))
        if len(orders) == 1:
            (self.tally.day_first,) = orders
        if not np.isnan(any_order(orders)).all():
            if self.zoned not in (None, zoned):
                raise Misfit(f"{self.table.source}: some timestamps have a zone and some have none")
            self.zoned = zoned
        return orders

    def _set_aside(self, chunk: Chunk, clock: Clock, timeless: Flags) -> None:
        """Count rows that have no time, and refuse those that would take data with them."""
        table, layout, rows = self.table, self.layout, np.flatnonzero(timeless)
        times = list(clock.columns.values())
        readings = [n for n in layout.readings if layout.own_clocks.get(n, clock).columns == clock.columns]
        shown = sorted([*times, *readings]) if layout.own_clocks else range(len(chunk.cells))
        cells = pl.DataFrame({str(n): as_text(chunk.cells[n].gather(rows)) for n in shown})
        filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        cells, rows = cells.filter(filled), rows[filled]
        time, numbers = pl.col(map(str, times)), pl.col(map(str, readings)).str.contains(r"^[-+]?[\d.,]+")
        like_data = pl.all_horizontal(time.str.contains(r"\d")) & pl.any_horizontal(numbers)
        like_header = pl.any_horizontal(time.is_not_null()) | ~pl.any_horizontal(numbers).fill_null(False)
        suspects = cells.select(data=like_data.fill_null(False), suspect=like_header).with_row_index()
        header = [table.header[n] for n in shown]
        for n, is_data, _ in suspects.filter("suspect").head(MOST_SUSPECTS).rows():
            place = f"{table.source}, row {chunk.first_row + rows[n]}"
            row = [plain_name(cell or "") for cell in cells.row(n)]
            if row == header and (layout.batch or table.seen == "all"):
                continue
            if is_data and row != header:
                text = " ".join(cells[str(column)][n] for column in times)
                raise Misfit(f"{place}: {text[:60]!r} is not a time of the kind that the other rows have")
            if table.seen != "all" and is_header(row, ["0"] * len(row), self.options):
                self._heading = Misfit(f"{place}: a second header has other columns")
                is_footer = chunk.height - rows[n] <= FOOTER_ROWS and timeless[rows[n] :].all()
                if table.seen == "the top" or not is_footer:
                    raise self._heading
        self.tally.rows["with no time"] += len(rows)


def _joined(parts: dict[str, Times], in_days: bool) -> Orders:
    """A date and a time of day, each of which may have several columns."""
    numbers = {part: any_order(times.orders) for part, times in parts.items()}
    lengths = {"time": DAY if in_days else 1, "hour": HOUR, "minute": 60, "second": 1, "millisecond": 1e-3}
    lengths |= {} if "year" in parts else {"day": DAY}
    seconds = sum(numbers[part] * lengths[part] for part in lengths if part in parts)
    clock = np.round(seconds, 3 if in_days else 6)
    if "year" in parts:
        date = pl.DataFrame(numbers).cast(pl.Int64, strict=False)
        year = pl.when(pl.col("year") < 100).then(pl.col("year") + 2000).otherwise("year")
        text = date.select(pl.format("{}-{}-{}", year, "month", "day")).to_series()
        return either_order(any_order(in_format(text, "%Y-%m-%d").orders) + clock)
    if "date" in parts:
        return {order: days // DAY * DAY + clock for order, days in parts["date"].orders.items()}
    return either_order(clock)
