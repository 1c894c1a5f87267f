"""What the benchmarks of detection share: the public data sets, and rows of Markdown."""

import polars as pl

import phasewatch
from phasewatch.data.labelling import assign_labels

ETCH_FRAGMENTS = ("l3125", "l3122")  # the literature leaves both out


def labelled(folder):
    """A set's batches, and the label of each that has one."""
    batches, labels = phasewatch.read(folder / "batches.csv"), folder / "labels.csv"
    given = assign_labels(batches, labels if labels.exists() else None).labels
    names = {batch: label.name for batch, label in given.items() if batch not in ETCH_FRAGMENTS}
    return batches.select(names), names


def good_batches(folder):
    batches, labels = labelled(folder)
    return batches.select(batch for batch, label in labels.items() if label == "normal")


def meta(folder, column):
    table = pl.read_csv(folder / "meta.csv", schema_overrides={"batch": pl.String})
    return dict(zip(table["batch"], table[column], strict=True))


def row(title, cells, heading=False):
    print("\n" * heading + f"| {title} | " + " | ".join(cells) + " |", flush=True)
    if heading:
        print("|---" * (len(cells) + 1) + "|")
