"""Stored batches and models as the library's own objects, for jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic_core import from_json
from sqlalchemy import Connection

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batch, Batches
from phasewatch.data.writing import time_column
from phasewatch.forecast.answers import Forecast
from phasewatch.live.app.models import open_edition
from phasewatch.live.domain.batch import BatchRecord, start_of, start_run
from phasewatch.live.domain.editions import Edition, step_column
from phasewatch.live.domain.samples import Judged, Key, Record
from phasewatch.live.store import baselines, history, ledger
from phasewatch.model.schema import Schema
from phasewatch.model.summary import SUMMARY_TIMES, SUMMARY_TYPES, summarise
from phasewatch.model.verdicts import Trace

BLOCK = 5000  # samples read at once
KEPT_MODELS = 4
LONGEST_BATCH = 2**31 - 1
_VERDICT_TYPES = {
    name: Judged.__annotations__[name] for name in Judged._fields[Judged._fields.index("time") + 1 :]
}

_editions: dict[str, Edition] = {}


def edition(sql: Connection, digest: str) -> Edition:
    found = _editions.pop(digest, None) or open_edition(
        f"the stored model {digest[:12]}", history.model_content(sql, digest)
    )
    _editions[digest] = found
    for old in list(_editions)[:-KEPT_MODELS]:  # tables of results ask from several threads
        _editions.pop(old, None)
    return found


class Replay:
    """A batch judged again, from the model and the baseline that it began with."""

    trace: Trace  # these two are there once `update` has found a sample
    batches: Batches

    def __init__(self, sql: Connection, record: BatchRecord) -> None:
        own = edition(sql, record.model)
        self.record, self.model, self.readings = record, own.model, Readings(record, own.model.schema)
        self.run = start_run(own.model, record, own.baseline(baselines.content_of(sql, record.baseline)))

    @classmethod
    def of(cls, sql: Connection, record: BatchRecord) -> Self:
        (replay := cls(sql, record)).update(sql)
        return replay

    def fits(self, record: BatchRecord) -> bool:
        """Whether a replay that began now would begin as this one did."""
        return start_of(self.model, record) == start_of(self.model, self.record)

    def update(self, sql: Connection) -> bool:
        """Judge the samples that are new, if there are any."""
        if not self.readings.update(sql):
            return False
        self.batches, done = self.readings.as_batches(), self.run.samples
        new = self.run.step(
            self.model.schema.samples(self.batches)[self.record.batch].rows(slice(done, None))
        )
        self.trace = _joined([self.trace, new]) if done else new
        return True

    @property
    def summary(self) -> Record:
        return summarise(self.trace, self.batches.items[0].time, self.model.judge)

    @property
    def forecasts(self) -> pl.DataFrame:
        return forecast_table(self.record, self.batches.items[0].time, self.trace)


def _joined(traces: list[Trace]) -> Trace:
    """Consecutive ones of one run. Whatever is no array belongs to the whole batch."""

    def joined(parts: list[Any]) -> Any:
        return parts[0] and type(parts[0])._make(
            np.concatenate(each) if isinstance(each[0], np.ndarray) and name != "conditions" else each[-1]
            for name, *each in zip(parts[0]._fields, *parts, strict=True)
        )

    return replace(
        traces[0],
        alarm=np.concatenate([each.alarm for each in traces]),
        status=[*each.status for each in traces],
        **{
            name: joined([getattr(each, name) for each in traces])
            for name in ("samples", "detection", "diagnosis", "forecasts")
        },
    )


def forecast_table(record: BatchRecord, positions: Floats, trace: Trace) -> pl.DataFrame:
    """With the columns that `monitor` gives it."""
    assert trace.forecasts
    numbers, targets = trace.forecasts.table(), trace.names.targets
    columns = {
        "batch": pl.repeat(record.batch, len(positions) * len(targets), eager=True),
        "time": time_column(np.repeat(positions, len(targets)), bool(record.stamped), "UTC"),
        "target": pl.Series(targets, dtype=pl.String).gather(
            np.tile(np.arange(len(targets)), len(positions))
        ),
    }
    numbers = numbers.reshape(-1, numbers.shape[-1]).T
    return pl.DataFrame(columns | dict(zip(Forecast._fields, numbers, strict=True)), nan_to_null=True)


def verdicts(sql: Connection, record: BatchRecord, after: Key | None) -> tuple[pl.DataFrame, Key | None]:
    """Those after a sample, with the columns that `monitor` gives them; and the last sample so far."""
    samples = history.samples_after(sql, record.id, after, LONGEST_BATCH)
    time = time_column(np.array([each.position for each in samples]), bool(record.stamped), "UTC")
    rows = [each[-len(_VERDICT_TYPES) :] for each in samples]
    table = pl.DataFrame(rows, _VERDICT_TYPES, orient="row").insert_column(0, time)
    table.insert_column(0, pl.repeat(record.batch, len(table), eager=True).alias("batch"))
    return table, samples[-1][:2] if samples else after


def summary(sql: Connection, record: BatchRecord) -> pl.DataFrame:
    """The batch's row, as `monitor` gives it."""
    row = Replay.of(sql, record).summary
    if entry := ledger.entry(sql, record.unit, record.place or 0):
        row |= {"drift": entry.drift, "drift_tag": entry.drift_tag, "sudden_change": bool(entry.change)}
    table = pl.DataFrame([row], schema=SUMMARY_TYPES)
    return table.with_columns(_times(table[name], record) for name in SUMMARY_TIMES)


def _times(positions: pl.Series, record: BatchRecord) -> pl.Expr:
    times = time_column(positions.fill_null(0).to_numpy(), bool(record.stamped), "UTC")
    return pl.when(positions.is_not_null()).then(times).alias(positions.name)


def _numbers(readings: Sequence[str], tags: int) -> Floats:
    """The tags' cells come first, and polars reads them as CSV many times faster than as JSON."""
    lines = "\n".join([each[1:-1] for each in readings]).encode()
    schema = dict.fromkeys(map(str, range(tags)), pl.Float64)
    options: dict[str, Any] = {
        "null_values": "null",
        "quote_char": None,
        "extra_columns": "ignore",
        "truncate_ragged_lines": True,
    }
    return pl.read_csv(lines, has_header=False, schema=schema, **options).to_numpy(order="c", writable=True)


@lru_cache(1000)
def _step(names: str) -> str | None:
    """From the rest of a sample's readings."""
    return from_json(f"[{names}")[0]


@dataclass
class Readings:
    """A batch's samples as arrays."""

    record: BatchRecord
    schema: Schema  # of the batch's own model
    first: Judged | None = None
    last: Key | None = None
    _times: list[Floats] = field(default_factory=list)
    _blocks: list[Floats] = field(default_factory=list)
    _steps: list[str | None] = field(default_factory=list)

    def update(self, sql: Connection) -> bool:
        """Read those that are new, if there are any."""
        tags, before = len(self.schema.tags), self.last
        while block := history.readings_after(sql, self.record.id, self.last, BLOCK):
            positions, _, texts = zip(*block, strict=True)
            self._blocks.append(_numbers(texts, tags))
            self._times.append(np.array(positions))
            if step_column(self.schema):
                self._steps += (_step(each.split(",", tags)[tags]) for each in texts)
            self.first = self.first or history.samples_after(sql, self.record.id, None, 1)[0]
            self.last = block[-1][0], block[-1][1]
        return self.last != before

    def as_batches(self) -> Batches:
        """As if it had been read from a file. It must have a sample."""
        assert self.first
        schema, stamped = self.schema, bool(self.record.stamped)
        self._times, self._blocks = [np.concatenate(self._times)], [np.concatenate(self._blocks)]
        batch = Batch(
            id=self.record.batch,
            time=self._times[0],
            values=self._blocks[0],
            steps=tuple(self._steps) if step_column(schema) else None,
            campaign=from_json(self.first.readings)[-1] if schema.campaign_column else None,
        )
        return Batches(
            tags=schema.tags,
            items=(batch,),
            units={tag: unit for tag, unit in zip(schema.tags, schema.units, strict=True) if unit},
            time_unit="s" if stamped else None if schema.timestamps else schema.time_unit,
            timestamps=stamped,
            time_zone="UTC" if stamped else None,
            step_column=step_column(schema),
            campaign_column=schema.campaign_column,
        )
