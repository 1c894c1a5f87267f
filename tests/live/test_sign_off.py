"""A batch's report and its signatures."""

import hashlib
import json
import time

import pytest
from live.people import FIRST_PASSWORD, PASSWORD, add, person, sign_in, stranger, trail
from live.serving import batch_path, eventually, one_database
from plants import TAGS, changed, make_batches

import phasewatch
from phasewatch.live.app.jobs import Jobs
from phasewatch.live.store import upkeep
from phasewatch.live.store.database import backend_at

NAME = "B/1 é"
PATH = batch_path(NAME, "R1")
LEAK = changed(make_batches(1, seed=9).items[0], "pressure", lambda values: values - 3, onset=60)
SAMPLES = [
    {"time": time, "values": dict(zip(TAGS, row, strict=True)) | {"jacket": None}}
    for time, row in zip(LEAK.time.tolist(), LEAK.values.tolist(), strict=True)
]


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    specs = {"pressure": (0.5, None), "feed": (4, 8), "jacket": (None, 99), "titre": (1, 2)}
    batches = make_batches(12)
    quality = {batch: {"titre": 1.4 + n / 99} for n, batch in enumerate(batches.ids)}
    phasewatch.fit(batches, specs=specs, quality=quality).save(path := tmp_path_factory.mktemp("m") / "m.pwm")
    return path


@pytest.fixture
def plant(serve, model_file, monkeypatch):
    """Its jobs run in its own process, as starting another takes seconds."""

    async def run(jobs, job, *arguments):
        backend = backend_at(jobs._location)
        with backend.engine.connect() as sql:
            found = job(sql, *arguments)
        backend.engine.dispose()
        return found

    monkeypatch.setattr(Jobs, "run", run)
    service = serve(f"units.R1.model = '{model_file}'")
    service.add(NAME, SAMPLES, "R1")
    return service


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def sign(client, meaning="approved", **more):
    body = {"digest": client.read(f"{PATH}/report")["digest"], "meaning": meaning, "password": PASSWORD}
    return client.post(f"{PATH}/signatures", json=body | more)


def test_the_report_is_true_of_the_readings_and_its_digests_can_be_checked(plant, model_file):
    eventually(lambda: plant.alarms("tags"))
    plant.post(f"{PATH}/end")
    plant.add("next", SAMPLES[:9], "R1")
    report, data = plant.read(f"{PATH}/report")["report"], plant.get(f"{PATH}/data.jsonl").content
    assert (report["model"]["digest"], report["data"]["digest"]) == (
        sha256(model_file.read_bytes()),
        sha256(data),
    )
    heading, *lines = map(json.loads, data.splitlines())
    assert [dict(zip(heading[2], line[2], strict=True)) for line in lines] == [
        each["values"] for each in SAMPLES
    ]
    assert [line[4] for line in lines] == [each["score"] for each in plant.verdicts(NAME, "R1")]

    specs, pressure = {each["name"]: each for each in report["specs"]}, LEAK.values[:, TAGS.index("pressure")]
    assert {name: each["met"] for name, each in specs.items()} == {
        "pressure": False,
        "feed": True,
        "jacket": None,
        "titre": None,
    }
    found = [specs["pressure"][key] for key in ("readings", "outside", "first_outside", "least", "most")]
    assert found == [80, (pressure < 0.5).sum(), 60, pressure.min(), pressure.max()]
    assert {(each["kind"], each["event"]) for each in report["alarms"]} >= {
        ("process", "raised"),
        ("process", "cleared"),
        ("tags", "raised"),
    }
    following = plant.read(f"{batch_path('next', 'R1')}/report")["report"]["alarms"]
    assert [(each["kind"], each["event"]) for each in following] == [("tags", "raised")]  # it still stands


def test_a_signature_keeps_its_report_and_tells_what_has_changed_since(plant, serve, model_file):
    with person(plant, "Quinn", "engineer", full_name="Quinn Ash") as quinn:
        assert "still running" in sign(quinn).text
        plant.post(f"{PATH}/end")
        read = quinn.read(f"{PATH}/report")
        refused = [
            sign(plant),
            sign(quinn, password="not mine"),
            sign(quinn, digest="0"),
            sign(quinn, "rejected"),
        ]
        assert [each.status_code for each in refused] == [403, 403, 409, 422]
        number = sign(quinn, comment="fine").json()["id"]
        assert sign(quinn).status_code == 409
        now = quinn.read(f"{PATH}/report")
        (signature,) = now["signatures"]
        assert (now["digest"], signature["full_name"], signature["changed"]) == (
            read["digest"],
            "Quinn Ash",
            [],
        )
        assert plant.inside(lambda own: own.database.read(upkeep.expired, time.time() + 1, 9)) == []

        quinn.post(
            f"/api/alarms/{plant.alarms('process')[0]['id']}/shelve", json={"minutes": 1e-4}
        ).raise_for_status()
        shelved = quinn.read(f"{PATH}/report")
        eventually(lambda: not plant.alarms("process"))  # the shelving runs out, which nobody did
        assert (shelved["signatures"][0]["changed"], quinn.read(f"{PATH}/report")) == (["alarms"], shelved)

        quinn.put(f"{PATH}/label", json={"label": "leak", "reason": "found at cleaning"})
        assert sign(quinn, "rejected", comment="leak", digest=read["digest"]).status_code == 409
        assert sign(quinn, "rejected", comment="leak").status_code == 200
        told = [(each["old"], each["new"], each["why"]) for each in trail(quinn, "report signed")]
        assert told == [(None, "approved", "fine"), ("approved", "rejected", "leak")]

    renamed = serve(f"units.R2 = {{model = '{model_file}', formerly = 'R1'}}")
    now = renamed.read(f"{batch_path(NAME, 'R2')}/report")
    assert {"cause", "changes"} <= set(now["signatures"][0]["changed"]) - set(now["signatures"][1]["changed"])
    assert now["report"]["changes"][-1]["why"] == "found at cleaning"
    kept = renamed.get(f"/api/signatures/{number}/report.json")
    assert (kept.json(), sha256(kept.content)) == (read["report"], read["digest"])


@one_database
def test_lab_results_and_conditions_are_recorded_however_they_come_and_held_against_the_specs(plant):
    path = batch_path("lab", "R1")
    plant.put(f"{path}/conditions", json={"values": {"lot": "A"}})
    plant.add("lab", [SAMPLES[0] | {"conditions": {"lot": "B"}}, *SAMPLES[1:9]], "R1")
    for drawn, jacket, following in ((2, 50, SAMPLES[9:10]), (3, 999, []), (3, 120, [])):
        plant.post(
            f"{path}/lab-samples", json={"time": drawn, "values": {"jacket": jacket}}
        ).raise_for_status()
        plant.add("lab", following, "R1")
    plant.post(f"{path}/end")
    plant.put(f"{path}/quality", json={"values": {"titre": 2.5}})
    report = plant.read(f"{path}/report")["report"]
    specs = {each["name"]: [each[key] for key in ("met", "readings", "most")] for each in report["specs"]}
    assert (specs["jacket"], specs["titre"]) == ([False, 2, 120], [False, 1, 2.5])
    assert [(each["who"], each["old"], each["new"]) for each in report["changes"]][1::3] == [
        ("phasewatch", {"lot": "A"}, {"lot": "B"}),
        ("api", {"time": 3, "values": {"jacket": 999}}, {"time": 3, "values": {"jacket": 120}}),
    ]


@one_database
def test_a_batch_with_no_samples_or_whose_samples_were_deleted_never_reads_as_met(plant):
    plant.post(f"{batch_path('empty', 'R1')}/start")
    plant.post(f"{PATH}/end")
    plant.inside(lambda own: own.keeper("R1").change(own.keeper("R1").purge, NAME, time.time() + 1))
    empty, purged = (plant.read(f"{batch_path(name, 'R1')}/report")["report"] for name in ("empty", NAME))
    assert {each["met"] for each in empty["specs"] + purged["specs"]} == {None}
    assert (purged["data"]["samples"], purged["data"]["digest"], purged["changes"][-1]["action"]) == (
        80,
        None,
        "samples deleted",
    )
    assert plant.get(f"{PATH}/data.jsonl").status_code == 404


@one_database
def test_a_password_that_someone_else_chose_cannot_sign(plant):
    plant.post(f"{PATH}/end")
    add(plant, "Tom", "engineer", password=FIRST_PASSWORD)
    with stranger(plant) as tom:
        sign_in(tom, "Tom", FIRST_PASSWORD)
        assert "choose your own" in sign(tom, password=FIRST_PASSWORD).text
