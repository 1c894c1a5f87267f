"""A unit's labelled batches, as the two files that `learn` takes."""

from collections.abc import AsyncIterator
from sqlite3 import Connection, Row

import polars as pl

from phasewatch.data.writing import csv_text, tidy
from phasewatch.live.store import history
from phasewatch.live.store.database import Database
from phasewatch.model.schema import Schema


def labels_csv(sql: Connection, unit: str) -> str:
    rows = [
        (record["batch"], record["label"], None if record["onset"] is None else str(record["onset"]))
        for record in history.labelled(sql, unit)
    ]
    return csv_text(pl.DataFrame(rows, dict.fromkeys(("batch", "label", "onset"), pl.String), orient="row"))


async def batches_csv(database: Database, unit: str, schema: Schema) -> AsyncIterator[str]:
    """One batch at a time, so that years of them need no more memory than one."""

    def one(sql: Connection, record: Row, header: bool) -> str:
        return csv_text(tidy(history.as_batches(sql, record, schema)), header=header)

    for index, record in enumerate(await database.read(history.labelled, unit)):
        yield await database.read(one, record, index == 0)
