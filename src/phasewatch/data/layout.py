"""Which column of a table does what."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from phasewatch.data.cells import SWITCH_WORDS
from phasewatch.data.names import listed, looks_like_unit, rank, time_unit
from phasewatch.data.numbers import decimal_mark
from phasewatch.data.options import COLUMN_OPTIONS, NO_COLUMN, ReadOptions
from phasewatch.data.table import NoTable, Table
from phasewatch.data.times import Kind, kind_of
from phasewatch.errors import InputError

GOOD = (
    r"(?i)^(good.*|g|ok|gut|bon|valid|normal|raw|interpolated|(19[2-9]|2[0-5]\d)(\.0)?|0xc0)$"  # 192 is OPC's
)
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?")
_QUALITY_OF = re.compile(r"(?i)(.+?)[ ._:-]*[(\[]?(quality|status|q)[)\]]?")


@dataclass(frozen=True, eq=False)
class Layout:
    roles: dict[str, int]  # the column of batch, time, date, step, campaign, tag, value, quality, measure
    kinds: dict[str, Kind]  # of the time and date columns
    readings: list[int]  # the columns of numbers
    qualities: dict[int, int]  # for a column of numbers, the column that says whether they are good
    unused: dict[str, str]  # why, by name
    decimal: str | None
    time_unit: str | None

    @property
    def by_reading(self) -> bool:
        """A row per reading, not per sample."""
        return "tag" in self.roles

    @property
    def kind(self) -> Kind:
        return (
            "stamp"
            if "date" in self.kinds or self.kinds.get("time") == "serial"
            else self.kinds.get("time", "number")
        )


class Columns:
    """Gives each column of a table at most one role."""

    def __init__(self, table: Table, ignore: Sequence[str] = ()) -> None:
        self.table = table
        self.roles: dict[str, int] = {}
        ignored = {n for name in ignore for n in self.named(name)}
        self.free = [n for n in range(len(table.header)) if n not in ignored]

    def named(self, name: str) -> list[int]:
        spellings = list(enumerate(zip(self.table.header, self.table.names, strict=True)))
        exact = [n for n, both in spellings if name in both]
        return exact or [
            n for n, both in spellings if name.strip().lower() in (each.lower() for each in both)
        ]

    def candidates(self, role: str, fits: Callable[[int], object] = lambda _: True) -> list[int]:
        """The free columns whose names have this role, surest first."""
        names = self.table.names
        ranked = [
            (sure, names[n], n) for n in self.free if (sure := rank(_bare(self.table, n), role)) is not None
        ]
        return [n for *_, n in sorted(ranked) if fits(n)]

    def take(self, role: str, columns: Sequence[int]) -> None:
        if columns and role not in self.roles:
            self.roles[role] = columns[0]
            self.free = [n for n in self.free if n != columns[0]]

    def guess(self, role: str, fits: Callable[[int], object] = lambda _: True) -> None:
        self.take(role, self.candidates(role, fits))

    def holds_names(self, n: int) -> bool:
        """A measurement has a unit or fractions, or is a switch."""
        cells = self.table.head[n]
        measured = any(_FRACTION.fullmatch(cell) for cell in cells) or (cells and _all_switch(cells))
        return not measured and not (looks_like_unit(self.table.units[n]) and self.table.units[n] != "-")

    def holds_ids(self, n: int) -> bool:
        """Under a name that measurements have too, such as Charge or Run, the cells must look like ids."""
        return rank(_bare(self.table, n), "batch") != 4 or self.holds_names(n)


def layout_of(table: Table, options: ReadOptions) -> Layout:
    columns = Columns(table, options.ignore)
    _take_given(columns, options)
    roles = columns.roles
    if options.tag != NO_COLUMN and ("value" in roles or columns.candidates("value")):
        columns.guess("tag", lambda n: rank(table.names[n], "tag") == 0 or _has_letters(table.head[n]))
    if "tag" in roles:
        columns.guess("value")
        columns.guess(
            "measure", lambda n: table.names[n].lower() != "unit" or any(map(looks_like_unit, table.head[n]))
        )
        if options.quality is None:
            columns.guess("quality")
    if ("tag" in roles) != ("value" in roles):
        raise InputError(f"{table.source}: a row per reading needs both --tag-column and --value-column")
    if options.batch is None:
        columns.guess("batch", columns.holds_ids)
    kinds = _take_time(columns, options)
    for role in ("step", "campaign"):
        if getattr(options, role) is None:
            columns.guess(role, columns.holds_names)
    unused = _take_unused(columns)
    qualities = _take_qualities(columns)
    readings = columns.free
    if "tag" in roles:
        unused |= {table.names[n]: "not a value" for n in readings}
        readings = [roles["value"]]
    if "quality" in roles:
        qualities |= dict.fromkeys(readings, roles["quality"])
    names = Counter(table.names[n] for n in (*readings, *roles.values()))
    if twice := [name for name in table.names if name in names and table.names.count(name) > 1]:
        raise InputError(f"{table.source}: two columns are named {twice[0]!r}; rename one, or --ignore both")
    numeric = [roles[role] for role, kind in kinds.items() if kind in ("number", "serial")]
    decimal = options.decimal or decimal_mark(table, [*readings, *numeric])
    unit = time_unit(table.names[roles["time"]], table.units[roles["time"]]) if "time" in roles else None
    return Layout(roles, kinds, readings, qualities, unused, decimal, options.time_unit or unit)


def _take_given(columns: Columns, options: ReadOptions) -> None:
    given = {
        role: name for role in COLUMN_OPTIONS if (name := getattr(options, role)) not in (None, NO_COLUMN)
    }
    if "+" in given.get("time", "") and not columns.named(given["time"]):
        given["date"], _, given["time"] = given["time"].partition("+")
    for role, name in given.items():
        if not (found := columns.named(name)):
            header = listed([cell for cell in columns.table.header if cell], 12)
            raise NoTable(
                f"{columns.table.source}: there is no {role} column {name!r}; the columns are {header}"
            )
        columns.take(role, found)


def _take_time(columns: Columns, options: ReadOptions) -> dict[str, Kind]:
    table, roles = columns.table, columns.roles

    def kind(n: int) -> Kind | None:
        dated = bool(re.search("(?i)stamp|dat[eu]|stempel", table.names[n]))
        found = kind_of(table.head[n], dated)
        return (
            "number"
            if found == "serial" and not dated and time_unit(table.names[n], table.units[n])
            else found
        )

    def is_time(n: int) -> bool:
        """T, Ts and TS may be temperatures, and stay tags unless their cells or unit say otherwise."""
        name = table.names[n]
        doubtful = name in ("T", "Ts", "TS") or re.fullmatch(r"T[\W_]?[a-zA-Z]", name)
        timed = table.units[n] and time_unit("", table.units[n])
        return kind(n) is not None and not (doubtful and kind(n) == "number" and not timed)

    if options.time == NO_COLUMN:
        return {}
    if options.time is None:
        columns.guess("time", is_time)
    time = roles.get("time")
    for date in columns.candidates("date", lambda n: kind(n) in ("stamp", "serial"))[:1]:
        fraction = time is not None and all(re.fullmatch(r"0([.,]\d+)?", cell) for cell in table.head[time])
        if time is not None and (kind(time) == "clock" or (fraction and kind(date) == "serial")):
            columns.take("date", [date])
    if "time" not in roles:
        columns.take(
            "time", [n for n in columns.candidates("date", kind) + columns.free if kind(n) == "stamp"]
        )
        for role in ("date", "counter"):
            columns.take(
                "time", columns.candidates(role, lambda n: table.names[n] != "Unnamed: 0" and kind(n))
            )
        if "time" in roles and kind(roles["time"]) == "stamp":  # a date, with the time of day beside it?
            beside = [n for n in columns.free if n == roles["time"] + 1 and kind(n) == "clock"]
            if beside and not any(":" in cell for cell in table.head[roles["time"]]):
                roles["date"] = roles.pop("time")
                columns.take("time", beside)
    if "time" not in roles:
        raise NoTable(_no_time(columns))
    kinds = {role: kind(roles[role]) for role in ("date", "time") if role in roles}
    for role in (role for role, found in kinds.items() if found is None):
        raise InputError(
            f"{table.source}: {table.names[roles[role]]!r} holds no times: "
            f"{listed(table.head[roles[role]], 2)}"
        )
    return {role: found for role, found in kinds.items() if found}


def _no_time(columns: Columns) -> str:
    table = columns.table
    for n in columns.candidates("time", lambda n: rank(table.names[n], "time") != 3):
        examples = listed(table.head[n], 2) or "it is empty"
        return f"{table.source}: the column {table.names[n]!r} holds no times: {examples}"
    header = listed([cell for cell in table.header if cell], 12)
    return (
        f"{table.source}: no time column among {header}; "
        "name it with --time-column, or say `none` to number the rows"
    )


def _take_unused(columns: Columns) -> dict[str, str]:
    """Columns that may hold numbers, but measure nothing."""
    table = columns.table

    def surely(role: str, worst: int) -> list[int]:
        return columns.candidates(role, lambda n: (rank(_bare(table, n), role) or 0) <= worst)

    groups = {
        "another id": surely("batch", 3),
        "another time": surely("time", 2)
        + columns.candidates("date", lambda n: table.names[n].lower() != "day"),
        "a row count": columns.candidates("counter", columns.holds_names),
        "a label": columns.candidates("label", lambda n: rank(table.names[n], "label") == 0)
        + surely("onset", 0),
        "no name": [n for n in columns.free if not table.names[n]],
    }
    taken = {n: why for why, group in groups.items() for n in group}
    columns.free = [n for n in columns.free if n not in taken]
    return {
        table.names[n] or f"number {n + 1}": why
        for n, why in taken.items()
        if table.names[n] or table.head[n]
    }


def _take_qualities(columns: Columns) -> dict[int, int]:
    """Pairs such as "TI101" and "TI101 Quality"."""
    table, pairs = columns.table, {}
    where = {table.names[n]: n for n in columns.free}
    for n in columns.free:
        match = _QUALITY_OF.fullmatch(table.header[n])
        if (
            match
            and match[1] in where
            and any(re.match(r"(?i)good|bad|192$", cell) for cell in table.head[n])
        ):
            pairs[where[match[1]]] = n
    columns.free = [n for n in columns.free if n not in pairs.values()]
    return pairs


def _bare(table: Table, n: int) -> str:
    """A name without its brackets, even where two columns share it."""
    return re.sub(r"\s*[(\[].*", "", table.names[n]) or table.names[n]


def _has_letters(cells: Sequence[str]) -> bool:
    return any(re.search(r"[^\W\deE]", cell) for cell in cells)


def _all_switch(cells: Sequence[str]) -> bool:
    return all(cell.lower() in SWITCH_WORDS for cell in cells)
