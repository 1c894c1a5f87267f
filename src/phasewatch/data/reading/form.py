"""What a history was read with, kept so that later files of the same form need no options."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from phasewatch.data.reading.options import COLUMN_OPTIONS, NO_COLUMN, ReadOptions
from phasewatch.data.reading.tables.table import Table
from phasewatch.data.reading.vocabulary import is_sure, split_unit

type Form = Mapping[str, Any]  # as JSON: "options", "tables" and "roles"

MOST_TABLES = 20  # of different headers
# These describe files. The rest, such as the batch times, belong to one set of data.
OPTIONS = (
    *COLUMN_OPTIONS, "quality_codes", "ignore", "period", "day_first", "time_zone", "time_unit",
    "time_format", "clock_unit", "decimal", "separator", "header_row", "sheet", "not_batch", "short_ids",
)  # fmt: skip


def form_of(options: ReadOptions, tables: Sequence[Form], roles: Mapping[str, str]) -> Form:
    """`roles` names the step and campaign, which have those names in any form."""
    values = {name: value for name in OPTIONS if (value := getattr(options, name)) not in (None, ())}
    return json.loads(json.dumps({"options": values, "tables": tables, "roles": roles}, default=float))


@dataclass(frozen=True)
class Memory:
    """The options for each table of new data: the caller's, and then what the history suggests."""

    given: ReadOptions
    form: Form

    @cached_property
    def for_any_form(self) -> ReadOptions:
        roles = self.form.get("roles", {})
        return self._filled(roles | {name: value for name, value in self._options.items() if name == "sheet"})

    @cached_property
    def for_its_form(self) -> ReadOptions:
        return self._filled(self.form.get("roles", {}) | self._options)

    def fits(self, table: Table) -> bool:
        """It has the history's time and most of its names, and names no batch or time of its own.

        So a tidy table, as phasewatch writes it, is not taken for the export that it came from.
        """
        names = _plain(table.header) if self.form else set()
        for known in self.form.get("tables", ()):
            header = _plain(known["header"])
            added = [split_unit(name)[0] for name in names - header]
            differs = any(is_sure(name, "batch") or is_sure(name, "time") for name in added)
            if _plain(known["axes"]) <= names and 2 * len(header & names) > len(header) and not differs:
                return True
        return False

    def may_differ(self, tables: list[Table]) -> bool:
        """Whether the history's separator or header row may find what guessing has not."""
        if not {"separator", "header_row", "time"} & set(self._options) or any(map(self.fits, tables)):
            return False
        return not any(
            "batch" in table.header and set(table.names) & set(self.given.keep) for table in tables
        )

    @cached_property
    def _options(self) -> dict[str, Any]:
        known = {name: value for name, value in self.form.get("options", {}).items() if name in OPTIONS}
        return {name: tuple(value) if isinstance(value, list) else value for name, value in known.items()}

    def _filled(self, remembered: Mapping[str, Any]) -> ReadOptions:
        """A column that the caller has named for something else is left to that."""
        given, named = (
            self.given,
            self.given.named_columns - {NO_COLUMN} | set(map(str.lower, self.given.keep)),
        )
        own = {name: value for name, value in remembered.items() if getattr(given, name) in (None, ())}
        own = {
            name: value
            for name, value in own.items()
            if name not in COLUMN_OPTIONS or value.lower() not in named
        }
        own["ignore"] = (
            *given.ignore,
            *(name for name in remembered.get("ignore", ()) if name.lower() not in named),
        )
        return replace(given, **own, remembered=frozenset(own))


def _plain(names: Sequence[str]) -> set[str]:
    """Without numbers, which may be a vessel's."""
    return {re.sub(r"\d+", "", name) for name in names if name}
