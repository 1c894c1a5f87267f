from dataclasses import replace

import numpy as np
import pytest
from plants import faulty, gather, make_batches
from polars.testing import assert_frame_equal

import phasewatch
from phasewatch.model import memory

SERVICED = np.array([0.5, 0, 0, 0.3, 0])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Loaded from its file, as it would be once the data are gone."""
    leaks, labels = faulty("leak", 3, 1)
    path = tmp_path_factory.mktemp("learning") / "model.pwm"
    phasewatch.fit(gather(make_batches(30), leaks), labels).save(path)
    return phasewatch.load(path)


def named(model, fault):
    return model.monitor(gather(faulty(fault, 3, 9)[0])).summary["fault"].to_list()


def test_one_faulty_batch_teaches_a_fault_and_the_old_ones_stay(model):
    before = model.monitor(make_batches(3, 5)).verdicts
    assert named(model, "surge") == ["unknown"] * 3
    surges, labels = faulty("surge", 1, 2)
    learned = phasewatch.learn(model, gather(surges), labels)
    assert named(learned, "surge") == ["surge"] * 3
    assert named(learned, "leak") == ["leak"] * 3
    assert model.faults == ("leak",)
    assert_frame_equal(learned.monitor(make_batches(3, 5)).verdicts.select("score"), before.select("score"))
    assert [(each.action, len(each.batches)) for each in learned.provenance.lineage] == [
        ("fit", 33),
        ("learn", 1),
    ]
    assert learned.provenance.lineage[0] == model.provenance.lineage[0]


@pytest.mark.parametrize("count", [4, 10])
def test_good_batches_bring_the_baseline_up_to_date(model, count):
    later = make_batches(40, 4, "T", offset=SERVICED)
    assert model.monitor(later).summary["alarm"].all()
    learned = phasewatch.learn(model, make_batches(count, 3, "S", offset=SERVICED))
    assert learned.monitor(later).summary["alarm"].mean() <= 0.15
    assert "begin a new campaign" in " ".join(learned.provenance.notes)
    assert named(learned, "leak") == ["leak"] * 3


def test_a_batch_given_again_takes_its_new_label(model):
    leaks, _ = faulty("leak", 3, 1)
    learned = phasewatch.learn(model, gather(leaks[:1]), {"leak0": "seal"})
    assert learned.provenance.taught == {"leak": ("leak1", "leak2"), "seal": ("leak0",)}


def test_a_reused_id_loses_no_batch(model):
    surge = replace(faulty("surge", 1, 2)[0][0], id="leak0")
    learned = phasewatch.learn(model, gather([surge]), {"leak0": "surge"})
    assert len(learned.provenance.taught["leak"]) == 3


def test_a_taught_batch_that_never_alarms_is_reported(model):
    batches = make_batches(10, 6, "Q")
    quiet = model.monitor(batches).summary.filter(alarm=False)["batch"][0]
    learned = phasewatch.learn(model, batches.select([quiet]), {quiet: "ghost"})
    assert learned.provenance.left_out[quiet] == "labelled ghost, but never alarms"
    assert learned.faults == ("leak",)


def test_a_large_history_is_remembered_by_its_newest_batches(monkeypatch):
    monkeypatch.setattr(memory, "GOOD_READINGS", 8 * 80 * 5)
    model = phasewatch.fit(make_batches(11))
    assert model.memory.ids == tuple(f"G{index}" for index in range(3, 11))
    assert "oldest 3 good batches" in " ".join(
        phasewatch.learn(model, make_batches(2, 1, "H")).provenance.notes
    )
