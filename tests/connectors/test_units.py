"""Which batches a unit's range gives, and what the systems get wrong on the way."""

import time

import numpy as np
import polars as pl
import pytest
from asyncua import ua
from asyncua.common.utils import ServiceError
from connectors.servers import PASSWORD, asyncua_server, moment, pi_item, pi_server, write_sqlite
from live.plant_floor import certificate
from live.serving import free_port

from phasewatch import InputError
from phasewatch.data.reading import read, read_in_parts

T = 1709272800.0
RANGE = {"start": moment(T), "end": moment(T + 1000)}
UNIT = "[units.R1]\nsource = 'pi.site'\nperiod = 10\nbatch_tag = 'Lot'\ntags.flow = 'FI1'\n"
FLOW = [(T + 10 * n, float(n % 7) + 0.5) for n in range(-30, 300)]
ONE_BATCH = {"FI1": FLOW, "Lot": [(T - 50, ""), (T, "A"), (T + 200, "")]}
WHOLE = [value for at, value in FLOW if T <= at < T + 200]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pi_server({}, tmp_path_factory.mktemp("pi")) as pi:
        yield pi


@pytest.fixture
def pi(server):
    server.log, server.mishaps, server.frames, server.units = dict(ONE_BATCH), [], [], {}
    return server


def flow(batches, batch="A"):
    return batches[batch].values[:, batches.tags.index("flow")].tolist()


def test_a_range_gives_the_batches_that_begin_in_it_and_each_of_them_whole(pi, plant):
    ids = [
        (-200, "early"),
        (50, "early"),
        (100, 0),
        (200, 7),
        (250, None),
        (300, "A"),
        (350, "idle"),
        (400, 7),
        (900, "late"),
        (2500, "next"),
    ]
    pi.log["Lot"] = [(T + at, name) for at, name in ids]
    found = read(plant(pi.section, UNIT), **RANGE)
    assert {batch.id: (batch.time[0] - T, len(batch)) for batch in found} == {
        "7": (200, 10),
        "A": (300, 5),
        "7~2": (400, 50),
        "late": (900, 160),
    }


def test_a_running_batch_is_only_monitored(pi, plant):
    now = time.time()
    pi.log = {
        "FI1": [(now - 500 + 10 * n, n % 3 + 0.5) for n in range(45)],
        "Lot": [(now - 400, "A"), (now - 105, "B")],
    }
    path = plant(pi.section, UNIT)
    found = read(path, start="1h")
    assert (found.ids, "batch 'B' (still running)" in found.set_aside) == (["A"], True)
    (part,) = read_in_parts(path, start="1h")
    assert (part.ids, len(part["B"]) >= 11) == (["A", "B"], True)


def test_digital_states_qualities_and_errors_on_single_values(pi, plant):
    def state(name, number):
        return {"Value": {"Name": name, "Value": number, "IsSystem": False}}

    error = {"Value": None, "Good": False, "Errors": [{"FieldName": "Value", "Message": ["Calc failed."]}]}
    cells = [
        1.5,
        None,
        {"Value": 9.0, "Questionable": True},
        error,
        {"Value": {"Name": "Shutdown", "Value": 254, "IsSystem": True}},
        2.5,
        error,
    ]
    pi.log = {
        "FI1": [(T + 10 * n, cell) for n, cell in enumerate(cells)],
        "XV1": [(T - 9e6, state("Shut", 0)), (T + 20, state("Wide", 2))],
        "PH": [(T, state("Heat", 1)), (T + 40, state("Cool", 5))],
        "Lot": [(T, "A"), (T + 70, "")],
    }
    pi.units = {"FI1": "kg/h"}
    found = read(plant(pi.section, UNIT, "tags.valve = 'XV1'\ntags.phase = 'PH'"), **RANGE)
    np.testing.assert_array_equal(
        found["A"].values.T, [[1.5, *[np.nan] * 4, 2.5, np.nan], [0, 0, 2, 2, 2, 2, 2]]
    )
    assert (found["A"].steps, found.units) == (("Heat",) * 4 + ("Cool",) * 3, {"flow": "kg/h"})


@pytest.mark.parametrize("page", [2, 3, 5, 50])
def test_values_of_one_time_may_straddle_pages(pi, plant, page):
    pi.log["FI1"] = [
        (at, value - 1 + turn / 6) for at, value in FLOW for turn in range(7 if at % 50 == 0 else 1)
    ]
    expected = [value - 1 + (at % 50 == 0) for at, value in FLOW if T <= at < T + 200]
    assert flow(read(plant(pi.section, f"page = {page}", UNIT), **RANGE)) == expected


def cut_short(stamp):
    def mishap(body):
        (stream,) = body["Items"]
        failure = {
            "Value": None,
            "Good": False,
            "Errors": [{"Message": ["Event collection exceeded the maximum."]}],
        }
        return {"Items": [stream | {"Items": [*stream["Items"][:3], pi_item(stamp, failure)]}]}

    return mishap


@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        (503, "503 Not now"),
        (429, "429"),
        (lambda body: '{"Items": [{"WebId": "', "the reply broke off"),
        (
            lambda body: body | {"WebException": {"StatusCode": 500, "Errors": ["Pipe broken."]}},
            "Pipe broken",
        ),
        (lambda body: {"Items": []}, "could not be read"),
        (cut_short(2e9), "exceeded the maximum"),
    ],
    ids=["busy", "rate", "broken", "WebException", "no stream", "an error for the rest"],
)
def test_pi_s_passing_failures_are_tried_again_and_lasting_ones_give_nothing(pi, plant, mishap, words):
    path = plant(pi.section, UNIT)
    pi.mishaps = [mishap, None] * 20
    assert flow(read(path, **RANGE)) == WHOLE
    pi.mishaps = [mishap] * 4
    with pytest.raises(InputError, match=rf"unit R1: pi\.site: .*{words}.*\(tried 4 times\)"):
        read(path, **RANGE)


def test_what_follows_an_error_at_the_end_of_a_short_page_is_asked_for(pi, plant):
    def on_the_flow(body):
        is_flow = any(isinstance(item["Value"], float) for item in body["Items"][0]["Items"])
        pi.mishaps += [on_the_flow] * (not is_flow)
        return cut_short(T + 25)(body) if is_flow else body

    pi.mishaps = [on_the_flow]
    assert flow(read(plant(pi.section, UNIT), **RANGE)) == WHOLE


def test_each_mistake_is_named(pi, plant, run, tmp_path, monkeypatch):
    monkeypatch.setenv("WRONG", "hush-wrong")
    certificate(tmp_path, "other")
    url, since = pi.section.split('"')[1], ("--from", "2024-03-01")
    frames = UNIT.replace("batch_tag = 'Lot'", "event_frames.element = '\\\\AF\\Plant\\R1'")
    pi.frames = [("A", T, T + 200, "Batch"), ("Heating", T + 10, T + 50, "Phase")]
    plc = f"[opcua.site]\nurl = 'opc.tcp://127.0.0.1:{free_port()}'\nsecurity = 'none'"
    mistakes = [
        (pi.section, UNIT.replace("FI1", "FI9"), since, "there is no tag \\\\ARCHIVE\\FI9"),
        (pi.section.replace("PI_PASSWORD", "WRONG"), UNIT, since, "refuses the sign-in: 401"),
        (pi.section.replace("PI_PASSWORD", "UNSET"), UNIT, since, "pi.site.password_env: must be the name"),
        (pi.section.replace("ca_certificate", "# "), UNIT, since, "CERTIFICATE_VERIFY_FAILED"),
        (pi.section.replace("/piwebapi", "/pi"), UNIT, since, "there is no PI Web API at"),
        (pi.section.replace(url, f"https://127.0.0.1:{free_port()}"), UNIT, since, "no connection to https"),
        (pi.section.replace(url, "http://pi.example"), UNIT, since, "only over https"),
        (pi.section, UNIT.replace("period = 10", ""), since, "period: is needed"),
        (pi.section, UNIT.replace("period", "perod"), since, "units.R1.perod: is not known here"),
        (pi.section, UNIT.replace("batch_tag", "# "), since, "nothing says when its batches ran"),
        (pi.section, frames, since, "'A' and 'Heating' both run at"),
        (pi.section, frames.replace("Plant\\R1", "Plant\\R2"), since, "there is no element"),
        (pi.section, UNIT, (), "say from when"),
        (pi.section, UNIT, ("--from", "2025-01-01"), "no batch began between 2025-01-01 00:00:00 UTC and"),
        (pi.section, UNIT, (*since, "--unit", "R2"), "there is no unit 'R2'; it has R1"),
        (pi.section, UNIT, (*since, "--to", "2023-01-01"), "--from must be before --to"),
        ("", UNIT, since, "there is no section [pi.site]"),
        ("", "[units.R1]", since, "its source keeps no history"),
        (plc, UNIT.replace("pi.site", "opcua.site"), since, "no connection to opc.tcp://127.0.0.1"),
    ]
    for section, unit, options, words in mistakes:
        status, _, message = run("inspect", plant(section, unit), *options)
        assert (status, message.count("\n"), words in message, "hush" in message) == (2, 1, True, False), (
            message
        )
    bearer = pi.section.replace("username = 'reader'\npassword_env", "token_env")
    status, out, _ = run("inspect", plant(bearer, UNIT, "[mqtt.other]\npassword_env = 'UNSET'"), *since)
    assert (status, PASSWORD in out) == (0, False)


def test_batch_times_may_cut_a_unit(pi, plant):
    times = pl.DataFrame(
        {
            "batch": ["old", "L1"],
            "start": [moment(T - 20), moment(T + 20)],
            "end": [moment(T), moment(T + 50)],
        }
    )
    found = read(plant(pi.section, UNIT), batch_times=times, **RANGE)
    assert (found.ids, flow(found, "L1")) == (["L1"], WHOLE[2:6])


def test_opc_ua_goes_on_where_a_session_was_lost_and_takes_smaller_pages_if_it_must(plant, monkeypatch):
    async def unreliable(details, wanted):
        calls.append(details.NumValuesPerNode)
        if details.NumValuesPerNode > 20:
            raise ServiceError(ua.StatusCodes.BadResponseTooLarge)
        if wanted.ContinuationPoint and len(calls) % 3 == 0:
            return ua.HistoryReadResult(ua.StatusCode(ua.StatusCodes.BadContinuationPointInvalid))
        return await reliable(details, wanted)

    with asyncua_server(ONE_BATCH, page=3) as plc:
        manager, calls = plc.server.iserver.history_manager, []
        reliable = manager._read_history
        monkeypatch.setattr(manager, "_read_history", unreliable)
        own = (
            UNIT.replace("pi.site", "opcua.site")
            .replace("'Lot'", "'ns=2;s=Lot'")
            .replace("'FI1'", "'ns=2;s=FI1'")
        )
        assert flow(read(plant(plc.section, "page = 60", own), **RANGE)) == WHOLE


def sql_unit(plant, folder, columns, rows, *keys, zone="time_zone = 'Europe/Berlin'"):
    write_sqlite(folder / "plant.db", f"DROP TABLE IF EXISTS log; CREATE TABLE log ({columns})", log=rows)
    query = "query = 'SELECT * FROM log WHERE time >= :start AND time < :end'"
    query = (
        query.replace(":start", ":start_ms").replace(":end", ":end_ms")
        if isinstance(rows[0][0], int)
        else query
    )
    return plant(
        f"[sql.site]\nurl = 'sqlite:///plant.db'\n{zone}\n[units.R1]\nsource = 'sql.site'", query, *keys
    )


def test_a_row_per_sample_keeps_its_own_times_through_the_night_when_the_clocks_go_back(plant, tmp_path):
    clock = ["01:40", "02:00", "02:20", "02:40", "02:00", "02:20", "02:40", "03:00"]
    rows = [
        (f"2024-10-27 {each}:00", "007", "Heat", f"{n % 3},5", 192 * (n != 2)) for n, each in enumerate(clock)
    ]
    path = sql_unit(plant, tmp_path, 'time, lot, phase, flow, "flow quality"', rows, "batch_tag = 'lot'")
    (batch,) = found = read(path, start="2024-10-27", end="2024-10-28")
    assert (batch.id, set(np.diff(batch.time)), batch.steps[0], found.tags) == (
        "007",
        {1200},
        "Heat",
        ("flow",),
    )
    np.testing.assert_array_equal(batch.values[:4, 0], [0.5, 1.5, np.nan, 0.5])
    with pytest.raises(InputError, match="its timestamps have no zone; give it as time_zone"):
        read(
            sql_unit(plant, tmp_path, "time, lot, a, b, c", rows, "batch_tag = 'lot'", zone=""),
            start="2024-10-27",
        )


def test_a_row_per_reading_counted_from_1970_with_codes_that_need_their_system(plant, tmp_path):
    rows = [(int(1000 * at), tag, value, 0) for tag, own in ONE_BATCH.items() for at, value in own]
    keys = ("batch_tag = 'Lot'\nperiod = 10", "tags.flow = 'FI1'")
    with pytest.raises(InputError, match=r"could mean good or bad.*under `reading`"):
        read(sql_unit(plant, tmp_path, "time, tagpath, value, quality", rows, *keys), **RANGE)
    keys += ("reading.quality_codes = 'ip21'",)
    assert (
        flow(read(sql_unit(plant, tmp_path, "time, tagpath, value, quality", rows, *keys), **RANGE)) == WHOLE
    )
    with pytest.raises(InputError, match="has no reading of 'TI9'"):
        read(
            sql_unit(plant, tmp_path, "time, tagpath, value, quality", rows, *keys, "tags.t = 'TI9'"), **RANGE
        )
