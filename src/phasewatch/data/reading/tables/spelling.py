"""Names and ids without the padding, and the guards against spreadsheets, that exports put around them."""

import re
import unicodedata

import polars as pl

from phasewatch.data.writing import FORMULA

_GUARDED = f"^'({FORMULA})"
_PADDING = " \t\r\n\0\u00a0\u200b\ufeff"


def plain_name(cell: str) -> str:
    """A cell of the header."""
    words = unicodedata.normalize("NFC", cell).replace("\u200b", "").strip("\ufeff").split()
    return re.sub(_GUARDED, r"\1", " ".join(words).removeprefix("# "))


def as_text(column: pl.Series) -> pl.Series:
    """A column of ids or names, null where empty."""
    text = pl.first().cast(pl.String)
    if column.dtype.is_float():
        text = pl.first().fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    plain = (
        text.str.normalize("NFC")
        .str.strip_chars(_PADDING)
        .str.replace(r'^=?"(.*)"$', "$1")
        .str.replace(r"^'(\d+)$", "$1")
        .str.replace(_GUARDED, "$1")
        .replace("", None)
    )
    return column.to_frame().select(plain).to_series()
