"""Batches: their start and end, verdicts, labels and export."""

import time
from functools import partial

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from phasewatch.data.labels import UNKNOWN
from phasewatch.errors import InputError
from phasewatch.live.plant import overview
from phasewatch.live.plant.alarms import Kind
from phasewatch.live.refusals import NotFound
from phasewatch.live.sources.messages import GivenTime
from phasewatch.live.store import exports, history
from phasewatch.live.web.answers import Count, Json, Limit, Operator, ThePlant, TheUnit
from phasewatch.live.web.batch_view import batch_view

BATCH = "/api/units/{unit}/batches/{batch:path}"  # a batch's name may hold a slash

router = APIRouter()


class Cause(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    label: str | None = Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")
    onset: GivenTime | None = None


@router.get(f"{BATCH}/verdicts")
async def verdicts(plant: ThePlant, unit: TheUnit, batch: str, skip: Count = 0) -> Response:
    return Json(await plant.database.read(history.verdicts, unit.name, batch, skip))


@router.post(f"{BATCH}/start")
async def start(unit: TheUnit, batch: str) -> Response:
    await unit.write(partial(unit.start, batch))
    return Json(dict(history.known_batch(unit.sql, unit.name, batch)))


@router.post(f"{BATCH}/end")
async def end(unit: TheUnit, batch: str) -> Response:
    await unit.write(partial(unit.end, batch, "call"))
    return Json(dict(history.known_batch(unit.sql, unit.name, batch)))


@router.put(f"{BATCH}/label")
async def label(unit: TheUnit, batch: str, cause: Cause, operator: Operator) -> Response:
    if cause.label and cause.label.lower() == UNKNOWN:
        raise InputError(f"{UNKNOWN!r} is not a cause; leave the batch without a label")
    await unit.write(partial(unit.label, batch, cause.label, cause.onset, operator))
    return Json(dict(history.known_batch(unit.sql, unit.name, batch)))


@router.get(f"{BATCH}/summary")
async def summary(unit: TheUnit, batch: str) -> Response:
    record, running = history.known_batch(unit.sql, unit.name, batch), unit.running.get(batch)
    now = overview.entry(unit, running, time.time()) if running else None
    alarm = unit.alarms.listed.get((Kind.PROCESS, batch))
    return Json({**record, "now": now, "alarm": alarm, "faults": unit.edition.model.faults})


@router.get(f"{BATCH}/charts")
async def charts(plant: ThePlant, unit: TheUnit, batch: str, tag: str | None = None) -> Response:
    return Json(await plant.database.read(batch_view, unit.name, batch, tag))


@router.get("/api/batches")
async def batches(
    plant: ThePlant, unit: str | None = None, before: Count = history.LAST_ID, limit: Limit = 100
) -> Response:
    return Json(await plant.database.read(history.batches, unit, before, limit))


@router.get("/api/units/{unit}/export/batches.csv")
async def export_batches(plant: ThePlant, unit: TheUnit) -> Response:
    if not (records := await plant.database.read(history.labelled, unit.name)):
        raise NotFound(f"unit {unit.name} has no labelled batch")
    return StreamingResponse(
        exports.batches_csv(plant.database, records, unit.edition.model.schema), media_type="text/csv"
    )


@router.get("/api/units/{unit}/export/labels.csv")
async def export_labels(plant: ThePlant, unit: TheUnit) -> Response:
    text = await plant.database.read(exports.labels_csv, unit.name, unit.edition.model.schema)
    return Response(text, media_type="text/csv")
