"""A unit's labelled batches, as the two files that `learn` takes.

A table holds one kind of time. If some batches have numbers and others timestamps, each counts from 0.
"""

from collections.abc import AsyncIterator
from dataclasses import replace
from sqlite3 import Connection, Row

import numpy as np
import polars as pl

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batches
from phasewatch.data.writing import csv_text, tidy
from phasewatch.live.store import history
from phasewatch.live.store.database import Database
from phasewatch.model.clock import as_number
from phasewatch.model.schema import Schema


def labels_csv(sql: Connection, unit: str, schema: Schema) -> str:
    records, rows = history.labelled(sql, unit), []
    mixed = _are_mixed(records)
    for record in records:
        if (onset := record["onset"]) is not None and mixed:
            batches = history.as_batches(sql, record, schema)
            onset = np.interp(as_number(onset)[0], batches.items[0].time, _elapsed(batches, schema))
        rows.append((record["batch"], record["label"], None if onset is None else str(onset)))
    return csv_text(pl.DataFrame(rows, dict.fromkeys(("batch", "label", "onset"), pl.String), orient="row"))


async def batches_csv(database: Database, records: list[Row], schema: Schema) -> AsyncIterator[str]:
    """One batch at a time, so that years of them need no more memory than one."""
    mixed = _are_mixed(records)

    def one(sql: Connection, record: Row) -> str:
        batches = history.as_batches(sql, record, schema)
        if mixed:
            items = (replace(batches.items[0], time=_elapsed(batches, schema)),)
            batches = replace(batches, items=items, time_unit=schema.time_unit, timestamps=False)
        return csv_text(tidy(batches), header=record is records[0])

    for record in records:
        yield await database.read(one, record)


def _are_mixed(records: list[Row]) -> bool:
    return len({as_number(record["time"])[1] for record in records}) > 1


def _elapsed(batches: Batches, schema: Schema) -> Floats:
    return schema.clock(batches.time_unit, batches.timestamps).elapsed(batches.items[0].time)
