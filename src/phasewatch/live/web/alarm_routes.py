"""The alarm list, what operators do with it, and its journal."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Path, Response
from pydantic import Field

from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.alarms import Alarm
from phasewatch.live.domain.callers import Caller, Role
from phasewatch.live.domain.unit import Unit
from phasewatch.live.store import history
from phasewatch.live.web.access import TheCaller, needs
from phasewatch.live.web.answers import Body, Count, Json, Limit, ThePlant

LONGEST_SHELVING = 24 * 60  # minutes

AlarmId = Annotated[int, Path(ge=0, le=history.LAST_ID)]
router = APIRouter(prefix="/api")


class Remark(Body):
    comment: str | None = Field(None, max_length=1000)


class Shelving(Remark):
    minutes: float = Field(gt=0, le=LONGEST_SHELVING)


NO_REMARK = Remark(comment=None)


@router.get("/alarms")
@needs(Role.VIEWER)
async def alarms(plant: ThePlant, limit: Limit = 1000) -> Response:
    return Json(plant.alarms()[:limit])


@router.post("/alarms/{alarm_id}/acknowledge")
@needs(Role.OPERATOR)
async def acknowledge(
    plant: ThePlant, alarm_id: AlarmId, caller: TheCaller, body: Remark = NO_REMARK
) -> Response:
    return await _act(
        plant,
        alarm_id,
        caller,
        lambda unit, alarm, now: unit.acknowledge(alarm, now, caller.name, body.comment),
    )


@router.post("/alarms/{alarm_id}/shelve")
@needs(Role.OPERATOR)
async def shelve(plant: ThePlant, alarm_id: AlarmId, caller: TheCaller, body: Shelving) -> Response:
    return await _act(
        plant,
        alarm_id,
        caller,
        lambda unit, alarm, now: unit.alarms.shelve(alarm, now, 60 * body.minutes, caller.name, body.comment),
    )


@router.post("/alarms/{alarm_id}/unshelve")
@needs(Role.OPERATOR)
async def unshelve(
    plant: ThePlant, alarm_id: AlarmId, caller: TheCaller, body: Remark = NO_REMARK
) -> Response:
    return await _act(
        plant,
        alarm_id,
        caller,
        lambda unit, alarm, now: unit.alarms.unshelve(alarm, now, caller.name, body.comment),
    )


@router.get("/journal")
@needs(Role.VIEWER)
async def journal(plant: ThePlant, before: Count = history.LAST_ID, limit: Limit = 100) -> Response:
    return Json(await plant.database.read(history.journal_before, before, limit))


async def _act(
    plant: Plant, alarm_id: int, by: Caller, action: Callable[[Unit, Alarm, float], Alarm]
) -> Response:
    keeper = await plant.keeper_of_alarm(alarm_id)
    return Json(await keeper.change(keeper.on_alarm, alarm_id, action, by))
