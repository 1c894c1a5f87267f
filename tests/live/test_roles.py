"""Every route of the application, for each role."""

import pytest
from fastapi import FastAPI

from phasewatch.live.web.access import declared
from phasewatch.live.web.app import build_routes

BATCH = "/api/units/{unit}/batches/{batch:path}"

# Who may call each route, written apart from the routes themselves. A GET that is not here is a viewer's.
LEAST = {
    ("GET", "/health"): "anyone",
    ("POST", "/sign-in"): "anyone",
    ("POST", "/sign-out"): "viewer",
    ("POST", "/api/alarms/{alarm_id}/acknowledge"): "operator",
    ("POST", "/api/alarms/{alarm_id}/shelve"): "operator",
    ("POST", "/api/alarms/{alarm_id}/unshelve"): "operator",
    ("POST", f"{BATCH}/start"): "operator gateway",
    ("POST", f"{BATCH}/end"): "operator gateway",
    ("PUT", f"{BATCH}/label"): "engineer",
}


def least(method, path):
    return LEAST.get((method, path), "viewer" if method == "GET" else "engineer")


def test_each_route_declares_the_role_that_it_should():
    for route, access in declared(build_routes()).items():
        assert " ".join(access.roles or ["anyone"]) == least(*route), route


def test_a_route_with_no_role_stops_the_service():
    app = FastAPI(openapi_url=None)
    app.get("/api/new")(lambda: None)
    with pytest.raises(TypeError, match="/api/new must declare its role"):
        declared(app)
