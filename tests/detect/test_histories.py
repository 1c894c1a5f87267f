"""No spoiled history makes the default detector blind."""

from dataclasses import replace

import numpy as np
import pytest
from plants import TAGS, alarms, changed, gather, make_batch, make_batches

import phasewatch
from phasewatch.simulate import FAULTS, draw_faults, penicillin, spoiling


@pytest.fixture(scope="module")
def clean():
    return penicillin(40, seed=20).batches


@pytest.fixture(scope="module")
def small_faults():
    return penicillin(0, draw_faults(FAULTS, 3, 21, small=True), seed=21).batches


@pytest.mark.parametrize(("value", "count", "length"), [(-9999, 4, 1), (0, 5, 1), (0, 40, 3), (1e20, 2, 2)])
def test_wild_cells_are_set_aside_and_counted_by_value(clean, small_faults, value, count, length):
    model = phasewatch.fit(spoiling.with_wild_cells(clean, value, count, 1, length))
    assert alarms(model, small_faults).mean() >= 0.9
    assert not model.provenance.left_out
    counted = sum(values.get(f"{value:.6g}", 0) for values in model.provenance.wild.values())
    # A dropout to 0 goes unnoticed only on a tag that is near 0 just then.
    assert (0.6 if value == 0 else 1) * count * length <= counted <= count * length
    assert f"that read {value:.6g}" in " ".join(model.provenance.notes)


def test_a_pulse_of_the_recipe_is_not_wild():
    cube = np.random.default_rng(0).normal(0, 0.1, (20, 60, 2))
    for number, batch in enumerate(cube):
        batch[29 + number % 3, 0] += 50
    assert not phasewatch.fit(cube).provenance.wild


@pytest.mark.parametrize(
    ("good", "names", "each"),
    [(17, FAULTS[:3], 1), (17, FAULTS[3:6], 1), (45, FAULTS[:1], 5), (44, FAULTS[2:3], 6)],
)
def test_unlabelled_faults_are_left_out_and_named_however_often_they_recur(small_faults, good, names, each):
    history = penicillin(good, draw_faults(names, each, 22, onset=(60, 250)), seed=22)
    model = phasewatch.fit(history.batches)
    faulty = [batch for batch, label in history.labels.items() if label.name != "normal"]
    assert sorted(model.provenance.left_out) == faulty
    assert len(model.summary()["campaigns"]) == 1
    assert alarms(model, small_faults).mean() >= 0.9
    assert alarms(model, history.batches.select(faulty), frozen=True).all()


def test_each_campaign_lists_its_members():
    lean, rich = make_batches(12, 0, "L"), make_batches(12, 1, "R", offset=np.array([1, 0, 0, 2, 0]))
    assert phasewatch.fit(gather(lean, rich)).summary()["campaigns"] == [list(lean.ids), list(rich.ids)]


@pytest.mark.parametrize(
    ("tag", "change", "reason"),
    [
        ("pressure", lambda values: values + 0.5, "pressure is far above the other batches from 38%"),
        ("level", lambda values: values - 9, "level is far below the other batches from 38%"),
        ("feed", lambda values: np.where(values > 6, 7.0, values), "feed is frozen at 7"),
    ],
)
def test_the_reason_for_leaving_a_batch_out_is_true(tag, change, reason):
    odd = changed(make_batches(1, 7, "odd").items[0], tag, change)
    model = phasewatch.fit(gather(make_batches(30), [odd]))
    assert reason in model.provenance.left_out["odd0"]
    assert alarms(model, gather([odd])).all()


@pytest.mark.parametrize("count", [5, 8, 12])
@pytest.mark.parametrize("pace", [1.0, 0.6], ids=["alike", "one run differently"])
def test_a_short_history_still_catches_gross_faults_and_says_how_little_it_knows(count, pace):
    rng = np.random.default_rng(count)
    model = phasewatch.fit(gather(make_batches(count - 1), [make_batch("other", rng, pace)]))
    (batch,), ranges = make_batches(1, 1), np.ptp(make_batches(1).items[0].values, axis=0)
    shifted = [
        replace(changed(batch, tag, lambda values, by=sign * size: values + by), id=f"{tag} {sign}")
        for tag, size in zip(TAGS, ranges, strict=True)
        for sign in (1, -1)
    ]
    assert alarms(model, gather(shifted), frozen=True).all()
    low, high = model.summary()["held_out"]["rate_range"]
    assert low <= 0.05 < 0.2 < high
    assert f"anywhere from {low:.0%} to {high:.0%}" in " ".join(model.provenance.notes)


def with_recipe(count, seed, second=37.0, opens=True):
    """Noise, a set point of 30 and then 37, and a valve that is open for four samples."""
    rng, time = np.random.default_rng(seed), np.arange(200)
    switched, opened = rng.integers(49, 52, (count, 1)), rng.integers(118, 123, (count, 1))
    valve = (time >= opened) & (time < opened + 4) & opens
    return np.stack([rng.normal(size=(count, 200)), np.where(time < switched, 30.0, second), valve], axis=2)


@pytest.mark.parametrize(
    ("fault", "tag", "by"),
    [({"second": 36.0}, 1, 60), ({"opens": False}, 2, 135)],
    ids=["set point", "valve"],
)
def test_the_gap_between_two_levels_is_not_a_resolution(fault, tag, by):
    model = phasewatch.fit(with_recipe(30, 0))
    assert alarms(model, with_recipe(40, 1)).mean() <= 0.1
    summary = model.monitor(with_recipe(20, 2, **fault)).summary
    assert summary["alarm"].all()
    assert ((summary["tag"] == model.tags[tag]) & (summary["first_alarm"] <= by)).sum() >= 18


def dosed(count, seed, share=1.0):
    """The feed runs at one rate for 60 samples or so, and nothing measures the total."""
    rng, batches = np.random.default_rng(seed), []
    for number in range(count):
        lengths = [rng.integers(18, 23), round(share * rng.integers(59, 62)), rng.integers(35, 46)]
        steps = np.repeat(["heat", "dose", "react"], lengths)
        values = np.outer(steps == "dose", [5, 0, 0, 1, 0]) + rng.normal(0, 0.1, (len(steps), 5))
        batches.append(phasewatch.Batch(f"D{number}", np.arange(float(len(steps))), values, tuple(steps)))
    return batches


@pytest.mark.parametrize("column", ["step", None])
def test_a_step_that_is_too_short_is_a_fault(column):
    def batches(*given):
        return gather(
            (each if column else replace(each, steps=None) for each in dosed(*given)), step_column=column
        )

    model = phasewatch.fit(batches(40, 0))
    assert alarms(model, batches(40, 1)).mean() <= 0.1
    summary = model.monitor(batches(20, 2, 0.85)).summary
    assert summary["alarm"].sum() >= 19
    assert not column or summary["status"].str.contains("ahead of schedule").sum() >= 19
