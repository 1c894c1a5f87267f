import numpy as np
import polars as pl
import pytest

from phasewatch.data.labelling import assign_labels
from phasewatch.data.labels import NORMAL, Label
from phasewatch.data.reading import read
from phasewatch.errors import InputError

IDS = ["007", "B12", "B13"]


def assigned(folder, content, times=(0, 1, 2, 3)):
    batches = read(pl.DataFrame({"batch": np.repeat(IDS, 4), "time": list(times) * 3, "x": 1.0}))
    (folder / "labels.csv").write_text(content, encoding="utf-8")
    return assign_labels(batches, folder / "labels.csv")


@pytest.mark.parametrize(
    "content",
    [
        "batch,label,onset\n007,normal,\nB12,leak,1.5\n",
        "Causes\n\nLot No.;Fault;Onset;\n7;Normal ;;\n\nb12;leak;1,5;\n",
        "onset\tlabel\tBatch ID\n\tOK\t007\n1.5\tleak\tB12\n",
    ],
)
def test_forms(tmp_path, content):
    result = assigned(tmp_path, content)
    assert result.labels == {"007": Label(NORMAL), "B12": Label("leak", 1.5)}
    assert result.left_out == {"B13": "not labelled"}


def test_unlisted_are_good_if_none_is_normal(tmp_path):
    result = assigned(tmp_path, "B12,leak\nB13,Unknown\nB120,leak\n")
    assert result.labels == {"007": Label(NORMAL), "B12": Label("leak")}
    assert list(result.left_out) == ["B13"]
    assert "'B120' (nearest: 'B12')" in result.notes[-1]


@pytest.mark.parametrize("onset", ["onset\nB12,leak,01/02/2024 02:00", "onset (h)\nB12,leak,2"])
def test_onsets_against_timestamps(tmp_path, onset):
    result = assigned(tmp_path, f"batch,label,{onset}\n", [f"2024-02-01 0{n}:00" for n in range(4)])
    assert result.labels["B12"].onset == np.datetime64("2024-02-01T02:00:00").astype(float)


@pytest.mark.parametrize(
    ("rows", "message"), [("B12,a\nB12,b\n", "twice"), ("X1,a\nX2,a\n", "not in the data")]
)
def test_refusals(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        assigned(tmp_path, "batch,label\n" + rows)


def test_a_known_fault_keeps_its_spelling():
    batches = read(pl.DataFrame({"batch": IDS, "time": 0, "x": 1.0}))
    labels = assign_labels(batches, {"B12": "SEAL  leak", "B13": "Foam"}, faults=["Seal leak"]).labels
    assert (labels["B12"].name, labels["B13"].name) == ("Seal leak", "Foam")
