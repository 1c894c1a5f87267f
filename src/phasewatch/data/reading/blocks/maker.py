"""The blocks of one table."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import islice

import numpy as np
import polars as pl

from phasewatch.arrays import Flags
from phasewatch.data.cells import as_name
from phasewatch.data.reading.blocks.block import KEY, NONE, Block, Coded, coded, rows_of, together
from phasewatch.data.reading.blocks.timing import RowTimes
from phasewatch.data.reading.blocks.values import Tally, ValueReader
from phasewatch.data.reading.layout.guessing import Layout
from phasewatch.data.reading.options import FILE, FOLDER, RESTART, ReadOptions
from phasewatch.data.reading.parsing.stamps import Orders, any_order
from phasewatch.data.reading.tables.table import Chunk, Table
from phasewatch.errors import InputError

_AS_FLOAT = re.compile(r"\d[.,]\d{3,}0[eE]\+0+\d")  # as instruments write every number
_ROUNDED_ID = re.compile(r"\d([.,]\d{1,5})?E\+[1-9]\d")  # as Excel saves a number of 12 digits or more


MOST_KEY_VALUES = 5000  # in a chunk, of a column that may tell vessels or tags apart
ID_PARTS = "\x1f"  # stands between them until all ids are known


class BlockMaker:
    def __init__(self, table: Table, number: int, layout: Layout, options: ReadOptions, tally: Tally) -> None:
        self.table, self.number, self.layout, self.tally = table, number, layout, tally
        self.times = RowTimes(table, layout, tally, options)
        self.values = ValueReader(table, layout, tally, options)
        self._runs, self._last_time = 1, -np.inf
        self._merged: dict[int, str] = {}  # the last id in each column of merged cells

    def __iter__(self) -> Iterator[Block]:
        for chunk in _ahead(self.table.chunks(self._numeric_columns(), self.layout.decimal)):
            yield from self._blocks(self.layout.with_all_values(chunk))

    def _numeric_columns(self) -> set[int]:
        """Those for the container to parse. In text, a column of words would only make it try twice."""
        table, layout = self.table, self.layout
        readings = list(layout.readings)
        if table.separator is not None and layout.by_reading:  # its values may be ids, and 007 must stay 007
            readings = []
        elif table.separator is not None:
            readings = [n for n in readings if any(cell[-1].isdigit() for cell in table.head[n][:20])]
        times = {n for clock in (layout.clock, *layout.own_clocks.values()) for n in clock.numeric}
        return {*times, *readings} - (set(layout.keys) if table.separator else set())

    def _blocks(self, chunk: Chunk) -> Iterator[Block]:
        """One, or with a row per reading one for each column of values."""
        layout, times = self.layout, cache(partial(self.times.read, chunk))
        time, timed = times(layout.clock)
        batch = together([self._batch_ids(chunk, part, time) for part in layout.batch], ID_PARTS)
        tag = together([coded(chunk.cells[n]) for n in layout.tag], " ")
        named = self._having("tag", tag, self._having("batch", batch, timed | bool(layout.own_clocks)))
        names = self._names(chunk)
        for column in layout.readings if layout.by_reading else [NONE]:
            time, keep = times(layout.own_clocks.get(column, layout.clock))
            if not (keep := keep & named).any():
                continue
            kept = slice(None) if keep.all() else keep
            if layout.by_reading:
                values, tags, codes = self.values.by_reading(chunk, keep, column, tag)
            else:
                values, tags, codes = self.values.by_sample(chunk, keep)
            codes |= {key: own[kept] for key, own in names.items()}
            block = Block(self.number, self.table.source, rows_of(time, kept), values, tags, codes)
            if batch:
                block.group(batch.codes[kept], batch.names)
            else:
                vessel = [layout.vessels[column]] if column in layout.vessels else []
                block.spans = {ID_PARTS.join([self.table.origin.name, *vessel]): slice(0, len(values))}
            yield block

    def _names(self, chunk: Chunk) -> dict[str, np.ndarray]:
        """The codes of the step, the campaign, and the columns that may be keys."""
        names: dict[str, np.ndarray] = {}
        for role in sorted(self.layout.roles.keys() & {"step", "campaign"}):
            codes, cells = coded(chunk.cells[self.layout.roles[role]])
            names[role] = self.tally.names.lookup(map(as_name, cells))[codes]
        for n in self.layout.keys:
            if chunk.cells[n].head(4 * MOST_KEY_VALUES).n_unique() <= MOST_KEY_VALUES:
                codes, cells = coded(chunk.cells[n])
                key = KEY + (self.table.names[n] or f"column {n + 1}")
                names[key] = self.tally.keys.lookup(cells).astype(np.int32)[codes]
        return names

    def _batch_ids(self, chunk: Chunk, part: int | str, time: Orders) -> Coded:
        origin = self.table.origin
        if part == RESTART:
            latest = (
                pl.Series([self._last_time, *any_order(time)], nan_to_null=True).forward_fill().to_numpy()
            )
            runs = np.cumsum(np.diff(latest) < 0, dtype=np.int64)
            first, self._runs, self._last_time = self._runs, self._runs + runs[-1], latest[-1]
            return Coded(runs, [str(run) for run in range(first, self._runs + 1)])
        if isinstance(part, str):
            name = {FOLDER: origin.path and origin.path.parent.name, FILE: origin.file}.get(part)
            return Coded(np.zeros(chunk.height, np.int64), [name or origin.name])
        codes, ids = coded(chunk.cells[part])
        if rounded := next(filter(_ROUNDED_ID.fullmatch, ids), None):
            raise InputError(
                f"{self.table.source}: a spreadsheet has rounded a batch id to {rounded!r}, so batches "
                "may have merged; format that column as text and export it again"
            )
        ids = [f"{float(each.replace(',', '.')):.0f}" if _AS_FLOAT.fullmatch(each) else each for each in ids]
        return self._filled_down(part, Coded(codes, ids))

    def _filled_down(self, column: int, batch: Coded) -> Coded:
        """Merged cells give each id only once, so the last id of a chunk goes on into the next."""
        (codes, ids), above = batch, self._merged.pop(column, None)
        given = codes != NONE
        if given.sum() != len(ids) or (above is None and 2 * len(ids) >= len(codes)):
            return batch
        if above is not None and not given[0]:
            ids = ids if above in ids else [*ids, above]
            codes[0] = ids.index(above)
        codes = codes[np.maximum.accumulate(np.where(given, np.arange(len(codes)), 0))]
        if codes[-1] != NONE:
            self._merged[column] = ids[codes[-1]]
        return Coded(codes, ids)

    def _having(self, role: str, column: Coded | None, keep: Flags) -> Flags:
        if column is None:
            return keep
        given = column.codes != NONE
        self.tally.rows[f"with no {role}"] += int((keep & ~given).sum())
        return keep & given


def _ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Parse the next chunk while this one is used. A small table is not worth a thread."""
    first = list(islice(chunks, 2))
    if len(first) < 2:
        yield from first
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while first:
            yield first.pop(0)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield chunk
