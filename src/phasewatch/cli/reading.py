"""The reading options that every command with DATA shares."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from phasewatch import errors
from phasewatch.cli.console import aside
from phasewatch.data.connectors.urls import is_plant_file
from phasewatch.extras import require
lazy from phasewatch.data.batches import Batches
lazy from phasewatch.data.connectors.config import read_unit
lazy from phasewatch.data.reading import read

# Keyword of `phasewatch.read`: its type, placeholder and help.
_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "batch": (str, "NAME", "The column or tag of batch ids; A+B, file, folder or none."),
    "time": (str, "NAME", "The column of times, DATE+TIME for several, or `none`."),
    "step": (str, "NAME", "The column or tag of recipe steps, or `none`."),
    "campaign": (str, "NAME", "The column or tag of campaigns or grades, or `none`."),
    "tag": (str, "NAME", "With a row per reading, the column of tag names, or `none`."),
    "value": (str, "NAME", "With a row per reading, the column of values."),
    "quality": (str, "NAME", "The column of quality, or `none`."),
    "quality_codes": (str, "SYSTEM", "Whose codes: opc-da, opc-ua, wonderware and so on."),
    "keep": (list[str], "NAME", "A tag, though it looks like a counter or id. May be repeated."),
    "ignore": (list[str], "NAME", "Leave out a column or tag. May be repeated."),
    "batch_times": (str, "FILE", "A table of batch, start and end that cuts a log."),
    "period": (float, "N", "Hold readings and sample them every N (seconds, for timestamps)."),
    "day_first": (bool, None, "How to read a date such as 01/02/2024."),
    "time_zone": (str, "ZONE", "The zone of local timestamps, such as Europe/Berlin."),
    "time_unit": (str, "UNIT", "The unit of a numeric time: ms, s, min, h or d."),
    "time_format": (str, "FORMAT", "How times are written, such as %d/%m/%Y %H:%M."),
    "decimal": (str, "MARK", "The decimal mark: a point or a comma."),
    "separator": (str, "MARK", "What separates cells, such as ; or `tab`."),
    "header_row": (int, "N", "The row that names the columns, from 1; 0 for none."),
    "sheet": (str, "NAME", "Read only this sheet of a workbook."),
    "query": (str, "SQL", "The SELECT, or the table, to read from a database's URL."),
    "unit": (str, "NAME", "The unit of plant.toml whose history to read."),
    "start": (str, "TIME", "From when, for a unit or a query: 2024-03-01, or 90d for days ago."),
    "end": (str, "TIME", "Until when. By default, now."),
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options. It receives those that were set, as the keyword `reading`."""

    @functools.wraps(command)
    def with_reading(**arguments: Any) -> None:
        given = {name: arguments.pop(f"read_{name}", None) for name in _OPTIONS}
        reading = {name: value for name, value in given.items() if value not in (None, [])}
        if len(data := arguments.get("data") or arguments["files"]) == 1 and is_plant_file(data[0]):
            require("live")
            # A table of results names the unit, whether or not it had to be said.
            reading["unit"] = read_unit(Path(data[0]), reading.get("unit"))[0]
        command(**arguments, reading=reading)

    own = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter for name, parameter in own.items() if name != "reading"]
    for name, (kind, metavar, text) in _OPTIONS.items():
        flag = str(errors.Option(name)) + (f"/{errors.Option(name, False)}" if kind is bool else "")
        option = Annotated[kind | None, Option(flag, metavar=metavar, help=text, show_default=False)]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(f"read_{name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        )
    with_reading.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_reading.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_reading


def read_data(paths: Sequence[Path | str], reading: dict[str, Any]) -> Batches:
    batches = read(paths, **reading)
    mention(batches.set_aside)
    return batches


def mention(set_aside: Sequence[str], most: int = 6) -> None:
    """Say in one line what reading did not use."""
    if set_aside:
        extra = len(set_aside) - most
        more = f"; and {extra} more (see `phasewatch inspect`)" if extra > 0 else ""
        aside(f"Set aside: {'; '.join(set_aside[:most])}{more}.")
