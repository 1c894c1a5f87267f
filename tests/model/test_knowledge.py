"""What an engineer can tell a model, and what the model tells back."""

from dataclasses import replace

import numpy as np
import pytest
from plants import TAGS, alarms, changed, gather, make_batches, rows_of

import phasewatch
from phasewatch import InputError

NEW = make_batches(20, 1, "N")
DETECTORS = ["trajectory", "mpca", "subperiod"]


def shifted(tag, by, onset=30):
    return gather(changed(batch, tag, lambda values: values + by, onset) for batch in NEW)


@pytest.mark.parametrize("detector", DETECTORS)
def test_a_muted_tag_is_charted_but_changes_no_verdict(detector):
    model = phasewatch.fit(make_batches(30), mute=["jacket"], detector=detector)
    wild = model.monitor(shifted("jacket", 50))
    assert wild.verdicts.equals(model.monitor(NEW).verdicts)
    assert wild.trace("N0").detection.expected[40, 1] == pytest.approx(30 + 30 * np.sin(1.5), abs=1)
    assert model.detectable["jacket"] is None
    assert alarms(model, shifted("pressure", 5)).all()


def test_learn_keeps_what_it_was_told_until_it_is_told_otherwise():
    model = phasewatch.fit(make_batches(20), specs={"level": (None, 200)}, mute="jacket", hold="wait")
    learned = phasewatch.learn(model, make_batches(3, 2, "L"), specs={"feed": (1, 9)}, mute=["level"])
    summary = learned.summary()
    assert (summary["muted"], summary["holds"]) == (["jacket", "level"], ["wait"])
    assert set(summary["specs"]) == {"level", "feed"}
    assert alarms(learned, shifted("jacket", 50)).mean() <= 0.15
    assert alarms(
        phasewatch.learn(learned, make_batches(1, 3, "M"), unmute=["jacket"]), shifted("jacket", 50)
    ).all()


@pytest.mark.parametrize("told", [{"mute": ["Jacket"]}, {"specs": {"jackt": (0, 1)}}])
def test_a_misspelt_tag_is_refused_with_the_likely_one(told):
    with pytest.raises(InputError, match=r"there is no tag '\w+' \(the data has 'jacket'\)"):
        phasewatch.fit(make_batches(6), **told)


def held(batch, length, at=25):
    """It cools while it waits, and has recovered three samples later."""
    rows = np.r_[:at, np.full(length, at), at : len(batch)]
    values, steps = batch.values[rows], np.where(batch.values[rows, 0] > 6, "react", "fill")
    steps[at : at + length] = "wait"
    values[at : at + length + 3 * (length > 0), [1, 4]] -= 8
    return replace(batch, time=np.arange(float(len(rows))), values=values, steps=tuple(steps.tolist()))


@pytest.mark.parametrize("in_history", [0, 5], ids=["new", "in the history"])
def test_during_a_hold_the_clock_stops_and_after_it_the_batch_settles(in_history):
    def with_holds(batches, lengths):
        return gather(map(held, batches, lengths, strict=False), step_column="step")

    history = with_holds(make_batches(30), [10 * in_history * (number % 6 == 0) for number in range(30)])
    model, waiting = phasewatch.fit(history, hold=["Wait"]), with_holds(NEW, range(20, 220, 10))
    assert not model.provenance.left_out
    results = model.monitor(waiting)
    assert results.summary["alarm"].mean() <= 0.1
    statuses = results.verdicts.filter(batch="N0")["status"]
    assert statuses[[24, 25, 44, 45, 52]].to_list() == [
        "ok",
        "on hold",
        "on hold",
        "settling after a hold",
        "ok",
    ]
    assert alarms(model, with_holds(shifted("pressure", 0.3, 50), [30] * 20)).all()
    assert alarms(phasewatch.fit(with_holds(make_batches(30), [0] * 30)), waiting).all()


def test_a_hold_needs_no_steps_in_the_history():
    run, batch = phasewatch.fit(make_batches(30), hold=["wait"]).start(), held(NEW.items[0], 40)
    verdicts = [
        run.update(row | {"step": step}) for row, step in zip(rows_of(batch), batch.steps, strict=True)
    ]
    assert not any(verdict.alarm for verdict in verdicts)
    assert verdicts[-1].status == "ok"


@pytest.mark.parametrize("options", [{}, {"mute": ["level"]}, {"detector": "mpca"}])
def test_a_spec_alarms_with_that_reason_whatever_the_statistics_say(options):
    results = phasewatch.fit(make_batches(20), specs={"level": (None, 90)}, **options).monitor(NEW)
    out = np.concatenate([batch.values[:, 2] > 90 for batch in NEW])
    assert set(results.verdicts.filter(out).select("alarm", "tag", "status").rows()) == {
        (True, "level", "out of spec: level")
    }
    assert set(results.summary["status"]) == {"out of spec: level"}
    assert results.baseline.state.plant is None or results.baseline.state.plant.batches == 0


@pytest.mark.parametrize("tag", TAGS)
def test_the_smallest_error_that_a_model_says_it_catches_is_about_right(tag):
    model = phasewatch.fit(make_batches(40))

    def caught(times):
        samples = model.schema.samples(shifted(tag, times * model.detectable[tag], 20)).values()
        return np.mean([model.start(baseline=model.baseline).step(each).alarm.any() for each in samples])

    assert caught(0.3) < 0.4 < 0.8 < caught(2)
