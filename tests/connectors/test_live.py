"""The service on a plant's history: polling, joining midway and back-fill. It must agree with a replay."""

import asyncio
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from asyncua import ua
from connectors.servers import asyncua_server, moment, pi_server, rows_of, write_sqlite
from live.databases import SqliteFile
from live.plant_floor import PASSWORD, Mosquitto
from live.serving import TOKEN, eventually, in_thread
from plants import LENGTH, TAGS, changed, gather, make_batches
from polars.testing import assert_frame_equal

import phasewatch
from phasewatch.data.batches import Batch
from phasewatch.live.sources import back_fill, past, polling, sampler
from phasewatch.live.sources.sparkplug_payload import Payload

PERIOD, QUICK = 10, 0.04
RANGE = "WHERE time >= :start AND time < :end"
READINGS = f"query = 'SELECT * FROM readings {RANGE}'"
EAGER = "poll = 0.02\ndelay = 0\n"
FAULTY = changed(make_batches(1, seed=9).items[0], "pressure", lambda values: values - 1, onset=LENGTH // 2)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Their files, by period. Nothing moves in the quick one's batches, so their pace raises no alarm."""
    levels = 10 + np.random.default_rng(0).normal(size=(12, len(TAGS)))
    steady = [Batch(f"G{n}", np.arange(5000.0), np.tile(own, (5000, 1))) for n, own in enumerate(levels)]
    files = {period: tmp_path_factory.mktemp("model") / "r1.pwm" for period in (PERIOD, QUICK)}
    for period, batches in ((PERIOD, make_batches(12)), (QUICK, steady)):
        timed = [
            replace(batch, time=1.7e9 + 1e4 * n + period * batch.time) for n, batch in enumerate(batches)
        ]
        phasewatch.fit(gather(timed, time_unit="s", timestamps=True)).save(files[period])
    return files


@pytest.fixture
def serving(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASEWATCH_TOKEN", TOKEN)
    monkeypatch.setattr(polling, "SWEEP_EVERY", 2)
    monkeypatch.setattr(past, "SAMPLES_AT_ONCE", 13)
    return lambda path: in_thread(path, SqliteFile(tmp_path / "service.db"))


def unit(model, source, *more, address=str):
    tags = ", ".join(f"{tag} = '{address(tag)}'" for tag in TAGS)
    return "\n".join([f"[units.R1]\nmodel = '{model}'\nsource = '{source}'\ntags = {{{tags}}}", *more])


def readings(start, rows):
    """The log of these rows of the faulty batch. `level` reports at half the rate."""
    columns = dict(zip(TAGS, FAULTY.values.round(4).T.tolist(), strict=True))
    return {
        tag: [(start + PERIOD * n, values[n]) for n in rows if tag != "level" or n % 2 == 0]
        for tag, values in columns.items()
    }


def has_ended(client):
    return [each["batch"] for each in client.read("/api/batches") if each["ended"]]


def assert_as_replayed(client, path, model, batch="B7"):
    replayed = phasewatch.load(model).monitor(phasewatch.read(path, start="1d")).verdicts.filter(batch=batch)
    live = client.verdicts(batch, "R1")
    times = [datetime.fromisoformat(each.pop("time")).timestamp() for each in live]
    assert times == pytest.approx([each.timestamp() for each in replayed["time"]], abs=1e-5)
    assert_frame_equal(pl.DataFrame(live, replayed.drop("time").schema), replayed.drop("time"), rel_tol=1e-3)
    return live


class Logger:
    """Writes a batch into one kind of source. `keys` are the unit's."""

    def __init__(self, kind, folder, stack, request):
        self.kind, self.source = kind, "pi.site" if kind.startswith("pi") else "sql.site"
        self.keys = {
            "a row per reading": f"{READINGS}\nbatch_tag = 'Lot'\nperiod = {PERIOD}",
            "a batch in each reading": f"{READINGS}\nbatch_tag = 'lot'\nperiod = {PERIOD}",
            "a row per sample": f"query = 'SELECT * FROM samples {RANGE}'\nbatch_tag = 'lot'",
            "pi with a tag": f"batch_tag = 'Lot'\nperiod = {PERIOD}",
            "pi with event frames": f"event_frames.element = '\\\\AF\\Plant\\R1'\nperiod = {PERIOD}",
        }[kind]
        if self.source == "pi.site":
            self.pi = stack.enter_context(pi_server({tag: [] for tag in (*TAGS, "Lot")}, folder))
            self.section = self.pi.section + EAGER
        elif kind == "a batch in each reading":
            self.db = request.getfixturevalue("postgres").new_database()
            self.db.rows(
                "CREATE TABLE public.readings (time timestamptz, tag text, value real, quality int, lot text)"
            )
            self.section = f"[sql.site]\nurl = '{self.db.given}'\n{EAGER}"
        else:
            self.file = folder / "plant.db"
            write_sqlite(
                self.file,
                f"CREATE TABLE readings (time, tag, value, quality);"
                f"CREATE TABLE samples (time, lot, {', '.join(TAGS)})",
            )
            self.section = f"[sql.site]\nurl = 'sqlite:///plant.db'\ntime_zone = 'Asia/Kolkata'\n{EAGER}"

    def write(self, log, lot, sql=None):
        local = lambda seconds: f"{moment(seconds + 5.5 * 3600):%Y-%m-%dT%H:%M:%S}"  # noqa: E731
        if self.source == "pi.site":
            self.pi.log = {tag: sorted(own + log.get(tag, [])) for tag, own in self.pi.log.items()}
        elif self.kind == "a batch in each reading":
            with ExitStack() as stack:
                rows = [(moment(time), *rest, lot) for time, *rest in rows_of(log)]
                (sql or stack.enter_context(self.db.connect())).cursor().executemany(
                    "INSERT INTO public.readings VALUES (%s, %s, %s, %s, %s)", rows
                )
        elif self.kind == "a row per sample":
            rows = [
                (local(time), lot, *(dict(log.get(tag, ())).get(time) for tag in TAGS))
                for time, _ in log["feed"]
            ]
            write_sqlite(self.file, samples=rows)
        else:
            write_sqlite(self.file, readings=[(local(time), *rest) for time, *rest in rows_of(log)])

    def switch(self, time, lot):
        if self.kind == "pi with event frames":
            frames = [(name, start, end or time - PERIOD, kind) for name, start, end, kind in self.pi.frames]
            self.pi.frames = frames + [(lot, time, None, "Batch")] * bool(lot)
        elif self.kind in ("a row per reading", "pi with a tag"):
            self.write({"Lot": [(time, lot)]}, lot)
        elif not lot:
            self.write({"feed": [(time, 0.0)]}, None)


@pytest.fixture
def logger(request, tmp_path):
    with ExitStack() as stack:
        yield Logger(request.param, tmp_path, stack, request)


def on(*kinds):
    return pytest.mark.parametrize("logger", kinds, indirect=True)


def judged(client, count, batch="B7"):
    eventually(lambda: len(client.verdicts(batch, "R1")) >= count)


@on(
    "a row per reading",
    "a batch in each reading",
    "a row per sample",
    "pi with a tag",
    "pi with event frames",
)
def test_a_polled_batch_that_is_joined_late_and_left_for_a_third_ends_as_its_replay(
    logger, models, plant, serving
):
    start, third = round(time.time()) - LENGTH * PERIOD - 30, LENGTH // 3
    path = plant(logger.section, unit(models[PERIOD], logger.source, logger.keys))
    logger.switch(start - 5000, "")
    logger.switch(start, "B7")
    logger.write(readings(start, range(10)), "B7")
    with serving(path) as client:
        judged(client, 10)
        logger.write(readings(start, range(10, third)), "B7")
        judged(client, third)
    logger.write(readings(start, range(third, 2 * third)), "B7")
    with serving(path) as client:
        judged(client, 2 * third)
        logger.write(readings(start, range(2 * third, LENGTH)), "B7")
        logger.switch(start + LENGTH * PERIOD, "")
        eventually(lambda: has_ended(client))
        assert len(assert_as_replayed(client, path, models[PERIOD])) == LENGTH
        raised = [each for each in client.journal("process") if each["event"] == "raised"][-1]
        assert start < raised["late_from"] < start + LENGTH * PERIOD
        assert ([each["joined"] for each in client.read("/api/batches")], client.rejects()) == ([False], [])


@on("a row per reading", "a batch in each reading", "a row per sample", "pi with event frames")
def test_whole_batches_that_ran_in_an_outage_are_judged_too(logger, models, plant, serving):
    start = round(time.time()) - 20_000
    path = plant(logger.section, unit(models[PERIOD], logger.source, logger.keys))
    logger.switch(start, "A")
    logger.write(readings(start, range(5)), "A")
    with serving(path) as client:
        judged(client, 5, "A")
    logger.write(readings(start, range(5, 20)), "A")
    for lot, since in (("B", 200), ("A", 15_003)):  # with no pause, and after a long one
        logger.switch(start + since, lot)
        logger.write(readings(start + since, [*range(10), *range(25, 30)]), lot)
        if lot == "A" or "batch in" not in logger.kind:
            logger.switch(start + since + 300, "")
    with serving(path) as client:
        eventually(lambda: len(has_ended(client)) == 3)
        lengths = [len(assert_as_replayed(client, path, models[PERIOD], lot)) for lot in ("A", "B", "A~2")]
        assert lengths == ([20, 15, 15] if logger.kind == "a row per sample" else [20, 30, 30])


@on("a batch in each reading")
def test_a_row_that_commits_after_later_ones_is_waited_for(logger, models, plant, serving):
    start = round(time.time()) - 300
    path = plant(logger.section, unit(models[PERIOD], logger.source, logger.keys))
    logger.write(readings(start, range(5)), "B7")
    with serving(path) as client, logger.db.connect() as slow:
        judged(client, 5)
        logger.write(readings(start, range(5, 10)), "B7", slow)
        logger.write(readings(start, range(10, 15)), "B7")
        time.sleep(0.4)
        assert len(client.verdicts("B7", "R1")) == 5
        slow.commit()
        judged(client, 15)
        logger.switch(start + 150, "")
        eventually(lambda: has_ended(client))
        assert (len(assert_as_replayed(client, path, models[PERIOD])), client.rejects()) == (15, [])


@on("a row per reading")
def test_a_reading_that_comes_after_its_sample_counts_from_the_next_and_raises_an_alarm(
    logger, models, plant, serving, tmp_path
):
    start = round(time.time()) - 300
    path = plant(logger.section, unit(models[PERIOD], logger.source, logger.keys))
    logger.switch(start, "B7")
    logger.write(
        readings(start, [0]) | {"feed": [(start, 5.0), (start + 90, 5.0), (start + 3600, 9.0)]}, "B7"
    )
    with serving(path) as client:
        judged(client, 10)
        logger.write({"jacket": [(start + 20, 77.0)]}, "B7")
        assert eventually(lambda: client.alarms("loss"))[0]["message"].startswith("1 reading from")
        logger.write({"feed": [(start + 100, 5.0)]}, "B7")
        judged(client, 11)
        assert any("from the future" in reason for reason in client.rejects())
    stored = SqliteFile(tmp_path / "service.db").rows("SELECT readings FROM samples ORDER BY position")
    assert ["77.0" in each for (each,) in stored] == [False] * 10 + [True]


@on("pi with event frames")
def test_an_event_frame_that_is_made_late_is_followed_from_its_start(logger, models, plant, serving):
    start = round(time.time()) - 300
    path = plant(logger.section, unit(models[PERIOD], logger.source, logger.keys))
    logger.write(readings(start, range(10)), "B7")
    with serving(path) as client:
        eventually(lambda: logger.pi.requests.count("streamsets/recorded") > 3)
        logger.switch(start, "B7")
        logger.write(readings(start, range(10, 20)), "B7")
        judged(client, 20)
        logger.pi.mishaps += [503] * 3
        logger.switch(start + 200, "")
        eventually(lambda: has_ended(client))
        assert len(assert_as_replayed(client, path, models[PERIOD])) == 20


@on("a row per reading")
def test_a_wrong_query_or_batch_tag_is_named_until_it_is_mended(logger, models, plant, serving):
    keys = logger.keys.replace("readings", "later")
    with serving(plant(logger.section, unit(models[PERIOD], logger.source, keys))) as client:
        eventually(lambda: "no such table: later" in client.entry("R1")["silence"])
        write_sqlite(logger.file, "CREATE VIEW later AS SELECT * FROM readings")
        eventually(lambda: client.entry("R1")["silence"] == "sql.site has no reading of the batch tag Lot.")
        logger.switch(time.time(), "")
        eventually(lambda: client.entry("R1")["condition"] == "idle")


@pytest.fixture(scope="module")
def plc():
    with asyncua_server({}) as plc:
        yield plc


async def playing(plc, rows, lot=None):
    """Rows that leap halfway, then the batch tag. Each is stamped as it is sent, however late that is."""
    cells = [
        dict.fromkeys(TAGS, 10 + n / 500) | {"pressure": 10.0 if n < LENGTH // 2 else 60.0} for n in rows
    ]
    for values in [*cells, *([{"Lot": lot}] * (lot is not None))]:
        for tag, value in values.items():
            await plc.record(tag, time.time(), value)
        await asyncio.sleep(QUICK)


def test_a_subscribed_batch_that_is_joined_late_and_left_for_a_third_ends_as_its_replay(
    plc, models, plant, serving
):
    plc.do(plc.add({tag: [(time.time() - 99, 1.0)] for tag in TAGS} | {"Lot": [(time.time() - 99, "")]}))
    own = unit(
        models[QUICK], "opcua.site", f"batch_tag = 'ns=2;s=Lot'\nperiod = {QUICK}", address="ns=2;s={}".format
    )
    path, third = plant(plc.section, "page = 20", own), LENGTH // 3

    def play(*what):
        plc.do(playing(plc, *what))

    play([0], "B7")
    play(range(1, 5))
    with serving(path) as client:
        play(range(5, third))
        judged(client, third)
    play(range(third, 2 * third))
    with serving(path) as client:
        play(range(2 * third, LENGTH))
        eventually(lambda: client.journal("process"))
        play([], "")
        eventually(lambda: has_ended(client))
        live = assert_as_replayed(client, path, models[QUICK])
        assert (len(live) >= LENGTH, [each for each in live if each["score"] is None]) == (True, [])
        assert ([each["joined"] for each in client.read("/api/batches")], client.rejects()) == ([False], [])
        (raised,) = [each for each in client.journal("process") if each["event"] == "raised"]
        assert (raised["late_from"] < raised["at"], "Leading tag: pressure" in raised["message"]) == (
            True,
            True,
        )


def test_another_system_fills_in_for_a_server_with_no_history(
    plc, models, plant, serving, tmp_path, monkeypatch
):
    monkeypatch.setattr(back_fill, "WAITS", (0,))
    monkeypatch.setattr(sampler, "LAG", 0.2)
    start = round(time.time()) - 30 * PERIOD
    log = readings(start, range(30)) | {"Lot": [(start - 99, ""), (start, "B7")]}
    plc.do(plc.add({f"plain.{tag}": [] for tag in log}))
    for tag, own in log.items():
        plc.do(plc.show(f"plain.{tag}", *own[-1]))
    with pi_server({f"R1.{tag}": own for tag, own in log.items()}, tmp_path) as pi:
        own = unit(
            models[PERIOD],
            "opcua.site",
            f"batch_tag = 'ns=2;s=plain.Lot'\nperiod = {PERIOD}",
            address="ns=2;s=plain.{}".format,
        )
        history = "\n".join(
            [
                "[units.R1.history]\nsource = 'pi.site'\nbatch_tag = 'R1.Lot'",
                *(f"tags.{tag} = 'R1.{tag}'" for tag in TAGS),
            ]
        )
        path = plant(plc.section, pi.section, "delay = 0", own, history)
        pi.mishaps.append(503)
        with serving(path) as client:
            judged(client, 30)
            replayed = (
                phasewatch.load(models[PERIOD])
                .monitor(phasewatch.read(path, start="1d", running=True))
                .verdicts
            )
            assert [each["score"] for each in client.verdicts("B7", "R1")[:30]] == pytest.approx(
                replayed["score"][:30].to_list()
            )
        pi.mishaps += [503] * 2
        with serving(path) as client:
            assert (
                "could not be read from history. pi.site"
                in eventually(lambda: client.alarms("loss"))[0]["message"]
            )


def test_a_database_fills_in_for_a_sparkplug_node(models, plant, serving, tmp_path, monkeypatch):
    monkeypatch.setenv("BROKER_PASSWORD", PASSWORD)
    monkeypatch.setattr(sampler, "LAG", 0.2)
    start = round(time.time()) - 30 * PERIOD
    log = readings(start, range(30)) | {"Lot": [(start - 99, ""), (start, "B7")]}
    rows = [(moment(time).isoformat(), *rest) for time, *rest in rows_of(log)]
    write_sqlite(tmp_path / "plant.db", "CREATE TABLE readings (time, tag, value, quality)", readings=rows)
    keys = f"format = 'sparkplug'\ntopic = 'site/node'\nbatch_tag = 'ID'\nperiod = {PERIOD}"
    own = unit(models[PERIOD], "mqtt.site", keys, address="R1/{}".format)
    history = f"[units.R1.history]\nsource = 'sql.site'\nbatch_tag = 'Lot'\n{READINGS}"
    metrics = [{"name": f"R1/{tag}", "datatype": 10, "double_value": log[tag][-1][1]} for tag in TAGS]
    metrics.append({"name": "ID", "datatype": 12, "string_value": "B7"})
    (broker := Mosquitto(tmp_path)).start()
    path = plant(
        broker.section, "rebirth = true\n[sql.site]\nurl = 'sqlite:///plant.db'\ndelay = 0", own, history
    )
    try:
        with broker.client("spBv1.0/+/NCMD/#") as node, serving(path) as client:
            eventually(lambda: node.heard)
            birth = Payload(timestamp=int(1000 * time.time()), seq=0, metrics=metrics)
            node.tell("spBv1.0/site/NBIRTH/node", birth.SerializeToString(), qos=0)
            judged(client, 30)
            scores = [each["score"] for each in client.verdicts("B7", "R1")[:30]]
    finally:
        broker.stop()
    replayed = phasewatch.load(models[PERIOD]).monitor(phasewatch.read(path, start="1d", running=True))
    assert scores == pytest.approx(replayed.verdicts["score"][:30].to_list())


def test_nothing_is_held_through_the_time_in_which_the_server_itself_was_down(
    plc, models, plant, serving, monkeypatch
):
    monkeypatch.setattr(sampler, "LAG", 0.2)
    start, rows = round(time.time()) - 30 * PERIOD, [*range(5), *range(9, 15), *range(20, 30)]
    log = readings(start, rows) | {"Lot": [(start - 99, ""), (start, "B7")], "jacket": []}
    plc.do(plc.add({f"down.{tag}": own for tag, own in log.items()}))
    restarted = plc.server.get_node(ua.NodeIds.Server_ServerStatus_StartTime)
    plc.do(restarted.write_value(moment(start + 18 * PERIOD)))
    own = unit(models[PERIOD], "opcua.site", "batch_tag = 'ns=2;s=down.Lot'", address="ns=2;s=down.{}".format)
    with serving(plant(plc.section, own)) as client:
        judged(client, 24)
        live = client.verdicts("B7", "R1")[:24]
        assert "no history of ns=2;s=down.jacket" in eventually(client.rejects)[0]
    times = [(datetime.fromisoformat(each["time"]).timestamp() - start) / PERIOD for each in live]
    assert (times, all("jacket" in each["status"] for each in live)) == ([*range(14), *range(20, 30)], True)
