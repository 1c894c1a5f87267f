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
    assert summary["fault"].to_list() == ["leak", "surge"]
    assert summary["first_alarm"].is_between(30, 32).all()
    assert stored.monitor(make_batches(40, seed=7)).summary["alarm"].mean() < 0.25


def test_it_still_holds_its_batches_and_learns(stored):
    learned = phasewatch.learn(stored, make_batches(3, seed=7, prefix="N"))
    assert set(stored.memory.ids) | {"N0", "N1", "N2"} == {*learned.memory.ids, *learned.provenance.left_out}
    assert len(learned.provenance.good) > 20
    assert learned.provenance.taught == {"leak": ("leak0", "leak1"), "surge": ("surge0", "surge1")}
    assert [generation.action for generation in learned.provenance.lineage] == ["fit", "learn"]


def test_it_keeps_its_settings_and_says_that_it_was_fitted_again(stored, request, tmp_path):
    assert stored.settings.detector == request.node.callspec.id
    assert [(generation.action, generation.version) for generation in stored.provenance.lineage] == [
        ("fit", "0.1.0")
    ]
    assert "fitted again" in " ".join(stored.provenance.notes)
    stored.save(tmp_path / "again.pwm")
    assert phasewatch.load(tmp_path / "again.pwm").summary() == stored.summary()
