"""A batch's conditions and lab results, and the forecasts that are made of them."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import Field

from phasewatch.live.app import batch_view, exports
from phasewatch.live.app.intake import Intake
from phasewatch.live.app.keeper import Keeper
from phasewatch.live.domain.attributes import Sheet
from phasewatch.live.domain.callers import Caller, Role
from phasewatch.live.domain.samples import Sample
from phasewatch.live.sources.messages import CheckedTime
from phasewatch.live.web.access import Reason, TheCaller, needs
from phasewatch.live.web.answers import Body, Count, Json, TheJobs, TheKeeper
from phasewatch.live.web.batch_routes import BATCH
from phasewatch.model.tables import MOST_CONDITIONS

router = APIRouter()


class Given(Body):
    values: dict[str, Any] = Field(max_length=MOST_CONDITIONS)
    reason: Reason = None


class Drawn(Given):
    time: CheckedTime


@router.put(f"{BATCH}/conditions")
@needs(Role.OPERATOR, Role.GATEWAY)
async def conditions(keeper: TheKeeper, batch: str, given: Given, caller: TheCaller) -> Response:
    return await _fill_in(keeper, batch, Sheet.CONDITIONS, given, caller)


@router.put(f"{BATCH}/quality")
@needs(Role.OPERATOR, Role.GATEWAY)
async def quality(keeper: TheKeeper, batch: str, given: Given, caller: TheCaller) -> Response:
    return await _fill_in(keeper, batch, Sheet.QUALITY, given, caller)


@router.post(f"{BATCH}/lab-samples")
@needs(Role.OPERATOR, Role.GATEWAY)
async def lab_sample(keeper: TheKeeper, batch: str, drawn: Drawn, caller: TheCaller) -> Response:
    sample = Sample.at(drawn.time, drawn.values)
    return Json(await keeper.change(keeper.add_lab_sample, batch, sample, caller, drawn.reason))


@router.get(f"{BATCH}/outlook")
@needs(Role.VIEWER)
async def outlook(jobs: TheJobs, keeper: TheKeeper, batch: str, tag: str | None = None) -> Response:
    return Json(await jobs.run(batch_view.outlook_view, keeper.name, batch, tag or None))


@router.get(f"{BATCH}/forecasts")
@needs(Role.VIEWER)
async def forecasts(jobs: TheJobs, keeper: TheKeeper, batch: str, skip: Count = 0) -> Response:
    return Json(await jobs.run(batch_view.forecast_rows, keeper.name, batch, skip))


@router.get("/api/units/{unit}/export/conditions.csv")
@needs(Role.VIEWER)
async def export_conditions(jobs: TheJobs, keeper: TheKeeper) -> Response:
    return Response(await jobs.run(exports.sheet_csv, keeper.name, Sheet.CONDITIONS), media_type="text/csv")


@router.get("/api/units/{unit}/export/quality.csv")
@needs(Role.VIEWER)
async def export_quality(jobs: TheJobs, keeper: TheKeeper) -> Response:
    return Response(await jobs.run(exports.sheet_csv, keeper.name, Sheet.QUALITY), media_type="text/csv")


async def _fill_in(keeper: Keeper, batch: str, sheet: Sheet, given: Given, caller: Caller) -> Response:
    """The answer waits a little, so that the forecasts and the baseline already know of it."""
    told = await keeper.change(keeper.fill_in, batch, sheet, given.values, caller, given.reason)
    if batch not in keeper.unit.running:
        await keeper.following.for_a_while()
    elif isinstance(keeper, Intake):
        await keeper.resume(batch)
    return Json(told)
