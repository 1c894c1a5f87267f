"""The files that a path stands for, and the names that they give their batches."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from phasewatch.data.batches import natural_order
from phasewatch.errors import InputError

_EXTENSION = re.compile(r"(?i)\.((csv|tsv|tab|txt|dat|prn)(\.gz)?|gz|parquet|pq|xls[xmb]?|ods)$")


class File(NamedTuple):
    path: Path
    in_folder: bool

    @property
    def is_other(self) -> bool:
        """Whether it only lies beside the data, as a picture or a report may."""
        return self.in_folder and not _has_table_extension(self.path)


def files_at(path: Path) -> list[File]:
    if not path.exists() and re.search(r"[*?]", path.name):  # Windows' shells leave patterns to the program
        matches = sorted(path.parent.glob(re.sub(r"\*+", "*", path.name)))
        return [File(match, in_folder=False) for match in matches or [path]]
    if not path.is_dir():
        return [File(path, in_folder=False)]
    inside = [entry for entry in path.iterdir() if not entry.name.startswith((".", "~$"))]
    inside.sort(key=lambda entry: natural_order(entry.name))
    if not any(map(_has_table_extension, inside)):  # then perhaps a folder per batch or year
        inside = [file for entry in inside if entry.is_dir() for file in sorted(entry.rglob("[!.~]*.*"))]
    if not any(map(_has_table_extension, inside)):
        raise InputError(f"{path}: the folder holds no CSV, text, Parquet or Excel file")
    return [File(entry, in_folder=True) for entry in inside]


def named(files: Sequence[File]) -> list[tuple[File, str]]:
    """Each file once, with its name. Files of the same name are told apart by their folders."""
    distinct = {file.path.resolve(): file for file in files}
    stems = {whole: _EXTENSION.sub("", file.path.name) or file.path.name for whole, file in distinct.items()}
    counts = Counter(stems.values())
    names = [stem if counts[stem] == 1 else f"{whole.parent.name}/{stem}" for whole, stem in stems.items()]
    return [
        (file, unicodedata.normalize("NFC", name))
        for file, name in zip(distinct.values(), names, strict=True)
    ]


def _has_table_extension(path: Path) -> bool:
    return bool(_EXTENSION.search(path.name))
