"""Conditions, lab results and forecasts; and what an engineer has told the model: holds, specs and mutes."""

import math
import sqlite3
from contextlib import closing
from dataclasses import replace

import browser
import layout
import numpy as np
import pytest
from live.serving import TOKEN, batch_path, eventually, one_database, samples_of
from plants import TAGS, gather, make_batch
from playwright.sync_api import expect

import phasewatch
from phasewatch.live.domain.events import BatchChanged
from phasewatch.live.store import recording
from phasewatch.model.verdicts import COLUMNS

FEED, LEVEL = TAGS.index("feed"), TAGS.index("level")
SPECS = {"assay": (48.5, None), "pressure": (None, 4)}


def made(count, seed, bias=0.0):
    """The assay follows the feed and the charge, and the lab reads `level` at every tenth sample."""
    rng, batches, quality, conditions = np.random.default_rng(seed), [], {}, {}
    for name in (f"S{seed}-{number}" for number in range(count)):
        feed, charge = rng.normal(0, 0.1), round(rng.normal(100, 5), 1)
        batches.append(batch := make_batch(name, rng, offset=feed * np.eye(len(TAGS))[FEED]))
        batch.values[np.arange(len(batch)) % 10 > 0, LEVEL] = np.nan
        quality[name] = {"assay": 50 + 8 * feed + 0.1 * (charge - 100) + bias + rng.normal(0, 0.05)}
        conditions[name] = {"charge": charge, "lot": "AB"[rng.integers(2)]}
    return gather(batches, time_unit="h"), quality, conditions


NEW, QUALITY, CONDITIONS = made(6, 2, bias=1.0)
FIRST = NEW.ids[0]


@pytest.fixture(scope="module")
def model():
    history, quality, conditions = made(50, 1)
    return phasewatch.fit(history, quality=quality, conditions=conditions, specs=SPECS, mute="jacket")


@pytest.fixture
def config(model, tmp_path):
    model.save(path := tmp_path / "model.pwm")
    return f"units.default.model = '{path}'\n"


def sent(name, batches=NEW):
    return [
        each | {"values": {tag: value for tag, value in each["values"].items() if not math.isnan(value)}}
        for each in samples_of(batches, name)
    ]


def put(client, name, sheet, values, **more):
    return client.put(f"{batch_path(name)}/{sheet}", json={"values": values, **more})


def assay(client, name):
    return client.read(f"{batch_path(name)}/summary")["now"]["forecasts"].get("assay")


def approx_rows(table):
    return [pytest.approx(row) for row in table.to_dicts()]


def test_results_that_come_late_out_of_order_or_corrected_end_as_in_a_replay(serve, config, model, tmp_path):
    client, (*earlier, last) = serve(config), NEW.ids
    for at, name in enumerate(earlier):
        if at == 0:  # before the batch, with its first sample, midway, and after its end
            assert put(client, name, "conditions", CONDITIONS[name]).json()["started"] is False
        first, *rest = sent(name)
        client.add(name, [first | {"conditions": CONDITIONS[name] if at == 1 else None}, *rest[:30]])
        put(client, name, "conditions", CONDITIONS[name] if at == 2 else {})
        client.add(name, rest)
        put(client, name, "quality", {"assay": 0} if at == 1 else {})
        client.post(f"{batch_path(name)}/end")
    client = serve(config)
    for name in reversed(earlier):
        put(client, name, "conditions", CONDITIONS[name]).raise_for_status()
        put(client, name, "quality", QUALITY[name], reason="LIMS").raise_for_status()
    put(client, last, "conditions", CONDITIONS[last])
    results = model.monitor(NEW, quality=QUALITY, conditions=CONDITIONS)
    assert client.add(last, sent(last)) == approx_rows(results.verdicts.filter(batch=last).select(COLUMNS))
    expected = results.forecasts.filter(batch=last)
    assert client.read(f"{batch_path(last)}/forecasts") == approx_rows(expected)
    assert assay(client, last)["forecast"] == pytest.approx(expected["forecast"][-1])
    assert f'phasewatch_forecast{{target="assay",unit="default"}} {expected["forecast"][-1]:.6f}'[:-1] in (
        client.get("/metrics").text
    )

    changes = [each for each in client.read("/api/audit") if each["action"] == "quality changed"]
    assert [(each["old"], each["new"], each["why"]) for each in changes if each["batch"] == earlier[1]] == [
        ({"assay": 0}, QUALITY[earlier[1]], "LIMS"),
        (None, {"assay": 0}, None),
    ]
    files = {name: tmp_path / f"{name}.csv" for name in ("batches", "labels", "quality", "conditions")}
    for path in files.values():
        path.write_text(client.get(f"/api/units/default/export/{path.name}").raise_for_status().text)
    cases = phasewatch.learn(model, files.pop("batches"), **files).memory.cases()
    quiet = results.summary.filter(~results.summary["alarm"])["batch"].to_list()
    assert {name: cases[name].quality for name in earlier if name in cases} == {
        name: pytest.approx(QUALITY[name]) for name in earlier if name in quiet
    }


@one_database
def test_the_forecast_follows_corrected_conditions_at_once_and_is_back_after_a_restart(serve, config, model):
    client = serve(config)
    client.add(FIRST, sent(FIRST)[:40])
    for charge in (90, 110):
        put(client, FIRST, "conditions", {"Charge ": str(charge)})
        run = model.start(FIRST, baseline=model.baseline, conditions={"charge": charge})
        *_, verdict = (run.update(each["values"], each["time"]) for each in sent(FIRST)[:40])
        assert assay(client, FIRST)["forecast"] == pytest.approx(verdict.forecasts["assay"].forecast)
    before, client = assay(client, FIRST), serve(config)
    assert eventually(lambda: assay(client, FIRST)) == pytest.approx(before)
    assert client.entry("default")["time_left"]["forecast"] == pytest.approx(verdict.time_left.forecast)
    told = client.read(f"{batch_path(FIRST)}/outlook?tag=feed")
    assert told["forecasts"]["assay"]["reasons"][0] == pytest.approx(run.reasons("assay")[0]._asdict())
    assert told["course"]["high"] == pytest.approx(run.course()["feed"].high.tolist())


@one_database
def test_conditions_that_could_not_be_stored_do_not_count(serve, config, monkeypatch):
    client = serve(config)
    client.add(FIRST, sent(FIRST)[:20])
    before = assay(client, FIRST)
    with monkeypatch.context() as patch:
        patch.setitem(recording._RECORDERS, BatchChanged, lambda sql, *_: sql.exec_driver_sql("nonsense"))
        assert put(client, FIRST, "conditions", {"charge": 80}).status_code == 503
    eventually(lambda: client.get("/health").is_success)
    client.add(FIRST, sent(FIRST)[:20])
    assert assay(client, FIRST) == before


@one_database
def test_bad_values_change_nothing_and_unknown_names_are_kept_for_learning(serve, config):
    client = serve(config)
    client.add(FIRST, sent(FIRST)[:2])
    for sheet, values, cause in (
        ("quality", {"colour": 3, "assay": "<0.5"}, "assay is '<0.5', but must be a number"),
        ("quality", {"duration": 3}, "choose another name"),
        ("conditions", {"charge": "heavy"}, "charge is 'heavy'"),
        ("conditions", {"lot": ["A"]}, "lot must be a number, a text or null"),
        ("conditions", {"a\nb": 1}, "printable"),
    ):
        assert cause in put(client, FIRST, sheet, values).json()["detail"]
    assert put(client, "absent", "quality", {"assay": 1}).status_code == 404
    assert client.offer("other", [sent(FIRST)[0] | {"conditions": {"charge": "heavy"}}]).status_code == 422
    put(client, FIRST, "quality", {"assay": 50, "colour": 3})
    told = put(client, FIRST, "quality", {"assay": None}).json()
    assert (told["values"], told["unused"]) == ({"colour": 3}, ["colour"])
    assert [each["batch"] for each in client.read("/api/batches")] == [FIRST]


def test_a_late_lab_sample_counts_from_its_arrival(serve, config, model):
    client, samples = serve(config), sent(FIRST)
    late = {at: {"time": at, "values": {"level": samples[at]["values"].pop("level")}} for at in (20, 30, 40)}
    client.add(FIRST, samples[:23])
    assert client.add(FIRST, [late[20]])[0]["status"] == "late lab sample: counts from the next sample"
    client = serve(config)
    client.add(FIRST, [late[20], *samples[:42]])
    for at in (40, 30, 40):  # the one that was overtaken no longer counts
        client.post(f"{batch_path(FIRST)}/lab-samples", json=late[at]).raise_for_status()
    answers = client.add(FIRST, samples)
    assert client.add(FIRST, samples) == answers
    assert client.offer(FIRST, [{"time": 5.5, "values": {"level": 7, "feed": 5}}]).status_code == 409
    samples[23]["values"] |= late[20]["values"]
    samples[42]["values"] |= late[40]["values"]
    run = model.start(FIRST, baseline=model.baseline)
    assert answers == [run.update(each["values"], each["time"]).to_dict() for each in samples]


@one_database
def test_likely_off_spec_is_an_alarm_of_its_own_and_forecasts_reach_the_plants_table(serve, config, tmp_path):
    config += f"[sql.reports]\nurl = 'sqlite:///{tmp_path}/reports.db'\nforecast_table = 'forecasts'"
    poor = gather([make_batch("P", np.random.default_rng(5), offset=-0.15 * np.eye(len(TAGS))[FEED])])
    client, samples = serve(config), sent("P", poor)

    def all_written():
        expected = [pytest.approx(tuple(row.values())) for row in client.read(f"{batch_path('P')}/forecasts")]
        with closing(sqlite3.connect(tmp_path / "reports.db")) as sql:
            columns = "batch, time, target, forecast, low, high, in_spec"
            made = sql.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
            return made and sql.execute(f"SELECT {columns} FROM forecasts").fetchall() == expected

    client.add("P", samples[:30])
    eventually(all_written)
    put(client, "P", "conditions", {"charge": 88})
    for end in (50, 70):
        client.add("P", samples[:end])
        eventually(all_written)
    (alarm,) = client.alarms("off_spec")
    assert (alarm["active"], alarm["batch"], client.alarms("process")) == (True, "P", [])
    assert "assay is forecast at 4" in alarm["message"] and "lower limit is 48.5." in alarm["message"]
    assert assay(client, "P")["off_spec"]
    put(client, "P", "quality", {"assay": 47.6})
    client.post(f"{batch_path('P')}/end")
    assert client.journal("off_spec")[-1]["comment"] == "the batch ended"
    specs = client.read(f"{batch_path('P')}/report")["report"]["specs"]
    assert {each["name"]: each["met"] for each in specs} == {"assay": False, "pressure": True}


@one_database
def test_a_hard_limit_is_the_alarms_reason_and_a_muted_tag_raises_none(serve, config):
    client, samples = serve(config), sent(FIRST)
    client.add(FIRST, [each | {"values": each["values"] | {"jacket": 500}} for each in samples[:20]])
    assert client.read("/api/alarms") == []
    client.add(FIRST, [samples[20] | {"values": samples[20]["values"] | {"pressure": 4.5}}])
    assert client.alarms("process")[0]["message"].startswith(
        "Out of spec: pressure is 4.5, above its spec of 4."
    )
    readings = {each["tag"]: each for each in client.read(f"{batch_path(FIRST)}/charts")["readings"]}
    assert (readings["jacket"]["muted"], readings["pressure"]["spec"]) == (True, {"low": None, "high": 4})


@one_database
def test_in_a_browser_results_are_entered_and_a_sudden_change_is_accepted(serve, config):
    client, markup, rng = serve(config), "<img src=x>", np.random.default_rng(8)
    serviced = gather(make_batch(f"M{at}", rng, offset=np.array([0, 0, 0, 0.5, 0])) for at in range(3))
    for name in serviced.ids:
        client.add(name, sent(name, serviced))
        client.post(f"{batch_path(name)}/end")
    client.add(FIRST, sent(FIRST)[:25])
    expect.set_options(timeout=30_000)
    with browser.opened(client.url) as visit:
        page = visit.page
        page.fill("[name=name]", "lab")
        page.fill("[name=token]", TOKEN)
        page.click("button")
        expect(page.locator(".card .outlook")).to_contain_text("chance to meet its spec")
        page.click(".card")
        for sheet, entries in (
            ("conditions", {"charge": "90", "lot": "B", "Another name": markup, "Its value": markup}),
            ("quality", {"assay": "47.5"}),
            ("lab", {"Drawn at": "15", "level": "19"}),
        ):
            page.click(f"#sheets [name={sheet}]")
            for label, text in entries.items():
                page.locator("dialog").get_by_label(label).fill(text)
            page.click("dialog .primary")
            expect(page.locator("dialog")).to_have_count(0)
        expect(page.locator("#sheets")).to_contain_text("level 19 (not yet counted)")
        expect(page.locator("#sheets .outside")).to_contain_text("47.5")
        expect(page.locator("#findings")).to_contain_text("90.0, usually")
        conditions = client.read(f"{batch_path(FIRST)}/summary")["conditions"]
        assert (conditions, page.locator("img").count()) == ({"charge": 90, "lot": "B", markup: markup}, 0)

        page.click("text=See the unit")
        expect(page.locator(".js-plotly-plot")).to_have_count(1)
        assert layout.faults_at_every_width(page) == []
        page.click("[name=accept]")
        page.click("dialog .primary")
        expect(page.locator("[name=accept]")).to_have_count(0)
        assert [each["label"] for each in client.read("/api/batches")] == [None, *["normal"] * 3]
        assert [error for error in visit.errors if "401" not in error] == []


@one_database
def test_a_hold_is_no_silence_and_what_went_unseen_is_told(serve, tmp_path):
    (model := phasewatch.fit(made(30, 1)[0], hold="wait")).save(tmp_path / "held.pwm")
    config, own = f"units.default.model = '{tmp_path}/held.pwm'", NEW[FIRST]
    rows = np.r_[0:20, [19] * 6, 20:35, 60:80]
    steps = tuple("wait" if 20 <= at < 26 else "run" for at in range(len(rows)))
    times = own.time[rows] + np.clip(np.arange(len(rows)) - 19, 0, 6)
    batches = gather([replace(own, time=times, values=own.values[rows], steps=steps)], step_column="step")
    samples = [
        each | {"values": each["values"] | {"step": steps[at]}}
        for at, each in enumerate(sent(FIRST, batches))
    ]
    serve(config).add(FIRST, samples[:23])
    client = serve(config)
    assert client.add(FIRST, samples[23:24])[0]["status"] == "on hold"
    assert client.entry("default")["condition"] == "held"
    assert client.inside(lambda plant: (batch := plant.unit("default").unit.current).scored == batch.arrived)
    for sample in samples[24:]:
        client.add(FIRST, [sample])
    record, (summary,) = (
        client.post(f"{batch_path(FIRST)}/end").json(),
        model.monitor(batches).summary.to_dicts(),
    )
    assert record["unseen"] == pytest.approx(summary["unseen"]) == pytest.approx(0.29, abs=0.02)
    assert record["held"] == record["samples"] - record["scored"] == 11
    view = client.read(f"{batch_path(FIRST)}/charts")
    assert view["status"] == summary["status"]
    assert view["finding"].endswith("29% of its time was not seen")
