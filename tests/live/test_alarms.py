"""Alarms through the service. Their rules are tested without it, in test_domain.py."""

from live.serving import batch_path, eventually, replayed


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


def test_a_shelving_that_is_sent_twice_counts_once(serve, penicillin_model_file, faulty):
    client = serve(f"units.default.model = '{penicillin_model_file}'")
    client.add("B", faulty[:300])
    path = f"/api/alarms/{client.alarms('process')[0]['id']}/shelve"
    for minutes in (60, 60, 240):
        client.post(path, json={"minutes": minutes}).raise_for_status()
    assert [entry["event"] for entry in client.journal("process")].count("shelved") == 2


def test_silence_raises_its_own_alarm_and_only_a_usable_sample_clears_it(serve, penicillin_model_file, good):
    client = serve(f"[units.default]\nmodel = '{penicillin_model_file}'\nsilent_after = 0.6")
    client.add("B", good[:3])
    assert eventually(lambda: client.alarms("silence"))[0]["message"] == "Samples have stopped coming."
    client.add("B", [good[3] | {"values": {}}])
    assert client.entry("default")["silence"] == "No reading is usable."
    eventually(lambda: client.alarms("silence")[0]["message"] == "No reading is usable.")
    later = iter(good[4:])
    eventually(lambda: client.add("B", [next(later)]) and client.alarms("silence", "returned"))


def test_what_was_acknowledged_is_remembered_over_a_restart(serve, penicillin_model_file, good):
    def upset(samples, **factors):
        return [
            each | {"values": each["values"] | {t: each["values"][t] * f for t, f in factors.items()}}
            for each in samples
        ]

    plant = f"units.default.model = '{penicillin_model_file}'"
    client = serve(plant)
    client.add("B", good[:100] + upset(good[100:150], feed_temperature=1.01))
    client.post(f"/api/alarms/{client.alarms('process')[0]['id']}/acknowledge").raise_for_status()
    told = len(client.journal("process"))
    client = serve(plant)
    client.add("B", upset(good[150:170], feed_temperature=1.01))
    assert [alarm["state"] for alarm in client.alarms("process")] == ["acknowledged"]
    client.add("B", upset(good[170:200], feed_temperature=1.01, aeration=0.9))
    (raised,) = (entry for entry in client.journal("process")[told:] if entry["event"] == "raised")
    assert (raised["state"], "aeration" in raised["message"]) == ("unacknowledged", True)


def test_misspelt_tags_raise_an_alarm(service, good):
    values = {"pH": 5.0} | {tag.upper() + "_": value for tag, value in good[0]["values"].items()}
    service.add("misspelt", [{"time": at, "values": values} for at in range(3)])
    (alarm,) = service.alarms("tags", "unacknowledged")
    assert (len(alarm["causes"]), "aeration" in alarm["message"]) == (13, True)
    service.add("misspelt", good[3:4])
    assert service.alarms("tags", "returned")


def test_a_renamed_unit_takes_its_past_along(serve, penicillin_model, penicillin_model_file, faulty):
    serve(f"units.R1.model = '{penicillin_model_file}'").add("B", faulty[:350], "R1")
    for _ in range(2):
        client = serve(f"units.Reactor = {{model = '{penicillin_model_file}', formerly = 'R1'}}")
    assert client.add("B", faulty, "Reactor") == replayed(penicillin_model, "B", faulty)
    assert [(each["unit"], each["state"]) for each in client.read("/api/alarms")] == [
        ("Reactor", "unacknowledged")
    ]
    comments = [entry["comment"] for entry in client.journal("process") if entry["comment"]]
    assert comments == ["the unit was renamed from R1"]


def test_a_unit_that_leaves_the_plant_ends_in_the_journal_and_can_come_back(
    serve, penicillin_model, penicillin_model_file, faulty
):
    old = f"units.R1.model = '{penicillin_model_file}'"
    serve(old).add("B", faulty[:350], "R1")
    client = serve(old.replace("R1", "R2"))
    last = client.journal("process")[-1]
    assert (last["event"], last["comment"]) == ("cleared", "the unit is no longer in plant.toml")
    assert 'formerly = "R1"' in client.alarms("silence", "returned")[0]["message"]
    assert client.post(f"/api/alarms/{last['alarm']}/acknowledge").json()["state"] == "normal"
    assert client.read(f"{batch_path('B', 'R1')}/summary")["ended_by"] == "removal"
    assert len(client.verdicts("B", "R1")) == 350
    assert client.offer("B", faulty, "R1").status_code == 404
    client.add("B", faulty[:5], "R2")

    client = serve(f"{old}\nunits.R1.formerly = 'R2'")  # both have a batch B, and each keeps its own
    assert client.add("B", faulty, "R1") == replayed(penicillin_model, "B", faulty)
    assert len(client.verdicts("B", "R2")) == 5
    assert client.alarms("process", "unacknowledged")
