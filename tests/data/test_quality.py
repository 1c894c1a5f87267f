"""Quality codes and idle batch tags, as single values and in files."""

import numpy as np
import pytest

from phasewatch.data.cells import as_batch_id
from phasewatch.data.quality import decode, is_good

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
