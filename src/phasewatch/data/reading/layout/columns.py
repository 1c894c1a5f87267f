"""Handing out a table's columns, each to at most one role."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

from phasewatch.data.cells import SWITCH_WORDS
from phasewatch.data.names import listed
from phasewatch.data.reading.tables.table import NoTable, Table
from phasewatch.data.reading.vocabulary import is_sure, looks_like_unit, rank
from phasewatch.errors import InputError

Test = Callable[[int], object]  # of a column

_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?( \S{1,6})?")


class Columns:
    def __init__(self, table: Table, ignore: Sequence[str] = (), keep: Sequence[str] = ()) -> None:
        """No role is guessed for the columns to `keep`."""
        self.table = table
        self.roles: dict[str, int] = {}
        self.free = list(range(len(table.header)))
        kept = set(keep)
        self.kept = {n for n in self.free if kept and (self.name(n) in kept or table.header[n] in kept)}
        self._names = tuple(table.names)
        self.remove([n for name in ignore for n in self.named(name)])

    def name(self, n: int) -> str:
        return self.table.names[n] or f"column {n + 1}"

    def named(self, name: str) -> list[int]:
        """With or without the unit, and in another letter case if none is spelled just so."""
        spellings = [(n, (whole, self.name(n))) for n, whole in enumerate(self.table.header)]
        exact = [n for n, both in spellings if name in both]
        return exact or [n for n, both in spellings if name.strip().lower() in map(str.lower, both)]

    def parts(self, option: str) -> list[str]:
        """The names in `A+B`, unless that is one name."""
        return [option] if self.named(option) else option.split("+")

    @property
    def open(self) -> list[int]:
        """The free columns that may yet get a role."""
        return [n for n in self.free if n not in self.kept]

    def candidates(self, role: str, fits: Test | None = None) -> list[int]:
        """The open columns whose names suit a role, best first."""
        ranked = [n for n in _ranked(self._names, role) if n in self.free and n not in self.kept]
        return ranked if fits is None else list(filter(fits, ranked))

    def surely(self, role: str) -> list[int]:
        return self.candidates(role, lambda n: self.is_sure(n, role))

    def is_sure(self, n: int, role: str) -> bool:
        return is_sure(_unbracketed(self._names[n]), role)

    def take(self, role: str, columns: Sequence[int]) -> None:
        """Give the role to the first of `columns`, unless it is taken."""
        if columns and role not in self.roles:
            self.roles[role] = columns[0]
            self.remove(columns[:1])

    def guess(self, role: str, fits: Test | None = None) -> None:
        self.take(role, self.candidates(role, fits))

    def guess_warily(self, role: str, bears_out: Test) -> None:
        """Under a doubtful name, the cells must bear the role out."""
        self.guess(role, lambda n: self.is_sure(n, role) or bears_out(n))

    def remove(self, columns: Sequence[int]) -> None:
        gone = set(columns)
        self.free = [n for n in self.free if n not in gone]

    def holds_names(self, n: int) -> bool:
        """A measurement has a unit or fractions, or is a switch."""
        cells, unit = self.table.head[n], self.table.units[n]
        is_switch = cells and all(cell.lower() in SWITCH_WORDS for cell in cells)
        has_unit = looks_like_unit(unit) and unit != "-"
        return not (has_unit or is_switch or any(map(_FRACTION.fullmatch, cells)))

    def require_distinct(self, used: Sequence[int]) -> None:
        counts = Counter(self.table.names[n] for n in used)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise InputError(f"{self.table.source}: two columns are named {twice[0]!r}; rename one")

    def absent(self, role: str, name: str) -> NoTable:
        return NoTable(f"{self.table.source}: there is no {role} column {name!r} among {self.listing()}")

    def listing(self) -> str:
        filled = [n for n, name in enumerate(self.table.header) if name or self.table.head[n]]
        return listed(list(map(self.name, filled)), 12)


@lru_cache(maxsize=256)  # the files of a folder mostly have one header
def _ranked(names: tuple[str, ...], role: str) -> list[int]:
    places = ((rank(_unbracketed(name), role), name, n) for n, name in enumerate(names))
    return [n for *_, n in sorted(each for each in places if each[0] is not None)]


def _unbracketed(name: str) -> str:
    return re.sub(r"\s*[(\[].*", "", name) or name
