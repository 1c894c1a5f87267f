"""The workbench by its routes, on a plant.toml and PostgreSQL. The browser's tests use SQLite."""

import asyncio
import hashlib
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from connectors.servers import moment, write_sqlite
from live import bench
from live.bench import ROOT, done, model_of, new_dataset, place, refused, upload
from live.people import trail
from live.serving import batch_path, eventually, in_thread, one_database, samples_of
from plants import TAGS, make_batches

import phasewatch
from phasewatch.live import service
from phasewatch.live.app.workbench import placing
from phasewatch.live.domain import workbench as limits
from phasewatch.live.store.workbench import blobs

PLANT = """
units.Filed.model = 'filed.pwm'
sql.site = {url = 'sqlite:///plant.db', time_zone = 'UTC', poll = 0.05, delay = 0}
[units.Polled]
source = 'sql.site'
query = 'SELECT * FROM samples WHERE time >= :start AND time < :end'
batch_tag = 'lot'
"""
LABELS = "batch,label,onset\n" + "".join(f"{batch},leak,30\n" for batch in bench.LEAKS)
NEW = make_batches(2, seed=5, prefix="N")


def logged(batch, start, rows=None):
    return [
        (f"{moment(start + 10 * row):%Y-%m-%dT%H:%M:%S}", batch.id, *values)
        for row, values in enumerate(batch.values[:rows].tolist())
    ]


def digest_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def judged_by(client, unit, batch):
    client.add(batch, samples_of(NEW, "N0")[:3], unit)
    return client.read(f"/api/units/{unit}/batches/{batch}/summary")["model"]


@pytest.fixture(scope="module")
def plant(postgres, tmp_path_factory):
    """With a data set that has been read, and a candidate of it."""
    folder, db = tmp_path_factory.mktemp("plant"), postgres.new_database()
    phasewatch.fit(make_batches(10, seed=3, prefix="F")).save(folder / "filed.pwm")
    past = [
        row for n, each in enumerate(make_batches(12)) for row in logged(each, time.time() - 9e4 + 2e3 * n)
    ]
    write_sqlite(folder / "plant.db", f"CREATE TABLE samples (time, lot, {', '.join(TAGS)})", samples=past)
    (config := folder / "plant.toml").write_text(PLANT)
    with ExitStack() as active, pytest.MonkeyPatch.context() as patch:
        patch.setattr(placing, "LOOK_EVERY", 0.05)
        client = active.enter_context(in_thread(config, db))
        dataset, content = new_dataset(client), bench.export(bench.history())
        for start in range(0, len(content), 70_000):
            part = content[start : start + 70_000]
            done(upload(client, dataset, "export.csv", part, size=len(content), start=start))
        done(upload(client, dataset, "causes.csv", LABELS, holds="labels"))
        bench.read(client, dataset)
        candidate = bench.fit(client, dataset, unit="Filed", mute=["level"], specs={"feed": [0, 9]})
        yield SimpleNamespace(**locals())


def test_a_candidate_is_the_model_that_the_library_fits(plant):
    content = plant.client.get(f"{ROOT}/candidates/{plant.candidate['id']}/parts/model.pwm").content
    assert hashlib.sha256(content).hexdigest() == plant.candidate["digest"]
    (labels := plant.folder / "labels.csv").write_text(LABELS)
    own = phasewatch.fit(bench.history(), labels, {"feed": (0, 9)}, mute=["level"])
    made = phasewatch.load("candidate", content)
    assert made.faults == ("leak",)
    assert made.monitor(NEW).verdicts.equals(own.monitor(NEW).verdicts)


def test_it_is_tested_beside_the_units_model_on_the_later_batches(plant):
    facts = plant.client.read(f"{ROOT}/candidates/{plant.candidate['id']}/parts/facts.json")
    assert facts["test"]["sides"] == ["This model", "The model in use"]
    assert [each["batch"] for each in facts["test"]["batches"]] == [f"G{n}" for n in range(12, 24)]
    assert all("caught 2 of 2 faulty batches" in line for line in facts["test"]["headlines"])


def test_a_report_can_use_neither_the_session_nor_the_network(plant):
    answer = plant.client.get(f"{ROOT}/candidates/{plant.candidate['id']}/parts/report.html")
    assert answer.headers["content-security-policy"].startswith("sandbox allow-scripts")
    assert "same-origin" not in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    "name",
    ["../up.csv", "/etc/x.csv", "a//b.csv", "a\\b.csv", "C:x.csv", "plant.toml", "plant.TOML", "m.pwm"],
)
def test_a_file_stays_in_its_folder_and_is_only_ever_a_table(plant, name):
    refused(upload(plant.client, plant.dataset, name, "a,b"), 422, "cannot be a file's name|is not a table")


def test_uploads_keep_to_their_limits_and_none_replaces_another(plant, monkeypatch):
    client, dataset = plant.client, new_dataset(plant.client, "Limits")
    refused(upload(client, dataset, "big.csv", "x", size=limits.DATASET_BYTES + 1), 422, "may have 2 GB")
    refused(upload(client, dataset, "empty.csv", ""), 422, "it is empty")
    assert upload(client, dataset, "whole.csv", b"x" * (9 << 20)).status_code == 413
    done(upload(client, dataset, "a.csv", "12", size=5))
    refused(upload(client, dataset, "a.csv", "45", size=5, start=3), 409, "does not follow")
    refused(client.post(f"{dataset}/read", json={}), 409, "did not arrive whole")
    done(upload(client, dataset, "a.csv", "12345"))
    refused(upload(client, dataset, "a.csv", "other"), 409, "has a file a.csv already")
    monkeypatch.setattr(limits, "DATASET_FILES", 1)
    refused(upload(client, dataset, "b.csv", "1"), 422, "may have 1 files")
    (file,) = client.read(dataset)["files"]
    done(client.delete(dataset))
    eventually(lambda: not plant.db.rows(f"SELECT 1 FROM blobs WHERE blob = '{file['id']}'"))


def test_a_file_of_several_pieces_comes_back_as_it_was_sent(plant):
    content = np.random.default_rng(0).bytes(2 * blobs.PIECE + 7)
    file = done(upload(plant.client, new_dataset(plant.client, "Pieces"), "a.xlsx", content))
    assert plant.client.inside(lambda own: own.database.read(blobs.whole, file["id"])) == content


def test_a_colleagues_label_is_not_erased_unawares(plant):
    def label(cause, seen):
        body = {"labels": {"G1": cause}, "seen": {"G1": seen}, "reason": "the log book"}
        return plant.client.put(f"{plant.dataset}/labels", json=body)

    done(label({"label": " LEAK", "onset": 12}, None))
    refused(label({"label": "normal"}, None), 409, "api has just labelled G1 as leak")
    refused(label({"label": "leak", "onset": 900}, None), 422, "not within batch G1")
    done(label(None, {"label": "leak", "onset": 12}))
    given, taken = [each for each in trail(plant.client, "data set labelled") if each["batch"] == "G1"]
    assert (given["old"], given["why"], taken["new"]) == (None, "the log book", None)
    assert given["new"] == taken["old"] == {"label": "leak", "onset": 12}


def test_a_table_of_labels_follows_the_data_but_undoes_nothing_done_by_hand(plant):
    def labels():
        return {each["batch"]: (each["label"], each["onset"]) for each in client.read(dataset)["labels"]}

    def log(batch, day):
        return "batch,time,a\n" + "".join(f"{batch},2024-03-{day} 10:0{n},{n}\n" for n in range(9))

    client, dataset = plant.client, new_dataset(plant.client, "Growing")
    done(upload(client, dataset, "A.csv", log("A", 21)))
    table = "batch,label,onset\nA,leak,2024-03-21 10:02\nB,leak,2024-03-22 10:03\n"
    done(upload(client, dataset, "labels.csv", table, holds="labels"))
    bench.read(client, dataset)
    assert labels() == {"A": ("leak", 120)}
    done(client.put(f"{dataset}/labels", json={"labels": {"A": {"label": "foam", "onset": 60}}}))
    done(upload(client, dataset, "B.csv", log("B", 22)))
    bench.read(client, dataset, options={"time_zone": "Asia/Kolkata"})
    assert labels() == {"A": ("foam", 60), "B": ("leak", 180)}
    bench.read(client, dataset, options={"time": "none"})
    assert labels()["A"] == ("foam", None)


def test_the_later_of_a_placement_and_a_model_file_holds(plant):
    client, file, placed = plant.client, plant.folder / "filed.pwm", plant.candidate["digest"]
    first, content = digest_of(file), file.read_bytes()
    assert judged_by(client, "Filed", "B1") == first
    refused(place(client, "Filed", placed, seen="another"), 409, "not what you saw")
    done(place(client, "Filed", placed, seen=first))
    assert (judged_by(client, "Filed", "B1"), judged_by(client, "Filed", "B2")) == (first, placed)
    (entry,) = trail(client, "model placed")
    assert (entry["old"]["model"], entry["new"]["model"], entry["why"]) == (first, placed, "a test")

    phasewatch.fit(make_batches(9, seed=4)).save(file)
    assert judged_by(client, "Filed", "B3") == digest_of(file)
    eventually(lambda: len(trail(client, "model placed")) == 2)
    file.write_bytes(content)
    assert judged_by(client, "Filed", "B4") == first
    eventually(lambda: len(trail(client, "model placed")) == 3)
    done(place(client, "Filed", placed, seen=first))


def test_a_model_that_needs_what_a_unit_does_not_send_is_refused(plant):
    narrow = new_dataset(plant.client, "Narrow")
    done(upload(plant.client, narrow, "a.csv", bench.export(make_batches(8))))
    bench.read(plant.client, narrow, options={"ignore": ["level"]})
    small = bench.fit(plant.client, narrow)["digest"]
    done(place(plant.client, "Small", small))
    (sample, *_) = samples_of(NEW, "N0")
    del sample["values"]["level"]
    plant.client.add("S1", [sample], "Small")
    refused(place(plant.client, "Small", plant.candidate["digest"], seen=small), 422, "needs level")
    refused(plant.client.delete(f"{ROOT}/units/Small"), 409, "is running a batch")
    plant.client.post("/api/units/Small/batches/S1/end")
    done(plant.client.delete(f"{ROOT}/units/Small"))
    assert plant.client.offer("S2", [sample], "Small").status_code == 404
    assert len(plant.client.verdicts("S1", "Small")) == 1


def test_a_unit_with_a_source_and_no_model_gets_one_from_its_own_history(plant):
    client = plant.client
    assert client.read("/api/status")["troubles"] == ["Polled has no model yet, so nothing is judged there."]
    dataset = new_dataset(client, origin="source", unit="Polled")
    assert bench.read(client, dataset)["question"]["fields"] == ["start"]
    assert bench.read(client, dataset, options={"start": "2d"})["batches"] == 12
    done(place(client, "Polled", bench.fit(client, dataset)["digest"]))
    assert client.read("/api/status")["troubles"] == []
    write_sqlite(plant.folder / "plant.db", samples=logged(NEW["N0"], time.time() - 60, 5))
    eventually(lambda: len(client.verdicts("N0", "Polled")) == 5)


def test_reviewed_batches_bring_their_lab_results_to_the_model(plant):
    client, batches = plant.client, make_batches(6, seed=6, prefix="R")
    done(place(client, "Reviewed", plant.candidate["digest"]))
    for number, batch in enumerate(batches.ids):
        client.add(batch, samples_of(batches, batch), "Reviewed")
        done(client.post(f"{(path := batch_path(batch, 'Reviewed'))}/end"))
        done(client.put(f"{path}/label", json={"label": "normal"}))
        done(client.put(f"{path}/quality", json={"values": {"purity": 90 + number}}))
    bench.read(client, dataset := new_dataset(client, origin="reviewed", unit="Reviewed"))
    learned = bench.fit(client, dataset, unit="Reviewed", learn=True, specs={"purity": [91, None]})
    model = phasewatch.load(
        "learned", client.get(f"{ROOT}/candidates/{learned['id']}/parts/model.pwm").content
    )
    assert (model.targets, model.faults) == (("duration", "purity"), ("leak",))
    assert set(batches.ids) < set(model.provenance.good)
    # The recipe has all that is wanted, so the parent's muted tag and spec are gone.
    assert (model.settings.mute, model.schema.specs) == ((), {"purity": (91, None)})


def test_a_job_that_fails_says_why_and_one_that_is_cancelled_leaves_nothing(plant):
    client, before = plant.client, plant.client.read(ROOT)["candidates"]
    refused(
        bench.start_fit(client, plant.dataset, specs={"feed": [5, 1]}), 422, "low spec of feed, 5, is above"
    )
    failed = bench.ended(client, bench.start_fit(client, plant.dataset, mute=["levle"]))
    assert failed["error"] == "mute: there is no tag 'levle' (the data has 'level')"

    # It cannot get its batches, so it is still running whenever the cancel comes.
    with plant.db.connect() as sql:
        sql.execute("LOCK TABLE blobs")
        job = done(bench.start_fit(client, plant.dataset))
        eventually(lambda: bench.job_now(client, job)["progress"]["stage"] == "Loading the batches")
        refused(client.delete(plant.dataset), 409, "a job is using this data set")
        assert len(client.add("Meanwhile", samples_of(NEW, "N1"), "Filed")) == 80
        done(client.post(f"{ROOT}/jobs/{job['id']}/cancel"))
        eventually(lambda: bench.job_now(client, job)["state"] == "cancelled")
    assert client.read(ROOT)["candidates"] == before


def test_a_standby_has_it_all(plant):
    """What the active instance was given after the standby started, too. This test ends that instance."""
    digest = plant.candidate["digest"]
    with in_thread(plant.config, plant.db) as standby:
        assert standby.get(ROOT).status_code == 503
        done(place(plant.client, "Late", digest))
        kept = [plant.client.read(path) for path in (ROOT, plant.dataset)]
        plant.active.close()
        eventually(lambda: standby.get("/health").is_success)
        assert [standby.read(path) for path in (ROOT, plant.dataset)] == kept
        assert judged_by(standby, "Late", "B1") == model_of(standby, "Late") == digest


@one_database
def test_a_unit_joins_a_brokers_connection_and_its_neighbour_loses_nothing(
    broker, plant_file, db, penicillin_model_file, good
):
    def on_broker(unit, model=""):
        return f"[units.{unit}]\nsource = 'mqtt.site'\ntopic = 'site/{unit}'\n{model}\n"

    def publish(unit, samples):
        with broker.client() as sender:
            sender.tell(f"site/{unit}", [sample | {"batch": "B"} for sample in samples])

    digest, with_model = digest_of(penicillin_model_file), f"model = '{penicillin_model_file}'"
    with in_thread(plant_file(f"units.R2.{with_model}"), db) as client:
        client.add("Earlier", good[:1], "R2")
        done(client.post(f"{batch_path('Earlier', 'R2')}/end"))
    with in_thread(plant_file(broker.section + on_broker("R1", with_model) + on_broker("R2")), db) as client:
        eventually(lambda: not client.entry("R1")["silence"])
        publish("R1", good[:5])
        done(place(client, "R2", digest))
        publish("R1", good[5:10])
        eventually(lambda: not client.entry("R2")["silence"])
        publish("R2", good[:3])
        eventually(lambda: [len(client.verdicts("B", unit)) for unit in ("R1", "R2")] == [10, 3])
        assert client.rejects() == client.alarms("loss") == []


@one_database
def test_an_empty_plant_does_not_end_another_plants_batches(db, penicillin_model_file, good):
    with in_thread(penicillin_model_file, db) as client:
        client.add("B1", good[:2])
    with pytest.raises(phasewatch.InputError, match="batches are running on default"):
        asyncio.run(service.run(None, 0, db.location))
    assert db.rows("SELECT ended FROM batches") == [(None,)]
