"""Which batches are good, which are faulty, and which are left out."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from phasewatch.data.batches import Batches
from phasewatch.data.labels import NORMAL, Label, Labels

LabelSource: TypeAlias = Any


class Assignment(NamedTuple):
    labels: Labels
    left_out: dict[str, str]
    notes: tuple[str, ...]


def assign_labels(batches: Batches, labels: LabelSource | None) -> Assignment:
    if labels is None:
        given = {}
    elif isinstance(labels, Mapping):
        given = {str(key): Label(label) if isinstance(label, str) else label for key, label in labels.items()}
    else:
        frame = labels if isinstance(labels, pl.DataFrame) else pl.read_csv(labels, infer_schema_length=None)
        given = {
            str(row["batch"]): Label(row["label"], row.get("onset")) for row in frame.iter_rows(named=True)
        }
    strict = any(label.name == NORMAL for label in given.values())
    used = {batch: given.get(batch, Label(NORMAL)) for batch in batches.ids if batch in given or not strict}
    return Assignment(used, {batch: "not labelled" for batch in batches.ids if batch not in used}, ())
