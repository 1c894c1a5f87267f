"""What a caller may say instead of letting the reader guess."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import polars as pl

from phasewatch.data.batches import SECONDS
from phasewatch.errors import InputError

NO_COLUMN = "none"
COLUMN_OPTIONS = ("batch", "time", "step", "campaign", "tag", "value", "quality")
TAG_ROLES = ("batch", "step", "campaign")  # with a row per reading, a tag may have these


@dataclass(frozen=True, eq=False)
class ReadOptions:
    batch: str | None = None  # each of these names a column, or is NO_COLUMN
    time: str | None = None  # "Date+Time" joins two columns
    step: str | None = None
    campaign: str | None = None
    tag: str | None = None
    value: str | None = None
    quality: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()  # tags, whatever their names or values suggest
    batch_times: Any = None  # a path or frame with batch, start and end
    period: float | None = None
    day_first: bool | None = None
    time_zone: str | None = None
    time_unit: str | None = None
    decimal: str | None = None
    separator: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    tags: Sequence[str] | None = None  # names the last axis of an array

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        if unknown := sorted(set(options) - set(known)):
            raise InputError(f"there is no reading option {unknown[0]!r}; the options are {', '.join(known)}")
        given = {name: value for name, value in options.items() if value is not None}
        if isinstance(given.get("ignore"), str):
            given["ignore"] = [given["ignore"]]
        for name in ("decimal", "separator"):
            if name in given:
                given[name] = _MARKS.get(given[name], given[name])
        return cls(**given)

    def __post_init__(self) -> None:
        separator = self.separator or ","
        rules = {
            "decimal": (self.decimal in (None, ".", ","), "a point or a comma"),
            "separator": (len(separator.encode()) == 1 and separator not in '"\r\n', "one plain character"),
            "time_unit": (self.time_unit in (None, *SECONDS), f"one of {', '.join(SECONDS)}"),
            "time_zone": (self.time_zone is None or _is_zone(self.time_zone), "a name such as Europe/Berlin"),
            "period": (self.period is None or 0 < self.period < math.inf, "a positive number"),
            "header_row": (self.header_row is None or self.header_row >= 1, "1 or more"),
        }
        for name, (kept, rule) in rules.items():
            if not kept:
                raise InputError(f"--{name.replace('_', '-')} is {getattr(self, name)!r}, but must be {rule}")

    def role_given_to(self, tag: str) -> str | None:
        return next((role for role in TAG_ROLES if (getattr(self, role) or "").lower() == tag.lower()), None)

    @property
    def named_columns(self) -> set[str]:
        given = (getattr(self, role) for role in COLUMN_OPTIONS)
        return {part.strip().lower() for name in given if name for part in (name, *name.split("+"))}


_MARKS = {"point": ".", "comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


def _is_zone(name: str) -> bool:
    try:
        pl.Series([0], dtype=pl.Datetime("us")).dt.replace_time_zone(name)
    except pl.exceptions.PolarsError:
        return False
    return bool(name)
