"""Arguments and options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from phasewatch.data.connectors.urls import is_url, shown, sqlite_file
from phasewatch.errors import InputError
lazy from phasewatch.report.pages import check_report_name

# Data and tables are text and not paths, since a database's URL may stand for a file.


def _report_name(path: Path | None) -> Path | None:
    if path:
        check_report_name(path)
    return path


Data = Annotated[
    list[str],
    Argument(metavar="DATA...", help="Files or folders of batch data, a database's URL, or plant.toml."),
]


def table_option(flag: str, text: str) -> Any:
    """For `Annotated[str | None, ...]`: a table that is read or written, as a file or as URL#TABLE."""
    return Option(flag, metavar="FILE", help=text)


ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that `fit` or `learn` wrote.")]
ModelOut = Annotated[Path, Option("--out", metavar="MODEL", help="Where to write the model.")]
LabelsFile = Annotated[str | None, table_option("--labels", "A table of batch, label and, if known, onset.")]
SpecsFile = Annotated[str | None, table_option("--specs", "Ranges of tags and quality: name, low and high.")]
QualityFile = Annotated[
    str | None, table_option("--quality", "Lab results to forecast: batch, and a column per attribute.")
]
ConditionsFile = Annotated[
    str | None, table_option("--conditions", "What is known before each batch: batch, and a column for each.")
]
Mute = Annotated[
    list[str] | None,
    Option("--mute", metavar="TAG", help="Chart it, but never alarm on it. May be repeated."),
]
Hold = Annotated[
    list[str] | None,
    Option("--hold", metavar="STEP", help="A recipe step that stops the batch's clock. May be repeated."),
]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting. May be repeated.")
]
AsJson = Annotated[bool, Option("--json", help="Print the summary as JSON.")]
Report = Annotated[
    Path | None,
    Option("--report", metavar="FILE.html", help="Write a self-contained report.", callback=_report_name),
]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
]


def check_outputs(outputs: Sequence[Path | str | None], inputs: Sequence[Path | str | None]) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace another file in use."""
    files = (
        sqlite_file(str(each)) if is_url(each) else Path(each)
        for each in (*inputs, *filter(is_url, outputs))
        if each
    )
    taken, tables = (
        {path.resolve() for path in files if path},
        [str(each) for each in outputs if is_url(each)],
    )
    if twice := [table for table in tables if tables.count(table) > 1]:
        raise InputError(f"{shown(twice[0])}: each result needs a table of its own, as in URL#verdicts")
    for path in (Path(each) for each in outputs if each and not is_url(each)):
        if path.resolve() in taken:
            raise InputError(f"{path}: this command already reads or writes that file; choose another name")
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
            raise InputError(f"{path}: cannot be written: {cause}")
        taken.add(path.resolve())
