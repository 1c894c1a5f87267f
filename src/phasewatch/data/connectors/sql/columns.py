"""A driver's values as polars columns, which hold what an export of them would."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import polars as pl

from phasewatch.errors import InputError

_TYPES: list[tuple[set[type], Any]] = [
    ({int}, pl.Int64),
    ({int, float}, pl.Float64),
    ({str}, pl.String),
    ({bool}, pl.Boolean),
    ({date}, pl.Date),
    ({timedelta}, pl.Duration("us")),
]


def distinct_names(names: Sequence[str], source: str) -> list[str]:
    names = [name or f"column {n}" for n, name in enumerate(names, 1)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source}: the query gives two columns named {twice[0]!r}; rename one with AS")
    return names


def as_column(cells: Sequence[Any]) -> pl.Series:
    """SQLite may have words among a column's numbers. It is then text, as it would be in a file."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {datetime}:
        zoned = any(cell and cell.tzinfo for cell in cells)
        stamps = [cell and cell.astimezone(UTC).replace(tzinfo=None) for cell in cells] if zoned else cells
        return pl.Series(stamps, dtype=pl.Datetime("us")).dt.replace_time_zone("UTC" if zoned else None)
    if dtype := next((dtype for allowed, dtype in _TYPES if kinds <= allowed), None):
        return pl.Series(cells, dtype=dtype)
    text = pl.Series([None if cell is None else _as_text(cell) for cell in cells], dtype=pl.String)
    return from_decimals(text) if kinds <= {Decimal, int, float} else text


def from_decimals(text: pl.Series) -> pl.Series:
    """Long whole numbers are ids, whose last digits a float would lose."""
    long = text.filter(text.str.len_bytes() > 15)
    return text if long.str.contains(r"^\d+$").any() else text.cast(pl.Float64, strict=False)


def _as_text(cell: object) -> str:
    return "(binary)" if isinstance(cell, bytes | memoryview) else str(cell)
