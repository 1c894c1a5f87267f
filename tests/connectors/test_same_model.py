"""One history in every system, read in small pages, gives the model that its CSV file gives."""

import numpy as np
import polars as pl
import pytest
from connectors.servers import asyncua_server, moment, node_opcua_server, pi_server, rows_of, write_sqlite
from live.databases import SqliteFile
from plants import LENGTH, TAGS, make_batches

import phasewatch
from phasewatch.data.connectors import opcua
from phasewatch.data.connectors.sql import postgres as bulk
from phasewatch.data.connectors.sql import query

START, PERIOD, BATCHES, PAGE = 1709272800.0, 10, 8, 50
RANGE = {"start": moment(START), "end": "2024-04-01"}
NAMES = (*TAGS, "setpoint")
QUERY = "SELECT time, tag, value, quality FROM readings WHERE time >= :start AND time < :end"


@pytest.fixture(scope="module")
def log():
    """The setpoint is set long before the first batch. `level` is slow and off the beat, and `feed` fails."""
    log = {tag: [] for tag in TAGS} | {"setpoint": [(START - 3 * 86400, 7.5)], "BatchId": [(START - 900, "")]}
    for number, batch in enumerate(make_batches(BATCHES)):
        start = START + 1000 * number
        log["BatchId"] += [(start, f"00{number}"), (start + LENGTH * PERIOD, "")]
        log["setpoint"] += [(start + 400, 8.0), (start + 900, 7.5)]
        for tag, values in zip(TAGS, batch.values.round(4).T.tolist(), strict=True):
            readings = [
                (start + PERIOD * n, None if (tag, n) == ("feed", 9) else value)
                for n, value in enumerate(values)
            ]
            log[tag] += [(time - 2.5, value) for time, value in readings[::2]] if tag == "level" else readings
    return log


@pytest.fixture(scope="module")
def from_csv(log, tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "export.csv"
    lines = (
        f"{moment(time).isoformat()},{tag},{'' if value is None else value},{quality}\n"
        for time, tag, value, quality in rows_of(log)
    )
    path.write_text("time,tag,value,quality\n" + "".join(lines))
    batches = phasewatch.read(path, period=PERIOD)
    assert ([len(batch) for batch in batches], batches["000"].values[0, batches.tags.index("setpoint")]) == (
        [LENGTH] * BATCHES,
        7.5,
    )
    return batches, phasewatch.fit(batches)


def assert_same_model(batches, from_csv):
    expected, model = from_csv
    assert (batches.ids, batches.tags, batches.time_zone) == (expected.ids, expected.tags, "UTC")
    for batch in expected:
        np.testing.assert_array_equal(batches[batch.id].time, batch.time)
        np.testing.assert_array_equal(batches[batch.id].values, batch.values)
    assert phasewatch.fit(batches).monitor(expected).verdicts.equals(model.monitor(expected).verdicts)


def unit(source, address, *more):
    tags = ", ".join(f"{tag} = '{address(tag)}'" for tag in NAMES)
    more = more or [f"batch_tag = '{address('BatchId')}'"]
    return "\n".join([f"[units.R1]\nsource = '{source}'\nperiod = {PERIOD}\ntags = {{{tags}}}", *more])


def test_postgresql(log, from_csv, postgres, plant, monkeypatch):
    monkeypatch.setattr(bulk, "PAGE_BYTES", 4000)
    db = postgres.new_database()
    db.rows("CREATE TABLE public.readings (time timestamptz, tag text, value text, quality int)")
    with db.connect() as sql, sql.cursor().copy("COPY public.readings FROM STDIN") as copy:
        for time, *rest in rows_of(log):
            copy.write_row((moment(time), *rest))
    pages = []
    monkeypatch.setattr(bulk, "_converted", lambda column, _: pages.append(column.name) or column)
    assert_same_model(phasewatch.read(db.given, query="readings", period=PERIOD), from_csv)
    assert pages.count("c0") > 20
    path = plant(f"[sql.site]\nurl = '{db.given}'", unit("sql.site", str), f"query = '{QUERY}'")
    assert_same_model(phasewatch.read(path, unit="R1", **RANGE), from_csv)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S.%fZ"])
def test_sqlite_with_a_list_of_batches(log, from_csv, plant, tmp_path, monkeypatch, spelling):
    monkeypatch.setattr(query, "PAGE_CELLS", 2000)
    batches = [
        (batch.id, *(moment(time).strftime(spelling) for time in batch.time[[0, -1]]))
        for batch in from_csv[0]
    ]
    readings = [(moment(time).strftime(spelling), *rest) for time, *rest in rows_of(log)]
    tables = "CREATE TABLE readings (time, tag, value, quality); CREATE TABLE lots (lot, started, ended)"
    write_sqlite(tmp_path / "plant.db", tables, readings=readings, lots=batches)
    own = unit("sql.site", str, f"query = '{QUERY}'\nbatch_query = 'lots'")
    path = plant("[sql.site]\nurl = 'sqlite:///plant.db'\ntime_zone = 'UTC'", own)
    assert_same_model(phasewatch.read(path, **RANGE), from_csv)


@pytest.fixture
def continued(monkeypatch):
    """For each request for history, whether it had a continuation point."""
    seen, read = [], opcua.OpcUaHistory._read

    def counting(history, tag, details, point, release=False):
        seen.extend([bool(point)] * (not release))
        return read(history, tag, details, point, release)

    monkeypatch.setattr(opcua.OpcUaHistory, "_read", counting)
    return seen


def test_asyncua_with_continuation_points_and_without(log, from_csv, plant, continued):
    with asyncua_server(log, page=PAGE) as plc:
        for page in (5000, PAGE - 10):
            continued.clear()
            path = plant(plc.section, f"page = {page}", unit("opcua.site", "ns=2;s={}".format))
            assert_same_model(phasewatch.read(path, **RANGE), from_csv)
            assert (len(continued) > 60, sum(continued) > 40) == (True, page > PAGE)


def test_node_opcua(log, from_csv, plant, tmp_path, continued):
    with node_opcua_server(log | {"unrecorded": []}, tmp_path) as section:
        own = unit("opcua.site", "nsu=urn:plant;s={}".format)
        assert_same_model(phasewatch.read(plant(section, f"page = {PAGE}", own), **RANGE), from_csv)
        assert sum(continued) > 40
        wrong = own.replace("s=feed", "s=unrecorded").replace("s=level", "s=levle")
        with pytest.raises(phasewatch.InputError, match=r"s=unrecorded: Bad.*s=levle: BadNodeIdUnknown"):
            phasewatch.read(plant(section, wrong), **RANGE)


@pytest.mark.parametrize("cut", ["tag", "event frames"])
def test_pi(log, from_csv, plant, tmp_path, cut):
    with pi_server(log, tmp_path) as pi:
        pi.frames = [(batch.id, *batch.time[[0, -1]], "Batch") for batch in from_csv[0]]
        pi.frames += [("Heating", start, start + 100, "Phase") for _, start, *_ in pi.frames]
        frames = ["event_frames = {element = '\\\\AF\\Plant\\R1', template = 'Batch'}"] * (cut != "tag")
        own = unit("pi.site", "\\\\AF\\Plant\\R1|{}".format if frames else str, *frames)
        assert_same_model(phasewatch.read(plant(pi.section, f"page = {PAGE}", own), **RANGE), from_csv)
        assert pi.requests.count("streamsets/recorded") > 50


def test_the_commands_take_a_unit_for_data_and_queries_for_their_tables(log, from_csv, plant, tmp_path, run):
    rows = [(batch, "normal", 4 + n / 7, "ab"[n % 2]) for n, batch in enumerate(from_csv[0].ids)]
    lab = write_sqlite(tmp_path / "lab.db", "CREATE TABLE lots (batch, label, titre, supplier)", lots=rows)
    columns = {"--labels": "label", "--quality": "titre", "--conditions": "supplier"}
    tables = [
        part for flag, name in columns.items() for part in (flag, f"{lab}#SELECT batch, {name} FROM lots")
    ]
    plain, told, written = tmp_path / "r1.pwm", tmp_path / "told.pwm", SqliteFile(tmp_path / "lab.db")
    with pi_server(log, tmp_path) as pi:
        data = (plant(pi.section, unit("pi.site", str)), "--from", "2024-03-01", "--to", "2024-04-01")
        assert "the history in pi.site" in run("inspect", *data)[1]
        for command in (
            ("fit", *data, "--out", plain),
            ("monitor", plain, *data, "--out", tmp_path / "verdicts.parquet"),
            ("learn", plain, *data, *tables, "--out", told),
            ("monitor", told, *data, *tables, "--forecasts", f"{lab}#forecasts"),
            ("monitor", told, *data, *tables, "--forecasts", f"{lab}#forecasts", "--unit", "R1"),
            ("explore", *data, *tables, "--out", f"{lab}#found"),
            ("evaluate", *data, *tables),
        ):
            status, _, complaint = run(*command)
            assert status == 0, complaint
        ranged = f"{lab}#SELECT * FROM lots WHERE :start"
        assert "nothing binds :start" in run("fit", *data, "--labels", ranged, "--out", plain)[2]
    assert pl.read_parquet(tmp_path / "verdicts.parquet").equals(from_csv[1].monitor(from_csv[0]).verdicts)
    assert written.rows("SELECT unit, target, count(*) FROM forecasts GROUP BY 1, 2") == [
        ("R1", target, BATCHES * LENGTH) for target in ("duration", "titre")
    ]
    assert written.rows("SELECT unit, count(*) FROM found") == [("R1", BATCHES)]
