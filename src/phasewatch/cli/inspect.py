"""`phasewatch inspect`."""

import zipfile
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import phasewatch
from phasewatch.cli.console import say, say_json, say_table
from phasewatch.cli.options import AsJson, check_outputs, table_option
from phasewatch.cli.reading import reads_data
from phasewatch.data.connectors.urls import is_url
from phasewatch.data.names import some
from phasewatch.errors import InputError
lazy from phasewatch.cli.fit import show_model
lazy from phasewatch.data.summary import summarise
lazy from phasewatch.data.writing import tidy, write_table


@reads_data
def inspect(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Data, as the other commands take it, or a model.")
    ],
    out: Annotated[str | None, table_option("--out", "Write the data as a tidy table.")] = None,
    as_json: AsJson = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Show how data is read, or what a model holds."""
    if any(_is_model(Path(each)) for each in files if not is_url(each)):
        if out or len(files) > 1:
            raise InputError("a model is inspected alone, and has no table for --out")
        return show_model(phasewatch.load(files[0]), as_json)

    check_outputs([out], files)
    batches = phasewatch.read(files, **reading)
    if out:
        write_table(tidy(batches), out, reading.get("unit"))
    (say_json if as_json else _show)(summarise(batches))


def _is_model(path: Path) -> bool:
    if path.suffix == ".pwm" or not path.is_file():
        return path.suffix == ".pwm"
    try:
        with zipfile.ZipFile(path) as archive:
            return "model.json" in archive.namelist()
    except OSError, ValueError, NotImplementedError, zipfile.BadZipFile:
        return False


def _show(summary: dict[str, Any]) -> None:
    batches = sorted(summary["batches"], key=lambda batch: batch["samples"])
    shortest, usual, longest = batches[0], batches[len(batches) // 2], batches[-1]
    unit = f" {summary['time_unit']}" if summary["time_unit"] else ""
    kind = f"timestamps ({summary['time_zone'] or 'local time'})" if summary["timestamps"] else "numbers"
    facts = summary["read_as"] | {
        "batches": f"{len(batches):,}: {some([batch['batch'] for batch in summary['batches']], 8)}",
        "samples": f"{summary['samples']:,}; per batch from {shortest['samples']:,} ({shortest['batch']}) "
        f"to {longest['samples']:,} ({longest['batch']}), usually {usual['samples']:,}",
        "time": kind + (f"; {summary['repeated_times']:,} repeated" if summary["repeated_times"] else ""),
        "period": summary["period"] and f"{summary['period']:g}{unit}",
        "steps": some(summary["steps"]),
        "campaigns": some(summary["campaigns"]),
        "tags": f"{len(summary['tags']):,}; missing cells: {summary['missing']:,}",
    }
    say(summary["source"])
    for name, fact in facts.items():
        if fact:
            say(f"  {name + ':':<17}{fact}")
    say()
    say_table(list(summary["tags"][0]), [list(tag.values()) for tag in summary["tags"]])
    say()
    say("Set aside:" if summary["set_aside"] else "Nothing was set aside.")
    for phrase in summary["set_aside"]:
        say(f"  {phrase}")
