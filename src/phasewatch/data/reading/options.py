"""What a caller may say instead of letting the reader guess."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import polars as pl

from phasewatch.data.batches import SECONDS
from phasewatch.data.connectors.moments import Moment
from phasewatch.data.quality import SYSTEMS
from phasewatch.errors import InputError, Option

NO_COLUMN = "none"
COLUMN_OPTIONS = ("batch", "time", "step", "campaign", "tag", "value", "quality")
TAG_ROLES = ("batch", "step", "campaign")  # with a row per reading, a tag may have these


FOLDER, FILE, SHEET, RESTART = "folder", "file", "sheet", "restart"  # these may stand for a batch column


class Naming(NamedTuple):
    """What other tables show of one: its batch, and other names for its tags."""

    batch: str
    tags: Mapping[str, str] = {}


@dataclass(frozen=True, eq=False)
class ReadOptions:
    batch: str | None = None  # each of these names a column, or is NO_COLUMN; "A+B" joins several
    time: str | None = None
    step: str | None = None
    campaign: str | None = None
    tag: str | None = None
    value: str | None = None
    quality: str | None = None
    quality_codes: str | None = None  # a key of SYSTEMS
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()  # tags, whatever their names or values suggest
    batch_times: Any = None  # a path or frame with batch, start and end
    period: float | None = None
    day_first: bool | None = None
    time_zone: str | None = None
    time_unit: str | None = None
    time_format: str | None = None
    decimal: str | None = None
    separator: str | None = None
    header_row: int | None = None  # 0 if there is none
    sheet: str | None = None
    tags: Sequence[str] | None = None  # names the last axis of an array
    query: str | None = None  # for a database's URL
    unit: str | None = None  # of a plant.toml
    start: Moment | None = None  # the range of time, for either
    end: Moment | None = None
    running: bool | None = None  # whether a unit's batch is read before it has ended

    # The rest is not for callers. It comes from a model's history, or from an earlier pass over the data.
    _: KW_ONLY
    remembered: frozenset[str] = frozenset()  # the options above that come from the history
    found: frozenset[str] = frozenset()  # and those from the data, which more checks may add to
    plain_list: bool = False  # one small table, which may be all words
    several_tables: bool = False  # may lie in one file, however far apart
    subfolders: bool = False
    not_batch: tuple[str, ...] = ()  # columns that only have the name
    clock_unit: str | None = None  # "s" if 09:30 is mm:ss, and "h" if it is hh:mm
    short_ids: bool | None = None  # of ids in several parts, the last will do if it is unique
    verdicts: Mapping[str, bool] = field(default_factory=dict)  # on quality codes
    namings: Mapping[str, Naming | None] | None = None  # by table; None sets it aside
    vessel_column: str | None = None  # of the batch times; it names the log's campaign that each is cut from
    complete: bool = False  # it is a unit's log, which covers its batch times even where no value changed
    notes: tuple[str, ...] = ()  # of what was set aside before reading began
    hold: bool = False  # tables with other tags and other times make up one batch

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        known = [each.name for each in fields(cls) if not each.kw_only]
        if unknown := sorted(set(options) - set(known)):
            raise InputError(f"there is no reading option {unknown[0]!r}; the options are {', '.join(known)}")
        given = {name: value for name, value in options.items() if value is not None}
        for name in {"ignore", "keep"} & set(given):
            given[name] = (given[name],) if isinstance(given[name], str) else tuple(given[name])
        for name in {"decimal", "separator"} & set(given):
            given[name] = _MARKS.get(given[name], given[name])
        return cls(**given)

    def given(self, name: str) -> bool:
        """Whether the caller set this option, so that it must fit."""
        return getattr(self, name) is not None and name not in self.remembered | self.found

    def is_open(self, name: str) -> bool:
        """Whether the data may still decide this option."""
        return getattr(self, name) is None or name in self.found

    def __post_init__(self) -> None:
        separator = self.separator or ","
        rules = {
            "decimal": (self.decimal in (None, ".", ","), "a point or a comma"),
            "separator": (len(separator.encode()) == 1 and separator not in '"\r\n', "one plain character"),
            "time_unit": (self.time_unit in (None, *SECONDS), f"one of {', '.join(SECONDS)}"),
            "time_zone": (self.time_zone is None or _is_zone(self.time_zone), "a name such as Europe/Berlin"),
            "period": (self.period is None or 0 < self.period < math.inf, "a positive number"),
            "header_row": (self.header_row is None or self.header_row >= 0, "0 or more"),
            "quality_codes": (self.quality_codes in (None, *SYSTEMS), f"one of {', '.join(SYSTEMS)}"),
            "time_format": ("%" in (self.time_format or "%"), "a format such as %d/%m/%Y %H:%M"),
        }
        for name, (kept, rule) in rules.items():
            if not kept:
                raise InputError(t"{Option(name)} is {getattr(self, name)!r}, but must be {rule}")

    def role_given_to(self, tag: str) -> str | None:
        return next((role for role in TAG_ROLES if (getattr(self, role) or "").lower() == tag.lower()), None)

    @cached_property
    def named_columns(self) -> set[str]:
        given = (getattr(self, role) for role in COLUMN_OPTIONS)
        return {part.strip().lower() for name in given if name for part in (name, *name.split("+"))}


class Revision(InputError):
    """The data has overturned a guess, so reading starts again with these changes to the options.

    The message is shown only if the source cannot be read twice.
    """

    def __init__(self, message: object, **changes: Any) -> None:
        super().__init__(message)
        self.changes = changes


_MARKS = {"point": ".", "comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


def _is_zone(name: str) -> bool:
    try:
        pl.Series([0], dtype=pl.Datetime("us")).dt.replace_time_zone(name)
    except pl.exceptions.PolarsError:
        return False
    return bool(name)
