"""Handing out a table's columns, each to at most one role."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from phasewatch.data.cells import SWITCH_WORDS
from phasewatch.data.names import listed
from phasewatch.data.reading.tables.table import Table
from phasewatch.data.reading.vocabulary import is_sure, looks_like_unit, rank
from phasewatch.errors import InputError

Test = Callable[[int], object]  # of a column

_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?")


class Columns:
    def __init__(self, table: Table, ignore: Sequence[str] = ()) -> None:
        self.table = table
        self.roles: dict[str, int] = {}
        self.kept: set[int] = set()
        self.free = list(range(len(table.header)))
        self._unbracketed = [re.sub(r"\s*[(\[].*", "", name) or name for name in table.names]
        self.remove([n for name in ignore for n in self.named(name)])

    def named(self, name: str) -> list[int]:
        """With or without the unit, and in another letter case if none is spelled just so."""
        spellings = list(enumerate(zip(self.table.header, self.table.names, strict=True)))
        exact = [n for n, both in spellings if name in both]
        return exact or [n for n, both in spellings if name.strip().lower() in map(str.lower, both)]

    def candidates(self, role: str, fits: Test | None = None) -> list[int]:
        """The free columns whose names suit a role, best first."""
        ranked = sorted(
            (place, self.table.names[n], n)
            for n in self.free
            if n not in self.kept and (place := rank(self._unbracketed[n], role)) is not None
        )
        return [n for _, _, n in ranked if fits is None or fits(n)]

    def surely(self, role: str) -> list[int]:
        return self.candidates(role, lambda n: self.is_sure(n, role))

    def is_sure(self, n: int, role: str) -> bool:
        return is_sure(self._unbracketed[n], role)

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

    def listing(self) -> str:
        return listed([cell for cell in self.table.header if cell], 12)
