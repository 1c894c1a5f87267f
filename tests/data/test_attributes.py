import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from phasewatch.data.attributes import Spec
from phasewatch.data.reading import read_attributes, read_specs
from phasewatch.errors import InputError

IDS = ["007", "B12", "B13"]
NUMBERS = {"yield": {"007": 91.5, "B12": 1204.25}, "ash": {"B12": 0.25, "B13": 0.5}}
COLUMNS = {"batch": IDS, "yield": [91.5, 1204.25, None], "ash": [float("nan"), 0.25, 0.5]}
SPECS = {"pH": Spec(4.5, 5.5), "yield": Spec(low=90), "ash": Spec(high=0.5)}


def saved(folder, source):
    if not isinstance(source, str):
        return source
    (folder / "table.csv").write_text(source, encoding="utf-8")
    return folder / "table.csv"


@pytest.mark.parametrize(
    "source",
    [
        "batch,yield,ash\n007,91.5,\nB12,1204.25,0.25\nB13,,0.5\n",
        "Lab results\n\nLot No.;yield;ash;Who;\n;%;%\n7;91,5;n/a;Ann;\n\n"
        "b12;1.204,25;<0,25;Bo\nB13;pending;0,5\n",
        "When\tSud\tyield (%)\tash\n2024-01-02\t7\t91.5\t-\n2024-01-03\tB12\t1,204.25\t0.25\n\tB13\t\t0.5\n",
        "batch,yield,ash\n007,91.5,\nB12,1204.25,\nbatch,yield,ash\nB12,,0.25\nB13,,0.5\nB99,1,1\n",
        COLUMNS,
        NUMBERS,
        {7: {"yield": 91.5}, "B12": {"yield": 1204.25, "ash": 0.25}, "B13": {"ash": 0.5, "yield": None}},
        pl.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).set_index("batch"),
        pd.DataFrame(NUMBERS),
    ],
)
def test_forms_of_quality(tmp_path, source):
    assert read_attributes(saved(tmp_path, source), IDS).numbers == NUMBERS


def test_a_workbook_keeps_every_digit_and_its_notes_are_passed_over(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "lab.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["Read me", "Results are final"])
        sheet = book.add_worksheet("Results")
        for n, row in enumerate([["Batch", "Size (µm)"], [7, 1.256620354913e-5], ["B12", "n.d."]]):
            sheet.write_row(n, 0, row)
    found = read_attributes(tmp_path / "lab.xlsx", IDS)
    assert (found.numbers, found.units) == ({"Size": {"007": 1.256620354913e-5}}, {"Size": "µm"})


def test_conditions_may_be_categories(tmp_path):
    rows = "007,Acme,none,12,1.5,3\nB12,ACME,none,A7,unknown,4.0\nB13,Acme,salt,,2,\n"
    table = saved(tmp_path, "batch,supplier,additive,drum,charge,line\n" + rows)
    found = read_attributes(table, IDS, True, categories=["line"])
    assert found.of("B12") == {"supplier": "Acme", "additive": "none", "drum": "A7", "line": "4"}
    assert (found.categories["drum"]["007"], found.numbers) == ("12", {"charge": {"007": 1.5, "B13": 2}})
    assert found.column("charge", ["B13", "B12"]).tolist() == pytest.approx([2, float("nan")], nan_ok=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("batch,y\nB12,1\nB12,2\n", "'B12' has 'y' twice"),
        ("batch,y\nX1,1\nX2,2\n", "not in the data"),
        ("batch,y\n007,1.5\nB12,1.2.3\nB13,2\n", "row 3, column 'y'"),
        ("batch,y\nB12,fine\n", "no column holds numbers"),
        ("batch,y,y\nB12,1,2\n", "two columns"),
        ("B12,1\nB13,2\n", "must name the columns"),
        ('batch,y\nB12,"1,234"\n', "one more decimal"),
        ({"B12": 1.5}, "a dict must hold"),
    ],
)
def test_refused_attributes(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        read_attributes(saved(tmp_path, source), IDS)


def test_results_that_are_not_in_yet():
    assert read_attributes(NUMBERS, ["B14"], whole_plant=True).of("B14") == {}


@pytest.mark.parametrize(
    "source",
    [
        "name,low,high\npH,4.5,5.5\nyield,90,\nash,,0.5\n",
        "Release specs\n\nUSL;LSL;Parameter;Note\n5,5;4,5;pH;\n-;>= 90;yield;dry\n\n0,5;n/a;ash\n;;colour\n",
        {"pH": (4.5, 5.5), "yield": [90, float("inf")], "ash": {"high": 0.5}},
        SPECS,
        pl.DataFrame({"name": list(SPECS), "low": [4.5, 90, None], "high": [5.5, None, 0.5]}),
    ],
)
def test_forms_of_specs(tmp_path, source):
    assert read_specs(saved(tmp_path, source)) == SPECS


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("name,low,high\npH,6,5\n", "above its high"),
        ("name,low,high\npH,4,5\npH,4,6\n", "two specs"),
        ("name,low,high\npH,four,5\n", "row 2"),
        ("name,a,b\npH,4,5\n", "name, low and high"),
        ({"pH": 5}, "not a pair"),
    ],
)
def test_refused_specs(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        read_specs(saved(tmp_path, source))


def test_a_lot_that_batches_share_is_a_condition_and_one_that_names_them_is_not():
    table = {"batch": ["a", "b", "c"], "lot": [7, 7, 9], "batch id": ["x", "y", "z"], "charge": [1, 2, 3]}
    found = read_attributes(table, ["a", "b", "c"], True)
    assert (found.names, found.of("c")) == (("charge", "lot"), {"charge": 3, "lot": "9"})
