from dataclasses import replace

import numpy as np
import pytest
from plants import TAGS, alarms, changed, gather, make_batch, make_batches, rows_of

import phasewatch
from phasewatch.simulate import multiphase


@pytest.fixture(scope="module")
def model():
    return phasewatch.fit(make_batches(60))


@pytest.fixture(scope="module")
def new():
    return make_batches(200, seed=1, prefix="N")


def flagged(model, batches):
    return alarms(model, gather(batches), frozen=True).mean()


def with_steps(batch):
    return replace(batch, steps=tuple("react" if feed > 6 else "fill" for feed in batch.values[:, 0]))


def uneven(count, seed):
    rng = np.random.default_rng(seed)
    return [make_batch(f"U{index}", rng, pace=rng.uniform(0.75, 1.3)) for index in range(count)]


def test_some_good_batches_alarm_but_no_more_than_were_asked_for():
    shares = [
        flagged(phasewatch.fit(make_batches(40, seed)), make_batches(100, seed + 50)) for seed in range(6)
    ]
    assert 0.005 < np.mean(shares) < 0.06


@pytest.mark.parametrize(
    ("tag", "change", "within"),
    [
        ("pressure", lambda values: values + 0.25, 3),
        ("feed", lambda values: values + 0.005 * np.arange(len(values)), 40),
        ("level", lambda values: values + np.random.default_rng(0).normal(0, 0.8, len(values)), 25),
        ("feed", lambda values: values[0] + 2 * (values > 6), 20),
    ],
    ids=["step", "drift", "noise", "frozen"],
)
def test_each_kind_of_fault_is_caught_on_its_tag(model, new, tag, change, within):
    summary = model.monitor(gather(changed(batch, tag, change) for batch in new.items[:20])).summary
    right = summary["first_alarm"].is_between(30, 30 + within) & (summary["tag"] == tag)
    assert right.sum() >= 17


def test_a_broken_correlation_is_caught_inside_the_envelope(model, new):
    results = model.monitor(
        gather(changed(batch, "jacket", lambda values: values + 1, 0) for batch in new.items[:20])
    )
    assert results.summary["alarm"].sum() >= 18


def test_a_verdict_explains_itself_in_the_tags_units(model, new):
    batch = changed(new.items[0], "pressure", lambda values: values - 0.5)
    verdict = model.start().extend(rows_of(batch)[:41], batch.time[:41].tolist())[-1]
    top = verdict.readings[0]
    assert (top.tag, top.value) == ("pressure", batch.values[40, 3])
    assert top.contribution == pytest.approx(-verdict.score) == verdict.contributions["pressure"]
    assert top.expected == pytest.approx(2 + np.cos(4.5), abs=0.02)
    assert top.high - top.low == pytest.approx(6 * 0.03, rel=0.25)


@pytest.mark.parametrize("tag", TAGS)
def test_a_dead_tag_is_reported_and_raises_no_more_alarms(model, new, tag):
    results = model.monitor(gather(changed(batch, tag, lambda values: np.nan) for batch in new))
    assert results.summary["alarm"].mean() <= flagged(model, new) + 0.02
    assert results.summary["status"][0] == f"lost: {tag}"
    assert results.verdicts["status"][[29, 30, 45]].to_list() == ["ok", f"missing: {tag}", f"lost: {tag}"]


def test_gaps_in_smooth_tags_raise_no_more_alarms():
    def smooth_batches(count, seed):
        return np.random.default_rng(seed).normal(size=(count, 60, 3)).cumsum(axis=1).cumsum(axis=1)

    model, cube = phasewatch.fit(smooth_batches(40, 0)), smooth_batches(200, 1)
    holed = np.where(np.random.default_rng(2).random(cube.shape) < 0.1, np.nan, cube)
    assert model.monitor(holed).summary["alarm"].mean() <= model.monitor(cube).summary["alarm"].mean() + 0.03


@pytest.mark.parametrize(
    ("prepare", "modes"), [(lambda batch: batch, {"warping"}), (with_steps, {"step", "warping"})]
)
def test_uneven_batches_are_followed(prepare, modes):
    def batches(items):
        return gather(map(prepare, items), step_column="step" if prepare is with_steps else None)

    model = phasewatch.fit(batches(uneven(40, 0)))
    assert model.detector.describe()["tracking"] in modes
    assert model.monitor(batches(uneven(60, 1))).summary["alarm"].mean() < 0.15
    leaking = [changed(batch, "jacket", lambda values: values - 2) for batch in uneven(20, 2)]
    assert model.monitor(batches(leaking)).summary["alarm"].sum() >= 19


def test_even_batches_are_followed_by_the_clock(model):
    assert model.detector.describe() == {"tracking": "clock", "campaigns": "1"}


def test_recipe_steps_are_the_phases(new):
    model = phasewatch.fit(gather(map(with_steps, make_batches(20)), step_column="step"))
    run, batch = model.start(), with_steps(new.items[0])
    phases = [
        run.update(row | {"step": step}).phase for row, step in zip(rows_of(batch), batch.steps, strict=True)
    ]
    assert phases == [1] * 41 + [2] * 39
    assert run.update(rows_of(batch)[-1] | {"step": "rinse"}).status == "unfamiliar recipe step"


@pytest.mark.parametrize("tracking", ["clock", "warping"])
@pytest.mark.parametrize(("at", "reason"), [(20, "stalled"), (79, "overlong")])
def test_a_batch_that_stops_moving_alarms_with_the_reason(new, tracking, at, reason):
    model, batch = phasewatch.fit(make_batches(30), tracking=tracking), new.items[0]
    held = batch.values[at] + np.random.default_rng(0).normal(size=(30, 5)) * [0.05, 0.1, 0.2, 0.03, 0.1]
    values = np.vstack([batch.values[:at], held])
    summary = model.monitor(
        gather([replace(batch, time=np.arange(len(values), dtype=float), values=values)])
    ).summary
    assert summary["alarm"][0]
    assert reason in summary["status"][0]


def test_the_summary_marks_a_batch_cut_short(model, new):
    batch = new.items[0]
    both = gather([batch, replace(batch, id="short", time=batch.time[:50], values=batch.values[:50])])
    assert model.monitor(both).summary["status"].to_list() == ["ok", "cut short"]


def test_campaigns_are_found_and_keep_the_limits_tight():
    offsets = {"A": 0.0, "B": np.array([1, 0, 0, 2, 0]), "C": np.array([-1, 0, 0, 0.7, 0])}
    model = phasewatch.fit(
        gather(*(make_batches(15, ord(name), name, offset=by) for name, by in offsets.items()))
    )
    assert model.detector.describe()["campaigns"] == "3"
    good = make_batches(40, 9, offset=offsets["B"])
    assert flagged(model, good) <= 0.1
    assert (
        flagged(model, [changed(batch, "pressure", lambda values: values - 0.15, 0) for batch in good]) == 1
    )


def test_a_campaign_column_holds_a_batch_to_its_own_baseline():
    def graded(count, seed, grade, offset):
        return [replace(batch, campaign=grade) for batch in make_batches(count, seed, grade, offset=offset)]

    rich = np.array([1, 0, 0, 0, 0])
    model = phasewatch.fit(
        gather(graded(15, 0, "lean", 0), graded(15, 1, "rich", rich), campaign_column="grade")
    )
    assert flagged(model, graded(20, 2, "rich", rich)) <= 0.15
    assert flagged(model, graded(5, 3, "lean", rich)) == 1


def test_gross_outliers_are_left_out_and_named(new):
    hidden = [changed(batch, "pressure", lambda values: values + 0.4) for batch in make_batches(3, 7, "bad")]
    model = phasewatch.fit(gather(make_batches(57), hidden))
    assert set(model.provenance.left_out) == {"bad0", "bad1", "bad2"}
    assert "pressure is far above" in model.provenance.left_out["bad0"]
    assert (
        flagged(model, [changed(batch, "pressure", lambda values: values + 0.2) for batch in new.items[:20]])
        == 1
    )


def test_constant_and_on_off_tags_work():
    def cube(count, seed):
        rng = np.random.default_rng(seed)
        valve = np.arange(60) >= rng.integers(29, 32, (count, 1))
        return np.stack([rng.normal(size=(count, 60)), np.full((count, 60), 7.0), valve], axis=2)

    model, new = phasewatch.fit(cube(40, 0)), cube(60, 1)
    assert model.monitor(new).summary["alarm"].mean() <= 0.12
    new[0, 10:, 1], new[1, :, 2] = 7.1, 0
    summary = model.monitor(new[:2]).summary
    assert summary["tag"].to_list() == list(model.tags[1:])
    assert summary["first_alarm"][0] == 10


def test_a_fault_in_a_transition_is_seen():
    model = phasewatch.fit(multiphase(40, seed=1).batches)
    verdicts = model.monitor(multiphase(0, 5, seed=2).batches).verdicts
    assert (verdicts.filter(verdicts["time"].is_between(121, 150))["score"] > 1).all()


def test_a_lone_tag_is_not_warped_to_fit():
    rng = np.random.default_rng(0)
    ramps = np.linspace(0, 10, 100) + rng.normal(0, 0.3, (30, 1)) + rng.normal(0, 0.1, (30, 100))
    assert phasewatch.fit(ramps[..., None]).summary()["choices"]["tracking"] == "clock"
