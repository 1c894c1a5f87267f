"""What the routes share."""

from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from phasewatch.live.plant.plant import Plant
from phasewatch.live.plant.unit import Unit
from phasewatch.live.refusals import Refusal
from phasewatch.live.store.history import LAST_ID
from phasewatch.live.validation import in_words


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return to_json(content, inf_nan_mode="null")


def status_of(error: Exception) -> int:
    return error.status if isinstance(error, Refusal) else 422


def refusal(error: Exception) -> Json:
    if isinstance(error, HTTPException):
        return Json({"detail": error.detail}, error.status_code)
    detail = in_words(error.errors()) if isinstance(error, RequestValidationError) else str(error)
    return Json({"detail": detail}, status_of(error))


async def _plant(request: Request) -> Plant:
    return request.app.state.plant


async def _unit(request: Request, unit: str) -> Unit:
    return request.app.state.plant.unit(unit)


async def _operator(request: Request) -> str:
    return request.scope["operator"]


ThePlant = Annotated[Plant, Depends(_plant)]
TheUnit = Annotated[Unit, Depends(_unit)]
Operator = Annotated[str, Depends(_operator)]
Count = Annotated[int, Query(ge=0, le=LAST_ID)]
Limit = Annotated[int, Query(ge=1, le=1000)]
