"""Every route of the application, for each role."""

import re

import pytest
from fastapi import FastAPI
from live.people import gateway, person, stranger
from live.serving import TOKEN, one_database

from phasewatch.live.web.access import declared
from phasewatch.live.web.app import build_routes

BATCH = "/api/units/{unit}/batches/{batch:path}"

# Who may call each route, written apart from the routes themselves. A GET that is not here is a viewer's.
LEAST = {
    ("GET", "/health"): "anyone",
    ("POST", "/sign-in"): "anyone",
    ("POST", "/"): "anyone",
    ("POST", "/sign-out"): "viewer",
    ("PUT", "/api/me/password"): "viewer",
    ("GET", "/api/accounts"): "administrator",
    ("POST", "/api/accounts"): "administrator",
    ("PATCH", "/api/accounts/{name}"): "administrator",
    ("POST", "/api/accounts/{name}/reset"): "administrator",
    ("POST", "/api/samples"): "engineer gateway",
    ("POST", f"{BATCH}/samples"): "engineer gateway",
    ("POST", "/api/alarms/{alarm_id}/acknowledge"): "operator",
    ("POST", "/api/alarms/{alarm_id}/shelve"): "operator",
    ("POST", "/api/alarms/{alarm_id}/unshelve"): "operator",
    ("POST", f"{BATCH}/start"): "operator gateway",
    ("POST", f"{BATCH}/end"): "operator gateway",
    ("PUT", f"{BATCH}/conditions"): "operator gateway",
    ("PUT", f"{BATCH}/quality"): "operator gateway",
    ("POST", f"{BATCH}/lab-samples"): "operator gateway",
    ("PUT", f"{BATCH}/label"): "engineer",
}
HELD = {
    "gateway": {"anyone", "gateway"},
    "viewer": {"anyone", "viewer"},
    "operator": {"anyone", "viewer", "operator"},
    "engineer": {"anyone", "viewer", "operator", "engineer"},
    "administrator": {"anyone", "viewer", "operator", "engineer", "administrator"},
}


def every_route():
    """With the two that stand before the framework. Signing out comes last."""
    routes = {*declared(build_routes()), *LEAST}
    return sorted(routes, key=lambda route: (route[1] == "/sign-out", route))


def call(client, method, path, **options):
    return client.request(method, re.sub("{.*?}", "1", path), **options)


def least(method, path):
    return LEAST.get((method, path), "viewer" if method == "GET" else "engineer")


def test_each_route_declares_the_role_that_it_should():
    for route, access in declared(build_routes()).items():
        assert " ".join(access.roles or ["anyone"]) == least(*route), route


@one_database
def test_each_role_is_refused_on_every_route_above_it_and_on_no_other(serve, penicillin_model_file):
    service = serve(f"units.R1.model = '{penicillin_model_file}'")
    for role, held in HELD.items():
        with gateway(service, role) if role == "gateway" else person(service, role, role) as client:
            for method, path in every_route():
                if (needed := set(least(method, path).split())) == {"anyone"}:
                    continue
                answer = call(client, method, path)
                assert answer.status_code not in (401, 405, 500), (role, method, path)
                assert (answer.status_code == 403) == held.isdisjoint(needed), (role, method, path)


@one_database
def test_every_route_but_health_needs_credentials(service):
    with stranger(service) as client:
        for method, path in {*every_route(), ("GET", "/docs")} - {("GET", "/health"), ("POST", "/sign-out")}:
            for given in ("", "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x", "Bearer é"):
                headers = {"Authorization": given.encode()} if given else {}
                signing_in = least(method, path) == "anyone"  # where wrong attempts are soon throttled
                assert call(client, method, path, headers=headers).status_code in (
                    (401, 429) if signing_in else (401,)
                ), path
        assert client.get("/health").json() == {"status": "ok"}


def test_no_route_changes_the_audit_trail():
    assert {method for method, path in every_route() if "audit" in path} == {"GET"}


def test_a_route_with_no_role_stops_the_service():
    app = FastAPI(openapi_url=None)
    app.get("/api/new")(lambda: None)
    with pytest.raises(TypeError, match="/api/new must declare its role"):
        declared(app)
