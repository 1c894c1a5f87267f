"""A table of text, for the terminal and the page alike."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    @classmethod
    def of(cls, title: str, records: Sequence[Mapping[str, str]], note: str = "") -> Self:
        """A row for each record, without the columns that are empty in all."""
        header = _filled(records)
        return cls(title, header, [[each[name] for name in header] for each in records], note)


def side_by_side(records: Sequence[Mapping[str, str]]) -> list[list[str]]:
    """Rows that give a name and then its cell in each record, for few records with many figures."""
    return [[name, *(each[name] for each in records)] for name in _filled(records)]


def _filled(records: Sequence[Mapping[str, str]]) -> list[str]:
    return [name for name in (records[0] if records else ()) if any(each[name] for each in records)]
