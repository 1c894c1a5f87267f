"""Each form of export gives the batches of the tidy file."""

import gzip
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from phasewatch.data import reading
from phasewatch.data.holding import times_before
from phasewatch.data.reading import read, read_in_parts
from phasewatch.data.reading.blocks import block
from phasewatch.data.reading.tables import lines
from phasewatch.data.writing import tidy, write_table
from phasewatch.errors import InputError

TAGS = ["Temp", "Flow", "Valve"]
START = datetime(2011, 5, 14, 23, 50)
STAMPS = {
    "iso": "%Y-%m-%d %H:%M:%S",
    "utc": "%Y-%m-%dT%H:%M:%SZ",
    "offset": "%Y-%m-%dT%H:%M:%S+02:00",
    "day first": "%d/%m/%Y %H:%M",
    "dotted": "%d.%m.%y %H:%M:%S",
    "month first": "%m/%d/%Y %I:%M:%S %p",
    "month name": "%d-%b-%y %H:%M:%S",
    "compact": "%Y%m%d%H%M%S",
}
CHOICES = {
    "container": ["csv", "txt", "gzip", "files", "folder", "xlsx", "sheets", "parquet"],
    "layout": ["wide", "long", "on change", "log", "long log"],
    "time": ["number", "serial", "two columns", *STAMPS],
    "marks": [",.", ";,", "\t.", "\t,", "|."],
    "encoding": ["utf-8", "utf-8-sig", "utf-16", "cp1252"],
    "names": [("batch", "time"), ("Batch ID", "Timestamp"), ("LOT NO.", "TIME"), ("Run", "Date/Time")],
    "units": [None, "row", "name"],
    "missing": ["", "Bad", "I/O Timeout", "Calc Failed", "#N/A", "NeuN", "inf", "1E+30"],
    "switch": [("0", "1"), ("OFF", "ON"), ("FALSE", "TRUE")],
    "clutter": [None, "title", "blank rows", "trailing", "text column", "shuffled", "duplicates"],
}


def truth(seed):
    rng = np.random.default_rng(seed)
    batches = {}
    for batch in ("007", "8", "10"):
        count = rng.integers(15, 25)
        values = np.c_[
            rng.normal(900, 200, count).round(2), rng.integers(0, 2, count) + 0.25, np.arange(count) // 6 % 2
        ]
        values[rng.integers(2, count), 1] = np.nan
        batches[batch] = values
    return batches


def export(folder, batches, **form):
    form = {name: choices[0] for name, choices in CHOICES.items()} | form
    (separator, decimal), layout, container = form["marks"], form["layout"], form["container"]
    long, log = layout not in ("wide", "log"), "log" in layout
    by_name = container in ("folder", "sheets") and not log

    def times(minutes):
        stamp = START + timedelta(minutes=minutes)
        if form["time"] == "two columns":
            return [f"{stamp:%d/%m/%Y}", f"{stamp:%H:%M:%S}"]
        number = {"number": 60.0 * minutes, "serial": (stamp - datetime(1899, 12, 30)) / timedelta(days=1)}
        return [
            stamp.strftime(STAMPS[form["time"]])
            if form["time"] in STAMPS
            else str(number[form["time"]]).replace(".", decimal)
        ]

    def cell(tag, value):
        if np.isnan(value):
            return form["missing"]
        return form["switch"][int(value)] if tag == "Valve" else str(value).replace(".", decimal)

    batch_name, time_name = form["names"]
    header = [batch_name] * (not log and not by_name) + (
        ["Date", "Time"] if form["time"] == "two columns" else [time_name]
    )
    units = [""] * len(header) + ["°C", "m³/h", ""]
    named = ["Temp (°C)", "Flow [m³/h]", "Valve"] if form["units"] == "name" else TAGS
    header += (["TagName", "Value", "Quality"] if long else named) + ["Operator"] * (
        form["clutter"] == "text column"
    )
    tables, windows = {}, [[batch_name, "Start", "End"]]
    for number, (batch, values) in enumerate(batches.items()):
        rows = tables.setdefault(batch if container in ("files", "folder", "sheets") else "all", [])
        windows.append([batch, *(" ".join(times(100 * number + n)) for n in (0, len(values) - 1))])
        for n, sample in enumerate(values):
            keys = [batch] * (not log and not by_name) + times(100 * number + n)
            cells = [cell(tag, value) for tag, value in zip(TAGS, sample, strict=True)]
            changed = [
                k for k in range(3) if layout != "on change" or n == 0 or sample[k] != values[n - 1, k]
            ]
            for body in [[TAGS[k], cells[k], "Good"] for k in changed] if long else [cells]:
                rows.append(keys + body + ["Jörg"] * (form["clutter"] == "text column"))
    for name, rows in tables.items():
        rows += rows[3:4] * (form["clutter"] == "duplicates")
        if form["clutter"] == "shuffled":
            random.Random(0).shuffle(rows)
        if container != "parquet":
            rows[:0] = [units] * (form["units"] == "row" and not long)
            rows[5:5] = [[], [""] * len(header)] * (form["clutter"] == "blank rows")
            titles = [["Plant export"], ["Date:", "2024-01-05"], []] * (form["clutter"] == "title")
            tables[name] = [*titles, header, *(row + [""] * (form["clutter"] == "trailing") for row in rows)]
    if log:
        tables["times"] = windows
    if container in ("xlsx", "sheets"):
        with xlsxwriter.Workbook(folder / "book.xlsx") as book:
            for name, rows in tables.items():
                sheet = book.add_worksheet(name)
                for n, row in enumerate(rows):
                    sheet.write_row(n, 0, row)
        return folder / "book.xlsx"
    for name, rows in tables.items():
        if container == "parquet" and name != "times":
            pl.DataFrame(rows, header, orient="row").write_parquet(folder / f"{name}.parquet")
            continue
        content = "".join(separator.join(row) + "\r\n" for row in rows).encode(form["encoding"])
        if container == "gzip":
            (folder / f"{name}.csv.gz").write_bytes(gzip.compress(content))
        else:
            (folder / f"{name}.{'txt' if container == 'txt' else 'csv'}").write_bytes(content)
    return folder if container == "folder" else sorted(folder.iterdir())


def assert_same(found, batches):
    assert found.ids == list(batches)
    assert sorted(found.tags) == sorted(TAGS)
    for batch, values in batches.items():
        np.testing.assert_array_equal(found[batch].values[:, [found.tags.index(tag) for tag in TAGS]], values)
        np.testing.assert_array_equal(found[batch].time - found[batch].time[0], 60.0 * np.arange(len(values)))
        assert found[batch].values.flags.c_contiguous


@pytest.mark.parametrize(
    ("name", "choice"), [(name, each) for name, choices in CHOICES.items() for each in choices]
)
def test_each_form(tmp_path, name, choice):
    assert_same(read(export(tmp_path, truth(0), **{name: choice})), truth(0))


@pytest.mark.parametrize("seed", range(120))
def test_random_combinations(tmp_path, seed):
    rng = random.Random(seed)
    form = {name: rng.choice(choices) for name, choices in CHOICES.items()}
    assert_same(read(export(tmp_path, truth(seed), **form)), truth(seed))


@pytest.mark.parametrize("seed", range(100))
def test_mangled_files_are_read_or_refused(tmp_path, seed):
    rng = random.Random(seed)
    source = export(tmp_path, truth(0), **{name: rng.choice(choices) for name, choices in CHOICES.items()})
    file = rng.choice(sorted(tmp_path.iterdir()))
    content = bytearray(file.read_bytes())
    for _ in range(rng.choice([1, 3, 20])):
        at = rng.randrange(len(content) + 1)
        content[at : at + rng.choice([0, 1, 30])] = rng.choice(
            [b"", b'"', b"\n", b",", b";", b"9999", rng.randbytes(3)]
        )
    file.write_bytes(content)
    try:
        assert all(len(batch) == len(batch.values) > 0 for batch in read(source))
    except InputError as error:
        assert tmp_path.name in str(error)


@pytest.mark.parametrize("layout", CHOICES["layout"])
def test_parts_hold_whole_batches(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 300)
    monkeypatch.setattr(block, "HELD_BYTES", 0)
    monkeypatch.setattr(block, "SMALLEST_FILE", 0)
    monkeypatch.setattr(reading, "PART_BYTES", 1)
    parts = list(read_in_parts(export(tmp_path, truth(1), layout=layout, clutter="shuffled", time="iso")))
    for part, (batch, values) in zip(parts, truth(1).items(), strict=True):
        assert_same(part, {batch: values})


def test_frames_arrays_and_excel_dates(tmp_path):
    frame = tidy(read(export(tmp_path, truth(2), time="iso")))
    frame.write_excel(tmp_path / "typed.xlsx")
    pandas = pd.DataFrame(frame.to_dict(as_series=False))
    for source in (frame, pandas, pandas.set_index(["batch", "time"]), tmp_path / "typed.xlsx"):
        assert_same(read(source), truth(2))
    array = np.arange(12.0).reshape(2, 3, 2)
    np.testing.assert_array_equal(read(array, tags=["a", "b"])["2"].values, array[1])


def test_repeated_stamps_keep_their_order_unless_the_rest_has_none(read_text):
    rows = [
        f"1,{time},{x}\n" for time, x in zip([0, 1, 1, 1, 2, 3, 4, 5], [9, 8, 7, 7, 5, 4, 3, 2], strict=True)
    ]

    def values(rows):
        return read_text("batch,time,x\n" + "".join(rows))["1"].values.ravel().tolist()

    assert values(rows) == values(rows[::-1]) == values(rows + rows) == [9, 8, 7, 5, 4, 3, 2]
    assert values([rows[n] for n in (7, 1, 5, 0, 6, 2, 4, 3)]) == [9, 7, 8, 5, 4, 3, 2]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(
    "start", [datetime(2023, 10, 28, 23, tzinfo=UTC), datetime(2023, 3, 25, 23, tzinfo=UTC)]
)
def test_clock_changes(read_text, zone, start):
    stamps = [(start + timedelta(minutes=10 * n)).astimezone(ZoneInfo("Europe/Berlin")) for n in range(30)]
    rows = "".join(f"1,{stamp:%Y-%m-%d %H:%M},{n}\n" for n, stamp in enumerate(stamps))
    batch = read_text("batch,time,x\n" + rows, time_zone=zone)["1"]
    assert (np.diff(batch.time) == 600).all()
    assert batch.values.ravel().tolist() == list(range(30))


def test_day_and_month_in_doubt(read_text):
    content = "batch,time,x\n1,01/02/2024 23:00,1\n1,02/02/2024 01:00,2\n"
    with pytest.raises(InputError, match="--day-first"):
        read_text(content)
    assert np.ptp(read_text(content, day_first=True)["1"].time) == 7200
    assert np.ptp(read_text(content.replace("02/02", "01/02"))["1"].time) == 22 * 3600


def test_files_are_held_as_the_live_service_holds(read_text):
    rng = np.random.default_rng(0)
    readings = [
        (time, "abc"[n % 3], float(n)) for n, time in enumerate(np.sort(rng.uniform(0, 50, 60)).tolist())
    ]
    rows = "".join(f"{time},{tag},{value},{0 if value == 9 else 192}\n" for time, tag, value in readings)
    batch = read_text("time,tag,value,quality\n" + rows, period=1)["data"]
    held, samples = dict.fromkeys("abc", np.nan), []
    for time, tag, value in readings:
        samples += [list(held.values()) for _ in times_before(readings[0][0] + len(samples), 1.0, time)]
        held[tag] = np.nan if value == 9 else value
    np.testing.assert_array_equal(batch.values, samples)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("batch,time,x\n", "no rows"),
        ("batch,x\n1,2\n", "--time-column"),
        ("batch,time,x,x\n1,2,3,4\n", "two columns"),
        ("batch,time,x\n1,1,2\n1,2,3,5\n", "row 3"),
        ('batch,time,x\n1,1,"1,234"\n', "--decimal"),
        ("batch,time,x\n1,2024-01-01,1\n1,2024-01-02,1\n1,2024-13-45,1\n", "row 4"),
        pytest.param("x" * 5_000_000, "one line", id="long line"),
        pytest.param(",".join(f"t{n}" for n in range(11_000)) + "\n1", "10,100", id="many columns"),
    ],
)
def test_refusals(read_text, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_written_tables_read_back_and_hold_no_formula(tmp_path, name):
    ids = ["=1+1", "@a", "-5", "007"]
    found = read(pl.DataFrame({"batch": ids, "time": 0.5, "=cmd (kg)": 1.0}))
    write_table(tidy(found), tmp_path / name)
    again = read(tmp_path / name)
    assert (again.ids, again.tags, again.units) == (found.ids, ("=cmd",), {"=cmd": "kg"})
    if name == "out.csv":
        assert not any(
            cell[0] in "=@+" for cell in (tmp_path / name).read_text().replace(",", "\n").splitlines()
        )


def test_unusual_notation(read_text):
    found = read_text("batch;time;x\n1;0;\u22120,5\n1;1;1.234,5\n1;2;1.234\n1;3;45 %\n")
    assert found["1"].values.ravel().tolist() == [-0.5, 1234.5, 1234, 45]


def test_an_array_is_viewed_and_never_changed():
    array = np.arange(12.0).reshape(2, 3, 2)
    array[1, 0, 0] = 1e30
    clean, marked = read(array)
    assert np.shares_memory(clean.values, array)
    assert np.isnan(marked.values[0, 0]) and array[1, 0, 0] == 1e30


def test_tags_at_different_rates(read_text):
    rows = [f"{n},fast,{n}\n" for n in range(6)] + [f"{n},slow,{n}\n" for n in (0, 3)]
    found = read_text("time,tag,value\n" + "".join(rows))
    assert found["data"].values.T.tolist() == [[0, 1, 2, 3, 4, 5], [0, 0, 0, 3, 3, 3]]


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_the_repeated_stamps_of_whole_scans_are_kept(read_text, layout):
    samples = [(0, 1, 2), (1, 3, 4), (1, 5, 6), (2, 7, 8)]
    header, row = {"wide": ("time,a,b", "{0},{1},{2}"), "long": ("time,tag,value", "{0},a,{1}\n{0},b,{2}")}[
        layout
    ]
    batch = read_text("\n".join([header, *(row.format(*sample) for sample in samples)]))["data"]
    np.testing.assert_array_equal(np.c_[batch.time, batch.values], samples)


@pytest.mark.parametrize("units", ["row", "name"])
def test_units_are_kept(tmp_path, units):
    assert read(export(tmp_path, truth(0), units=units)).units == {"Temp": "°C", "Flow": "m³/h"}


def test_options_override_each_guess(read_text):
    content = "a:b\nbatch:time:Pot:Clock:Part:Kind:x:y\n1:5:A:0:mix:K:1,500:9\n2:4:A:1:mix:K:2,500:9\n"
    roles = {"batch": "Pot", "time": "Clock", "step": "Part", "campaign": "Kind"}
    found = read_text(
        content, separator=":", header_row=2, decimal="comma", ignore="y", time_unit="h", **roles
    )
    assert (found.tags, found.time_unit, found["A"].campaign) == (("x",), "h", "K")
    assert (found["A"].values.tolist(), found["A"].steps) == ([[1.5], [2.5]], ("mix", "mix"))


def test_ids_that_look_alike_are_one_id(read_text):
    found = read_text("batch,time,x\nM\u00fcller,0,1\nMu\u0308ller,1,2\nM\u00fcller\0,2,3\n")
    assert (found.ids, len(found.items[0])) == (["Müller"], 3)
