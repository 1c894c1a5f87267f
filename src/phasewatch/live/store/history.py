"""Reading the past back: batches, samples, verdicts, the journal."""

import json
from collections.abc import Iterator
from sqlite3 import Connection, Row
from typing import Any

import numpy as np

from phasewatch.data.batches import Batch, Batches
from phasewatch.data.cells import as_reading
from phasewatch.live.refusals import NotFound
from phasewatch.model.clock import as_number
from phasewatch.model.schema import Schema
from phasewatch.model.verdicts import COLUMNS

Record = dict[str, Any]

VERDICT = ", ".join(COLUMNS[1:])
LAST_ID = 2**63 - 1


def find_batch(sql: Connection, unit: str, batch: str) -> Row | None:
    return sql.execute("SELECT * FROM batches WHERE unit = ? AND batch = ?", (unit, batch)).fetchone()


def known_batch(sql: Connection, unit: str, batch: str) -> Row:
    if not (record := find_batch(sql, unit, batch)):
        raise NotFound(f"unit {unit} has no batch {batch!r}")
    return record


def as_verdict(batch: str, sample: Row) -> Record:
    return {
        "batch": batch,
        **{column: sample[column] for column in COLUMNS[1:]},
        "alarm": bool(sample["alarm"]),
    }


def verdicts(sql: Connection, unit: str, batch: str, skip: int = 0) -> list[Record]:
    query = f"SELECT {VERDICT} FROM samples WHERE batch_id = ? ORDER BY position LIMIT -1 OFFSET ?"
    return [as_verdict(batch, row) for row in sql.execute(query, (known_batch(sql, unit, batch)["id"], skip))]


def samples(sql: Connection, record: Row) -> Iterator[tuple[Any, Record]]:
    """A batch's samples in order, each as its time and its values by name."""
    (names,) = sql.execute("SELECT columns FROM models WHERE digest = ?", (record["model"],)).fetchone()
    columns = json.loads(names)
    query = "SELECT time, readings FROM samples WHERE batch_id = ? ORDER BY position"
    for time, readings in sql.execute(query, (record["id"],)):
        yield time, dict(zip(columns, json.loads(readings), strict=True))


def as_batches(sql: Connection, record: Row, schema: Schema) -> Batches:
    """A stored batch with at least one sample, as if it had been read from a file for this schema."""
    times, rows = zip(*samples(sql, record), strict=True)
    stamped = as_number(times[0])[1]
    batch = Batch(
        id=record["batch"],
        time=np.array([as_number(time)[0] for time in times]),
        values=np.array([[as_reading(row.get(tag)) for tag in schema.tags] for row in rows]),
        steps=tuple(row.get(schema.step_column) for row in rows) if schema.step_column else None,
        campaign=rows[0].get(schema.campaign_column),
    )
    return Batches(
        tags=schema.tags,
        items=(batch,),
        units={tag: unit for tag, unit in zip(schema.tags, schema.units, strict=True) if unit},
        time_unit="s" if stamped else None if schema.timestamps else schema.time_unit,
        timestamps=stamped,
        time_zone="UTC" if stamped else None,
        step_column=schema.step_column,
        campaign_column=schema.campaign_column,
    )


def batches(sql: Connection, unit: str | None, before: int, limit: int) -> list[Record]:
    """The newest first."""
    query = "SELECT * FROM batches WHERE id < ? AND unit = coalesce(?, unit) ORDER BY id DESC LIMIT ?"
    return [dict(row) for row in sql.execute(query, (before, unit, limit))]


def labelled(sql: Connection, unit: str) -> list[Row]:
    """Each with the `time` of one of its samples."""
    query = """SELECT *, (SELECT time FROM samples WHERE batch_id = batches.id) AS time FROM batches
        WHERE unit = ? AND label IS NOT NULL AND samples > 0 ORDER BY id"""
    return sql.execute(query, (unit,)).fetchall()


_JOURNAL = "SELECT journal.*, unit, batch, kind FROM journal JOIN alarms ON alarms.id = journal.alarm"


def journal(sql: Connection, before: int, limit: int) -> list[Record]:
    """The newest first."""
    query = f"{_JOURNAL} WHERE journal.id < ? ORDER BY journal.id DESC LIMIT ?"
    return [dict(row) for row in sql.execute(query, (before, limit))]


def journal_after(sql: Connection, after: int, limit: int) -> list[Record]:
    query = f"{_JOURNAL} WHERE journal.id > ? ORDER BY journal.id LIMIT ?"
    return [dict(row) for row in sql.execute(query, (after, limit))]


def journal_end(sql: Connection) -> int:
    return sql.execute("SELECT coalesce(max(id), 0) FROM journal").fetchone()[0]


def rejects(sql: Connection) -> list[Record]:
    return [dict(row) for row in sql.execute("SELECT at, unit, reason FROM rejects ORDER BY id DESC")]
