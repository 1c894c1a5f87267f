"""Which columns give the time."""

import re
from functools import cache

from phasewatch.data.names import listed
from phasewatch.data.reading.layout.columns import Columns
from phasewatch.data.reading.options import NO_COLUMN, ReadOptions
from phasewatch.data.reading.parsing.times import DATED, Kind, kind_of
from phasewatch.data.reading.tables.table import NoTable, Table
from phasewatch.data.reading.vocabulary import time_unit
from phasewatch.errors import InputError

_PROMISES_DATES = re.compile("(?i)stamp|dat[eu]|stempel")
_PERHAPS_TEMPERATURE = re.compile(r"T([\W_]?[a-zA-Z])?")
_FRACTION_OF_DAY = re.compile(r"0([.,]\d+)?")
_SINCE_1970 = {"s": re.compile(r"1\d{9}(\.\d+)?"), "ms": re.compile(r"1\d{12}")}


def take_time(columns: Columns, options: ReadOptions) -> dict[str, Kind]:
    """Fill the role of time, and of date if that has its own column. Returns what each holds."""
    if options.time == NO_COLUMN:
        return {}
    return _Search(columns).run()


def unit_of_time(table: Table, n: int) -> str | None:
    """As the header says, or as the size of a count since 1970 shows."""
    unit = time_unit(table.names[n], table.units[n])
    if unit or not _PROMISES_DATES.search(table.names[n]):
        return unit
    return next((unit for unit, size in _SINCE_1970.items() if all(map(size.fullmatch, table.head[n]))), None)


class _Search:
    def __init__(self, columns: Columns) -> None:
        self.columns, self.table, self.roles = columns, columns.table, columns.roles
        self.kind = cache(self._kind)

    def run(self) -> dict[str, Kind]:
        self.columns.guess("time", self._is_time)
        if "time" in self.roles:
            self._take_date(self.roles["time"])
        else:
            self._take_stand_in()
        kinds: dict[str, Kind] = {}
        for role in (role for role in ("date", "time") if role in self.roles):
            n = self.roles[role]
            if (kind := self.kind(n)) is None:
                name, examples = self.table.names[n], listed(self.table.head[n], 2)
                raise InputError(f"{self.table.source}: {name!r} holds no times: {examples}")
            kinds[role] = kind
        return kinds

    def _kind(self, n: int) -> Kind | None:
        name = self.table.names[n]
        dated = bool(_PROMISES_DATES.search(name))
        kind = kind_of(self.table.head[n], dated)
        return "number" if kind == "serial" and not dated and time_unit(name, self.table.units[n]) else kind

    def _is_time(self, n: int) -> bool:
        """T and Ts may be temperatures, and stay tags unless their cells or unit say otherwise."""
        if self.kind(n) == "number" and _PERHAPS_TEMPERATURE.fullmatch(self.table.names[n]):
            return time_unit("", self.table.units[n]) is not None
        return self.kind(n) is not None

    def _take_date(self, time: int) -> None:
        if not (dates := self.columns.candidates("date", lambda n: self.kind(n) in DATED)):
            return
        in_days = self.kind(dates[0]) == "serial" and all(
            map(_FRACTION_OF_DAY.fullmatch, self.table.head[time])
        )
        if in_days or self.kind(time) == "clock":
            self.columns.take("date", dates)

    def _take_stand_in(self) -> None:
        """No name says time, so take timestamps under any name, or else a count of days or samples."""
        columns = self.columns
        dates = columns.candidates("date", self.kind)
        stamps = [n for n in dates + columns.free if self.kind(n) == "stamp"]
        found = stamps or dates or [n for n in columns.surely("counter") if self.kind(n)]
        if not found:
            raise NoTable(self._why_none())
        first, beside = found[0], found[0] + 1
        dates_only = stamps and not any(":" in cell for cell in self.table.head[first])
        if dates_only and beside in columns.free and self.kind(beside) == "clock":
            columns.take("date", [first])
            columns.take("time", [beside])
        else:
            columns.take("time", [first])

    def _why_none(self) -> str:
        table = self.table
        if named := self.columns.surely("time"):
            examples = listed(table.head[named[0]], 2) or "it is empty"
            return f"{table.source}: the column {table.names[named[0]]!r} holds no times: {examples}"
        return (
            f"{table.source}: no time column among {self.columns.listing()}; "
            "name it with --time-column, or say `none` to number the rows"
        )
