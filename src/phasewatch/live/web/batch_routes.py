"""Batches: their start and end, verdicts, labels and export."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response
from fastapi.responses import StreamingResponse
from pydantic import ConfigDict, Field

from phasewatch.data.labels import UNKNOWN
from phasewatch.errors import InputError
from phasewatch.live.app import exports, overview
from phasewatch.live.app.batch_view import batch_view
from phasewatch.live.domain.alarms import Kind
from phasewatch.live.domain.attributes import Sheet
from phasewatch.live.domain.callers import Role
from phasewatch.live.sources.messages import CheckedTime, Elapsed
from phasewatch.live.store import history
from phasewatch.live.store.batch_search import BatchSearch, find_batches
from phasewatch.live.web.access import Reason, TheCaller, needs
from phasewatch.live.web.answers import Body, Count, Json, Limit, TheIntake, TheJobs, TheKeeper, ThePlant

BATCH = "/api/units/{unit}/batches/{batch:path}"  # a batch's name may hold a slash

router = APIRouter()


class Start(Body):
    elapsed: Elapsed | None = None


class SeenCause(Body):
    label: str | None
    onset: float | str | None = None


class Cause(Body):
    model_config = ConfigDict(str_strip_whitespace=True)

    label: str | None = Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")
    onset: CheckedTime | None = None
    reason: Reason = None
    replaces: SeenCause | None = None


@router.get(f"{BATCH}/verdicts")
@needs(Role.VIEWER)
async def verdicts(plant: ThePlant, keeper: TheKeeper, batch: str, skip: Count = 0) -> Response:
    return Json(await plant.database.read(history.verdicts, keeper.name, batch, skip))


@router.post(f"{BATCH}/start")
@needs(Role.OPERATOR, Role.GATEWAY)
async def start(intake: TheIntake, batch: str, caller: TheCaller, given: Start | None = None) -> Response:
    return Json(await intake.start_by_call(caller, batch, given.elapsed if given else None))


@router.post(f"{BATCH}/end")
@needs(Role.OPERATOR, Role.GATEWAY)
async def end(keeper: TheKeeper, batch: str, caller: TheCaller) -> Response:
    record = await keeper.change(keeper.by_hand, caller, "batch ended", keeper.end, batch)
    await keeper.following.before_a_batch()
    return Json(record)


@router.put(f"{BATCH}/label")
@needs(Role.ENGINEER)
async def label(keeper: TheKeeper, batch: str, cause: Cause, caller: TheCaller) -> Response:
    if cause.label and cause.label.lower() == UNKNOWN:
        raise InputError(f"{UNKNOWN!r} is not a cause; leave the batch without a label")
    given = (cause.label, cause.onset, caller, cause.reason)
    if seen := cause.replaces:
        record = await keeper.change(keeper.relabel, batch, (seen.label, seen.onset), *given)
    else:
        record = await keeper.change(keeper.label, batch, *given)
    await keeper.following.for_a_while()
    return Json({**vars(record), "counts": keeper.unit.ledger.reaches(record)})


@router.get(f"{BATCH}/summary")
@needs(Role.VIEWER)
async def summary(plant: ThePlant, keeper: TheKeeper, batch: str) -> Response:
    running = keeper.unit.running.get(batch)
    record = running.record if running else await plant.database.read(history.known_batch, keeper.name, batch)
    now = overview.of_running(plant, keeper.name, batch)
    alarm = keeper.unit.alarms.listed.get((Kind.PROCESS, batch))
    alarms = overview.alarms_of(keeper, batch, bool(running))
    model = plant.units[keeper.name].edition.model if keeper.name in plant.units else None
    faults = model.faults if model else ()
    sheets = {sheet: sheet.fields(model) for sheet in Sheet} if model else {}
    lab_tags = sorted(running.edition.lab_tags) if running and running.edition else []
    return Json(
        {
            **vars(record),
            "sheets": sheets,
            "lab_tags": lab_tags,
            "now": now,
            "alarm": alarm,
            "alarms": alarms,
            "faults": faults,
        }
    )


@router.get(f"{BATCH}/charts")
@needs(Role.VIEWER)
async def charts(
    jobs: TheJobs, keeper: TheKeeper, batch: str, tag: str | None = None, zone: str = "UTC"
) -> Response:
    return Json(await jobs.run(batch_view, keeper.name, batch, tag or None, zone))


@router.get("/api/batches")
@needs(Role.VIEWER)
async def batches(
    plant: ThePlant,
    wanted: Annotated[BatchSearch, Depends()],
    before: Count = history.LAST_ID,
    limit: Limit = 100,
) -> Response:
    records = await plant.database.read(find_batches, wanted, before, limit)
    return Json(
        [{**vars(each), "now": overview.of_running(plant, each.unit, each.batch)} for each in records]
    )


@router.get("/api/units/{unit}/export/batches.csv")
@needs(Role.VIEWER)
async def export_batches(jobs: TheJobs, keeper: TheKeeper) -> Response:
    return StreamingResponse(await exports.batches_csv(jobs, keeper.name), media_type="text/csv")


@router.get("/api/units/{unit}/export/labels.csv")
@needs(Role.VIEWER)
async def export_labels(jobs: TheJobs, keeper: TheKeeper) -> Response:
    return Response(await jobs.run(exports.labels_csv, keeper.name), media_type="text/csv")
