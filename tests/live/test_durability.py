import gc
import re
import shutil
import threading
import time
import weakref
import zipfile
from contextlib import suppress

import httpx
import pytest
from live.serving import as_process, batch_path, eventually, replayed

from phasewatch.live.app import commits, retention
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.batch import Follower
from phasewatch.live.domain.samples import Sample


def test_a_kill_in_mid_batch_loses_nothing_that_was_acknowledged(
    tmp_path, db, penicillin_model, quick_model_file, faulty
):
    model_file, acknowledged = tmp_path / "model.pwm", []
    penicillin_model.save(model_file)
    expected = replayed(penicillin_model, "B", faulty)
    alarmed = next(at for at, verdict in enumerate(expected) if verdict["alarm"])

    def send(client):
        with suppress(httpx.TransportError):
            for sample in faulty:
                acknowledged.extend(client.add("B", [sample]))

    with as_process(model_file, db) as client:
        sender = threading.Thread(target=send, args=[client])
        sender.start()
        eventually(lambda: len(acknowledged) > alarmed)
        client.post("/api/alarms/1/shelve", json={"minutes": 60}).raise_for_status()
        client.process.kill()
        sender.join()
    shutil.copy(quick_model_file, model_file)

    with as_process(model_file, db, token="") as client:
        token = eventually(lambda: re.search(r"Token: (\S+)", client.log()))[1]
        eventually(lambda: client.get("/health").is_success)
        client.headers["Authorization"] = f"Bearer {token}"
        assert client.verdicts("B")[: len(acknowledged)] == acknowledged
        assert client.add("B", faulty) == client.verdicts("B") == expected
        assert [alarm["state"] for alarm in client.alarms("process")] == ["shelved"]
        record = client.post(f"{batch_path('B')}/end").json()
        alarms = [verdict for verdict in expected if verdict["alarm"]]
        assert (record["samples"], record["scored"], record["alarmed"]) == (400, 400, len(alarms))
        assert record["peak_score"] == max(verdict["score"] for verdict in expected)
        assert record["fault"] == alarms[-1]["fault"]
        client.process.terminate()
        client.process.wait(30)
    assert "Traceback" not in client.log()


def test_a_full_disk_gives_errors_and_then_the_batch_goes_on(
    serve, db, penicillin_model, penicillin_model_file, faulty
):
    client = serve(f"units.default.model = '{penicillin_model_file}'")
    client.add("B", faulty[:20])
    db.fill(client, True)
    answer = client.offer("B", faulty[20:])
    assert (answer.status_code, answer.json()["detail"]) == (
        503,
        "nothing was stored: database or disk is full",
    )
    assert client.get("/health").status_code == 503
    assert len(client.verdicts("B")) == 20
    eventually(lambda: client.read("/api/alarms") == [] and client.entry("default")["condition"] == "silent")
    watched = time.monotonic() + 2.5 * commits.REST
    eventually(lambda: client.get("/health").is_success or time.monotonic() > watched)
    assert client.get("/health").status_code == 503
    db.fill(client, False)
    eventually(lambda: client.get("/health").is_success)
    assert client.add("B", faulty) == replayed(penicillin_model, "B", faulty)
    assert len(client.alarms("process")) == 1


def test_a_change_that_fails_halfway_leaves_no_trace_and_spares_the_other_batches(
    serve, penicillin_model, penicillin_model_file, good, faulty, monkeypatch
):
    async def fail(plant):
        async def work():
            await intake.add("B", [Sample.at(each["time"], each["values"]) for each in faulty])
            return 1 / 0

        intake = plant.unit("default")
        with suppress(ZeroDivisionError):
            await intake.change(work)

    client = serve(f"units.default.model = '{penicillin_model_file}'")
    client.add("A", good[:20])
    client.add("B", faulty[:20])
    client.inside(fail)
    with monkeypatch.context() as patch:
        patch.setattr(Follower, "replay", None)
        assert client.add("A", good) == replayed(penicillin_model, "A", good)
    assert (len(client.verdicts("B")), client.alarms("process")) == (20, [])
    assert client.add("B", faulty) == replayed(penicillin_model, "B", faulty)


def test_retention_deletes_only_the_samples_of_old_unlabelled_batches(
    serve, db, penicillin_model_file, good, faulty, monkeypatch
):
    monkeypatch.setattr(retention, "SAMPLES_AT_ONCE", 150)
    unit = f"units.default.model = '{penicillin_model_file}'"
    client = serve(unit)
    for batch in ("old", "labelled", "recent", "running"):
        client.add(batch, faulty if batch == "old" else good[:5])
        if batch != "running":
            client.post(f"{batch_path(batch)}/end")
    client.put(f"{batch_path('labelled')}/label", json={"label": "normal"}).raise_for_status()
    journal = client.journal("process")
    db.rows("UPDATE batches SET started = 1, ended = ended - 31 * 86400 WHERE batch != 'recent'")
    client = serve(f"service.keep_days = 30\n{unit}")
    eventually(lambda: client.verdicts("old") == [])
    assert [len(client.verdicts(batch)) for batch in ("labelled", "recent", "running")] == [5, 5, 5]
    record = client.read(f"{batch_path('old')}/summary")
    assert (record["samples"], bool(record["purged"]), client.journal("process")) == (400, True, journal)
    assert client.offer("old", faulty[:1]).status_code == 409


def test_a_finished_batch_and_its_replaced_model_leave_memory(
    serve, tmp_path, penicillin_model, quick_model_file, faulty
):
    shutil.copy(quick_model_file, tmp_path / "model.pwm")
    with zipfile.ZipFile(tmp_path / "model.pwm", "a") as archive:
        archive.comment = b"a model that no other test holds"
    client = serve("units.default.model = 'model.pwm'")
    client.add("B", faulty)
    batch = client.inside(lambda plant: weakref.ref(plant.unit("default").unit.current))
    model = weakref.ref(batch().edition.model)
    client.post(f"{batch_path('B')}/end")
    penicillin_model.save(tmp_path / "model.pwm")
    client.add("C", faulty[:1])
    gc.collect()
    assert (batch(), model()) == (None, None)


def test_a_batch_that_ends_before_its_run_is_back_still_says_what_went_unseen(
    serve, penicillin_model_file, good, monkeypatch
):
    async def not_yet(plant):
        pass

    config = f"units.default.model = '{penicillin_model_file}'"
    serve(config).add("B", good[:100] + good[300:])
    monkeypatch.setattr(Plant, "resume", not_yet)
    assert serve(config).post(f"{batch_path('B')}/end").json()["unseen"] == pytest.approx(0.5, abs=0.01)
