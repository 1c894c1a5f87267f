"""Columns as numbers, in any notation: decimal marks, grouped thousands, units, and words for none."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.cells import OVERFLOW, SWITCH_WORDS
from phasewatch.data.reading.tables.table import Chunk, Table
from phasewatch.data.reading.vocabulary import looks_like_unit
from phasewatch.errors import InputError, Option

_GAP = r"[ '\u2019\u00a0\u202f]"  # between thousands
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_WITH_UNIT = (
    rf"^(?P<figure>[-+\u2212]?[\d.,]*\d{_EXPONENT})(?P<gap>\s?)(?P<unit>[°%\p{{L}}--[eE]][\w°%/³²^·]{{0,9}})$"
)

NUMBER = re.compile(rf"[-+\u2212]?(?:[\d.,]|{_GAP})*\d\.?{_EXPONENT}")
# What historians, spreadsheets and programs write where a reading is missing.
NO_READING = re.compile(
    r"(?i)\W*(n[./ ]?[ad]|nan|nat|neun|n\. ?def|k\. ?a|null|nil|none|[-+]?inf(inity)?|err.*|fehler|)\W*|#.*"
    r"|.*(bad|timeout|fail|error|invalid|no ?(good )?(data|value|sample|result)|missing|offline|shut"
    r"|not (a num|conn|avail)|(of|over|under) ?range|overflow|scan off|^(over|under|ovrflw)$"
    r"|out of serv|pt created|configure|unknown|uncertain|keine? |ungültig|non num).*"
)


class DoubtfulMark(InputError):
    """A number such as 1,234, in a table that does not show its decimal mark."""

    cause: str  # the message without its advice


class Word(NamedTuple):
    """Something that stood in place of a number."""

    column: int
    text: str
    times: int


class Numbers(NamedTuple):
    values: Floats  # (rows, columns), NaN where missing
    present: Flags  # (columns,) whether the column has any
    words: list[Word]
    units: list[tuple[int, str, Ints]]  # that were typed into cells, with their column and rows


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
    values = np.array(pl.DataFrame(plain).to_numpy(), order="C")  # quicker than polars' own order="c"
    words, units = (
        _read_rest(table, chunk, pl.concat(unread).collect(), decimal, keep, values) if unread else ([], [])
    )
    values = np.require(values if keep is None or keep.all() else values[keep], np.float64, ["C", "W"])
    lowest, highest = (extreme.reduce(values, axis=None, initial=0) for extreme in (np.fmin, np.fmax))
    if max(-lowest, highest) >= OVERFLOW:
        words += _remove_overflows(values, columns)
    return Numbers(values, _have_numbers(values), words, units)


def _plain_numbers(cells: pl.Series, decimal: str | None) -> pl.Series:
    if cells.dtype == pl.String and decimal == ",":
        cells = cells.str.replace_many([".", ","], ["_", "."])
    return cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64, strict=False)


def _read_rest(
    table: Table, chunk: Chunk, cells: pl.DataFrame, decimal: str | None, keep: Flags | None, values: Floats
) -> tuple[list[Word], list[tuple[int, str, Ints]]]:
    """Put into `values` what can be read of the other cells, and count the words that remain."""
    if keep is not None:
        cells = cells.filter(keep[cells["row"].to_numpy()])
    distinct = interpreted(_with_units(cells.group_by("column", "place", "cell").agg("row")), decimal)
    if (doubts := distinct.filter("doubtful")).height:
        first = doubts.sort(pl.col("row").list.first()).row(0, named=True)
        row, name = chunk.first_row + first["row"][0], table.names[first["column"]]
        raise doubt(f"{table.source}, row {row}, column {name!r}", first["cell"])
    read = distinct.drop_nulls("number").select("row", "place", "number").explode("row")
    values[read["row"].to_numpy(), read["place"].to_numpy()] = read["number"].to_numpy()
    words = distinct.filter(pl.col("number").is_null() & (pl.col("cell") != "")).sort("place", "cell")
    typed = distinct.drop_nulls(["number", "unit"]).explode("row").group_by("column", "unit").agg("row")
    commonest_first = typed.sort(-pl.col("row").list.len().cast(int), "column", "unit")
    units = [(column, unit, np.array(rows)) for column, unit, rows in commonest_first.rows()]
    return [Word(*row) for row in words.select("column", "cell", pl.col("row").list.len()).rows()], units


def _with_units(cells: pl.DataFrame) -> pl.DataFrame:
    """Split each `cell` into its `text` and a `unit`. 12A is more likely an id than a current."""
    parts = pl.col("cell").str.strip_chars().str.extract_groups(_WITH_UNIT).struct.unnest()
    cells = cells.with_columns(parts).with_columns(fraction=pl.col("figure").str.contains("[.,]"))
    suffixes = (
        cells.drop_nulls("unit")
        .group_by("column", "unit")
        .agg(pl.col("fraction").any(), (pl.col("gap") != "").any())
    )
    units = [
        f"{column} {unit}"
        for column, unit, fraction, gap in suffixes.rows()
        if (looks_like_unit(unit) and (fraction or gap or unit[1:] or unit in "%°WV"))
        or (fraction and unit[1:] and not NO_READING.fullmatch(unit))
    ]
    is_unit = pl.format("{} {}", "column", "unit").is_in(pl.Series(units, dtype=pl.String).implode())
    return cells.with_columns(
        unit=pl.when(is_unit).then("unit"), text=pl.when(is_unit).then("figure").otherwise("cell")
    )


def _have_numbers(values: Floats) -> Flags:
    """By column. The first rows nearly always show it."""
    present = ~np.isnan(values[:100]).all(axis=0)
    present[~present] = ~np.isnan(values[:, ~present]).all(axis=0)
    return present


def _remove_overflows(values: Floats, columns: Sequence[int]) -> list[Word]:
    beyond = np.abs(values) >= OVERFLOW
    values[beyond] = np.nan
    counts = zip(columns, beyond.sum(axis=0).tolist(), strict=True)
    return [Word(n, "overflow", count) for n, count in counts if count]


def decimal_mark(
    table: Table, columns: Sequence[int], usual: str | None = None, given: bool = False
) -> str | None:
    """The mark that a text table's first rows show, unless it is `given`. If they do not, the `usual` one."""
    if given or table.separator is None:
        return usual
    cells = "\n".join("\n".join(table.head[n]) for n in columns)
    if "," not in cells and table.separator != ";" and not usual:
        return "." if "." in cells else None

    def count(pattern: str) -> int:
        return len(re.findall(f"(?m)^{pattern}(?: ?[^\\d\\s.,]\\S*)?$", cells))

    def evidence(mark: str, other: str) -> int:
        fractions = count(rf"[-+]?(?:[\d{other}]|{_GAP})*[{mark}]\d+{_EXPONENT}") - count(_doubtful(mark))
        return fractions + count(_grouped(other, "{2,}"))

    point, comma = evidence(".", ","), evidence(",", ".")
    if point or comma:
        return "," if comma > point else "."
    if usual or table.separator != ";":
        return usual
    if count(_doubtful(".")):
        _refuse_points_among_integers(table, columns)
        return None
    return "," if count(_doubtful(",")) else None


def interpreted(cells: pl.DataFrame, decimal: str | None) -> pl.DataFrame:
    """Add to the `text` of each `cell` of a `column` its `number` or null, and whether that is `doubtful`."""
    cell, text = pl.col("cell"), pl.col("text")
    grouped = text.str.contains(rf"^{_grouped(',')}(\.\d*)?$")
    grouped_by_points = text.str.contains(rf"^{_grouped('.')}(,\d+|\.\d{{3}})$")
    doubtful = text.str.contains(f"^{_doubtful(',')}$")
    comma_fraction = text.str.contains(rf"^[-+]?[\d.]*,\d+{_EXPONENT}$") & ~grouped
    commas_are_decimal = comma_fraction.any().over("column")
    number = (
        pl.when(grouped & ~(doubtful & commas_are_decimal))
        .then(text.str.replace_all(",", "", literal=True))
        .when(grouped_by_points)
        .then(text.str.replace_many([".", ","], ["", "."]))
        .otherwise(text.str.replace(",", ".", literal=True))
        .cast(pl.Float64, strict=False)
    )
    switch = cell.str.to_lowercase().replace_strict(SWITCH_WORDS, default=None, return_dtype=pl.Float64)
    return (
        cells.lazy()
        .with_columns(cell.str.strip_chars())
        .with_columns(text=_undecorated(text.str.strip_chars(), decimal))
        .with_columns(
            number=number.fill_null(switch), doubtful=doubtful & ~commas_are_decimal & pl.lit(decimal is None)
        )
        .collect()
    )


def doubt(place: str, cell: str) -> DoubtfulMark:
    cause = f"{place}: {cell!r} may be a fraction or thousands"
    error = DoubtfulMark(
        t"{cause}; say which with {Option('decimal', 'point')} or {Option('decimal', 'comma')}"
    )
    error.cause = cause
    return error


def _grouped(mark: str, groups: str = "+") -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}}){groups}"


def _doubtful(mark: str) -> str:
    """As 1,234 is: a fraction, or thousands."""
    return _grouped(mark, groups="")


def _refuse_points_among_integers(table: Table, columns: Sequence[int]) -> None:
    """After 998, 1.003 may well be the next number."""
    for n in columns:
        pointed = [cell for cell in table.head[n] if "." in cell]
        if pointed and any(map(str.isdigit, table.head[n])):
            raise doubt(f"{table.source}, column {table.names[n]!r}", pointed[0])


def _undecorated(cell: pl.Expr, decimal: str | None) -> pl.Expr:
    """Without quotes, units and gaps, with a leading minus sign, and with a point for the decimal mark."""
    text = (
        cell.str.normalize("NFKC")
        .str.replace_all(r"[\u2212\u2013]", "-")
        .str.replace(r'^=?"(.*)"$|^([-+]) +', "$1$2")
        .str.replace(r"^'|\s*(%|°[CF])$", "")
        .str.replace(r"^\((.*\d)\)$|^([\d.,]+)-$", "-$1$2")
    )
    has_gaps = text.str.contains(rf"^[-+]?\d{{1,3}}({_GAP}\d{{3}})+([.,]\d+)?$")
    text = pl.when(has_gaps).then(text.str.replace_all(_GAP, "")).otherwise(text)
    return text.str.replace_many([".", ","], [",", "."]) if decimal == "," else text
