"""Cells as numbers, in whatever notation they were written."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Floats
from phasewatch.data.cells import OVERFLOW, SWITCH_WORDS
from phasewatch.data.table import Chunk, Table
from phasewatch.errors import InputError

NUMBER = re.compile(r"[-+−]?[\d.,'’ \u00a0\u202f]*\d\.?([eE][-+]?\d+)?")  # noqa: RUF001
# What historians, spreadsheets and programs write where a reading is missing.
NO_READING = re.compile(
    r"(?i)\W*(n[./ ]?[ad]|nan|nat|neun|n\. ?def|k\. ?a|null|nil|none|[-+]?inf(inity)?|err.*|fehler|)\W*|#.*"
    r"|.*(bad|timeout|fail|error|invalid|no ?(data|value|sample|result)|missing|offline|shut"
    r"|not (a num|conn|avail)|(of|over|under) ?range|overflow|scan off"
    r"|out of serv|pt created|configure|unknown|uncertain|keine? |ungültig|non num).*"
)
_GROUPED = r"[1-9]\d{0,2}(?:M\d{3})+"  # M stands for the mark
_DOUBTFUL = r"[-+]?[1-9]\d{0,2}M\d{3}"  # a fraction, or thousands


class Numbers(NamedTuple):
    values: Floats  # (rows, columns), NaN where missing
    present: Flags  # (columns,) whether the column has any
    words: list[tuple[int, str, int]]  # the column, what stood in place of a number, and how often


def decimal_mark(table: Table, columns: Iterable[int]) -> str | None:
    """The mark that a text table's first rows show. None if they do not."""
    if table.separator is None:
        return None
    cells = "\n".join(cell for n in columns for cell in table.head[n])

    def found(pattern: str, mark: str) -> list[str]:
        return re.findall(f"(?m)^{pattern.replace('M', re.escape(mark))}$", cells) if mark in cells else []

    if "," not in cells and table.separator != ";":
        return "." if "." in cells else None
    doubtful = {mark: found(_DOUBTFUL, mark) for mark in ".,"}
    sure = {
        mark: len(found(rf"[-+]?[\d{other}' \u00a0\u202f]*M\d+(?:[eE][-+]?\d+)?", mark)) - len(doubtful[mark])
        + len(found(rf"[-+]?[1-9]\d{{0,2}}(?:\{other}\d{{3}}){{2,}}", other))
        for mark, other in (".,", ",.")
    }  # fmt: skip
    if any(sure.values()):
        return max(sure, key=sure.__getitem__)
    if table.separator == ";" and doubtful["."]:
        for n in columns:  # 998, 1.003: three decimals, or thousands?
            if any(map(str.isdigit, table.head[n])) and (
                cell := next((c for c in table.head[n] if "." in c), None)
            ):
                raise _doubt(f"{table.source}, column {table.names[n]!r}", cell)
        return None
    return "," if table.separator == ";" and doubtful[","] else None


def as_numbers(
    table: Table, chunk: Chunk, columns: Sequence[int], decimal: str | None, keep: Flags | None
) -> Numbers:
    """The rows to `keep` of some columns. The container reads plain numbers; the rest are read here."""
    plain, rest = [], []
    for place, n in enumerate(columns):
        cells = chunk.cells[n]
        numbers = chunk.numbers.get(n, cells)
        if numbers.dtype == pl.String and decimal == ",":
            numbers = numbers.str.replace_many([".", ","], ["_", "."])
        elif numbers.dtype.is_temporal():
            numbers = cells = cells.cast(pl.String)
        if numbers.dtype != pl.Float64:
            numbers = numbers.cast(pl.Float64, strict=False)
        plain.append(numbers.alias(str(place)))
        if numbers.null_count() > cells.null_count():
            both = pl.LazyFrame({"cell": cells, "number": numbers}).with_row_index("row")
            unread = both.filter(pl.col("number").is_null() & pl.col("cell").is_not_null())
            rest.append(unread.select("row", "cell", place=place))
    height = len(chunk.cells[0])
    values = pl.DataFrame(plain).to_numpy(order="c", writable=True) if plain else np.empty((height, 0))
    words = _read_rest(table, chunk, columns, rest, decimal, keep, values) if rest else []
    values = np.require(values if keep is None else values[keep], np.float64, ["C", "W"])
    highest = np.fmax.reduce(values, axis=0, initial=-np.inf)
    if (highest >= OVERFLOW).any() or np.fmin.reduce(values, axis=None, initial=0) <= -OVERFLOW:
        beyond = np.abs(values) >= OVERFLOW
        words += [
            (n, "overflow", int(count)) for n, count in zip(columns, beyond.sum(axis=0), strict=True) if count
        ]
        values[beyond] = np.nan
        highest = np.fmax.reduce(values, axis=0, initial=-np.inf)
    return Numbers(values, highest > -np.inf, words)


def _read_rest(
    table: Table,
    chunk: Chunk,
    columns: Sequence[int],
    rest: list[pl.LazyFrame],
    decimal: str | None,
    keep: Flags | None,
    values: Floats,
) -> list[tuple[int, str, int]]:
    """Put into `values` what can be read of the other cells, and count the words that remain."""
    cells = pl.concat(rest).collect()
    if keep is not None:
        cells = cells.filter(keep[cells["row"].to_numpy()])
    distinct = _interpreted(cells.group_by("place", "cell").agg("row"), decimal)
    if (doubts := distinct.filter("doubtful")).height:
        first = doubts.sort(pl.col("row").list.first()).row(0, named=True)
        where = f"row {chunk.first_row + first['row'][0]}, column {table.names[columns[first['place']]]!r}"
        raise _doubt(f"{table.source}, {where}", first["cell"])
    read = distinct.filter(pl.col("number").is_not_null()).select("row", "place", "number").explode("row")
    values[read["row"].to_numpy(), read["place"].to_numpy()] = read["number"].to_numpy()
    words = distinct.filter(pl.col("number").is_null() & (pl.col("cell") != "")).sort("place", "cell")
    return [
        (columns[place], word, n)
        for place, word, n in words.select("place", "cell", pl.col("row").list.len()).rows()
    ]


def _interpreted(cells: pl.DataFrame, decimal: str | None) -> pl.DataFrame:
    cell, text = pl.col("cell"), pl.col("text")
    bare = (
        cell.str.normalize("NFKC")
        .str.replace_all("[−–]", "-")  # noqa: RUF001
        .str.replace(r'^=?"(.*)"$', "$1")
        .str.replace(r"^'|\s*(%|°[CF])$", "")
        .str.replace(r"^\((.*\d)\)$|^([\d.,]+)-$", "-$1$2")
    )
    spaced = bare.str.contains(r"^[-+]?\d{1,3}([\s'’]\d{3})+([.,]\d+)?$")  # noqa: RUF001
    bare = pl.when(spaced).then(bare.str.replace_all(r"[\s'’]", "")).otherwise(bare)  # noqa: RUF001
    if decimal == ",":  # from here on, the point is the decimal mark
        bare = bare.str.replace_many([".", ","], [",", "."])
    grouped = text.str.contains(rf"^[-+]?{_GROUPED.replace('M', ',')}(\.\d*)?$")
    doubtful = text.str.contains(f"^{_DOUBTFUL.replace('M', ',')}$")
    other_mark = (text.str.contains(r"^[-+]?[\d.]*,\d+([eE][-+]?\d+)?$") & ~grouped).any().over("place")
    number = (
        pl.when(grouped & ~(doubtful & other_mark))
        .then(text.str.replace_all(",", "", literal=True))
        .when(text.str.contains(rf"^[-+]?{_GROUPED.replace('M', r'[.]')}(,\d+|[.]\d{{3}})$"))
        .then(text.str.replace_many([".", ","], ["", "."]))
        .otherwise(text.str.replace(",", ".", literal=True))
        .cast(pl.Float64, strict=False)
    )
    switch = cell.str.to_lowercase().replace_strict(SWITCH_WORDS, default=None, return_dtype=pl.Float64)
    return (
        cells.lazy()
        .with_columns(cell.str.strip_chars())
        .with_columns(text=bare)
        .with_columns(
            number=number.fill_null(switch), doubtful=doubtful & ~other_mark & pl.lit(decimal is None)
        )
        .collect()
    )


def _doubt(place: str, cell: str) -> InputError:
    return InputError(
        f"{place}: {cell!r} may be a fraction or thousands; say which with --decimal point or comma"
    )
