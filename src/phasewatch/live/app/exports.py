"""A unit's labelled batches, as the files that `learn` takes. The functions of a connection are jobs.

The table has every tag that any of the batches' models took, and one kind of time: if some batches have
numbers and others timestamps, each counts from 0.
"""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sqlalchemy import Connection

from phasewatch.arrays import Floats
from phasewatch.data.batches import Batches
from phasewatch.data.cells import as_name
from phasewatch.data.writing import csv_text, tidy
from phasewatch.live.app import stored
from phasewatch.live.app.jobs import Jobs
from phasewatch.live.domain.attributes import Sheet
from phasewatch.live.domain.batch import BatchRecord
from phasewatch.live.domain.editions import step_column
from phasewatch.live.domain.refusals import NotFound
from phasewatch.live.store import history
from phasewatch.model.clock import as_number
from phasewatch.model.schema import Schema


class Layout(NamedTuple):
    tags: tuple[tuple[str, str], ...]  # each with its unit of measure
    step_column: str | None
    campaign_column: str | None
    mixed: bool


def labels_csv(sql: Connection, unit: str) -> str:
    records, rows = history.labelled(sql, unit), []
    mixed = _are_mixed(records)
    for record in records:
        if (onset := record.onset) is not None and mixed:
            batches, schema = _read(sql, record)
            onset = float(np.interp(as_number(onset)[0], batches.items[0].time, _elapsed(batches, schema)))
        rows.append((record.batch, record.label, None if onset is None else str(onset)))
    return csv_text(pl.DataFrame(rows, dict.fromkeys(("batch", "label", "onset"), pl.String), orient="row"))


def sheet_csv(sql: Connection, unit: str, sheet: Sheet) -> str:
    """The conditions or the lab's results of the same batches, with the units that their models know."""
    if not (records := [each for each in history.labelled(sql, unit) if getattr(each, sheet)]):
        raise NotFound(f"no labelled batch of unit {unit} has its {sheet} recorded")
    schema = stored.edition(sql, records[-1].model).model.schema
    units = schema.quality if sheet == Sheet.QUALITY else schema.conditions.units
    columns: dict[str, list[Any]] = {"batch": [record.batch for record in records]}
    for name in dict.fromkeys(name for record in records for name in getattr(record, sheet)):
        cells = [getattr(record, sheet).get(name) for record in records]
        if any(isinstance(cell, str) for cell in cells):
            cells = list(map(as_name, cells))
        columns[f"{name} ({units[name]})" if units.get(name) else name] = cells
    return csv_text(pl.DataFrame(columns, strict=False))


async def batches_csv(jobs: Jobs, unit: str) -> AsyncIterator[str]:
    """One batch at a time, so that years of them need no more memory than one."""
    records, layout = await jobs.run(_plan, unit)

    async def parts() -> AsyncIterator[str]:
        for record in records:
            yield await jobs.run(_one_batch, record, layout, record is records[0])

    return parts()


def batches_text(sql: Connection, unit: str) -> Iterator[str]:
    """The same, within a job."""
    records, layout = _plan(sql, unit)
    return (_one_batch(sql, record, layout, record is records[0]) for record in records)


def _plan(sql: Connection, unit: str) -> tuple[list[BatchRecord], Layout]:
    if not (records := history.labelled(sql, unit)):
        raise NotFound(f"unit {unit} has no labelled batch")
    tags: dict[str, str] = {}
    step = campaign = None
    for digest in dict.fromkeys(record.model for record in reversed(records)):  # the newest names them
        schema = stored.edition(sql, digest).model.schema
        tags |= {tag: each for tag, each in zip(schema.tags, schema.units, strict=True) if tag not in tags}
        step, campaign = step or step_column(schema), campaign or schema.campaign_column
    return records, Layout(tuple(tags.items()), step, campaign, _are_mixed(records))


def _one_batch(sql: Connection, record: BatchRecord, layout: Layout, header: bool) -> str:
    batches, schema = _read(sql, record)
    (batch,), units = batches.items, dict(layout.tags)
    values = np.full((len(batch), len(units)), np.nan)
    values[:, [list(units).index(tag) for tag in batches.tags]] = batch.values
    if layout.mixed:
        batch = replace(batch, time=_elapsed(batches, schema))
        batches = replace(batches, time_unit=schema.time_unit, timestamps=False)
    widened = replace(
        batches,
        tags=tuple(units),
        items=(replace(batch, values=values),),
        units={tag: unit for tag, unit in units.items() if unit},
        step_column=layout.step_column,
        campaign_column=layout.campaign_column,
    )
    return csv_text(tidy(widened), header=header)


def _read(sql: Connection, record: BatchRecord) -> tuple[Batches, Schema]:
    readings = stored.Readings(record, stored.edition(sql, record.model).model.schema)
    readings.update(sql)
    return readings.as_batches(), readings.schema


def _are_mixed(records: list[BatchRecord]) -> bool:
    return len({record.stamped for record in records}) > 1


def _elapsed(batches: Batches, schema: Schema) -> Floats:
    return schema.clock(batches.time_unit, batches.timestamps).elapsed(batches.items[0].time)
