"""What the routes share."""

from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from phasewatch.live.app.commits import STANDBY
from phasewatch.live.app.intake import Intake
from phasewatch.live.app.jobs import Jobs
from phasewatch.live.app.keeper import Keeper
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.refusals import Conflict, Forbidden, NotFound, TooMany, Unavailable
from phasewatch.live.store.history import LAST_ID
from phasewatch.validation import in_words

STATUSES = {Forbidden: 403, NotFound: 404, Conflict: 409, TooMany: 429, Unavailable: 503}  # the rest is 422


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return content if isinstance(content, bytes) else to_json(content, inf_nan_mode="null")


def status_of(error: Exception) -> int:
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 422)


def refusal(error: Exception) -> Json:
    if isinstance(error, HTTPException):
        return Json({"detail": error.detail}, error.status_code)
    detail = in_words(error.errors()) if isinstance(error, RequestValidationError) else str(error)
    return Json({"detail": detail}, status_of(error))


def active(plant: Plant) -> Plant:
    if not plant.committer.active:
        raise Unavailable(STANDBY)
    return plant


async def _any_plant(request: Request) -> Plant:
    return request.app.state.plant


async def _plant(request: Request) -> Plant:
    return active(request.app.state.plant)


async def _intake(request: Request, unit: str) -> Intake:
    return active(request.app.state.plant).unit(unit)


async def _keeper(request: Request, unit: str) -> Keeper:
    return active(request.app.state.plant).keeper(unit)


async def _jobs(request: Request) -> Jobs:
    return request.app.state.jobs


AnyPlant = Annotated[Plant, Depends(_any_plant)]  # on a standby too
ThePlant = Annotated[Plant, Depends(_plant)]
TheIntake = Annotated[Intake, Depends(_intake)]
TheKeeper = Annotated[Keeper, Depends(_keeper)]
TheJobs = Annotated[Jobs, Depends(_jobs)]
Count = Annotated[int, Query(ge=0, le=LAST_ID)]
Limit = Annotated[int, Query(ge=1, le=1000)]
