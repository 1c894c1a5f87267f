import sqlite3
from contextlib import closing, suppress
from importlib.resources import files

from hypothesis import given
from hypothesis import strategies as st
from live.plant_floor import webhook_receiver
from live.serving import batch_path, eventually, in_thread

from phasewatch.live.plant.alarms import MOST_RETURNED, Alarms, Kind
from phasewatch.live.refusals import Conflict

# ISA-18.2's table, with shelving. Whatever is not listed changes nothing.
MOVES = {
    "normal": {"appear": "unacknowledged"},
    "unacknowledged": {"clear": "returned", "acknowledge": "acknowledged", "shelve": "shelved, active"},
    "acknowledged": {"clear": "normal", "shelve": "shelved, active"},
    "returned": {"appear": "unacknowledged", "acknowledge": "normal", "shelve": "shelved, clear"},
    "shelved, active": {"clear": "shelved, clear", "unshelve": "unacknowledged", "shelve": "shelved, active"},
    "shelved, clear": {"appear": "shelved, active", "unshelve": "normal", "shelve": "shelved, clear"},
}


def empty_database():
    sql = sqlite3.connect(":memory:")
    sql.row_factory = sqlite3.Row
    sql.executescript(files("phasewatch.live.store").joinpath("schema.sql").read_text())
    return sql


@given(st.lists(st.sampled_from(["appear", "clear", "acknowledge", "shelve", "unshelve"]), max_size=30))
def test_states_follow_the_table_with_every_change_in_the_journal(events):
    sql = empty_database()
    alarms, state, journal = Alarms(sql, "R1"), "normal", []
    for event in events:
        alarm = alarms.listed.get((Kind.PROCESS, "B"))
        if event == "appear":
            alarms.appear(Kind.PROCESS, "B", "too hot")
        elif event == "clear":
            alarms.clear(Kind.PROCESS, "B")
        elif alarm:
            with suppress(Conflict):
                getattr(alarms, event)(alarm, *[60] * (event == "shelve"), "operator", None)
        if event in MOVES[state]:
            state = MOVES[state][event]
            journal.append(state.split(",")[0])
        assert [each.state for each in alarms.listed.values()] == [state.split(",")[0]] * (state != "normal")
        assert Alarms(sql, "R1").listed == alarms.listed
    assert [row["state"] for row in sql.execute("SELECT state FROM journal ORDER BY id")] == journal
    sql.close()


def test_the_list_stays_short_where_nobody_acknowledges():
    with closing(empty_database()) as sql:
        alarms = Alarms(sql, "R1")
        for batch in map(str, range(MOST_RETURNED + 2)):
            alarms.appear(Kind.PROCESS, batch, "too hot")
            alarms.clear(Kind.PROCESS, batch)
        assert [batch for _, batch in alarms.listed] == list(map(str, range(2, MOST_RETURNED + 2)))
        assert sql.execute("SELECT count(*) FROM journal WHERE event = 'expired'").fetchone()[0] == 2


def test_an_alarm_is_raised_named_shelved_acknowledged_and_cleared(serve, penicillin_model_file, faulty):
    client = serve(f"units.default.model = '{penicillin_model_file}'")
    client.add("B", faulty)
    (alarm,) = client.read("/api/alarms")
    assert (alarm["state"], alarm["batch"]) == ("unacknowledged", "B")
    assert "aeration" in alarm["message"]
    path = f"/api/alarms/{alarm['id']}"
    assert client.post(f"{path}/shelve", json={"minutes": 10**6}).status_code == 422
    assert client.post(f"{path}/shelve", json={"minutes": 0.001}).json()["state"] == "shelved"
    eventually(lambda: client.alarms("process", "unacknowledged"))
    for _ in range(2):
        assert (
            client.post(f"{path}/acknowledge", json={"comment": "air valve"}).json()["state"]
            == "acknowledged"
        )
    client.post(f"{batch_path('B')}/end")
    assert client.read("/api/alarms") == []
    assert client.post(f"{path}/shelve", json={"minutes": 5}).status_code == 409
    assert client.post("/api/alarms/99/acknowledge").status_code == 404
    journal = [
        (each["event"], each["operator"], each["comment"]) for each in client.read("/api/journal")[::-1]
    ]
    assert [entry for entry in journal if entry[0] != "updated"] == [
        ("raised", None, None),
        ("shelved", "api", None),
        ("unshelved", None, "the time ran out"),
        ("acknowledged", "api", "air valve"),
        ("cleared", None, "the batch ended"),
    ]


def test_silence_raises_its_own_alarm_and_only_a_usable_sample_clears_it(serve, penicillin_model_file, good):
    client = serve(f"[units.default]\nmodel = '{penicillin_model_file}'\nsilent_after = 0.6")
    client.add("B", good[:3])
    assert eventually(lambda: client.alarms("silence"))[0]["message"] == "Samples have stopped coming."
    client.add("B", [good[3] | {"values": {}}])
    assert client.entry("default")["silence"] == "No reading is usable."
    eventually(lambda: client.alarms("silence")[0]["message"] == "No reading is usable.")
    later = iter(good[4:])
    eventually(lambda: client.add("B", [next(later)]) and client.alarms("silence", "returned"))


def test_notices_are_retried_in_order_with_the_same_ids_even_over_a_restart(
    tmp_path, penicillin_model_file, faulty, monkeypatch, caplog
):
    config, db = tmp_path / "plant.toml", tmp_path / "plant.db"
    config.write_text(
        f"units.default.model = '{penicillin_model_file}'\n"
        "[webhooks.pager]\nurl_env = 'HOOK'\ntoken_env = 'HOOK_TOKEN'"
    )
    with webhook_receiver() as receiver:
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{receiver.server_port}/hush")
        monkeypatch.setenv("HOOK_TOKEN", "hush")
        receiver.status = 500
        with in_thread(config, db) as client:
            client.add("B", faulty)
            eventually(lambda: len(receiver.calls) >= 2)
            assert client.read("/api/status")["troubles"] == [
                "Alarms are not reaching webhooks.pager: the receiver answered 500."
            ]
            client.post("/api/alarms/1/shelve", json={"minutes": 5})
            client.post(f"{batch_path('B')}/end")
            client.post("/api/alarms/1/unshelve")
        receiver.status = 204
        with in_thread(config, db):
            eventually(lambda: receiver.calls[-1][2]["event"] == "unshelved")
    accepted = [notice for status, _, notice in receiver.calls if status == 204]
    assert [each["event"] for each in accepted if each["event"] != "updated"] == [
        "raised",
        "shelved",
        "unshelved",
    ]
    assert all(notice == accepted[0] for status, _, notice in receiver.calls if status == 500)
    assert len({notice["id"] for notice in accepted}) == len(accepted)
    headers = receiver.calls[0][1]
    assert (headers["Authorization"], headers["Idempotency-Key"]) == ("Bearer hush", accepted[0]["id"])
    assert "answered 500" in caplog.text
    assert "hush" not in caplog.text
