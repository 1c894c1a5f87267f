"""How numbers are written: decimal marks, grouped thousands, and the words that stand in for a number."""

import re
from collections.abc import Sequence

import polars as pl

from phasewatch.data.cells import SWITCH_WORDS
from phasewatch.data.reading.tables.table import Table
from phasewatch.errors import InputError

_GAP = r"[ '\u2019\u00a0\u202f]"  # between thousands
_EXPONENT = r"(?:[eE][-+]?\d+)?"

NUMBER = re.compile(rf"[-+\u2212]?(?:[\d.,]|{_GAP})*\d\.?{_EXPONENT}")
# What historians, spreadsheets and programs write where a reading is missing.
NO_READING = re.compile(
    r"(?i)\W*(n[./ ]?[ad]|nan|nat|neun|n\. ?def|k\. ?a|null|nil|none|[-+]?inf(inity)?|err.*|fehler|)\W*|#.*"
    r"|.*(bad|timeout|fail|error|invalid|no ?(good )?(data|value|sample|result)|missing|offline|shut"
    r"|not (a num|conn|avail)|(of|over|under) ?range|overflow|scan off"
    r"|out of serv|pt created|configure|unknown|uncertain|keine? |ungültig|non num).*"
)


def decimal_mark(table: Table, columns: Sequence[int]) -> str | None:
    """The mark that a text table's first rows show. None if they do not."""
    if table.separator is None:
        return None
    cells = "\n".join(cell for n in columns for cell in table.head[n])
    if "," not in cells and table.separator != ";":
        return "." if "." in cells else None

    def count(pattern: str) -> int:
        return len(re.findall(f"(?m)^{pattern}$", cells))

    def evidence(mark: str, other: str) -> int:
        fractions = count(rf"[-+]?(?:[\d{other}]|{_GAP})*[{mark}]\d+{_EXPONENT}") - count(_doubtful(mark))
        return fractions + count(_grouped(other, "{2,}"))

    point, comma = evidence(".", ","), evidence(",", ".")
    if point or comma:
        return "," if comma > point else "."
    if table.separator != ";":
        return None
    if count(_doubtful(".")):
        _refuse_points_among_integers(table, columns)
        return None
    return "," if count(_doubtful(",")) else None


def interpreted(cells: pl.DataFrame, decimal: str | None) -> pl.DataFrame:
    """Add to each `cell` of a `column` its `number` or null, and whether that is `doubtful`."""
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
        .with_columns(text=_undecorated(cell, decimal))
        .with_columns(
            number=number.fill_null(switch), doubtful=doubtful & ~commas_are_decimal & pl.lit(decimal is None)
        )
        .collect()
    )


def doubt(place: str, cell: str) -> InputError:
    return InputError(
        f"{place}: {cell!r} may be a fraction or thousands; say which with --decimal point or comma"
    )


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
        .str.replace(r'^=?"(.*)"$', "$1")
        .str.replace(r"^'|\s*(%|°[CF])$", "")
        .str.replace(r"^\((.*\d)\)$|^([\d.,]+)-$", "-$1$2")
    )
    has_gaps = text.str.contains(rf"^[-+]?\d{{1,3}}({_GAP}\d{{3}})+([.,]\d+)?$")
    text = pl.when(has_gaps).then(text.str.replace_all(_GAP, "")).otherwise(text)
    return text.str.replace_many([".", ","], [",", "."]) if decimal == "," else text
