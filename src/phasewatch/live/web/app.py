"""The routes as one application."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from phasewatch.errors import InputError
from phasewatch.live.notices import Outlet
from phasewatch.live.plant.plant import Plant
from phasewatch.live.web import alarm_routes, batch_routes, pages, status_routes
from phasewatch.live.web.answers import refusal
from phasewatch.live.web.guard import Guard
from phasewatch.live.web.intake import Intake
from phasewatch.live.web.sessions import Sessions


def build_app(plant: Plant, outlets: list[Outlet], sessions: Sessions) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)  # the schema's pages load from the internet
    app.state.plant, app.state.outlets, app.state.sessions = plant, outlets, sessions
    for routes in (batch_routes, alarm_routes, status_routes, pages):
        app.include_router(routes.router)
    for kind in (InputError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, lambda _, error: refusal(error))
    return Guard(Intake(plant, app), sessions)
