import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasewatch.detect.alarm import CLEAR_AFTER, Latch
from phasewatch.detect.calibration import batch_limit

TAILS = {
    "light": lambda rng, size: 1 + 0.1 * rng.gumbel(size=size),
    "heavy": lambda rng, size: 1 + rng.pareto(2, size),
}


def passing_share(tail, count, rate):
    rng = np.random.default_rng(0)
    new = TAILS[tail](rng, 20_000)
    return np.mean([(new > batch_limit(TAILS[tail](rng, count), rate)).mean() for _ in range(500)])


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("count", [19, 30, 100])
def test_the_limit_keeps_its_promise(tail, count):
    assert passing_share(tail, count, 0.05) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(("count", "rate"), [(5, 0.05), (10, 0.05), (30, 0.01)])
def test_too_few_batches_err_on_the_quiet_side(tail, count, rate):
    assert passing_share(tail, count, rate) <= rate


def test_one_wild_batch_does_not_blind_a_short_history():
    assert batch_limit(np.append(np.linspace(0.8, 1, 18), 10), 0.05) == 1.5


def test_an_alarm_does_not_chatter():
    hovering = 0.95 + 0.2 * np.random.default_rng(0).normal(size=500)
    assert np.count_nonzero(np.diff(Latch().step(hovering))) <= 1


def test_an_alarm_clears_once_the_score_stays_low_and_then_holds_longer():
    episode = [2.0] + [0.1] * 49
    alarm = Latch().step(np.array(episode * 2))
    assert (alarm[:50].sum(), alarm[50:].sum()) == (CLEAR_AFTER, 2 * CLEAR_AFTER)


@given(st.lists(st.sampled_from([0.1, 0.9, 1.5, np.nan]), min_size=1, max_size=60))
def test_an_alarm_rises_with_the_score_and_no_gap_changes_it(scores):
    score = np.array(scores)
    alarm = Latch().step(score)
    before = np.append(False, alarm[:-1])
    assert alarm[score > 1].all()
    assert (score[alarm & ~before] > 1).all()
    assert (alarm == before)[np.isnan(score)].all()
