"""Names as small integers."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Ints
from phasewatch.data.reading.tables.spelling import as_text

NONE = -1  # the code of an empty cell; as an index, it takes the entry appended to a lookup table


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
