"""A batch is compared with what is normal for its conditions."""

from dataclasses import replace

import numpy as np
import pytest
from plants import TAGS, alarms, gather, make_batches
from polars.testing import assert_frame_equal

import phasewatch

PRESSURE = np.eye(len(TAGS))[TAGS.index("pressure")]


def charged(count, seed, prefix, draw):
    """The pressure builds up with the charge. The weather has no effect."""
    random, batches, conditions = np.random.default_rng(seed), [], {}
    for batch in make_batches(count, seed, prefix):
        charge = draw(random)
        built = np.outer(np.linspace(0.5, 1, len(batch)) * charge, PRESSURE)
        batches.append(replace(batch, values=batch.values + built))
        conditions[batch.id] = {"charge": charge, "weather": random.normal()}
    return gather(batches), conditions


DRAWS = {"any": lambda random: random.uniform(0, 4), "two": lambda random: float(random.choice([0, 2]))}


@pytest.fixture(scope="module", params=DRAWS)
def plant(request):
    history, conditions = charged(50, 5, "H", DRAWS[request.param])
    return phasewatch.fit(history, conditions=conditions), history, *charged(40, 2, "N", DRAWS[request.param])


@pytest.mark.parametrize("frozen", [False, True])
def test_a_batch_that_runs_as_another_charge_would_is_caught(plant, frozen):
    model, history, new, conditions = plant
    assert alarms(model, new, conditions=conditions, frozen=frozen).mean() <= 0.1
    wrong = {batch: {"charge": (own["charge"] + 2) % 4} for batch, own in conditions.items()}
    assert alarms(model, new, conditions=wrong, frozen=frozen).all()
    assert alarms(phasewatch.fit(history), new, frozen=frozen).mean() <= 0.2


def test_a_condition_that_is_not_given_raises_no_alarm(plant):
    model, _, new, _ = plant
    assert alarms(model, new).mean() <= 0.1


def test_it_is_saved_and_runs_live_as_in_replay(plant, tmp_path):
    model, _, new, conditions = plant
    model.save(tmp_path / "model.pwm")
    loaded, batch = phasewatch.load(tmp_path / "model.pwm"), new.items[0]
    replayed = model.monitor(new, conditions=conditions).verdicts
    assert_frame_equal(loaded.monitor(new, conditions=conditions).verdicts, replayed)
    run = loaded.start(conditions=conditions[batch.id], baseline=loaded.baseline)
    scores = [run.update(dict(zip(TAGS, row, strict=True))).score for row in batch.values]
    assert scores == pytest.approx(replayed["score"][: len(batch)].to_list())


def test_conditions_with_no_effect_change_no_score():
    history, conditions = charged(30, 3, "H", lambda _: 0.0)
    plain, told = phasewatch.fit(history), phasewatch.fit(history, conditions=conditions)
    assert told.detector.effects is None
    assert np.array_equal(told.calibration.peaks, plain.calibration.peaks)
