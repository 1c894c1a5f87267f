"""The blocks of one table."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from phasewatch.arrays import Flags
from phasewatch.data.cells import as_name
from phasewatch.data.reading.blocks.block import NONE, Block, Coded, coded, rows_of
from phasewatch.data.reading.blocks.timing import RowTimes
from phasewatch.data.reading.blocks.values import Tally, ValueReader
from phasewatch.data.reading.layout.guessing import Layout
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.table import Chunk, Table
from phasewatch.errors import InputError

_ROUNDED_ID = re.compile(r"\d([.,]\d{1,5})?E\+[1-9]\d")  # as Excel saves a number of 12 digits or more


class BlockMaker:
    def __init__(self, table: Table, number: int, layout: Layout, options: ReadOptions, tally: Tally) -> None:
        self.table, self.number, self.layout, self.tally = table, number, layout, tally
        self.times = RowTimes(table, layout, tally)
        self.values = ValueReader(table, layout, tally, options)

    def __iter__(self) -> Iterator[Block]:
        chunks = self.table.chunks(self._numeric_columns(), self.layout.decimal)
        return filter(None, map(self._block, _ahead(chunks)))

    def _numeric_columns(self) -> set[int]:
        """Those for the container to parse. In text, a column of words would only make it try twice."""
        table, layout = self.table, self.layout
        if table.separator is None:
            readings = layout.readings
        elif layout.by_reading:  # its values may be ids, and 007 must stay 007
            readings = []
        else:
            readings = [n for n in layout.readings if any(cell[-1].isdigit() for cell in table.head[n][:20])]
        return {*layout.numeric_times, *readings}

    def _block(self, chunk: Chunk) -> Block | None:
        roles = self.layout.roles
        time, keep = self.times.read(chunk)
        batch = self._batch_ids(chunk) if "batch" in roles else None
        tag = coded(chunk.cells[roles["tag"]]) if "tag" in roles else None
        keep = self._having("tag", tag, self._having("batch", batch, keep))
        if not keep.any():
            return None
        kept = slice(None) if keep.all() else keep
        values, tags, codes = (
            self.values.by_reading(chunk, keep, tag) if tag else self.values.by_sample(chunk, keep)
        )
        for role in ("step", "campaign"):
            if role in roles:
                own, names = coded(chunk.cells[roles[role]])
                codes[role] = self.tally.names.lookup(map(as_name, names))[own[kept]]
        block = Block(self.number, self.table.source, rows_of(time, kept), values, tags, codes)
        if batch:
            block.group(batch.codes[kept], batch.names)
        else:
            block.spans = {self.table.name: slice(0, len(values))}
        return block

    def _batch_ids(self, chunk: Chunk) -> Coded:
        codes, ids = coded(chunk.cells[self.layout.roles["batch"]])
        if rounded := next(filter(_ROUNDED_ID.fullmatch, ids), None):
            raise InputError(
                f"{self.table.source}: a spreadsheet has rounded a batch id to {rounded!r}, so batches "
                "may have merged; format that column as text and export it again"
            )
        given = codes != NONE
        if 2 * len(ids) < len(codes) and given.sum() == len(ids):  # merged cells give each id only once
            codes = codes[np.maximum.accumulate(np.where(given, np.arange(len(codes)), 0))]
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
