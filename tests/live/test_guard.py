import ssl

import httpx
import pytest
from live.plant_floor import certificate
from live.serving import TOKEN, batch_path

from phasewatch.live.sources.messages import MOST_BYTES


@pytest.fixture
def stranger(service):
    with httpx.Client(base_url=service.url, trust_env=False, verify=False) as client:
        yield client


def test_signing_in_gives_a_cookie_that_scripts_and_other_sites_cannot_use(stranger):
    assert stranger.post("/sign-in", data={"name": "Ünal", "token": "wrong"}).status_code == 401
    cookie = stranger.post("/sign-in", data={"name": "night: shift é", "token": TOKEN}).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert stranger.get("/api/status").json()["operator"] == "night: shift é"
    for foreign in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        answer = stranger.post(f"{batch_path('foreign')}/start", headers=foreign)
        assert answer.status_code == 403
        assert "access-control-allow-origin" not in answer.headers
    assert "frame-ancestors 'none'" in stranger.get("/").headers["content-security-policy"]
    stranger.post("/sign-out")
    assert stranger.get("/api/status").status_code == 401


def test_a_body_past_the_limit_is_refused_whether_or_not_it_says_its_size(service, stranger):
    spaces = b" " * (MOST_BYTES + 1)
    for path in (f"{batch_path('large')}/samples", "/api/alarms/1/acknowledge"):
        assert service.post(path, content=spaces).status_code == 413
        assert service.post(path, content=iter([spaces])).status_code == 413
    assert stranger.post("/sign-in", content=iter([spaces[:5000]])).status_code == 413


def test_only_the_dashboards_own_files_are_served(service):
    for path in ("/static/..%2Fpages.py", "/static/sign-in.html", "/docs", "/openapi.json"):
        assert service.get(path).status_code == 404


def test_https_and_metrics(serve, tmp_path, penicillin_model_file, good):
    certificate(tmp_path, "web")
    unit = tmp_path.name  # the counters are the process's own
    plain = serve(
        "service = {certificate = 'web.pem', private_key = 'web-key.pem'}\n"
        f"units.{unit}.model = '{penicillin_model_file}'"
    )
    trust = ssl.create_default_context(cafile=tmp_path / "web.pem")
    with httpx.Client(
        base_url=plain.url.replace("http", "https"), headers=plain.headers, verify=trust, trust_env=False
    ) as client:
        client.post(f"{batch_path('B', unit)}/samples", json=good[:7])
        lines = client.get("/metrics").text.splitlines()
    assert {f'phasewatch_samples_total{{unit="{unit}"}} 7.0', "phasewatch_open_batches 1.0"} <= set(lines)
