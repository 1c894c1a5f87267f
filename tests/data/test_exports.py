"""Each kind of export is read rightly, however it is saved, and so are later files for its model."""

import csv
import io
import json
import random
import re
import shlex

import numpy as np
import polars as pl
import pytest
from exports import (
    CASES,
    ROWS,
    SETTINGS,
    THREE,
    Case,
    assert_right,
    at,
    beside,
    both,
    course,
    minutes,
    plain,
    read_as_told,
    single,
    text,
    written,
)
from typer.testing import CliRunner

from phasewatch.cli import app
from phasewatch.data.batches import same_unit
from phasewatch.data.reading import FrameStream, read, read_in_parts
from phasewatch.data.reading.tables import lines
from phasewatch.data.writing import tidy, write_table
from phasewatch.errors import InputError


@pytest.mark.parametrize("name", CASES)
def test_each_export_and_then_its_form(tmp_path, name):
    case, source = CASES[name], written(tmp_path, CASES[name].files)
    found = read_as_told(source, case.answer)
    assert_right(found, case)
    known = {"form": json.loads(json.dumps(found.form)), "known_tags": found.tags}
    (again,) = read_in_parts(source, **known)
    assert len(again) == len(found)
    assert_right(again.select(found.ids), case)
    write_table(tidy(found), tmp_path / "tidy.csv")
    from_tidy = read(tmp_path / "tidy.csv", **known)
    assert_right(from_tidy, case)
    assert (from_tidy.time_unit, from_tidy.timestamps) == (found.time_unit, found.timestamps)


PREAMBLES = ["", "Plant export\n\n", "Date,2030-05-17\nTime,09:58\nOperator,Ann\n", text(SETTINGS, "")]
# Their separators are part of the case, or a preamble would pass for their titles or header.
AS_THEY_ARE = re.compile("separator|no header|a mark|Grafana$|no titles")


def resaved(content, rng):
    """With another separator, decimal mark, quoting and line end, and perhaps a preamble."""
    separator, decimal = rng.choice([",.", ";,", ";.", "\t.", "\t,", "|."])
    rows = csv.reader(io.StringIO(rng.choice(PREAMBLES) + content))
    style = {
        "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "lineterminator": rng.choice(["\n", "\r\n"]),
    }
    rows = [[re.sub(r"^(\d+)\.(\d\d?|\d{4})$", rf"\1{decimal}\2", cell) for cell in row] for row in rows]
    if rng.random() < 0.3:  # as a spreadsheet saves it
        rows = [row + [""] * (max(map(len, rows)) - len(row)) for row in rows]
    csv.writer(out := io.StringIO(), delimiter=separator, **style).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", [name for name in CASES if not AS_THEY_ARE.search(name)])
def test_each_export_however_it_is_saved(tmp_path, name, seed):
    case, rng = CASES[name], random.Random(f"{name} {seed}")
    files = {"data.csv": case.files} if isinstance(case.files, str) else case.files
    if any(not isinstance(content, str) or ";" in content for content in files.values()):
        saved = files
    elif len(files) == 1 and not seed:
        saved = {"data.xlsx": {"Sheet1": files["data.csv"]}}
    else:
        saved = {path: resaved(content, rng) for path, content in files.items()}
    assert_right(read_as_told(written(tmp_path, saved), case.answer), case)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Feed total", lambda n, r: round(n * (2.5 + r / 10), 1)),
        ("Fed (kg)", lambda n, r: n),
        ("Z", lambda n, r: 1 + n // 8),
        ("Z", lambda n, r: 20 + n + r),
        ("Z", lambda n, r: round(20 + 0.7 * n + r, 1)),
        ("Z", lambda n, r: 30 + 5 * r),
        ("Z", lambda n, r: n % 2),
        ("Z", lambda n, r: n % 3),
        ("Z (°C)", lambda n, r: round(20 + (n + 30 * r) / 10, 1)),
    ],
    ids=[
        "total",
        "total of ones",
        "stage",
        "ramp of ones",
        "ramp",
        "setting",
        "switch",
        "sawtooth",
        "warming",
    ],
)
def test_what_only_rises_or_toggles_stays_a_tag(tmp_path, name, value):
    found = read(written(tmp_path, beside(name, value).files))
    assert (found.ids, found.tags[1:]) == (list(THREE), ("Temp", "Flow"))


def test_stages_and_states_make_no_batches(read_text):
    rows = (
        f"{at(n)},{1 + n // 8},{['Heat', 'Cool'][n // 2 % 2]},{['Ann', 'Bo'][n // 20]},{both(n)}"
        for n in ROWS
    )
    found = read_text(text("Time,Z,Feed line,Who,Temp,Flow", rows))
    assert (found.ids, found.tags) == (["data"], ("Z", "Temp", "Flow"))


def test_a_counter_can_be_kept_and_a_models_tag_always_is(tmp_path):
    source = written(tmp_path, CASES["a row count"].files)
    assert read(source).set_aside == ("column 'Z' (a row count)",)
    assert read(source, keep="Z").tags == read(source, known_tags=["Z"]).tags == ("Z", "Temp", "Flow")


def test_instruments_at_other_rates_are_held(tmp_path):
    files = {"K1/probes.csv": single("Time,Temp", 0), "K1/assays.csv": "Time,Sugar\n0,5\n100,4\n200,3\n"}
    (batch,) = read(written(tmp_path, files))
    np.testing.assert_array_equal(batch.values, np.c_[np.repeat([5, 4, 3], 10), course()[:, 0]])


def test_a_table_far_down_is_not_read_under_the_first_ones_names(read_text):
    first = text("K1", "Time,Temp,Flow", (f"{n},1,2" for n in range(2000)))
    found = read_text(first + text("K2", "Time,Flow,Temp", (f"{n},4,3" for n in range(2000))))
    assert [np.unique(batch.values, axis=0).tolist() for batch in found] == [[[1, 2]], [[3, 4]]]


def test_the_separator_is_the_tables_with_a_header_row(read_text):
    found = read_text(text("a,b,c", ["1,2,3"] * 40, plain("Time;Temp;Flow", mark=";")), header_row=42)
    assert_right(found, Case(""))


@pytest.mark.parametrize(
    ("header", "form", "options"),
    [
        ("Time", "%Y_%j %Hh%Mm%Ss", {"time_format": "%Y_%j %Hh%Mm%Ss"}),
        ("Time", "%H-%M-%S", {"time_format": "%H-%M-%S"}),
        ("a,b,c,d,e,f", "%y,%m,%d,%H,%M,%S", {"time": "a+b+c+d+e+f"}),
        ("x,", "x,%M", {"time": "column 2", "keep": "Temp"}),
    ],
)
def test_times_that_take_an_option(read_text, header, form, options):
    time = (lambda n: f"x,{10 * n}") if "x" in header else (lambda n: at(n, form))
    assert_right(read_text(plain(f"{header},Temp,Flow", time), **options), Case(""))


def test_units_in_cells_are_converted_or_refused(read_text):
    found = read_text("time,P\n0,2 W\n1,2 W\n2,1.5 MW\n3,500 mW\n")
    assert (found["data"].values.ravel().tolist(), found.units) == ([2, 2, 1.5e6, 0.5], {"P": "W"})
    with pytest.raises(InputError, match=r"'T' is in °F, but elsewhere in °C.*--ignore T"):
        read_text("time,T,x\n0,30.2 °C,1\n1,86.4 °F,2\n")
    assert read_text("time,T,x\n0,30.2 °C,1\n1,86.4 °F,2\n", ignore="T").tags == ("x",)
    assert (same_unit("mW", "MW"), same_unit("mbar", "MBAR"), same_unit("m³/h", "M3/H")) == (
        False,
        True,
        True,
    )
    assert read_text("time,tag,value\n0,P,30.2 W\n0,T,5 °C\n").units == {"P": "W", "T": "°C"}


def test_a_stream_of_frames_is_read_as_a_file_is(tmp_path):
    for name in ("vessels a second apart", "vessels with a row per reading", "a lifetime total"):
        frame = pl.read_csv(CASES[name].files.encode(), try_parse_dates=True)
        assert_right(read(FrameStream("query", lambda: frame.iter_slices(7))), CASES[name])  # noqa: B023


HISTORIES = {
    "day first": (
        plain(time=lambda n: at(n, "%d/%m/%Y %H:%M:%S")),
        {},
        plain(time=lambda n: at(n + 5040, "%d/%m/%Y %H:%M:%S").replace("17/", "01/").replace("18/", "02/")),
    ),
    "mm:ss": (
        plain("Time,Elapsed (s),Temp,Flow", lambda n: f"{minutes(n)},{10 * n}"),
        {},
        plain(time=minutes),
    ),
    "a longer preamble": (
        plain("a,b,c\nx,Temp,Flow\ny,p,q", lambda n: 10 * n),
        {"header_row": 2, "time": "x"},
        plain("Title\nx,Temp,Flow", lambda n: 10 * n),
    ),
    "an ignored column that is gone": (
        plain("Time,Z,Temp,Flow", lambda n: f"{at(n)},{n % 7}"),
        {"ignore": "Z"},
        plain(),
    ),
    "one vessel": (CASES["the vessel in each name"].files, {}, plain("Time,K9.Temp,K9.Flow")),
    "another form": (
        plain("Z;Temp;Flow", lambda n: n, mark=";").replace(".", ","),
        {"time": "Z", "decimal": ",", "separator": ";"},
        plain(),
    ),
    "another layout": (CASES["Grafana's metric"].files, {"period": 60, "tag": "metric"}, plain()),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_one_new_batch_needs_no_options(read_text, name):
    history, options, new = HISTORIES[name]
    first = read_text(history, **options)
    assert_right(read_text(new, form=first.form, known_tags=first.tags), Case(""))


def test_given_options_beat_remembered_ones(read_text):
    form = read_text(plain(time=minutes), time_unit="s").form
    assert_right(read_text(plain(time=minutes), form=form, time_unit="h"), Case("", period=600))


def test_a_step_column_is_known_in_any_form(read_text):
    form = read_text("Time;Part;Temp\n0;mix;1\n", step="Part").form
    assert read_text("batch,time [s],Part,Temp\nA,0,mix,1\n", form=form)["A"].steps == ("mix",)


def test_batches_beside_a_log_of_the_weather_stay_batches(tmp_path):
    files = {f"{k}.csv": plain(time=lambda n: at(n + 999 * run), run=run) for k, run in THREE.items()}  # noqa: B023
    files["weather.csv"] = single("Time,Wind", 0, time=lambda n: at(100 * n))
    assert read(written(tmp_path, files)).ids == [*THREE, "weather"]


def test_a_first_sample_is_kept_whatever_it_holds(read_text):
    found = read_text("Batch,Step,Time,x\nA,Start,0,\nA,1,1,5\nA,End,2,6\n")
    assert (found["A"].steps, found.set_aside) == (("Start", "1", "End"), ())
    assert len(read_text("Batch,Time,x,y\nA,0,,\nA,1,5,5\nA,2,6,4\n")["A"]) == 3


LOG = plain(time=lambda n: at(n, "%FT%TZ"))
REFUSED = {
    "day or month": "time,x\n01/02/2024 23:00,1\n02/02/2024 01:00,2\n",
    "a fraction or thousands": 'time,x\n1,"1,234"\n',
    "two columns of one name": "time,x,x,y\n1,2,3,4\n",
    "an empty time": "time,x\n,1\n,2\n",
    "a quality of 0": "time,x,x Quality\n0,1.5,0\n1,2.5,0\n",
    "an id that comes back": "time,tag,value\n"
    + "".join(f"{n},Batch,{b}\n{n},x,1\n" for n, b in enumerate("ABA")),
    "two kinds of time": {"data.xlsx": {"a": plain(), "b": plain(time=lambda n: n)}},
    "a zone on one side": {"log.csv": LOG, "times.csv": f"batch,start,end\nA,{at(0)},{at(9)}\n"},
    **{name: case.files for name, case in CASES.items() if case.answer},
}


@pytest.mark.parametrize("name", REFUSED)
def test_every_option_that_a_refusal_names_works(tmp_path, name):
    source = written(tmp_path, REFUSED[name])
    with pytest.raises(InputError) as refusal:
        read(source)
    ways = re.findall(r"--\w+-first|(?:--[a-z-]+ (?:'[^']*'|[^\s,;]+) ?)+", str(refusal.value))
    assert ways
    for way in ways:
        result = CliRunner().invoke(app, ["inspect", str(source), *shlex.split(way)])
        assert result.exit_code == 0, (way, result.exception)


def test_a_second_table_in_a_later_block(read_text, monkeypatch):
    content = text(
        "K1", "Time,a,b", (f"{n},1,2" for n in range(900)), "K2", "Time,b,a", (f"{n},4,3" for n in range(900))
    )
    boundary = content.index("0,4,3")
    for size in (3000, boundary - 2, boundary + 2):
        monkeypatch.setattr(lines, "BLOCK_BYTES", size)
        assert [np.unique(each.values, axis=0).tolist() for each in read_text(content)] == [
            [[1, 2]],
            [[3, 4]],
        ]
