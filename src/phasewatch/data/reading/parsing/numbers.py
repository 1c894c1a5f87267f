"""Columns as arrays of numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Floats
from phasewatch.data.cells import OVERFLOW
from phasewatch.data.reading.parsing.notation import doubt, interpreted
from phasewatch.data.reading.tables.table import Chunk, Table


class Word(NamedTuple):
    """Something that stood in place of a number."""

    column: int
    text: str
    times: int


class Numbers(NamedTuple):
    values: Floats  # (rows, columns), NaN where missing
    present: Flags  # (columns,) whether the column has any
    words: list[Word]


def as_numbers(
    table: Table, chunk: Chunk, columns: Sequence[int], decimal: str | None, keep: Flags | None = None
) -> Numbers:
    """The rows to `keep` of some columns. Plain numbers are read at once, and the rest by their notation."""
    plain, unread = [], []
    for place, n in enumerate(columns):
        cells = chunk.cells[n].cast(pl.String) if chunk.cells[n].dtype.is_temporal() else chunk.cells[n]
        numbers = _plain_numbers(chunk.numbers.get(n, cells), decimal)
        plain.append(numbers.alias(str(place)))
        if numbers.null_count() > cells.null_count():
            both = pl.LazyFrame({"cell": cells, "number": numbers}).with_row_index("row")
            left = both.filter(pl.col("number").is_null() & pl.col("cell").is_not_null())
            unread.append(left.select("row", "cell", column=n, place=place))
    values = pl.DataFrame(plain).to_numpy(order="c", writable=True)
    words = _read_rest(table, chunk, pl.concat(unread).collect(), decimal, keep, values) if unread else []
    values = np.require(values if keep is None or keep.all() else values[keep], np.float64, ["C", "W"])
    highest = _highest(values)
    if highest.max() >= OVERFLOW or np.fmin.reduce(values, axis=None, initial=0) <= -OVERFLOW:
        words += _remove_overflows(values, columns)
        highest = _highest(values)
    return Numbers(values, highest > -np.inf, words)


def _plain_numbers(cells: pl.Series, decimal: str | None) -> pl.Series:
    if cells.dtype == pl.String and decimal == ",":
        cells = cells.str.replace_many([".", ","], ["_", "."])
    return cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64, strict=False)


def _read_rest(
    table: Table, chunk: Chunk, cells: pl.DataFrame, decimal: str | None, keep: Flags | None, values: Floats
) -> list[Word]:
    """Put into `values` what can be read of the other cells, and count the words that remain."""
    if keep is not None:
        cells = cells.filter(keep[cells["row"].to_numpy()])
    distinct = interpreted(cells.group_by("column", "place", "cell").agg("row"), decimal)
    if (doubts := distinct.filter("doubtful")).height:
        first = doubts.sort(pl.col("row").list.first()).row(0, named=True)
        row, name = chunk.first_row + first["row"][0], table.names[first["column"]]
        raise doubt(f"{table.source}, row {row}, column {name!r}", first["cell"])
    read = distinct.drop_nulls("number").select("row", "place", "number").explode("row")
    values[read["row"].to_numpy(), read["place"].to_numpy()] = read["number"].to_numpy()
    words = distinct.filter(pl.col("number").is_null() & (pl.col("cell") != "")).sort("place", "cell")
    return [Word(*row) for row in words.select("column", "cell", pl.col("row").list.len()).rows()]


def _highest(values: Floats) -> Floats:
    return np.fmax.reduce(values, axis=0, initial=-np.inf)


def _remove_overflows(values: Floats, columns: Sequence[int]) -> list[Word]:
    beyond = np.abs(values) >= OVERFLOW
    values[beyond] = np.nan
    counts = zip(columns, beyond.sum(axis=0).tolist(), strict=True)
    return [Word(n, "overflow", count) for n, count in counts if count]
