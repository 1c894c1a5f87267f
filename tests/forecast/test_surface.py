"""Forecasts as users meet them."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import phasewatch
from phasewatch import InputError


@pytest.fixture(scope="module")
def model(history):
    tables = {"quality": history.quality, "conditions": history.conditions}
    return phasewatch.fit(history.batches, history.labels, {"titre": (1.2, None)}, **tables)


def test_replay_equals_sample_by_sample(model, new_batches):
    new, baseline, rows = new_batches, model.baseline, []
    batches = new.batches.select(new.batches.ids[4:9])
    for batch in batches:
        run = model.start(batch.id, baseline=baseline, conditions=new.conditions[batch.id])
        for time, values in zip(batch.time, batch.values, strict=True):
            verdict = run.update(dict(zip(batches.tags, values, strict=True)), time)
            rows += [(batch.id, time, target, *each) for target, each in verdict.forecasts.items()]
        assert run.reasons("titre")
        assert set(run.course()) == set(model.tags)
        baseline = baseline.after(run).with_results(batch.id, new.quality[batch.id])
        baseline = model.baseline_from(baseline.to_bytes())
    replayed = model.monitor(batches, quality=new.quality, conditions=new.conditions).forecasts
    assert_frame_equal(pl.DataFrame(rows, replayed.schema, orient="row"), replayed, rel_tol=1e-6)


def test_learn_keeps_quality_and_conditions(model, new_batches, tmp_path):
    model.save(tmp_path / "model.pwm")
    learned = phasewatch.learn(tmp_path / "model.pwm", new_batches.batches, new_batches.labels)
    assert (learned.targets, learned.conditions) == (("duration", "titre"), model.conditions)


def test_a_start_outside_all_experience_is_said(model):
    status = model.start(conditions={"inoculum": 0.3, "start_volume": 102}).update({"pH": 5}).status
    assert status.unfamiliar_conditions == ("inoculum",)
    with pytest.raises(InputError, match="no condition 'load'"):
        model.start(conditions={"load": 1})
