import asyncio
import gc
import re
import shutil
import sqlite3
import threading
import weakref
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import httpx
import pytest
from live.serving import as_process, batch_path, eventually, in_thread, replayed

from phasewatch.errors import InputError
from phasewatch.live.store.database import VERSION, Database


def test_a_kill_in_mid_batch_loses_nothing_that_was_acknowledged(
    tmp_path, penicillin_model, quick_model_file, faulty
):
    model_file, db, acknowledged = tmp_path / "model.pwm", tmp_path / "killed.db", []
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
        token = re.search(r"Token: (\S+)", db.with_suffix(".log").read_text())[1]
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
    assert "Traceback" not in db.with_suffix(".log").read_text()


def test_a_full_disk_gives_errors_and_then_the_batch_goes_on(
    serve, penicillin_model, penicillin_model_file, faulty
):
    client = serve(f"units.default.model = '{penicillin_model_file}'")
    client.add("B", faulty[:20])
    client.fill_disk(True)
    answer = client.offer("B", faulty[20:])
    assert (answer.status_code, answer.json()["detail"]) == (
        503,
        "nothing was stored: database or disk is full",
    )
    assert client.get("/health").status_code == 503
    assert client.entry("default")["condition"] == "silent"
    assert (len(client.verdicts("B")), client.read("/api/alarms")) == (20, [])
    client.fill_disk(False)
    eventually(lambda: client.get("/health").is_success)
    assert client.add("B", faulty) == replayed(penicillin_model, "B", faulty)
    assert len(client.alarms("process")) == 1


def test_a_change_that_fails_halfway_takes_no_other_with_it(tmp_path):
    async def write(database):
        def change(name):
            database.sql.execute("INSERT INTO outlets VALUES (?, 0)", (name,))
            return 1 / len(name)

        writes = [
            database.write(lambda name=name: change(name), lambda: undone.append(1))
            for name in ("a", "", "bb")
        ]
        return await asyncio.gather(*writes, return_exceptions=True)

    undone = []
    with closing(Database(tmp_path / "x.db")) as database:
        first, failure, last = asyncio.run(write(database))
        assert (first, type(failure), last, len(undone)) == (1, ZeroDivisionError, 0.5, 3)
        assert [row["name"] for row in database.sql.execute("SELECT name FROM outlets")] == ["a", "bb"]
        assert database.sql.execute("PRAGMA synchronous").fetchone()[0] == 2  # FULL: a commit is an fsync


def test_a_database_that_is_not_ours_to_use_is_left_alone(tmp_path):
    with closing(Database(tmp_path / "used.db")) as used:
        with pytest.raises(InputError, match="another phasewatch service"):
            Database(tmp_path / "used.db")
        used.sql.execute(f"PRAGMA user_version = {VERSION + 1}")
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE recipes (name)")
    (tmp_path / "text.db").write_text("batch,time\n" * 100)
    for name, words in {
        "used": "upgrade phasewatch",
        "other": "another program's",
        "text": "not a database",
    }.items():
        before = (path := tmp_path / f"{name}.db").read_bytes()
        with pytest.raises(InputError, match=words):
            Database(path)
        assert path.read_bytes() == before
    with pytest.raises(InputError, match="cannot be used as the database"):
        Database(tmp_path / "no such folder" / "x.db")


def test_a_database_of_version_1_opens_and_its_batch_resumes(tmp_path, penicillin_model_file):
    """version-1.db never changes: it is what a plant that ran the first release has."""
    db = shutil.copy(Path(__file__).with_name("version-1.db"), tmp_path)
    with in_thread(penicillin_model_file, Path(db)) as client:
        assert [(each["batch"], each["label"]) for each in client.read("/api/batches")] == [
            ("running", None),
            ("done", "leak"),
        ]
        assert [entry["event"] for entry in client.read("/api/journal")] == [
            "cleared",
            "acknowledged",
            "raised",
        ]
        assert (len(client.verdicts("done")), len(client.verdicts("running"))) == (20, 10)
        steady, upset = ({"level": 11.0, "pressure": pressure} for pressure in (2.0, 9.0))
        verdicts = client.add("running", [{"time": 10, "values": steady}, {"time": 11, "values": upset}])
        assert [verdict["alarm"] for verdict in verdicts] == [False, True]
        assert verdicts[1]["tag"] == "pressure"
        assert "score" in client.read(f"{batch_path('done')}/charts")["charts"]


def test_a_finished_batch_and_its_replaced_model_leave_memory(
    serve, tmp_path, penicillin_model, quick_model_file, faulty
):
    shutil.copy(quick_model_file, tmp_path / "model.pwm")
    with zipfile.ZipFile(tmp_path / "model.pwm", "a") as archive:
        archive.comment = b"a model that no other test holds"
    client = serve("units.default.model = 'model.pwm'")
    client.add("B", faulty)
    batch = client.inside(lambda plant: weakref.ref(plant.unit("default").current))
    model = weakref.ref(batch().model)
    client.post(f"{batch_path('B')}/end")
    penicillin_model.save(tmp_path / "model.pwm")
    client.add("C", faulty[:1])
    gc.collect()
    assert (batch(), model()) == (None, None)
