"""From a data set's origin to its batches, and from the tables beside them to labels and specs."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from phasewatch.data.attributes import Spec
from phasewatch.data.batches import Batch, Batches
from phasewatch.data.labelling import Reviews, assign_labels
from phasewatch.data.labels import UNKNOWN, Label, Labels
from phasewatch.data.names import counted, some
from phasewatch.data.reading import read, read_attributes, read_specs
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.finding import find_tables
from phasewatch.data.summary import summarise
from phasewatch.data.writing import tidy, time_column, write_table
from phasewatch.errors import InputError
from phasewatch.live.app import exports, stored
from phasewatch.live.app.workbench.questions import question
from phasewatch.live.app.workbench.work.packing import pack, unpack
from phasewatch.live.app.workbench.work.process import Desk
from phasewatch.live.domain.attributes import Sheet
from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.domain.workbench import DATASET_READINGS, Dataset, Holds, Upload
from phasewatch.live.store import history
from phasewatch.model.sequence import in_order
from phasewatch.simulate import draw_faults, penicillin

SHOWN_ROWS, SHOWN_COLUMNS = 6, 40
SAMPLE_GOOD, SAMPLE_EACH = 48, 4
SAMPLE_FAULTS = ("aeration_step", "agitator_ramp", "feed_step")


class Read(NamedTuple):
    batches: int | None = None
    question: dict[str, Any] | None = None
    labels: Labels | None = None  # that the origin itself has


class Attached(NamedTuple):
    note: str
    failed: bool = False
    labels: Labels | None = None
    specs: dict[str, Spec] | None = None
    names: tuple[str, ...] = ()


def write_sample(desk: Desk) -> None:
    """A fermenter's history as an engineer would upload it, with its faults spread over time."""
    desk.begin("Simulating a penicillin fermenter")
    faults = draw_faults(SAMPLE_FAULTS, SAMPLE_EACH, seed=1, onset=(60, 250))
    plan: list[Any] = [None] * (SAMPLE_GOOD + len(faults))
    for place, fault in zip(
        range(4, len(plan), len(plan) // len(faults)),
        [fault for first in range(SAMPLE_EACH) for fault in faults[first::SAMPLE_EACH]],
        strict=True,
    ):
        plan[place] = fault
    made = penicillin(0, plan, seed=1)
    write_table(tidy(made.batches), desk.out / "batches.csv")
    rows = [(batch, *label) for batch, label in made.labels.items()]
    columns = {"batch": pl.String, "label": pl.String, "onset": pl.Float64}
    write_table(pl.DataFrame(rows, columns, orient="row"), desk.out / "labels.csv")


def read_files(desk: Desk, dataset: Dataset, uploads: list[Upload]) -> Read:
    desk.begin("Reading the files")
    paths = {each.name: desk.fetch(each.id, Path(each.name)) for each in uploads if each.holds == Holds.DATA}
    sources = [Path(top) for top in dict.fromkeys(name.partition("/")[0] for name in paths)]
    options = dataset.options | _batch_times(desk, uploads)
    outcome = _reading(desk, lambda: read(sources, **options))
    desk.keep_json("preview.json", _preview(next(iter(paths.values())), dataset.options))
    return outcome


def read_source(desk: Desk, dataset: Dataset, uploads: list[Upload], plant_file: Path) -> Read:
    desk.begin(f"Fetching the history of {dataset.unit}")
    options = dataset.options | _batch_times(desk, uploads)
    return _reading(desk, lambda: read(plant_file, unit=dataset.unit, **options))


def read_reviewed(desk: Desk, unit: str) -> Read:
    """By way of the files that the service exports, so that it is what `learn` would be given."""
    desk.begin(f"Gathering the reviewed batches of {unit}")
    data, labels = Path("reviewed batches.csv"), Path("true causes.csv")
    with desk.connected() as sql:
        with data.open("w", encoding="utf-8", newline="") as file:
            file.writelines(exports.batches_text(sql, unit))
        labels.write_text(exports.labels_csv(sql, unit), "utf-8")
        for sheet in Sheet:
            with suppress(NotFound):
                (desk.out / f"{sheet}.csv").write_text(exports.sheet_csv(sql, unit, sheet), "utf-8")
        model = stored.edition(sql, history.labelled(sql, unit)[-1].model).model
    batches = read(data, **model.reading)
    return _reading(desk, lambda: batches)._replace(labels=_labels(labels, batches).labels)


def attach(desk: Desk, dataset: Dataset, uploads: list[Upload]) -> list[Attached]:
    """A table that cannot be used says why, and keeps no other from being read."""
    desk.begin("Reading the tables beside the data")
    batches, outcomes = batches_of(desk, dataset.parts["batches"]), []
    for upload in uploads:
        try:
            outcomes.append(_attached(desk.fetch(upload.id, Path(upload.name)), upload.holds, batches))
        except InputError as error:
            outcomes.append(Attached(str(error), failed=True))
    return outcomes


def batches_of(desk: Desk, blob: str) -> Batches:
    return unpack(desk.fetch(blob, desk.out.with_name("batches")))


def _batch_times(desk: Desk, uploads: list[Upload]) -> dict[str, Any]:
    table = next((each for each in uploads if each.holds == Holds.BATCH_TIMES), None)
    return {"batch_times": table and desk.fetch(table.id, _beside(desk) / Path(table.name).name)}


def _beside(desk: Desk) -> Path:
    """A folder for what must not be taken for data."""
    return desk.out.with_name("beside")


def _reading(desk: Desk, reader: Callable[[], Batches]) -> Read:
    try:
        batches = reader()
        if (readings := sum(batch.values.size for batch in batches)) > DATASET_READINGS:
            raise InputError(f"it has {readings:,} readings, and a data set may have {DATASET_READINGS:,}")
    except InputError as error:
        asked = question(error)
        return Read(question=asked | {"message": asked["message"].replace(f"{_beside(desk)}{os.sep}", "")})
    pack(batches, desk.out / "batches")
    summary, ordered = summarise(batches), in_order(batches)
    rows = {row["batch"]: row for row in summary["batches"]}
    starts = np.array([batch.time[0] for batch in ordered])
    stamps = time_column(starts, batches.timestamps, batches.time_zone)
    began = stamps.dt.strftime("%Y-%m-%d %H:%M").to_list() if batches.timestamps else [None] * len(starts)
    summary["batches"] = [
        rows[batch.id] | {"began": stamp, "campaign": batch.campaign}
        for batch, stamp in zip(ordered, began, strict=True)
    ]
    desk.keep_json("summary.json", summary)
    return Read(len(batches))


def _preview(path: Path, options: dict[str, Any]) -> dict[str, Any] | None:
    """The top of the first table, as it is split into cells, to answer the reader's questions by."""
    with suppress(InputError):
        given = ReadOptions.of(options)
        for found in find_tables([path], given):
            for table in found.open(given):
                columns = [cells[:SHOWN_ROWS] for cells in table.head[:SHOWN_COLUMNS]]
                return {
                    "source": table.source,
                    "header": table.header,
                    "names": table.names,
                    "cells": columns,
                }
    return None


def _attached(path: Path, holds: Holds, batches: Batches) -> Attached:
    if holds == Holds.LABELS:
        return _labels(path, batches)
    if holds == Holds.SPECS:
        specs = read_specs(path)
        return Attached(f"{counted(len(specs), 'spec')}: {some(list(specs))}.", specs=specs)
    found = read_attributes(path, batches, text_allowed=holds == Holds.CONDITIONS)
    return Attached(" ".join([f"{some(found.names)}.", *found.notes]), names=found.names)


def _labels(path: Path, batches: Batches) -> Attached:
    """Only those that the file lists: what becomes of the others is chosen when fitting."""
    reviews, assigned = Reviews(path), assign_labels(batches, path)
    names = reviews.of(batches)
    labels = {batch: assigned.labels.get(batch) for batch in names}
    late = [batch for batch, label in labels.items() if not label and names[batch] != UNKNOWN]
    notes = [f"Labels for {len(names) - len(late):,} of {counted(len(batches), 'batch')}.", *reviews.notes()]
    notes += [f"The onset is after the last sample of {some(late)}, now labelled unknown."] * bool(late)
    return Attached(
        " ".join(notes),
        labels={batch: _from_start(own or Label(UNKNOWN), batches[batch]) for batch, own in labels.items()},
    )


def _from_start(label: Label, batch: Batch) -> Label:
    return label if label.onset is None else label._replace(onset=label.onset - batch.time.item(0))
