"""Arguments and options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phasewatch.errors import InputError

Data = Annotated[list[Path], Argument(metavar="DATA...", help="Files or folders of batch data.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that `fit` or `learn` wrote.")]
ModelOut = Annotated[Path, Option("--out", metavar="MODEL", help="Where to write the model.")]
LabelsFile = Annotated[
    Path | None, Option("--labels", metavar="FILE", help="A table of batch, label and, if known, onset.")
]
AsJson = Annotated[bool, Option("--json", help="Print the summary as JSON.")]
Report = Annotated[
    Path | None, Option("--report", metavar="FILE.html", help="Write a self-contained report.")
]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
]


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace another file in use."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path}: this command already reads or writes that file; choose another name")
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
            raise InputError(f"{path}: cannot be written: {cause}")
        taken.add(path.resolve())
