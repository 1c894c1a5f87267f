"""The routes as one application."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from phasewatch.errors import InputError
from phasewatch.live.app.jobs import Jobs
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.web import alarm_routes, batch_routes, pages, status_routes
from phasewatch.live.web.answers import refusal
from phasewatch.live.web.guard import Guard
from phasewatch.live.web.sample_routes import SampleRoutes
from phasewatch.live.web.sessions import Sessions


def build_app(plant: Plant, jobs: Jobs, sessions: Sessions) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)  # the schema's pages load from the internet
    app.state.plant, app.state.jobs, app.state.sessions = plant, jobs, sessions
    for routes in (batch_routes, alarm_routes, status_routes, pages):
        app.include_router(routes.router)
    for kind in (InputError, Unavailable, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, lambda _, error: refusal(error))
    return Guard(SampleRoutes(plant, app), sessions)
