"""The options that a history was read with, kept for later files of the same form."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any, TypeAlias

from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.finding import find_tables, reporting
from phasewatch.errors import InputError

Form: TypeAlias = Mapping[str, Any]


def form_of(options: ReadOptions, header: list[str]) -> Form:
    names = [field.name for field in fields(options) if field.name not in ("batch_times", "tags", "keep")]
    given = {name: value for name in names if (value := getattr(options, name)) not in (None, ())}
    return {"options": given, "headers": [header]}


def with_remembered(given: dict[str, Any], form: Form | None, sources: Sequence[Any]) -> ReadOptions:
    if form:
        merged = ReadOptions.of(
            form["options"] | {name: each for name, each in given.items() if each is not None}
        )
        with suppress(InputError):
            for found in find_tables(sources, merged):
                with suppress(InputError), reporting(found.source):
                    if found.open().header in form["headers"]:
                        return merged
    return ReadOptions.of(given)
