"""Stored batches and models as the library's own objects, for jobs."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from pydantic_core import from_json
from sqlalchemy import Connection

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batch, Batches
from phasewatch.data.writing import time_column
from phasewatch.live.app.models import open_edition
from phasewatch.live.domain.batch import BatchRecord, start_run
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.samples import Judged, Key
from phasewatch.live.store import history, ledger
from phasewatch.model.run import Run
from phasewatch.model.schema import Schema
from phasewatch.model.summary import SUMMARY_TYPES, summarise

BLOCK = 5000  # samples read at once
KEPT_MODELS = 4
LONGEST_BATCH = 2**31 - 1
_VERDICT_TYPES = {
    name: Judged.__annotations__[name] for name in Judged._fields[Judged._fields.index("time") + 1 :]
}

_editions: dict[str, Edition] = {}


def edition(sql: Connection, digest: str) -> Edition:
    found = _editions.pop(digest, None)
    _editions[digest] = found or open_edition(
        f"the stored model {digest[:12]}", history.model_content(sql, digest)
    )
    while len(_editions) > KEPT_MODELS:
        del _editions[next(iter(_editions))]
    return _editions[digest]


def start(sql: Connection, record: BatchRecord) -> Run:
    """The batch's run as it began."""
    own = edition(sql, record.model)
    return start_run(own.model, record, own.baseline(ledger.content(sql, record.baseline or "")))


def verdicts(sql: Connection, record: BatchRecord, after: Key | None) -> tuple[pl.DataFrame, Key | None]:
    """Those after a sample, with the columns that `monitor` gives them; and the last sample so far."""
    samples = history.samples_after(sql, record.id, after, LONGEST_BATCH)
    time = time_column(np.array([each.position for each in samples]), bool(record.stamped), "UTC")
    rows = [each[-len(_VERDICT_TYPES) :] for each in samples]
    table = pl.DataFrame(rows, _VERDICT_TYPES, orient="row").insert_column(0, time)
    return table.insert_column(0, pl.repeat(record.batch, len(table), eager=True).alias("batch")), samples[
        -1
    ][:2] if samples else after


def summary(sql: Connection, record: BatchRecord) -> pl.DataFrame:
    """The batch's row, as `monitor` gives it."""
    model = edition(sql, record.model).model
    readings = Readings(record, model.schema)
    readings.update(sql)
    batches = readings.as_batches()
    trace = start(sql, record).step(model.schema.samples(batches)[record.batch])
    row = summarise(trace, batches.items[0].time, model.judge)
    if entry := ledger.entry(sql, record.unit, record.place or 0):
        row |= {"drift": entry.drift, "drift_tag": entry.drift_tag, "sudden_change": bool(entry.change)}
    table = pl.DataFrame([row], schema=SUMMARY_TYPES)
    return table.with_columns(_times(table[name], record) for name in ("first_alarm", "last_alarm"))


def _times(positions: pl.Series, record: BatchRecord) -> pl.Expr:
    times = time_column(positions.fill_null(0).to_numpy(), bool(record.stamped), "UTC")
    return pl.when(positions.is_not_null()).then(times).alias(positions.name)


@dataclass
class Readings:
    """A batch's samples as arrays. `update` reads only those that are new."""

    record: BatchRecord
    schema: Schema  # of the batch's own model
    first: Judged | None = None
    last: Judged | None = None
    _time: Floats = field(default_factory=lambda: np.empty(0))
    _blocks: list[Floats] = field(default_factory=list)
    _steps: list[str | None] = field(default_factory=list)

    def update(self, sql: Connection) -> None:
        tags = len(self.schema.tags)
        while block := history.samples_after(
            sql, self.record.id, self.last[:2] if self.last else None, BLOCK
        ):
            rows = [from_json(sample.readings) for sample in block]
            self._blocks.append(np.array([row[:tags] for row in rows], float))
            self._time = np.r_[self._time, [sample.position for sample in block]]
            self._steps += [row[tags] for row in rows] if self.schema.step_column else []
            self.first, self.last = self.first or block[0], block[-1]

    def as_batches(self) -> Batches:
        """As if it had been read from a file. It must have a sample."""
        assert self.first
        schema, stamped = self.schema, bool(self.record.stamped)
        self._blocks = [np.concatenate(self._blocks)]
        batch = Batch(
            id=self.record.batch,
            time=self._time,
            values=self._blocks[0],
            steps=tuple(self._steps) if schema.step_column else None,
            campaign=from_json(self.first.readings)[-1] if schema.campaign_column else None,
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
