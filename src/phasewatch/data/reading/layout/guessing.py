"""The layout of a table of data. What the options do not say is guessed from names and first rows."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial

from phasewatch.data.reading.layout.columns import Columns
from phasewatch.data.reading.layout.timing import take_time, unit_of_time
from phasewatch.data.reading.options import COLUMN_OPTIONS, NO_COLUMN, TAG_ROLES, ReadOptions
from phasewatch.data.reading.parsing.numbers import decimal_mark
from phasewatch.data.reading.parsing.times import DATED, NUMERIC, Kind
from phasewatch.data.reading.tables.table import NoTable, Table
from phasewatch.data.reading.vocabulary import looks_like_unit
from phasewatch.errors import InputError

_LETTER = re.compile(r"[^\W\deE]")  # but not an exponent's
_QUALITY_OF = re.compile(r"(?i)(.+?)[ ._:-]*[(\[]?(quality|status|q)[)\]]?")
_PLAINLY_QUALITY = re.compile(r"(?i)good|bad|192$")
_PERHAPS_QUALITY = re.compile(
    r"(?i)good|bad|uncertain|ok|gut|bon|(in)?valid|normal|raw|interp|true|false|-?\d|.$"
)


@dataclass(frozen=True, eq=False)
class Layout:
    roles: dict[str, int]  # the column of batch, time, date, step, campaign, tag, value, quality, measure
    kinds: dict[str, Kind]  # of the time and date columns
    readings: list[int]  # the columns of numbers
    qualities: dict[int, int]  # for a column of numbers, the column that says whether they are good
    unused: dict[str, str]  # why, by name
    decimal: str | None
    time_unit: str | None  # unless the times are timestamps

    @property
    def by_reading(self) -> bool:
        """A row per reading, not per sample."""
        return "tag" in self.roles

    @property
    def name(self) -> str:
        return "a row per reading" if self.by_reading else "a column per tag"

    @property
    def timestamps(self) -> bool:
        return _are_timestamps(self.kinds)

    @property
    def clock_only(self) -> bool:
        return self.kinds == {"time": "clock"}

    @property
    def numeric_times(self) -> list[int]:
        return _numeric_times(self.roles, self.kinds)


def layout_of(table: Table, options: ReadOptions) -> Layout:
    columns = Columns(table, options.ignore)
    roles = columns.roles
    absent = _take_given(columns, options)
    _require_none_absent(columns, {role: name for role, name in absent.items() if role not in TAG_ROLES})
    columns.kept = {n for name in options.keep for n in columns.named(name)}
    _take_tag_and_value(columns, options)
    if "tag" not in roles:
        _require_none_absent(columns, absent)
    if options.quality is None:
        _take_quality(columns)
    if options.batch is None:
        columns.guess_warily("batch", columns.holds_names)
    kinds = take_time(columns, options)
    for role in ("step", "campaign"):
        if getattr(options, role) is None:
            columns.guess(role, columns.holds_names)
    unused = _take_unused(columns)
    qualities = _take_paired_qualities(columns)
    readings = columns.free
    if "tag" in roles:
        unused |= {table.names[n]: "not a value" for n in readings}
        readings = [roles["value"]]
    if "quality" in roles:
        qualities |= dict.fromkeys(readings, roles["quality"])
    _require_distinct_names(table, [*readings, *roles.values()])
    decimal = options.decimal or decimal_mark(table, [*readings, *_numeric_times(roles, kinds)])
    return Layout(roles, kinds, readings, qualities, unused, decimal, _time_unit(columns, kinds, options))


def _are_timestamps(kinds: dict[str, Kind]) -> bool:
    return "date" in kinds or kinds.get("time") in DATED


def _numeric_times(roles: dict[str, int], kinds: dict[str, Kind]) -> list[int]:
    return [roles[role] for role, kind in kinds.items() if kind in NUMERIC]


def _time_unit(columns: Columns, kinds: dict[str, Kind], options: ReadOptions) -> str | None:
    if _are_timestamps(kinds):
        return None
    if kinds.get("time") == "clock":
        return "s"
    return options.time_unit or (unit_of_time(columns.table, columns.roles["time"]) if kinds else None)


def _take_given(columns: Columns, options: ReadOptions) -> dict[str, str]:
    """Returns, by role, the names that no column has."""
    given = {role: getattr(options, role) for role in COLUMN_OPTIONS}
    given = {role: name for role, name in given.items() if name not in (None, NO_COLUMN)}
    if "+" in given.get("time", "") and not columns.named(given["time"]):
        given["date"], _, given["time"] = given["time"].partition("+")
    for role, name in given.items():
        columns.take(role, columns.named(name))
    return {role: name for role, name in given.items() if role not in columns.roles}


def _require_none_absent(columns: Columns, absent: dict[str, str]) -> None:
    if absent:
        role, name = next(iter(absent.items()))
        raise NoTable(
            f"{columns.table.source}: there is no {role} column {name!r}; the columns are {columns.listing()}"
        )


def _take_tag_and_value(columns: Columns, options: ReadOptions) -> None:
    roles, head = columns.roles, columns.table.head
    if options.tag != NO_COLUMN and ("value" in roles or columns.candidates("value")):
        columns.guess_warily("tag", lambda n: any(map(_LETTER.search, head[n])))
    if "tag" in roles:
        columns.guess("value")
        columns.guess_warily("measure", lambda n: any(map(looks_like_unit, head[n])))
    if ("tag" in roles) != ("value" in roles):
        raise InputError(
            f"{columns.table.source}: a row per reading needs both --tag-column and --value-column"
        )


def _take_quality(columns: Columns) -> None:
    head = columns.table.head
    if "value" in columns.roles:
        columns.guess_warily("quality", partial(_may_be_quality, columns))
    else:  # beside a column per tag, "Quality" may be the product's, so only OPC's code is believed
        columns.take(
            "quality", [n for n in columns.surely("quality") if 2 * head[n].count("192") > len(head[n])]
        )


def _may_be_quality(columns: Columns, n: int) -> bool:
    """A status may also be Running or Stopped. A quality has known codes, or flags only the bad readings."""
    cells, values = columns.table.head[n], columns.table.head[columns.roles["value"]]
    return 2 * len(cells) < len(values) or any(map(_PERHAPS_QUALITY.match, cells))


def _take_unused(columns: Columns) -> dict[str, str]:
    """Columns that may hold numbers, but measure nothing."""
    table = columns.table
    groups = {
        "another id": columns.surely("batch"),
        "another time": columns.surely("time") + columns.surely("date"),
        "a row count": columns.candidates("counter", columns.holds_names),
        "a label": columns.surely("label") + columns.surely("onset"),
        "no name": [n for n in columns.free if not table.names[n]],
    }
    reasons = {n: why for why, group in groups.items() for n in group}
    columns.remove(list(reasons))
    return {
        table.names[n] or f"number {n + 1}": why
        for n, why in reasons.items()
        if table.names[n] or table.head[n]
    }


def _take_paired_qualities(columns: Columns) -> dict[int, int]:
    """Pairs such as `TI101` and `TI101 Quality`."""
    table, pairs = columns.table, {}
    where = {table.names[n]: n for n in columns.free}
    for n in columns.free:
        match = _QUALITY_OF.fullmatch(table.header[n])
        if match and match[1] in where and any(map(_PLAINLY_QUALITY.match, table.head[n])):
            pairs[where[match[1]]] = n
    columns.remove(list(pairs.values()))
    return pairs


def _require_distinct_names(table: Table, used: list[int]) -> None:
    counts = Counter(table.names)
    if twice := [table.names[n] for n in sorted(used) if counts[table.names[n]] > 1]:
        raise InputError(f"{table.source}: two columns are named {twice[0]!r}; rename one, or --ignore both")
