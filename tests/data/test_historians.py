"""Files laid out as historians export them. Each holds two tags, one with a bad reading at the third scan."""

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from phasewatch.data.reading import read
from phasewatch.data.reading.tables import lines
from phasewatch.errors import InputError

EXPECTED = [[0, 20.5], [1, 21.5], [2, np.nan], [3, 23.5]]

# The header, the rows of one scan, and what `q` is for a good reading and for a bad one.
EXPORTS = {
    "PI sampled": (",Flow,Temp", "14-May-11 00:0{n}:00,{n},{q}", "2{n}.5", "[-11059] No Good Data"),
    "PI compressed": (
        "Temp,,Flow,\nNumber of Values:,4,Number of Values:,4",
        "14-May-11 00:0{n}:00,{q},14-May-11 00:0{n}:00,{n}",
        "2{n}.5",
        "I/O Timeout",
    ),
    "PI with a time per tag": (
        "Timestamp,Temp,Timestamp,Flow",
        "14-May-11 00:0{n}:00,{q},14-May-11 00:0{n}:00,{n}",
        "2{n}.5",
        "Calc Failed",
    ),
    "PI Vision": (
        "Data Source,Time,Value",
        "Temp,2011-05-14 00:0{n}:00,{q}\nFlow,2011-05-14 00:0{n}:00,{n}",
        "2{n}.5",
        "Bad",
    ),
    "PI OLEDB": (
        "tag,time,value,questionable",
        "Temp,14-May-11 00:0{n}:00,2{n}.5,{q}\nFlow,14-May-11 00:0{n}:00,{n},False",
        "False",
        "True",
    ),
    "IP.21 trend": (
        "NAME,IP_TREND_TIME,IP_TREND_VALUE,IP_TREND_QSTATUS",
        "Temp,14-MAY-11 00:0{n}:00.0,2{n}.5,{q}\nFlow,14-MAY-11 00:0{n}:00.0,{n},Good",
        "Good",
        "Bad",
    ),
    "IP.21 SQLplus": (
        "NAME   TS                      VALUE  STATUS\n-----  ---------------------  ------  ------",
        "Temp   14-MAY-11 00:0{n}:00.0  2{n}.5  {q}\nFlow   14-MAY-11 00:0{n}:00.0  {n}  0",
        "0",
        "1",
    ),
    "WinCC log": (
        '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"\n"$RT_OFF$";"13.05.2011 23:00:00";0;2;1,5',
        '"Temp";"14.05.2011 00:0{n}:00";2{n},5;{q};4{n},5\n"Flow";"14.05.2011 00:0{n}:00";{n};1;4{n},5',
        "1",
        "0",
    ),
    "WinCC trend": (
        '"Temp Time";"Temp ValueY";"Flow Time";"Flow ValueY"',
        "14.05.2011 00:0{n}:00;{q};14.05.2011 00:0{n}:00;{n}",
        "2{n},5",
        "NeuN",
    ),
    "WinCC OLE DB": (
        "ValueName;Timestamp;RealValue;Quality;Flags",
        "Temp;2011-05-14 00:0{n}:00.000;2{n},5;{q};8392705\nFlow;2011-05-14 00:0{n}:00.000;{n};128;8392705",
        "128",
        "0",
    ),
    "DeltaV wide": (
        "Date/Time\tFlow\tTemp\tTemp Status",
        "5/14/2011 1:0{n}:00 PM\t{n}\t2{n}.5\t{q}",
        "GoodNonCascade",
        "Bad NonSpecific",
    ),
    "DeltaV raw": (
        "Timestamp,Tag,Value,Parameter Status",
        "5/14/2011 1:0{n}:00 PM,Temp,2{n}.5,{q}\n5/14/2011 1:0{n}:00 PM,Flow,{n},Good",
        "Good",
        "Bad",
    ),
    "Ignition wide": ('"t_stamp","Flow","Temp"', '"2011-05-14 00:0{n}:00.000","{n}","{q}"', "2{n}.5", "null"),
    "Ignition tall": (
        "path,value,quality,timestamp",
        "Temp,2{n}.5,{q},Sat May 14 00:0{n}:00 PDT 2011\nFlow,{n},Good,Sat May 14 00:0{n}:00 PDT 2011",
        "Good",
        "Bad_Stale",
    ),
    "Wonderware": (
        "DateTime,TagName,Value,Quality",
        "2011-05-14 00:0{n}:00.0000000,Temp,2{n}.5,{q}\n2011-05-14 00:0{n}:00.0000000,Flow,{n},133",
        "0",
        "1",
    ),
    "InTouch": ("$Date,$Time,Flow,Temp", "05/14/11,00:0{n}:00,{n},{q}", "2{n}.5", ""),
    "Excel": ("sep=;\nTime;Flow;Temp", "14.05.2011 00:0{n};{n};{q}", "2{n},5", "#DIV/0!"),
}


def exported(name):
    header, scan, good, bad = EXPORTS[name]
    return "\n".join([header, *(scan.format(n=n, q=bad if n == 2 else good.format(n=n)) for n in range(4))])


def assert_expected(found):
    (batch,) = found
    assert (found.tags, found.timestamps) == (("Flow", "Temp"), True)
    np.testing.assert_array_equal(batch.values, EXPECTED)
    np.testing.assert_array_equal(np.diff(batch.time), [60, 60, 60])


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export(read_text, name):
    assert_expected(read_text(exported(name), "utf-16" if "WinCC" in name else "utf-8"))


def test_a_time_per_tag_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for n, line in enumerate(exported("PI compressed").splitlines()):
            sheet.write_row(n, 0, line.split(","))
    assert_expected(read(tmp_path / "book.xlsx"))


def test_each_tag_keeps_its_own_times(read_text):
    rows = (
        "2024-01-01 00:00,1,2024-01-01 00:00,5\n2024-01-01 00:01,2,2024-01-01 00:02,6\n2024-01-01 00:02,3,,\n"
    )
    found = read_text("a Time,a Value (kg),b Time,b Value\n" + rows)
    assert found["data"].values.tolist() == [[1, 5], [2, 5], [3, 6]]
    assert (found.units, found.set_aside) == ({"a": "kg"}, ())


def test_an_ignition_transaction_group(read_text):
    rows = "".join(f"{n},{n},{1305331200000 + 60000 * n},{0 if n == 2 else 192}\n" for n in range(4))
    found = read_text("reactor_ndx,x,t_stamp,quality_code\n" + rows)
    assert (found.tags, found.time_unit) == (("x",), "ms")
    np.testing.assert_array_equal(found["data"].values.ravel(), [0, 1, np.nan, 3])


def test_a_dead_tag_at_the_top_does_not_make_its_quality_good(read_text, monkeypatch):
    rows = "".join(f"{n},{tag},{n},{code}\n" for tag, code in (("a", 0), ("b", 192)) for n in range(300))
    values = read_text("time,tag,value,quality\n" + rows)["data"].values
    assert np.isnan(values).sum(axis=0).tolist() == [300, 0]
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1000)
    np.testing.assert_array_equal(read_text("time,tag,value,quality\n" + rows)["data"].values, values)


def test_a_status_that_is_no_quality_hides_nothing(read_text):
    found = read_text("time,tag,value,status\n0,a,1,Running\n1,a,2,Held\n")
    assert found["data"].values.tolist() == [[1], [2]]
    assert found.set_aside == ("column 'status' (not a value)",)


def test_ids_that_a_spreadsheet_rounded_are_refused(read_text):
    with pytest.raises(InputError, match="rounded a batch id"):
        read_text("batch,time,x\n2.02401E+11,0,1\n2.02401E+11,1,2\n")


def test_an_unknown_column_of_tag_names_is_asked_for(read_text):
    content = "batch,time,Where,Figure\n" + "".join(f"1,{n},a,{n}\n1,{n},b,-1\n" for n in range(9))
    with pytest.raises(InputError, match="--tag-column"):
        read_text(content)
    assert read_text(content, tag="Where", value="Figure").tags == ("a", "b")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"","batch","time","temp"', '"{n}","B1",{time},{temp}'),
        ('"batch" "time" "temp"', '"{n}" "B1" {time} {temp}'),
        ('"time";"temp"', '"{n}";{time};{temp}'),
        ("batch\ttime\ttemp", "{n}\tB1\t{time}\t{temp}"),
        ("temp,time", "{n},{temp},2024-01-05 10:0{time}:00"),
    ],
)
def test_the_row_names_of_r_are_set_aside(read_text, header, row):
    rows = [row.format(n=n + 7, time=n, temp=20.5 + n % 3) for n in range(6)]
    batches = read_text("\n".join([header, *rows]))
    assert batches.tags == ("temp",)
    assert batches.items[0].values.T.tolist() == [[20.5, 21.5, 22.5] * 2]


@pytest.mark.parametrize("row", ["{n},2{n}.5,7", '"{n}","2{n}.5","7"'])
def test_a_spare_cell_that_may_be_the_last_is_no_row_name(read_text, row):
    with pytest.raises(InputError, match="more cells than the header"):
        read_text("\n".join(["time,temp", *(row.format(n=n) for n in range(1, 7))]))


def test_ids_in_merged_cells_go_on_into_the_next_block(read_text, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4000)
    rows = [f"{'' if n % 700 else f'B{n // 700}'},{n % 700},{n % 7}.5" for n in range(2100)]
    batches = read_text("\n".join(["batch,time,temp", *rows]))
    assert {batch.id: len(batch) for batch in batches} == {"B0": 700, "B1": 700, "B2": 700}


def test_a_point_among_decimal_commas_groups_thousands_beside_dotted_dates(read_text):
    rows = [f"05.01.2024 10:0{n};{cell}" for n, cell in enumerate(["998,5", "999,25", "1.002"])]
    assert read_text("\n".join(["time;flow", *rows])).items[0].values.T.tolist() == [[998.5, 999.25, 1002]]


@pytest.mark.parametrize("null", ["", "NULL"])
def test_each_type_of_value_may_have_its_own_column(read_text, null):
    scan = "Temp,{0},2{1}.5,{0},{2}\nFlow,{1},{0},{0},{2}\nStep,{0},{0},heat,{2}\n"
    rows = "".join(scan.format(null, n, f"2011-05-14 00:0{n}:00") for n in range(3))
    found = read_text("tagpath,intvalue,floatvalue,stringvalue,t_stamp\n" + rows)
    assert (found.tags, found.set_aside, found["data"].steps) == (("Flow", "Temp"), (), ("heat",) * 3)
    assert found["data"].values.tolist() == [[0, 20.5], [1, 21.5], [2, 22.5]]


def test_a_querys_columns_of_values_are_merged_with_all_their_digits():
    columns = {"intvalue": [None, 7] * 2, "floatvalue": [0.1 + 0.2, None] * 2}
    found = read(pl.DataFrame({"time": [0, 0, 1, 1], "tag": ["a", "b"] * 2} | columns))
    assert found.items[0].values.tolist() == [[0.1 + 0.2, 7]] * 2
