"""Each unit's baseline follows it, exactly as in a replay with the same labels."""

import asyncio
import random
import re
import time
from dataclasses import replace

import numpy as np
import pytest
from live.serving import batch_path, eventually, in_thread, one_database, samples_of
from plants import gather, make_batch, make_batches

import phasewatch
from phasewatch.live.app import replays, retention
from phasewatch.live.domain import ledger
from phasewatch.live.domain.batch import Follower
from phasewatch.live.store import ledger as stored_ledger
from phasewatch.model.verdicts import COLUMNS

SERVICED = np.array([0.5, 0, 0, 0.3, 0])
BASELINE = "/api/units/default/baseline"


@pytest.fixture(scope="module")
def model():
    return phasewatch.fit(make_batches(40))


@pytest.fixture
def config(model, tmp_path):
    model.save(path := tmp_path / "model.pwm")
    return f"units.default.model = '{path}'\n"


def numbered(*groups):
    batches = (batch for group in groups for batch in group)
    return gather(replace(batch, id=f"N{number}") for number, batch in enumerate(batches))


def drifting(count, step):
    rng = np.random.default_rng(1)
    return numbered(make_batch("", rng, offset=np.array([0, 0, 0, step * at, 0])) for at in range(count))


def run(client, batches, names):
    for name in names:
        client.add(name, samples_of(batches, name))
        client.post(f"{batch_path(name)}/end").raise_for_status()


def label(client, name, cause):
    return client.put(f"{batch_path(name)}/label", json={"label": cause}).raise_for_status().json()


def assert_agrees(client, results, names):
    for name in names:
        expected = results.verdicts.filter(batch=name).select(COLUMNS).to_dicts()
        assert client.verdicts(name) == [pytest.approx(row) for row in expected], name


def metric(client, name):
    start = f'phasewatch_{name}{{unit="default"}} '
    return next(float(line.split()[1]) for line in client.get("/metrics").text.splitlines() if start in line)


def test_late_and_corrected_labels_and_restarts_leave_it_as_a_replay_would(serve, config, model):
    later = numbered(make_batches(3, 6), make_batches(9, 7, offset=SERVICED), make_batches(3, 8))
    client, chance, labels = serve(config), random.Random(3), {}

    def review(ended):
        name, cause = chance.choice(ended), chance.choice(["normal", "OK", "leak", None])
        labels[name] = label(client, name, cause)["label"]

    for at, name in enumerate(later.ids):
        expected, samples = model.monitor(later.select(later.ids[: at + 1]), labels), samples_of(later, name)
        client.add(name, samples[:30])
        if at and chance.random() < 0.7:  # which this batch must not notice, and the next one must
            review(later.ids[:at][-4:])
        client = serve(config) if at % 5 == 2 else client
        client.add(name, samples[30:])
        client = serve(config) if at % 5 == 4 else client
        client.post(f"{batch_path(name)}/end")
        if chance.random() < 0.5:
            review(later.ids[: at + 1])
        assert_agrees(client, expected, [name])
    drifts = [each["drift"] for each in client.read(f"{BASELINE}/course")]
    assert drifts == pytest.approx(model.monitor(later, labels).summary["drift"].to_list())


@one_database
def test_correcting_a_label_undoes_it_and_what_it_let_through(serve, config, db):
    later = numbered(make_batches(5, 7, offset=SERVICED))
    client = serve(config + config.replace("default", "twin"))
    for name in later.ids:
        for unit in ("default", "twin"):
            client.add(name, samples_of(later, name), unit)
            client.post(f"{batch_path(name, unit)}/end")
        if name == "N0":
            label(client, name, "normal")
    assert not client.read(f"{batch_path('N4')}/summary")["alarmed"]
    assert client.read(BASELINE)["baseline"] != client.read("/api/units/twin/baseline")["baseline"]
    label(client, "N0", None)
    assert client.read(BASELINE)["baseline"] == client.read("/api/units/twin/baseline")["baseline"]
    assert client.read(f"{batch_path('N4')}/charts")["finding"] is None  # as it was judged at the time


@one_database
def test_a_sudden_change_is_told_once_and_one_action_accepts_it(serve, config, model):
    later, client = numbered(make_batches(7, 7, offset=SERVICED)), serve(config)
    assert client.post(f"{BASELINE}/accept").status_code == 409
    run(client, later, later.ids[:4])
    assert [entry["event"] for entry in client.journal("change")] == ["raised"]
    assert re.search(r"feed is \D*0\.5", client.alarms("change")[0]["message"])
    assert (metric(client, "sudden_change"), metric(client, "alarm_share")) == (1, 1)
    answer = client.post(f"{BASELINE}/accept", json={"reason": "New impeller"}).json()
    assert (answer["accepted"], answer["change"]) == (later.ids[:4], None)
    assert not client.alarms("change")[0]["active"]
    run(client, later, later.ids[4:])
    assert_agrees(client, model.monitor(later, dict.fromkeys(later.ids[:4], "normal")), later.ids[4:])
    assert metric(client, "alarm_share") == 4 / 7
    trail = client.inside(
        lambda plant: plant.database.read(
            lambda sql: sql.exec_driver_sql("SELECT action, why FROM audit").all()
        )
    )
    assert trail.count(("label changed", "New impeller")) == 4
    assert ("change accepted", "New impeller") in trail


@one_database
@pytest.mark.parametrize("frozen", [False, True])
def test_drift_is_one_alarm_until_there_is_a_new_model(serve, config, model, tmp_path, frozen):
    later = drifting(40, -0.003)
    client = serve(f"{config}units.default.frozen = {str(frozen).lower()}")
    run(client, later, later.ids)
    results = model.monitor(later, frozen=frozen)
    assert_agrees(client, results, later.ids[-2:])
    assert metric(client, "drift") == pytest.approx(results.baseline.drift.score)
    (entry,) = client.journal("drift")
    assert "the baseline now has pressure about" in entry["message"]
    assert len(client.read(f"{BASELINE}/chart")["data"][0]["y"]) == 40
    phasewatch.fit(later).save(tmp_path / "model.pwm")
    client.post(f"{batch_path('next')}/start")
    assert [entry["event"] for entry in client.journal("drift")] == ["raised", "cleared"]
    assert client.read(BASELINE)["batches"] == 0


def test_a_standby_or_a_renamed_unit_goes_on_from_it(postgres, plant_file, config, model):
    later, db = drifting(6, -0.003), postgres.new_database()
    with in_thread(plant_file(config.replace("default", "old")), db) as first:
        for name in later.ids[:4]:
            first.add(name, samples_of(later, name), "old")
            first.post(f"{batch_path(name, 'old')}/end")
        first.add("N4", samples_of(later, "N4")[:40], "old")
        standby = in_thread(plant_file(f"{config}units.default.formerly = 'old'"), db)
        client = standby.__enter__()
    try:
        eventually(lambda: client.get("/health").is_success)
        run(client, later, later.ids[4:])
        assert_agrees(client, model.monitor(later), later.ids)
        label(client, "N1", "leak")
        assert metric(client, "drift") == pytest.approx(
            model.monitor(later, {"N1": "leak"}).baseline.drift.score
        )
    finally:
        standby.__exit__(None, None, None)


def test_storage_is_bounded_and_a_label_past_the_horizon_says_so(serve, config, model, db, monkeypatch):
    for module in (ledger, stored_ledger):
        monkeypatch.setattr(module, "HORIZON", 3)
    later, client = drifting(10, -0.003), serve(config)
    run(client, later, later.ids[:9])
    client.inside(lambda plant: retention._purge_some(plant, time.time()))
    assert db.rows("SELECT count(*) FROM baselines") == [(4 + 1,)]  # and the one that they differ from
    assert db.rows("SELECT count(*) FROM outcomes") == [(3,)]
    assert label(client, "N5", "leak")["counts"] is False
    client = serve(config)
    run(client, later, ["N9"])
    assert_agrees(client, model.monitor(later), ["N9"])


def test_a_correction_still_counts_once_the_samples_are_gone(serve, config, model, db):
    later, client = numbered(make_batches(1, 6), make_batches(4, 7, offset=SERVICED)), serve(config)
    run(client, later, later.ids[:4])
    told = client.read(BASELINE)
    client.inside(lambda plant: retention._purge_some(plant, time.time()))
    assert db.rows("SELECT count(*) FROM samples") == [(0,)]
    assert label(client, "N0", "leak")["counts"]
    assert client.read(BASELINE)["baseline"] != told["baseline"]
    label(client, "N0", None)
    assert client.read(BASELINE) == told
    label(client, "N3", "normal")
    run(client, later, ["N4"])
    assert_agrees(client, model.monitor(later, {"N3": "normal"}), ["N4"])


@one_database
def test_a_long_batch_is_replayed_as_it_runs_after_a_correction(serve, config, model, monkeypatch):
    monkeypatch.setattr("phasewatch.live.app.following.BLOCK", 20)
    later, client = drifting(3, -0.003), serve(config)
    run(client, later, ["N0"])
    client.add("N1", samples_of(later, "N1")[:70])
    label(client, "N0", "leak")
    eventually(lambda: client.inside(lambda plant: plant.unit("default").unit.running["N1"].rehearsal))
    replayed, replay = [], Follower.replay
    monkeypatch.setattr(Follower, "replay", lambda own, some: (replayed.extend(some), replay(own, some)))
    run(client, later, ["N1", "N2"])
    assert len(replayed) == 10
    assert_agrees(client, model.monitor(later, {"N0": "leak"}), ["N2"])


@one_database
def test_samples_are_judged_while_a_correction_is_worked_out(serve, config, model, monkeypatch):
    later, client = drifting(7, -0.003), serve(config)
    run(client, later, later.ids[:5])
    replay, may_go = replays.Replays.replay, asyncio.Event()

    async def held(self, follower, record, samples):
        if samples:
            await may_go.wait()
        await replay(self, follower, record, samples)

    monkeypatch.setattr(replays.Replays, "replay", held)
    monkeypatch.setattr("phasewatch.live.app.following.PATIENCE", 0.05)
    label(client, "N0", "leak")
    run(client, later, ["N5"])
    assert_agrees(client, model.monitor(later), ["N5"])
    assert client.read(BASELINE)["backlog"] == 6
    client.inside(lambda _: may_go.set())
    eventually(lambda: not client.read(BASELINE)["backlog"])
    run(client, later, ["N6"])
    assert_agrees(client, model.monitor(later, {"N0": "leak"}), ["N6"])


@one_database
def test_a_batch_that_states_its_elapsed_time_is_placed_there_after_a_restart_too(serve, config, model):
    samples = samples_of(later := make_batches(1, 4), later.ids[0])
    late = [each | {"time": each["time"] - samples[30]["time"]} for each in samples[30:]]
    own = model.start("B", elapsed=30, baseline=model.baseline)
    expected = [own.update(each["values"], each["time"]).to_dict() for each in late]
    assert serve(config).add("B", [late[0] | {"elapsed": 30}, *late[1:9]]) == expected[:9]
    client = serve(config)
    assert client.add("B", [each | {"elapsed": 5} for each in late]) == expected
    assert (expected[-1]["status"], any(each["alarm"] for each in expected)) == ("start not seen", False)
    client.post(f"{batch_path('C')}/start", json={"elapsed": 30})
    assert client.add("C", late) == [each | {"batch": "C"} for each in expected]
    assert client.offer("D", [late[0] | {"elapsed": -1}]).status_code == 422
