"""Some rows of a table as arrays, with names as small integers."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.reading.parsing.seconds import Orders
from phasewatch.data.reading.tables.table import as_text

NONE = -1  # the code of an empty cell; as an index, it takes the entry appended to a lookup table
Span = slice | Ints  # of a block's rows


class Codes(dict[Any, int]):
    """Numbers names as they come."""

    def of(self, name: object) -> int:
        return NONE if name is None else self.setdefault(name, len(self))

    def lookup(self, names: Iterable[str | None]) -> Ints:
        """A table from other codes, which number `names`, to these."""
        return np.array([*map(self.of, names), NONE])


class Coded(NamedTuple):
    codes: Ints  # each cell's place among the names
    names: list[str]


def coded(column: pl.Series) -> Coded:
    distinct = column.drop_nulls().unique()
    if distinct.is_empty():
        return Coded(np.full(len(column), NONE), [])
    names = Codes()
    codes = pl.Series([names.of(name) for name in as_text(distinct).to_list()])
    each = column.replace_strict(distinct, codes, default=NONE, return_dtype=pl.Int64)
    return Coded(each.to_numpy(writable=True), list(names))


@dataclass(eq=False)
class Block:
    """Each row has a code for its step and campaign, if the table has such columns.

    With a row per reading it has a "tag", and a "name" if that tag may give a batch, step or campaign.
    """

    table: int
    source: str
    time: Orders
    values: Floats  # (rows, len(tags)), or (rows, 1) with a row per reading
    tags: tuple[str, ...]  # those that have a number in this block
    codes: dict[str, Ints]
    spans: dict[str, Span] = field(default_factory=dict)  # by batch

    def group(self, batch: Ints, ids: list[str]) -> None:
        """Bring each batch's rows together, in the file's order. `batch` is each row's place in `ids`."""
        starts = _run_starts(batch)
        if len(starts) > len(np.unique(batch[starts])):
            order = np.argsort(batch.astype(np.min_scalar_type(len(ids))), kind="stable")
            self.time, self.values, batch = rows_of(self.time, order), self.values[order], batch[order]
            self.codes = {key: codes[order] for key, codes in self.codes.items()}
            starts = _run_starts(batch)
        runs = zip(batch[starts].tolist(), starts.tolist(), [*starts[1:].tolist(), len(batch)], strict=True)
        self.spans = {ids[code]: slice(start, end) for code, start, end in runs}


def length(span: Span) -> int:
    return span.stop - span.start if isinstance(span, slice) else len(span)


def rows_of(time: Orders, rows: Span | Flags) -> Orders:
    if time.get(True) is time.get(False):
        return dict.fromkeys(time, time[True][rows])
    return {order: times[rows] for order, times in time.items()}


def _run_starts(codes: Ints) -> Ints:
    return np.flatnonzero(np.diff(codes, prepend=NONE))
