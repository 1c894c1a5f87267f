"""Quality codes and idle batch tags, as single values and in files."""

import numpy as np
import pytest

from phasewatch.data.cells import as_batch_id
from phasewatch.data.quality import decode, is_good
from phasewatch.errors import InputError

CODES = {
    "opc-da": ([192, 216, 448, 262336, "0xC0", "192.0"], [0, 24, 64, 262144]),
    "wincc": (["0x80", 128, 192], [0, "0x4C"]),
    "opc-ua": ([0, 0x402, 0x00960000], [0x40900000, 0x80310000, -2144272384]),
    "wonderware": ([0, 133], [1, 16]),
    "ignition": ([192, 200, 203], [0, 500, 516, 1073742080, -2147483132]),
    "percent": ([100], [0, 50]),
}


@pytest.mark.parametrize("system", CODES)
def test_each_system_is_decoded_and_known_by_its_codes(system):
    good, bad = CODES[system]
    expected = [True] * len(good) + [False] * len(bad)
    assert [is_good(code, system) for code in good + bad] == expected
    assert decode(good + bad) == expected


def test_a_code_alone():
    good = [None, "", np.nan, "Good_Provisional", "OK", True, 192, 448, 262336, "0x80", 0x402, 0x00960000]
    assert [is_good(code) for code in good] == [True] * len(good)
    bad = ["Bad_Stale", "Uncertain", False, 24, 500, 0x80000000]
    assert [is_good(code) for code in bad] == [False] * len(bad)
    assert [is_good(code) for code in (0, 1, "Running")] == [None] * 3
    assert (is_good(True, "true-is-bad"), is_good("False", "true-is-bad")) == (False, True)


def test_batch_tags():
    idle = [False, np.False_, "FALSE", 0, 0.0, "", "\0\0\0", " Idle ", b"\0"]
    assert [as_batch_id(cell) for cell in idle] == [""] * len(idle)
    assert [as_batch_id(cell) for cell in ("B7\0\0ld", b"B7\0", 17.0, "007")] == ["B7", "B7", "17", "007"]
    assert (as_batch_id(None), as_batch_id(np.nan)) == (None, None)
    assert (as_batch_id(0, idle=["wait"]), as_batch_id("WAIT", idle=["wait"])) == ("0", "")


def flagged(names, good, bad, bad_rows=(2,), value="{n}.5"):
    """A row per reading, with the codes of a good one and of a bad one."""
    rows = (
        f"{n},x,{value.format(n=n) if n in bad_rows else f'{n}.5'},{bad if n in bad_rows else good}\n"
        for n in range(6)
    )
    return f"time,tag,value,{names}\n{''.join(rows)}"


def missing(found):
    return np.flatnonzero(np.isnan(found["data"].values[:, 0])).tolist()


@pytest.mark.parametrize("bad_rows", [[2], [0, 1, 2, 4, 5]])
@pytest.mark.parametrize(
    ("names", "good", "bad"),
    [
        *(("Quality", good[-1], bad[-1]) for good, bad in CODES.values() if 100 not in good),
        ("Quality", 448, 0),
        ("Quality", 262336, 262144),
        ("Quality", "0x80", "0x00"),
        ("StatusCode", 0, 0x80000000),
        ("Status", "Good", "Comm Fail"),
        ("Good,Questionable", "True,False", "False,False"),
        ("Good,Questionable", "True,False", "True,True"),
        ("Quality,QualityDetail,OPCQuality", "0,192,192", "1,24,0"),
        ("Quality,OPCQuality", "0,192", "0,64"),
    ],
)
def test_the_commonest_code_is_no_guide(read_text, names, good, bad, bad_rows):
    assert missing(read_text(flagged(names, good, bad, bad_rows))) == bad_rows


@pytest.mark.parametrize(
    ("good", "bad", "bad_rows", "system"),
    [
        (0, 1, [0, 1, 2, 4], "wonderware"),
        (1, 0, [2], "true-is-good"),
        (0, 0, [], "opc-ua"),
        (0, 0, [*range(6)], "opc-da"),
    ],
)
def test_a_code_that_could_mean_either_is_asked_about(read_text, good, bad, bad_rows, system):
    content = flagged("Quality", good, bad, bad_rows)
    with pytest.raises(InputError, match=f"--quality-codes {system}.*--quality-column none"):
        read_text(content)
    assert missing(read_text(content, quality_codes=system)) == bad_rows
    assert missing(read_text(content, quality="none")) == []


def test_readings_that_are_empty_show_which_code_is_bad(read_text):
    assert missing(read_text(flagged("Quality", 0, 1, [0, 1, 2, 4], value=""))) == [0, 1, 2, 4]
    assert missing(read_text(flagged("Quality", 1, 0, value="NULL"))) == [2]
    assert missing(read_text(flagged("Quality", "", 1))) == [2]


def test_a_dead_sensor_in_a_new_batch_is_known_from_the_history(read_text):
    form = read_text(flagged("Quality", 192, 0)).form
    assert missing(read_text(flagged("Quality", 0, 0), form=form)) == [*range(6)]


@pytest.mark.parametrize(
    "header", ["a,a Quality,b,b Quality", "a,a_Status,b,b_Status", "a,Quality,b,Quality", "a,Q.a,b,Q.b"]
)
@pytest.mark.parametrize(
    ("good", "bad"), [(192, 0), (192, 24), (448, "0x18"), ("Good", "Bad"), (0, 0x80000000)]
)
def test_a_quality_beside_each_tag(read_text, header, good, bad):
    found = read_text(f"time,{header}\n" + "".join(f"{n},1.5,{bad},2.5,{good}\n" for n in range(4)))
    assert (found.tags, np.isnan(found["data"].values).sum(axis=0).tolist()) == (("a", "b"), [4, 0])


def test_a_pumps_status_and_a_products_quality_are_tags(read_text):
    rows = "".join(f"{n},1.5,{n // 250},{5 + n % 3}\n" for n in range(300))
    assert read_text("time,Pump,Pump Status,Quality\n" + rows).tags == ("Pump", "Pump Status", "Quality")


def test_a_boolean_batch_tag_in_a_file(read_text):
    rows = "".join(f"{n},x,{n}\n{n},Batch,{n % 4 < 3}\n" for n in range(8))
    assert {batch.id: len(batch) for batch in read_text("time,tag,value\n" + rows)} == {
        "True": 3,
        "True~2": 3,
    }
