"""Results going back: to tables from the commands and the service, and to a broker."""

import json
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from live.databases import SqliteFile
from live.plant_floor import PASSWORD, Mosquitto
from live.serving import TOKEN, batch_path, eventually, in_thread, samples_of
from plants import faulty, gather, make_batches

import phasewatch
from phasewatch.data.writing import table_writer, tidy, write_table
from phasewatch.live.app import result_messages, results
from phasewatch.live.sources.broker import Broker
from phasewatch.live.store import published

NEW = gather(make_batches(1, seed=4, prefix="it's ; --"), faulty("leak", 1, seed=5)[0])
OUTLET = "mqtt.site results"


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    phasewatch.fit(make_batches(10)).save(path := tmp_path_factory.mktemp("model") / "r1.pwm")
    return path


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    if request.param == "sqlite":
        db = SqliteFile(tmp_path / "plant.db")
        db.url = f"sqlite:///{db.given}"
        return db
    db = request.getfixturevalue("postgres").new_database()
    db.rows("CREATE SCHEMA phasewatch")
    db.url = f"{db.given}?options=-csearch_path%3Dphasewatch"
    return db


def test_monitoring_twice_leaves_each_row_once(target, model_file, tmp_path, run):
    write_table(tidy(NEW), tmp_path / "new.csv")
    expected = phasewatch.load(model_file).monitor(NEW)
    for _ in range(2):
        outputs = ("--out", f"{target.url}#verdicts", "--summary", f"{target.url}#summaries")
        assert run("monitor", model_file, tmp_path / "new.csv", *outputs)[0] == 0
    for name, table in {"verdicts": expected.verdicts, "summaries": expected.summary}.items():
        columns = ", ".join(f'"{column}"' for column in table.columns)
        assert (
            sorted(target.rows(f"SELECT {columns} FROM {name}"), key=lambda row: row[:2])
            == table.sort(table.columns[:2]).rows()
        )


def test_a_table_follows_new_columns_and_kinds_of_time_and_keeps_units_apart(target):
    rows = pl.DataFrame({"batch": ["A", "B"], "time": [0.5, 1.5], "target": ["titre", ""]})
    stamped = rows.with_columns(time=datetime(2024, 3, 1, tzinfo=UTC), in_spec=pl.Series([0.9, float("nan")]))
    write_table(rows, f"{target.url}#forecasts", "R1")
    write_table(stamped, f"{target.url}#forecasts", "R2")
    write_table(rows.head(1).with_columns(time=7.0), f"{target.url}#forecasts", "R1")
    found = target.rows(
        'SELECT unit, batch, "time", time_stamp IS NULL, target, in_spec FROM forecasts ORDER BY 1, 2'
    )
    assert found == [
        ("R1", "A", 7, True, "titre", None),
        ("R1", "B", 1.5, True, "", None),
        ("R2", "A", None, False, "titre", 0.9),
        ("R2", "B", None, False, "", None),
    ]


def test_other_tables_and_a_failed_run_change_nothing(target):
    rows = pl.DataFrame({"batch": ["A"], "time": [0.5], "score": [1.0]})
    target.rows("CREATE TABLE readings AS SELECT 'R1' AS unit, 'A' AS batch")
    write_table(rows, f"{target.url}#verdicts")
    for table, frame, words in [
        ("readings", rows, "did not make this table"),
        ("verdicts", rows.rename({"time": "samples"}), "another kind"),
        ("a;b", rows, "name the table"),
    ]:
        with pytest.raises(phasewatch.InputError, match=words):
            write_table(frame, f"{target.url}#{table}")
    with pytest.raises(KeyError), table_writer(f"{target.url}#verdicts") as append:
        append(rows.with_columns(score=2.0))
        raise KeyError
    assert (target.rows("SELECT batch FROM readings"), target.rows("SELECT score FROM verdicts")) == (
        [("A",)],
        [(1.0,)],
    )


@pytest.fixture
def serving(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASEWATCH_TOKEN", TOKEN)
    monkeypatch.setattr(results, "WRITE_EVERY", 0.02)
    return lambda path: in_thread(path, SqliteFile(tmp_path / "service.db"))


def test_the_service_writes_each_verdict_once_through_a_restart_and_a_failure(
    target, model_file, plant, serving
):
    def written(table="verdicts"):
        try:
            return target.rows(
                f'SELECT score FROM {table} ORDER BY "time"'
                if table == "verdicts"
                else f"SELECT samples, alarm FROM {table}"
            )
        except Exception:  # there is no table yet
            return []

    start = datetime(2024, 3, 1, tzinfo=UTC)
    samples = [
        each | {"time": (start + timedelta(seconds=each["time"])).isoformat()}
        for each in samples_of(NEW, "leak0")
    ]
    section = f"[sql.site]\nurl = '{target.url}'\nverdict_table = 'verdicts'\nsummary_table = 'summaries'"
    path = plant(section, f"[units.R1]\nmodel = '{model_file}'")
    with serving(path) as client:
        for done in (10, 20):
            client.add("B7", samples[done - 10 : done], "R1")
            eventually(lambda done=done: len(written()) == done)
    target.rows("CREATE TABLE summaries (theirs int)")
    with serving(path) as client:
        client.add("B7", samples[20:], "R1")
        client.post(f"{batch_path('B7', 'R1')}/end").raise_for_status()
        assert (
            "Results are not reaching sql.site"
            in eventually(lambda: client.read("/api/status")["troubles"])[0]
        )
        target.rows("DROP TABLE summaries")
        eventually(lambda: not client.read("/api/status")["troubles"])
        assert written() == [(each["score"],) for each in client.verdicts("B7", "R1")]
        assert written("summaries") == [(len(samples), True)]


def test_verdicts_and_states_go_to_the_broker_which_tells_when_the_service_is_gone(
    model_file, plant, serving, tmp_path, monkeypatch
):
    def heard(topic):
        return [json.loads(message.payload) for message in screen.heard if message.topic == f"pw/{topic}"]

    monkeypatch.setenv("BROKER_PASSWORD", PASSWORD)
    (broker := Mosquitto(tmp_path)).start()
    path = plant(broker.section, "result_topic = 'pw'", f"[units.R1]\nmodel = '{model_file}'")
    try:
        with broker.client("pw/#") as screen:
            with serving(path) as client:
                assert eventually(lambda: heard("R1/state"))[0]["condition"] == "idle"
                verdicts = client.add("B7", samples_of(NEW, "leak0"), "R1")
                eventually(
                    lambda: (
                        len(heard("R1/verdict")) >= len(verdicts)
                        and heard("R1/state")[-1]["score"] == verdicts[-1]["score"]
                    )
                )
                told = heard("R1/verdict")
                assert [each | {"unit": "R1"} | own for each, own in zip(told, verdicts, strict=True)] == told
                rows = client.read("/api/units/R1/batches/B7/forecasts")
                assert [each["forecasts"]["duration"]["high"] for each in told] == pytest.approx(
                    [row["high"] for row in rows]
                )
            eventually(lambda: heard("online")[-2:] == [True, False])
        with broker.client("pw/R1/state") as screen:
            assert eventually(lambda: heard("R1/state")) == [
                {"condition": "alarm", "drift": None, "drift_tag": None} | told[-1]
            ]
    finally:
        broker.stop()


@pytest.mark.parametrize("loss", ["a restart", "an overflow"])
def test_verdicts_that_memory_has_lost_reach_the_broker_from_the_database(
    model_file, plant, serving, tmp_path, monkeypatch, loss
):
    def heard():
        return [json.loads(each.payload) for each in screen.heard if each.topic == "pw/R1/verdict"]

    async def refuse(*_):
        raise ConnectionError("away")

    monkeypatch.setenv("BROKER_PASSWORD", PASSWORD)
    monkeypatch.setattr(result_messages, "MOST_WAITING", 15 if loss == "an overflow" else 1000)
    monkeypatch.setattr(result_messages, "BLOCK", 7)
    (broker := Mosquitto(tmp_path)).start()
    path = plant(broker.section, "result_topic = 'pw'", f"[units.R1]\nmodel = '{model_file}'")
    samples = samples_of(NEW, "leak0")
    with ExitStack() as stack, ExitStack() as service:
        stack.callback(broker.stop)
        screen, client = stack.enter_context(broker.client("pw/#")), service.enter_context(serving(path))
        client.add("B7", samples[:10], "R1")
        eventually(lambda: not client.inside(lambda plant: plant.database.read(published.behind, OUTLET)))
        with monkeypatch.context() as away:
            away.setattr(Broker, "deliver", refuse)
            client.add("B8", samples[:5], "R1")
            client.post(f"{batch_path('B8', 'R1')}/end").raise_for_status()
            for first in (10, 20, 30):
                client.add("B7", samples[first : first + 10], "R1")
            if loss == "a restart":
                service.close()
                client = service.enter_context(serving(path))
            client.add("B7", samples[40:45], "R1")
        eventually(lambda: len(heard()) >= 50)
        for batch in ("B7", "B8"):
            told = [(each["time"], each["score"]) for each in heard() if each["batch"] == batch]
            assert told == [(each["time"], each["score"]) for each in client.verdicts(batch, "R1")]
        assert heard()[-1]["forecasts"]


def test_the_state_of_a_unit_that_has_gone_is_withdrawn(model_file, plant, serving, tmp_path, monkeypatch):
    def states():
        return [each.payload for each in screen.heard if each.topic == "pw/R1/state"]

    monkeypatch.setenv("BROKER_PASSWORD", PASSWORD)
    (broker := Mosquitto(tmp_path)).start()
    sections = broker.section, "result_topic = 'pw'", f"[units.R2]\nmodel = '{model_file}'"
    with ExitStack() as stack:
        stack.callback(broker.stop)
        screen = stack.enter_context(broker.client("pw/#"))
        with serving(plant(*sections, f"[units.R1]\nmodel = '{model_file}'")) as client:
            client.add("B7", samples_of(NEW, "leak0")[:10], "R1")
            eventually(lambda: any(b"B7" in state for state in states()))
        with serving(plant(*sections)):
            assert eventually(lambda: states()[-1] == b"")
