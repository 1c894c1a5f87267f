"""JSON against a real Mosquitto."""

import json
from datetime import UTC, datetime

import pytest
from live.plant_floor import TAGS, certificate, stored_readings, strict_gateway
from live.serving import as_process, batch_path, eventually, in_thread, one_database, replayed


def unit_on_broker(model, name="R1"):
    return f"[units.{name}]\nmodel = '{model}'\nsource = 'mqtt.site'\ntopic = 'site/R1'\n"


def connected(client, unit="R1"):
    return eventually(lambda: not client.entry(unit)["silence"])


def test_no_sample_is_lost_to_a_kill_or_a_restart_of_the_broker(
    broker, tmp_path, db, penicillin_model, penicillin_model_file, faulty
):
    def publish(samples):
        with broker.client() as sender:
            for sample in samples:
                sender.publish("site/R1", json.dumps(sample | {"batch": "B"}), 1)
            sender.tell("site/other", {})

    config = tmp_path / "plant.toml"
    config.write_text(broker.section + unit_on_broker(penicillin_model_file))
    with as_process(config, db) as client:
        connected(client)
        publish(faulty[:150])
    publish(faulty[140:250])
    with in_thread(config, db) as client:
        eventually(lambda: len(client.verdicts("B", "R1")) == 250)
        broker.stop()
        eventually(lambda: client.entry("R1")["silence"] == "No connection to the MQTT broker site.")
        broker.start()
        publish(faulty[250:])
        eventually(lambda: len(client.verdicts("B", "R1")) == 400)
        assert client.verdicts("B", "R1") == replayed(penicillin_model, "B", faulty)
        assert client.rejects() == client.alarms("loss") == []


def test_bad_messages_are_recorded_a_full_disk_is_waited_for_and_alarms_go_out(
    broker, serve, db, penicillin_model_file, faulty
):
    client = serve(f"{broker.section}alarm_topic = 'alarms'\n{unit_on_broker(penicillin_model_file)}")
    connected(client)
    client.post(f"{batch_path('B', 'R1')}/start").raise_for_status()
    with broker.client("alarms/#") as sender:
        for message in (b"not JSON", faulty[1], faulty[0], faulty[1] | {"values": {}}):
            sender.tell("site/R1", message)
        reasons = eventually(lambda: len(found := client.read("/api/rejects")) == 3 and found)
        for words in ("different values", "is late", "Invalid JSON"):
            assert any(words in reject["reason"] for reject in reasons)
        db.fill(client, True)
        sender.tell("site/R1", [faulty[0], *faulty[2:]])  # a late one must not take the others with it
        eventually(lambda: client.get("/health").status_code == 503)
        db.fill(client, False)
        notice = eventually(lambda: sender.heard)[0]
        assert (notice.topic, json.loads(notice.payload)["event"]) == ("alarms/R1", "raised")
        sender.tell("site/R1", {"time": 401, "values": {}, "batch": ""})
        assert eventually(lambda: client.read("/api/batches")[0]["samples"]) == 399


def test_a_name_may_come_again_and_refused_messages_do_not_read_as_idle(broker, serve, quick_model_file):
    def sample(batch, second):
        return {"batch": batch, "time": f"2024-03-01T06:00:{second:02}Z", "values": {TAGS[0]: 8.6}}

    client = serve(f"{broker.section}{unit_on_broker(quick_model_file)}silent_after = 0.5")
    connected(client)
    with broker.client() as sender:
        sender.tell("site/R1", b"pH=5")
        eventually(lambda: any("refused" in alarm["message"] for alarm in client.alarms("silence")))
        sent = [
            ("A", 0),
            ("A", 1),
            ("", 2),
            ("A", 3),
            ("", 2),
            ("A", 3),
            ("A", 4),
            ("B", 5),
            ("A", 6),
            ("", 7),
        ]
        sender.tell("site/R1", [sample(*each) for each in sent])
        eventually(lambda: client.entry("R1")["condition"] == "idle" and client.read("/api/batches"))
    batches = [(each["batch"], each["samples"]) for each in client.read("/api/batches")]
    assert batches == [("A~3", 1), ("B", 1), ("A~2", 2), ("A", 2)]


def test_changes_stay_held_over_a_restart(broker, tmp_path, db, quick_model_file):
    def message(at, **values):
        return {"time": datetime.fromtimestamp(1.7e9 + at, UTC).isoformat(), "values": values}

    def change(at, **values):
        sender.tell("site/R1", message(at, **values))

    config = tmp_path / "plant.toml"
    config.write_text(
        f"{broker.section}{unit_on_broker(quick_model_file)}"
        f"format = 'changes'\nbatch_tag = 'ID'\ntags.{TAGS[0]} = 'air'"
    )
    with broker.client() as sender:
        with in_thread(config, db) as client:
            connected(client)
            change(0, ID=41, air=8.6, agitator_power=30)
            sender.tell("site/R1", [message(2e9, air=0), message(0.25, air=8.7)])
            eventually(lambda: client.verdicts("41", "R1"))
        change(0.45, air="Bad")
        change(0.65, ID=0)
        with in_thread(config, db) as client:
            assert eventually(lambda: client.read("/api/batches")[0]["samples"]) == 7
            assert "not in the future" in client.read("/api/rejects")[0]["reason"]
    assert stored_readings(db, "41") == [[8.6, 30], [8.7, 30], [None, 30]]


@one_database
def test_a_wrong_password_or_an_unknown_broker_gets_no_connection(
    broker, serve, tmp_path, quick_model_file, monkeypatch, caplog
):
    certificate(tmp_path, "other")
    monkeypatch.setenv("WRONG", "hush")
    sections = {
        "denied": broker.section.replace("BROKER_PASSWORD", "WRONG"),
        "impostor": broker.section.replace("broker.pem", "other.pem"),
    }
    client = serve(
        "".join(
            (section + unit_on_broker(quick_model_file, name)).replace("mqtt.site", f"mqtt.{name}")
            for name, section in sections.items()
        )
    )
    eventually(lambda: "Not authorized" in caplog.text and "CERTIFICATE_VERIFY_FAILED" in caplog.text)
    assert client.read("/api/overview")["counts"]["silent"] == 2
    assert "hush" not in caplog.text


def stamped(second, batch="B", year=2024):
    return {
        "batch": batch,
        "time": f"{year}-03-01T06:{second // 60:02}:{second % 60:02}Z",
        "values": dict.fromkeys(TAGS, 9),
    }


def test_a_sample_from_a_wrong_clock_is_refused_alone_and_batch_tags_are_read_as_plcs_write_them(
    broker, serve, quick_model_file
):
    client = serve(broker.section + unit_on_broker(quick_model_file))
    with broker.client() as sender:
        connected(client)
        sender.tell("site/R1", [stamped(0, "B\0\0\0"), stamped(1, year=2162), stamped(2)])
        for message in (stamped(3, year=2162), stamped(4), stamped(5, False)):
            sender.tell("site/R1", message)
        eventually(
            lambda: [(each["batch"], each["samples"]) for each in client.read("/api/batches")] == [("B", 3)]
        )
    assert ["is in the future" in reason for reason in client.rejects()] == [True, True]


@pytest.mark.parametrize(("kept", "words"), [(False, "has lost the session"), (True, "may have overflowed")])
@one_database
def test_samples_that_the_broker_dropped_raise_an_alarm(broker, serve, quick_model_file, kept, words):
    broker.configure("max_queued_messages 5")
    plant = broker.section + unit_on_broker(quick_model_file)
    client = serve(plant)
    connected(client)
    with broker.client() as sender:
        sender.tell("site/R1", stamped(0))
        eventually(lambda: client.verdicts("B", "R1"))
        serve(f"units.R1.model = '{quick_model_file}'")
        for second in range(1, 60):
            sender.tell("site/R1", stamped(second))
    if not kept:
        broker.stop()
        (broker.folder / "mosquitto.db").unlink()
        broker.start()
    client = serve(plant)
    connected(client)
    with broker.client() as sender:
        sender.tell("site/R1", stamped(60 if kept else 1))
    assert words in eventually(lambda: client.alarms("loss", "returned"))[0]["message"]


@pytest.mark.parametrize("hang_up", [False, True], ids=["refuses MQTT 5", "hangs up on it"])
@one_database
def test_a_broker_of_version_3_with_few_topics_a_request_and_shared_topics(
    broker, serve, quick_model_file, hang_up
):
    units = "".join(
        unit_on_broker(quick_model_file, f"U{unit}").replace(
            "site/R1", f"{'$share/all/' * (unit % 2)}site/{unit}"
        )
        for unit in range(20)
    )
    with strict_gateway(broker, hang_up) as port, broker.client("alarms/#") as sender:
        sender.publish("site/0", json.dumps(stamped(0, "retained")), 1, retain=True).wait_for_publish(30)
        section = broker.section.replace(str(broker.port), str(port)).replace(
            'ca_certificate = "broker.pem"', "tls = false"
        )
        client = serve(f"{section}alarm_topic = 'alarms'\n{units}")
        eventually(lambda: client.read("/api/overview")["counts"]["idle"] == 20)
        for unit in range(20):
            sender.tell(f"site/{unit}", [stamped(second) for second in range(10)])
        eventually(lambda: [each["running"] for each in client.read("/api/units")] == [["B"]] * 20)
        eventually(lambda: len({message.topic for message in sender.heard}) == 20)
        assert {each["batch"] for each in client.read("/api/batches")} == {"B"}


def test_a_standby_keeps_off_the_broker_until_it_takes_over(
    broker, postgres, plant_file, penicillin_model, penicillin_model_file, faulty
):
    config, db = plant_file(broker.section + unit_on_broker(penicillin_model_file)), postgres.new_database()
    with as_process(config, db) as active, in_thread(config, db) as standby, broker.client() as sender:
        connected(active)
        for at, sample in enumerate(faulty):
            sender.tell("site/R1", sample | {"batch": "B"})
            if at == 200:
                assert "no connection" not in active.log()
                active.process.kill()
        eventually(lambda: standby.get("/health").is_success and len(standby.verdicts("B", "R1")) == 400)
        assert standby.verdicts("B", "R1") == replayed(penicillin_model, "B", faulty)
        assert standby.rejects() == []
