import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from live.serving import batch_path, eventually, replayed, samples_of

import phasewatch
from phasewatch.live.app import batch_view, stored
from phasewatch.live.domain.batch import Follower
from phasewatch.live.store import history
from phasewatch.model.verdicts import COLUMNS
from phasewatch.simulate import penicillin


def test_verdicts_are_those_of_a_replay_however_the_samples_are_cut(service, penicillin_model, new_batches):
    batch = new_batches.batches.ids[-1]
    samples = samples_of(new_batches.batches, batch)
    cuts = [0, 1, 2, 3, 50, 51, 300, 400]
    answers = [each for start, end in pairwise(cuts) for each in service.add(batch, samples[start:end])]
    expected = (
        penicillin_model.monitor(new_batches.batches.select([batch])).verdicts.select(COLUMNS).to_dicts()
    )
    assert answers == service.verdicts(batch) == [pytest.approx(row) for row in expected]
    assert answers[-1]["alarm"] is True
    assert service.read(f"{batch_path(batch)}/verdicts?skip=398") == answers[398:]


def test_batches_sent_at_once_do_not_disturb_each_other(service, penicillin_model, good, faulty):
    def send(number):
        samples = (good, faulty)[number % 2]
        answers = [service.add(f"side {number}", samples[at : at + 40]) for at in range(0, 400, 40)]
        return [each for answer in answers for each in answer] == replayed(
            penicillin_model, f"side {number}", samples
        )

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(send, range(6)))


def test_a_repeat_gets_the_stored_verdict_and_order_within_a_request_is_free(service, penicillin_model, good):
    expected = replayed(penicillin_model, "again", good[:8])
    service.add("again", good[:5])
    order = [7, 3, 5, 6, 5, 0]
    assert service.add("again", [good[at] for at in order]) == [expected[at] for at in order]
    assert service.verdicts("again") == expected


def test_a_gateway_sends_for_many_batches_and_each_is_answered_on_its_own(service, penicillin_model, good):
    places = [("default", "one", 1), ("nowhere", "one", 0), ("default", "two", 0), ("default", "one", 0)]
    body = [{"unit": unit, "batch": batch} | good[at] for unit, batch, at in places]
    one, two = (replayed(penicillin_model, batch, good[:2]) for batch in ("one", "two"))
    refused = {"refused": 404, "detail": "there is no unit 'nowhere'"}
    assert service.post("/api/samples", json=body).json() == [one[1], refused, two[0], one[0]]
    assert service.post("/api/samples", json=good[:1]).status_code == 422


def test_late_and_conflicting_samples_refuse_their_whole_request(service, penicillin_model, good):
    service.add("refused", [good[0], good[2]])
    for flawed, words in [
        (good[1], "is late"),
        (good[2] | {"values": good[5]["values"]}, "already stored"),
        (good[3] | {"values": good[5]["values"]}, "comes twice"),
    ]:
        answer = service.offer("refused", [good[3], flawed])
        assert answer.status_code == 409
        assert words in answer.json()["detail"]
    service.add("refused", [good[3]])
    assert service.verdicts("refused") == replayed(penicillin_model, "refused", [good[0], good[2], good[3]])


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[{",
        b"\xff\xfe",
        b"[" * 5000,
        b'{"time": 0, "values": {}}',
        b"[1]",
        b'[{"values": {}}]',
        b'[{"time": 0}]',
        b'[{"time": 0, "values": [1]}]',
        b'[{"time": null, "values": {}}]',
        b'[{"time": true, "values": {}}]',
        b'[{"time": NaN, "values": {}}]',
        b'[{"time": 1e300, "values": {}}]',
        b'[{"time": 99999999999999999999, "values": {}}]',
        b'[{"time": "noon", "values": {}}]',
        b'[{"time": "0001-01-01T00:00:00Z", "values": {}}]',
        b'[{"time": "9999-12-31T23:59:59Z", "values": {}}]',
        b'[{"time": 0, "values": {}}, {"time": "2024-01-01T00:00:00", "values": {}}]',
    ],
    ids=lambda body: repr(body[:44]),
)
def test_a_malformed_body_is_refused_and_starts_no_batch(service, body):
    answer = service.post(f"{batch_path('malformed')}/samples", content=body)
    assert answer.status_code == 422
    assert answer.json()["detail"]
    assert service.get(f"{batch_path('malformed')}/verdicts").status_code == 404


def test_what_is_not_a_number_is_missing_and_never_reads_as_healthy(service, good):
    values = good[0]["values"] | {"pH": "Bad", "heat": None, "CO2": float("nan"), "volume": [1], "spare": 1}
    body = json.dumps([{"time": 0, "values": values}, {"time": 1, "values": {}}])
    partly, unscored = service.post(f"{batch_path('holes')}/samples", content=body).json()
    assert set(partly["status"].removeprefix("missing: ").split(", ")) == {"pH", "heat", "CO2", "volume"}
    assert unscored["score"] is None
    assert service.read(f"{batch_path('holes')}/summary")["now"]["condition"] == "silent"


def test_a_lab_value_between_its_readings_does_not_colour_the_overview(serve, tmp_path, good):
    past = penicillin(12, seed=8).batches
    for batch in past:
        batch.values[batch.time % 8 != 1, past.tags.index("biomass")] = np.nan
    phasewatch.fit(past).save(tmp_path / "model.pwm")
    client = serve("units.default.model = 'model.pwm'")
    for sample, lacking, condition in [
        (good[0], ["biomass"], "normal"),
        (good[1], ["biomass", "pH"], "partial"),
    ]:
        client.add("B", [sample | {"values": sample["values"] | dict.fromkeys(lacking)}])
        assert client.entry("default")["condition"] == condition


def test_timestamps_come_back_as_given(service, penicillin_model, good):
    start = datetime(2024, 3, 1, tzinfo=UTC)
    stamped = [each | {"time": (start + timedelta(hours=each["time"])).isoformat()} for each in good[:20]]
    expected = replayed(penicillin_model, "line/7 é", good[:20])
    assert service.add("line/7 é", stamped) == [
        pytest.approx(verdict | {"time": sample["time"]})
        for verdict, sample in zip(expected, stamped, strict=True)
    ]
    assert service.read(f"{batch_path('line/7 é')}/charts")["time"].startswith("19 h")
    assert "mixes numbers and timestamps" in service.offer("line/7 é", good[20:21]).json()["detail"]


def test_unknown_units_and_odd_names(service, good):
    assert service.offer("B", good[:1], unit="other").status_code == 404
    assert service.offer("x" * 201, good[:1]).status_code == 422
    assert service.offer("a\nb", good[:1]).status_code == 422
    assert service.add("empty", []) == []


def test_an_ended_batch_takes_repeats_but_nothing_new(serve, penicillin_model_file, good):
    service = serve(f"units.default.model = '{penicillin_model_file}'")
    first = service.add("ended", good[:3])
    for _ in range(2):
        record = service.post(f"{batch_path('ended')}/end").json()
    assert (record["samples"], record["peak_score"]) == (3, max(each["score"] for each in first))
    assert service.add("ended", good[:3]) == first
    assert service.offer("ended", good[3:4]).status_code == 409
    assert service.post(f"{batch_path('ended')}/start").status_code == 409


def test_open_batches_are_limited_and_abandoned_ones_end(
    serve, penicillin_model, penicillin_model_file, good
):
    client = serve(f"service.open_batches = 2\n[units.default]\nmodel = '{penicillin_model_file}'")
    client.add("A", good[:5])
    client.add("B", good[:5])
    assert client.offer("C", good[:5]).status_code == 429
    client.inside(lambda plant: setattr(plant.unit("default").unit.running["A"], "scored", 0))  # long ago
    eventually(lambda: client.read("/api/units")[0]["running"] == ["B"])
    client.add("C", good[:5])
    client.add("A", good[5:10])
    assert client.verdicts("A") == replayed(penicillin_model, "A", good[:10])


def test_a_new_model_takes_over_at_the_next_batch(serve, tmp_path, penicillin_model, good):
    other = phasewatch.fit(penicillin(12, seed=6).batches)
    penicillin_model.save(tmp_path / "model.pwm")
    client = serve("units.default.model = 'model.pwm'")
    client.add("old", good[:5])
    other.save(tmp_path / "model.pwm")
    assert client.add("new", good[:5]) == replayed(other, "new", good[:5])
    assert client.add("old", good[:10]) == replayed(penicillin_model, "old", good[:10])
    (tmp_path / "model.pwm").write_bytes(b"half a copy")
    assert client.add("newer", good[:5]) == replayed(other, "newer", good[:5])
    assert "not a phasewatch model" in client.alarms("model")[0]["message"]


def test_tags_are_mapped_and_a_recipe_step_is_kept(serve, tmp_path):
    simulated = penicillin(13, seed=7)
    steps = {batch: tuple(f"step {phase}" for phase in phases) for batch, phases in simulated.phases.items()}
    *past, last = (replace(batch, steps=steps[batch.id]) for batch in simulated.batches)
    model = phasewatch.fit(replace(simulated.batches, items=tuple(past), step_column="step"))
    model.save(tmp_path / "model.pwm")
    samples = samples_of(simulated.batches, last.id)[:80]
    for sample, step in zip(samples, last.steps, strict=False):
        sample["values"]["step"] = step
    plant = "[units.default]\nmodel = 'model.pwm'\ntags = {pH = 'AI-7', step = 'PHASE'}"
    renamed = json.loads(json.dumps(samples).replace('"pH"', '"AI-7"').replace('"step":', '"PHASE":'))
    serve(plant).add("B", renamed[:60])
    client = serve(plant)
    assert client.add("B", renamed) == replayed(model, "B", samples)
    assert client.verdicts("B")[-1]["status"] == "ok"


def test_labelled_batches_export_in_the_form_that_learn_takes(
    serve, tmp_path, penicillin_model, penicillin_model_file, good, faulty
):
    client = serve(f"units.default.model = '{penicillin_model_file}'")
    for batch, samples in {"=good": good, "bad": faulty, "unlabelled": good}.items():
        client.add(batch, samples)
        assert client.put(f"{batch_path(batch)}/label", json={"label": "normal"}).status_code == 409
        client.post(f"{batch_path(batch)}/end")
    assert client.get("/api/units/default/export/batches.csv").status_code == 404
    for wrong in ({"label": "leak", "onset": 999}, {"label": "unknown"}, {"label": " "}):
        assert client.put(f"{batch_path('bad')}/label", json=wrong).status_code == 422
    client.put(f"{batch_path('=good')}/label", json={"label": "normal"}).raise_for_status()
    client.put(f"{batch_path('bad')}/label", json={"label": "air leak", "onset": 60}).raise_for_status()
    for name in ("batches.csv", "labels.csv"):
        (tmp_path / name).write_bytes(client.get(f"/api/units/default/export/{name}").content)

    labels = pl.read_csv(tmp_path / "labels.csv")
    assert labels.rows() == [("'=good", "normal", None), ("bad", "air leak", 60)]
    batches = phasewatch.read(tmp_path / "batches.csv")
    assert sorted(batches.ids) == ["=good", "bad"]
    assert np.array_equal(
        batches["bad"].values, [[each["values"][tag] for tag in batches.tags] for each in faulty]
    )
    learned = phasewatch.learn(penicillin_model, batches, tmp_path / "labels.csv")
    assert learned.summary()["faults"]["air leak"] == ["bad"]


def test_an_export_of_both_kinds_of_time_is_still_one_table(serve, tmp_path, penicillin_model_file, faulty):
    client = serve(f"units.default.model = '{penicillin_model_file}'")
    stamps = [(datetime(2024, 3, 1) + timedelta(hours=hour)).isoformat() for hour in range(len(faulty))]
    for batch, times in {"stamped": stamps, "counted": range(7, 407)}.items():
        client.add(batch, [sample | {"time": time} for sample, time in zip(faulty, times, strict=True)])
        client.post(f"{batch_path(batch)}/end")
        client.put(f"{batch_path(batch)}/label", json={"label": "leak", "onset": times[60]})
    (tmp_path / "batches.csv").write_bytes(client.get("/api/units/default/export/batches.csv").content)
    batches = phasewatch.read(tmp_path / "batches.csv")
    assert (batches.time_unit, [batch.time.tolist() for batch in batches]) == ("h", [list(range(400))] * 2)
    labels = pl.read_csv(client.get("/api/units/default/export/labels.csv").content)
    assert labels["onset"].to_list() == [60, 60]


def test_samples_of_one_time_are_those_of_a_file_if_seq_tells_them_apart(
    service, penicillin_model, good, tmp_path
):
    marked = [  # a file orders samples of one time by their values
        {
            "time": at // 2,
            "seq": at,
            "values": {tag: value + at % 2 / 1e3 for tag, value in good[at // 2]["values"].items()},
        }
        for at in range(9)
    ]
    marked.insert(4, marked[3] | {"seq": 99})  # an exact duplicate
    pl.DataFrame([{"batch": "twice", "time": each["time"], **each["values"]} for each in marked]).write_csv(
        tmp_path / "twice.csv"
    )
    expected = penicillin_model.monitor(tmp_path / "twice.csv").verdicts.select(COLUMNS).to_dicts()
    answers = [service.add("twice", [each])[0] for each in marked]
    assert service.verdicts("twice") == [pytest.approx(row) for row in expected]
    assert answers[4] == answers[3]
    assert service.add("twice", marked[::-1]) == answers[::-1]
    assert service.offer("twice", [good[20] | {"time": 4, "seq": 7}]).status_code == 409
    assert service.offer("twice", [good[20] | {"seq": -1}]).status_code == 422


def test_a_sample_from_a_wrong_clock_is_refused_and_the_batch_goes_on(service, penicillin_model, good):
    start = datetime(2024, 3, 1, tzinfo=UTC)
    stamped = [each | {"time": (start + timedelta(hours=each["time"])).isoformat()} for each in good[:20]]
    service.add("clock", stamped[:10])
    answer = service.offer("clock", [stamped[10] | {"time": "2162-03-01T00:00:00Z"}])
    assert (answer.status_code, "check the sender's clock" in answer.text) == (409, True)
    assert service.add("clock", stamped) == replayed(penicillin_model, "clock", stamped)


def test_repeats_that_race_their_original_get_its_verdict(service, penicillin_model, good):
    expected = replayed(penicillin_model, "race", good[:30])
    with ThreadPoolExecutor(4) as pool:
        sent = pool.map(lambda _: [service.add("race", [each])[0] for each in good[:30]], range(4))
        assert list(sent) == [expected] * 4


def test_no_refusal_and_no_chart_makes_the_service_replay(service, penicillin_model, good, monkeypatch):
    service.add("calm", good[:50])
    monkeypatch.setattr(Follower, "replay", None)
    for batch, samples in [
        ("calm", [good[3] | {"values": {}}]),
        ("calm", [good[50] | {"time": "2024-01-01"}]),
        ("new", [good[0], good[0] | {"values": {}}]),
        ("new", [good[0], good[1] | {"time": "2024-01-01"}]),
        (" new", good[:1]),
    ]:
        assert service.offer(batch, samples).is_client_error
    with ThreadPoolExecutor(6) as pool:
        views = list(pool.map(service.read, [f"{batch_path('calm')}/charts"] * 6))
    assert [view["time"] for view in views] == ["50 h"] * 6
    assert service.add("calm", good[50:60]) == replayed(penicillin_model, "calm", good[:60])[50:]
    assert service.read(f"{batch_path('calm')}/charts?tag=pH")["time"] == "60 h"
    assert service.get(f"{batch_path('new')}/charts").status_code == 404


def test_a_batch_that_waits_for_the_database_holds_up_no_other_of_its_unit(service, good, monkeypatch):
    def slowly(*arguments):
        waiting.set()
        assert release.wait(60)
        return samples_at(*arguments)

    waiting, release, samples_at = threading.Event(), threading.Event(), history.samples_at
    monkeypatch.setattr(history, "samples_at", slowly)
    first = service.add("slow", good[:5])
    with ThreadPoolExecutor(1) as pool:
        repeat = pool.submit(service.add, "slow", good[:5])
        assert waiting.wait(60)
        assert (len(service.add("quick", good[:5])), repeat.done()) == (5, False)
        release.set()
        assert repeat.result() == first


def test_text_that_a_database_cannot_hold_breaks_nothing(service, faulty):
    service.add("text", faulty)
    (alarm,) = (each for each in service.alarms("process") if each["batch"] == "text")
    service.post(f"/api/alarms/{alarm['id']}/acknowledge", json={"comment": "a\0b"}).raise_for_status()
    assert "a\ufffdb" in [entry["comment"] for entry in service.journal("process")]
    assert service.get(f"{batch_path('a' + chr(0))}/verdicts").status_code == 404
    assert service.read(f"{batch_path('text')}/verdicts?skip={2**63 - 1}") == []
    assert service.get("/health").is_success


def test_a_model_with_other_tags_raises_an_alarm_and_earlier_batches_export_whole(
    serve, tmp_path, penicillin_model, quick_model_file, good
):
    def run(batch, tags):
        client.add(
            batch, [each | {"values": {tag: each["values"][tag] for tag in tags}} for each in good[:5]]
        )
        client.post(f"{batch_path(batch)}/end")
        client.put(f"{batch_path(batch)}/label", json={"label": "normal"}).raise_for_status()
        return [alarm["message"] for alarm in client.alarms("model") if alarm["active"]]

    few, every = ("aeration", "agitator_power"), penicillin_model.tags
    penicillin_model.save(tmp_path / "model.pwm")
    client = serve("units.default.model = 'model.pwm'")
    assert run("A", every) == []
    shutil.copy(quick_model_file, tmp_path / "model.pwm")
    assert "no longer watches" in run("B", every)[0]
    assert run("C", few) == []
    penicillin_model.save(tmp_path / "model.pwm")
    assert "The previous model stays in use" in run("D", few)[0]
    assert "missing" not in client.verdicts("D")[-1]["status"]
    table = pl.read_csv(client.get("/api/units/default/export/batches.csv").content)
    assert (
        table.select(pl.col("^pH.*$")).to_series().to_list()
        == [each["values"]["pH"] for each in good[:5]] + [None] * 15
    )
    assert "also needs" in run("E", every)[0]


def test_a_page_that_has_followed_a_batch_shows_what_one_replay_of_it_would(service, faulty, monkeypatch):
    def view():
        return service.inside(
            lambda plant: plant.database.read(batch_view.batch_view, "default", "followed", None)
        )

    monkeypatch.setattr(batch_view, "_watched", {})
    with monkeypatch.context() as patch:
        patch.setattr(stored, "BLOCK", 7)
        for end in (1, 90, 91, 300):
            service.add("followed", faulty[:end])
            followed = view()
    batch_view._watched.clear()
    assert (followed, json.loads(followed)["alarm"]) == (view(), True)
