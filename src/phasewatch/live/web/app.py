"""The routes as one application."""

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from phasewatch.errors import InputError
from phasewatch.live.app.jobs import Jobs
from phasewatch.live.app.plant import Plant
from phasewatch.live.app.workbench import Workbench
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.web import (
    account_routes,
    alarm_routes,
    audit_routes,
    baseline_routes,
    batch_routes,
    metric_routes,
    pages,
    quality_routes,
    report_routes,
    status_routes,
    workbench,
)
from phasewatch.live.web.access import declared, enforce
from phasewatch.live.web.answers import refusal
from phasewatch.live.web.guard import Guard
from phasewatch.live.web.sample_routes import SampleRoutes
from phasewatch.live.web.sessions import Sessions


def build_routes() -> FastAPI:
    # No schema: its pages load from the internet.
    app = FastAPI(openapi_url=None, redirect_slashes=False, dependencies=[Depends(enforce)])
    for routes in (
        report_routes,
        account_routes,
        audit_routes,
        baseline_routes,
        batch_routes,
        quality_routes,
        alarm_routes,
        status_routes,
        metric_routes,
        workbench,
        pages,
    ):
        app.include_router(routes.router)
    for kind in (InputError, Unavailable, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, lambda _, error: refusal(error))
    return app


def build_app(plant: Plant, jobs: Jobs, bench: Workbench, sessions: Sessions) -> ASGIApp:
    app = build_routes()
    app.state.plant, app.state.jobs, app.state.sessions = plant, jobs, sessions
    app.state.workbench = bench
    return Guard(SampleRoutes(plant, app), sessions, declared(app))
