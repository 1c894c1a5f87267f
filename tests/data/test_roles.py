"""Names such as Step, Grade and Charge give a role only to what behaves so."""

import numpy as np
import pytest

from phasewatch.errors import InputError

COUNT = np.arange(12)


def by_reading(**series):
    tags = {"x": COUNT} | series
    return "time,tag,value\n" + "".join(f"{n},{tag},{tags[tag][n]}\n" for n in COUNT for tag in tags)


@pytest.mark.parametrize(
    "name", ["Step", "Phase", "Grade", "Product", "Charge", "Unit", "Lot", "Run", "Time"]
)
@pytest.mark.parametrize("values", [COUNT * 0.25, COUNT * 7 % 12], ids=["fractions", "whole"])
def test_a_measurement_named_like_a_role_stays_a_tag(read_text, name, values):
    found = read_text(by_reading(**{name: values}))
    (batch,) = found
    assert (found.tags, batch.steps, batch.campaign) == ((name, "x"), None, None)
    np.testing.assert_array_equal(batch.values[:, 0], values)


def test_the_surest_name_wins_whatever_the_order(read_text):
    for tags in ({"Product": [3] * 12, "Grade": "A" * 12}, {"Grade": "A" * 12, "Product": [3] * 12}):
        found = read_text(by_reading(Step=COUNT // 6, **tags))
        assert (found.tags, found["data"].campaign) == (("Product", "x"), "A")
        assert found["data"].steps == ("0",) * 6 + ("1",) * 6


@pytest.mark.parametrize(
    ("ids", "lengths"),
    [
        (["A"] * 4 + [""] * 4 + ["B"] * 4, {"A": 4, "B": 4}),
        (["A"] * 3 + ["I/O Timeout"] + ["A"] * 2 + ["B"] * 6, {"A": 6, "B": 6}),
        (["17.0"] * 6 + ["18.0"] * 6, {"17": 6, "18": 6}),
    ],
    ids=["idle", "lost connection", "stored as a float"],
)
def test_a_tag_of_batch_ids(read_text, ids, lengths):
    assert {batch.id: len(batch) for batch in read_text(by_reading(Batch=ids))} == lengths


def test_a_batch_id_that_comes_back_is_refused(read_text):
    with pytest.raises(InputError, match="goes back to batch 'A' after 'B'"):
        read_text(by_reading(Batch="AAAABBBBAAAA"))


def test_a_second_id_is_not_a_tag(read_text):
    found = read_text(by_reading(Batch="A" * 12, LotNo=[7] * 12))
    assert (found.ids, found.tags, found.set_aside) == (["A"], ("x",), ("column 'LotNo' (another id)",))


def test_a_column_of_charges_is_not_taken_for_batch_ids(read_text):
    content = "time,Charge,x\n" + "".join(f"{n},{100 + n},1\n" for n in COUNT)
    assert read_text(content).tags == ("Charge", "x")


def test_roles_units_and_dead_sensors(read_text):
    rows = "".join(f"1,{n / 2},{n // 4},A,Ann,Bad,{n % 2 * 5}\n" for n in range(8))
    found = read_text("Run,Elapsed (h),Phase,Grade,Operator,pH,Flow (kg/h)\n" + rows)
    assert (found.tags, found.units, found.time_unit) == (("pH", "Flow"), {"Flow": "kg/h"}, "h")
    assert (found["1"].steps, found["1"].campaign) == (("0",) * 4 + ("1",) * 4, "A")
    assert "column 'Operator' (text)" in found.set_aside


def test_measurements_are_not_steps_or_campaigns(read_text):
    found = read_text("batch,time,x,Phase,Product\n" + "".join(f"1,{n},0,{n % 2},{n}\n" for n in range(20)))
    assert found.tags == ("x", "Phase", "Product")
    np.testing.assert_array_equal(found["1"].values[3], [0, 1, 3])


def test_batch_and_step_as_tags(read_text):
    rows = "0,BatchID,007\n0,Phase,heat\n0,x,1\n1,x,2\n2,Phase,cool\n2,x,3\n3,BatchID,008\n3,x,4\n4,x,5\n"
    found = read_text("time,tag,value\n" + rows)
    assert (found.ids, found.tags, found.set_aside) == (["007", "008"], ("x",), ())
    assert found["007"].steps == ("heat", "heat", "cool")
    assert found["008"].values.ravel().tolist() == [4, 5]


def test_options_give_a_role_to_a_tag(read_text):
    content = by_reading(Pot="AAAAAABBBBBB", Seq=COUNT // 3 + 0.5, Kind="K" * 12, Step=COUNT)
    found = read_text(content, batch="pot", step="Seq", campaign="Kind")
    assert (found.ids, found.tags, found["B"].campaign) == (["A", "B"], ("Step", "x"), "K")
    assert found["A"].steps == ("0.5",) * 3 + ("1.5",) * 3
    with pytest.raises(InputError, match="no step column or tag 'Stage'"):
        read_text(content, step="Stage")
