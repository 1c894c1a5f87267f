"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[list[Path], Argument(metavar="DATA...", help="Files or folders of batch data.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that `fit` or `learn` wrote.")]
ModelOut = Annotated[Path, Option("--out", metavar="MODEL", help="Where to write the model.")]
LabelsFile = Annotated[
    Path | None, Option("--labels", metavar="FILE", help="A table of batch, label and, if known, onset.")
]
AsJson = Annotated[bool, Option("--json", help="Print the summary as JSON.")]
Report = Annotated[Path | None, Option("--report", metavar="FILE.html", help="Write a self-contained report.")]
