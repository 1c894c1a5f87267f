"""Limits, and sources that span many blocks. The constants are shrunk, so that the files can be small."""

import gzip
import tracemalloc
import zipfile
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from phasewatch.data import reading
from phasewatch.data.reading import limits, read, read_in_parts
from phasewatch.data.reading.blocks import block
from phasewatch.data.reading.tables import lines
from phasewatch.data.reading.tables.table import as_text
from phasewatch.errors import InputError

ENDLESS = "batch,time,x,y\n" + "".join(f"1,{n},1,2\n" for n in range(5000)) + "1,5000,1,2,too,wide\n"


def test_parts_stream_a_source_larger_than_their_memory(tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=(40_000, 25)).round(2)
    row = np.arange(len(values))
    pl.DataFrame(values).with_columns(batch=row // 400, time=row % 400).write_csv(tmp_path / "data.csv")
    monkeypatch.setattr(lines, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(block, "HELD_BYTES", 2**18)
    monkeypatch.setattr(reading, "PART_BYTES", 2**18)
    monkeypatch.setattr(limits, "READ_BYTES", values.nbytes // 4)
    with pytest.raises(InputError, match="too many bytes"):
        read(tmp_path / "data.csv")
    matching = 0
    tracemalloc.start()
    try:
        for part in read_in_parts(tmp_path / "data.csv"):
            matching += sum(np.array_equal(each.values, values[row // 400 == int(each.id)]) for each in part)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert matching == 100
    assert peak < values.nbytes / 3


@pytest.mark.parametrize("cut", [False, True], ids=["a batch column", "batch times"])
def test_parts_come_in_the_order_in_which_their_batches_began(monkeypatch, cut):
    monkeypatch.setattr(reading, "PART_BYTES", 1)
    hours = {"B10": 5, "B9": 5, "A": 9, "C": 0}
    times = pl.DataFrame({"batch": list(hours), "start": [datetime(2024, 3, 1, h) for h in hours.values()]})
    times = times.with_columns(end=pl.col("start") + timedelta(minutes=1))
    log = times.unpivot(index="batch", value_name="time").select("batch", "time", x=pl.lit(1.5)).reverse()
    source, options = (log.drop("batch"), {"batch_times": times}) if cut else (log, {})
    assert [part.ids for part in read_in_parts(source, **options)] == [["C"], ["B9"], ["B10"], ["A"]]
    assert read(source, **options).ids == ["A", "B9", "B10", "C"]
    numbered = log.with_columns(pl.col("time").dt.hour() * 60.0 + pl.col("time").dt.minute())
    assert [part.ids for part in read_in_parts(numbered)] == [["A"], ["B9"], ["B10"], ["C"]]
    counted = log.with_columns(pl.col("time").dt.epoch("s"))
    assert [part.ids for part in read_in_parts(counted)] == [["C"], ["B9"], ["B10"], ["A"]]


@pytest.mark.parametrize("run", [1, 400])
@pytest.mark.parametrize("cells", [["A", " A", None, "", "b"], [1.0, None, float("nan"), 2.5], [None, None]])
def test_long_columns_of_names_are_coded_as_each_cell_would_be(cells, run):
    column = pl.Series(cells).gather(
        np.random.default_rng(0).integers(len(cells), size=8000 // run).repeat(run)
    )
    codes, names = block.coded(column)
    assert [[*names, None][code] for code in codes] == as_text(column).to_list()
    assert len(set(names)) == len(names)


def test_values_carry_in_from_the_latest_earlier_file(tmp_path):
    for name, time in (("a", 2), ("b", 3), ("c", 1)):
        (tmp_path / f"{name}.csv").write_text(f"time,tag,value\n{time},slow,{time}\n")
    (tmp_path / "d.csv").write_text("time,tag,value\n10,fast,0\n11,fast,1\n")
    (tmp_path / "times.csv").write_text("batch,start,end\nA,10,11\n")
    found = read(tmp_path)
    assert found["A"].values.tolist() == [[0, 3], [1, 3]]
    assert found.set_aside == ("2 rows outside any batch",)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("block_bytes", [200, 201])
def test_the_first_accent_may_come_late(read_text, monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    rows = "".join(f"{batch},{n},1\n" for batch in ("A", "Müller") for n in range(100))
    found = read_text(f"{mark}batch,time,x\n{rows}", encoding)
    assert {batch.id: len(batch) for batch in found} == {"A": 100, "Müller": 100}


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("SAMPLES", 100, "samples in one batch"), ("TAGS", 1, "tags"), ("READ_BYTES", 5000, "bytes")],
)
def test_a_limit_is_refused_before_the_rest_is_read(tmp_path, monkeypatch, limit, value, message):
    (tmp_path / "data.gz").write_bytes(gzip.compress(ENDLESS.encode()))
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1000)
    with pytest.raises(InputError, match="more cells"):
        read(tmp_path / "data.gz")
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"too many {message}"):
        read(tmp_path / "data.gz")


def test_gzip_that_expands_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 2**16)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"batch,time,x\n" + b"1,1,1\n" * 200_000))
    with pytest.raises(InputError, match="bytes from each compressed byte"):
        read(tmp_path / "bomb.gz")


def test_workbooks_are_measured_before_they_are_loaded(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "time")
        sheet.write("XFD1000000", 1)
    with pytest.raises(InputError, match="cells in one sheet"):
        read(tmp_path / "book.xlsx")
    with zipfile.ZipFile(tmp_path / "book.xlsx") as archive:
        monkeypatch.setattr(limits, "WORKBOOK_BYTES", sum(each.file_size for each in archive.infolist()) - 1)
    with pytest.raises(InputError, match="once decompressed"):
        read(tmp_path / "book.xlsx")


def test_a_period_that_would_give_too_many_samples_is_refused(read_text):
    with pytest.raises(InputError, match="samples in one batch"):
        read_text("time,tag,value\n0,a,1\n1000,a,2\n", period=1e-9)


def test_a_word_at_row_500000_is_counted(read_text):
    rows = "".join(f"{n // 1000},{n},1.5\n" for n in range(500_000))
    found = read_text(f"batch,time,x\n{rows}499,500000,Bad\n")
    assert np.isnan(found["499"].values[-1, 0])
    assert found.set_aside == ("1 cell read as missing (Bad: 1)",)
