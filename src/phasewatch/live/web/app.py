"""The routes as one application, and errors as answers."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect

from phasewatch.errors import InputError
from phasewatch.live.notices import Outlet
from phasewatch.live.plant.plant import Plant
from phasewatch.live.refusals import Refusal
from phasewatch.live.validation import in_words
from phasewatch.live.web import alarm_routes, batch_routes, pages, status_routes
from phasewatch.live.web.answers import Json
from phasewatch.live.web.sessions import Sessions


def build_app(plant: Plant, outlets: list[Outlet], sessions: Sessions) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)  # the schema's pages load from the internet
    app.state.plant, app.state.outlets, app.state.sessions = plant, outlets, sessions
    app.add_route(f"{batch_routes.BATCH}/samples", batch_routes.add_samples, ["POST"])
    for routes in (batch_routes, alarm_routes, status_routes, pages):
        app.include_router(routes.router)
    for kind in (InputError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    detail = in_words(error.errors()) if isinstance(error, RequestValidationError) else str(error)
    return Json({"detail": detail}, error.status if isinstance(error, Refusal) else 422)
