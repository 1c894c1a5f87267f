"""Taught faults are looked for, within the one budget of false alarms."""

from dataclasses import replace

import numpy as np
import pytest
from plants import TAGS, alarms, changed, faulty, gather, make_batches, rows_of

import phasewatch
from phasewatch.diagnose.signature.discriminant import Discriminant
from phasewatch.diagnose.signature.limits import limits
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.diagnose.signature.zones import ZoneState
from phasewatch.simulate import draw_faults, penicillin
from phasewatch.simulate.plants import seasons

GOOD = make_batches(40)


def creeping(count, seed):
    """Under a spread, on a tag that is white noise."""
    return [
        changed(each, "pressure", lambda values: values - 0.028, 10)
        for each in make_batches(count, seed, "C")
    ]


def rough(count, seed):
    """The feed hunts: its readings are high and low in turn, but stay within their usual range."""
    steady = 5 + 2 * (np.arange(80) > 40)
    saw = (-1) ** np.arange(80)
    return [
        changed(each, "feed", lambda values: steady + saw * np.maximum(np.abs(values - steady), 0.033), 0)
        for each in make_batches(count, seed, "R")
    ]


def taught(batches, name, **options):
    return phasewatch.fit(
        gather(GOOD, batches),
        {each.id: name for each in batches} | dict.fromkeys(GOOD.ids, "normal"),
        **options,
    )


@pytest.fixture(scope="module")
def plain():
    return phasewatch.fit(GOOD)


@pytest.fixture(scope="module")
def charted():
    return taught(creeping(8, 1), "creep")


@pytest.fixture(scope="module")
def classified():
    return taught(rough(15, 1), "saw")


def first_alarms(model, batches):
    return model.monitor(gather(batches), frozen=True).summary["first_alarm"].fill_null(80).to_numpy()


def test_a_taught_fault_is_caught_sooner(plain, charted):
    new = creeping(30, 2)
    assert (first_alarms(charted, new) - 10).mean() < 0.85 * (first_alarms(plain, new) - 10).mean()


def test_a_fault_that_never_alarms_can_be_taught(plain, classified):
    new = gather(rough(20, 2))
    assert alarms(plain, new, frozen=True).mean() <= 0.2
    assert (classified.monitor(new).summary["fault"].fill_null("") == "saw").mean() >= 0.8


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("name", ["charted", "classified"])
def test_the_promise_holds(request, name, frozen):
    assert alarms(request.getfixturevalue(name), make_batches(120, 3, "N"), frozen=frozen).mean() <= 0.09


def test_the_promise_holds_on_a_plant_that_drifts_the_way_of_a_taught_fault():
    ramps = draw_faults(["aeration_ramp", "agitator_ramp"], 4, small=True)
    history = penicillin(50, ramps, plant=seasons())
    model = phasewatch.fit(history.batches, history.labels)
    assert model.diagnoser.observer.searcher.charts.limits.size
    assert alarms(model, penicillin(40, seed=1, plant=seasons(), first=58).batches).mean() <= 0.1


def test_a_fault_that_is_caught_at_once_takes_none_of_the_budget(plain):
    model, new = taught(faulty("leak", 3, 1)[0], "leak"), make_batches(3, 3, "N")
    assert model.monitor(new).verdicts["score"].equals(plain.monitor(new).verdicts["score"])


def test_its_alarm_does_not_move_the_baseline(classified):
    baseline, batch = classified.baseline, rough(1, 4)[0]
    run = classified.start(baseline=baseline)
    assert run.extend(rows_of(batch), batch.time.tolist())[-1].faults == ("saw",)
    assert baseline.after(run).state.plant.batches == 0


@pytest.mark.parametrize("name", ["charted", "classified"])
def test_the_alarm_clears_when_the_fault_ends(request, name):
    brief = [
        changed(each, "pressure", lambda values: values - 0.3 * (np.arange(len(values)) < 15), 10)
        for each in make_batches(10, 5, "B")
    ]
    verdicts = request.getfixturevalue(name).monitor(gather(brief)).verdicts
    assert verdicts.filter(time=20.0)["alarm"].all()
    assert verdicts.filter(time=79.0)["alarm"].sum() <= 1


def test_a_muted_tag_is_not_searched():
    model = taught(rough(15, 1), "saw", mute=["feed"])
    assert alarms(model, gather(rough(20, 2))).mean() <= 0.2


@pytest.mark.parametrize("name", ["charted", "classified"])
def test_live_equals_replay_after_saving(request, name, tmp_path):
    model, batch = request.getfixturevalue(name), (creeping if name == "charted" else rough)(1, 6)[0]
    batch = replace(
        batch, values=np.where(np.random.default_rng(0).random((80, len(TAGS))) < 0.03, np.nan, batch.values)
    )
    model.save(tmp_path / "model")
    loaded = phasewatch.load(tmp_path / "model")
    run = loaded.start(baseline=loaded.baseline)
    live = [run.update(row, time) for row, time in zip(rows_of(batch), batch.time.tolist(), strict=True)]
    replayed = model.monitor(gather([batch])).verdicts
    np.testing.assert_allclose([each.score for each in live], replayed["score"], rtol=1e-6)
    assert [each.fault for each in live] == replayed["fault"].to_list()


@pytest.mark.parametrize("onset", [30, 55])
def test_two_faults_at_once_are_both_named(onset):
    (leaks, leaky), (surges, surging) = faulty("leak", 3, 1), faulty("surge", 3, 2)
    model = phasewatch.fit(gather(GOOD, leaks, surges), leaky | surging)
    alone = faulty("leak", 1, 7)[0][0]
    both = changed(alone, "feed", lambda values: values + 2, onset)
    last = [model.start().extend(rows_of(each), each.time.tolist())[-1] for each in (alone, both)]
    assert [set(each.faults) for each in last] == [{"leak"}, {"leak", "surge"}]
    assert tuple(name for name, _ in last[1].ranking[:2]) == last[1].faults
    summary = model.monitor(gather([both])).summary
    assert {summary["fault"][0], summary["second_fault"][0]} == {"leak", "surge"}


def test_limits_are_passed_at_the_rate_asked():
    rng = np.random.default_rng(0)
    passed = [
        (rng.normal(size=(500, 3)) > limits(rng.normal(size=(60, 3)), 0.02)).any(axis=1) for _ in range(200)
    ]
    assert 0.012 < np.mean(passed) < 0.028


def test_zones_hold_plain_statistics():
    values = np.random.default_rng(0).normal(5, 3, (40, 2))
    state = ZoneState.new(4, 2)
    state.step(Parameters(), 0.999, np.arange(40.0), values, values - 5, np.arange(1, 41) / 40)
    x = values.reshape(4, 10, 2)
    z, mean = 2 * np.arcsinh((x - 5) / 2), x.mean(axis=1)
    plain = [z.mean(1), z.min(1), z.max(1), z.std(1), x.std(1), mean - x.min(1), x.max(1) - mean]
    plain.append(np.abs(np.diff(x, axis=1)).mean(axis=1))
    np.testing.assert_allclose(state.features[:, :2], np.stack(plain, axis=2))


def test_the_discriminant_is_a_weighted_kernel_ridge_regression():
    p, classes = Parameters(), np.repeat([0, 1], [4, 12])
    features = np.random.default_rng(0).normal(size=(2, 16, 3, 8)) + classes[:, None, None]
    fitted = Discriminant.fit(p, features, classes, np.ones((2, 16), bool), 1)
    totals = fitted.start(16)
    fast = [fitted.step(p, totals, zone, features[zone]) for zone in range(2)][-1]
    rows = fitted.rows.swapaxes(0, 1).reshape(16, -1)
    squares = np.square(rows[:, None] - rows).sum(axis=2)
    gram, weights = np.exp(-squares / squares.mean()) + 1, np.diag(np.where(classes, 8 / 12, 8 / 4))
    plain = gram @ np.linalg.solve(weights @ gram + p.ridge * np.eye(16), weights @ np.eye(2)[classes])
    np.testing.assert_allclose(fast.scores, plain, atol=1e-4)
