"""Pydantic's findings as one line. The values are left out: they may be secrets."""

from collections.abc import Mapping, Sequence
from typing import Any

WORDS = {"missing": "is missing", "extra_forbidden": "is not known here"}


def in_words(errors: Sequence[Mapping[str, Any]], most: int = 5) -> str:
    def one(error: Mapping[str, Any]) -> str:
        place = ".".join(str(part)[:60] for part in error["loc"])
        cause = WORDS.get(error["type"], error["msg"].removeprefix("Value error, "))
        return f"{place}: {cause}" if place else cause

    return "; ".join(map(one, errors[:most]))
