"""The files in format-1/ never change: they are what users of the first release have."""

from pathlib import Path

import pytest
from plants import faulty, gather, make_batches

import phasewatch


@pytest.fixture(params=["trajectory", "subperiod", "mpca"])
def stored(request):
    return phasewatch.load(Path(__file__).with_name("format-1") / f"{request.param}.pwm")


def test_it_still_names_its_faults(stored):
    summary = stored.monitor(gather(faulty("leak", 1, 8)[0], faulty("surge", 1, 9)[0])).summary
    assert summary.select("fault", "first_alarm").rows() == [("leak", 30), ("surge", 30)]
    assert stored.monitor(make_batches(40, seed=7)).summary["alarm"].mean() < 0.25


def test_it_still_holds_its_batches_and_learns(stored):
    learned = phasewatch.learn(stored, make_batches(3, seed=7, prefix="N"))
    assert set(stored.memory.ids) | {"N0", "N1", "N2"} == {*learned.memory.ids, *learned.provenance.left_out}
    assert len(learned.provenance.good) > 20
    assert learned.provenance.taught == {"leak": ("leak0", "leak1"), "surge": ("surge0", "surge1")}
    assert [lesson.action for lesson in learned.provenance.lineage] == ["fit", "learn"]
