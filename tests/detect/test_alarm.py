import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phasewatch.detect.alarm import Hysteresis, Latch


def latched(score, per_period=1):
    return Latch(Hysteresis(), 1.0).step(np.arange(len(score)) / per_period, np.array(score, float))


def test_an_alarm_does_not_chatter():
    hovering = 0.95 + 0.2 * np.random.default_rng(0).normal(size=500)
    assert np.count_nonzero(np.diff(latched(hovering))) <= 1


def test_an_alarm_clears_once_the_score_stays_low_and_then_holds_longer():
    alarm = latched(([2.0] + [0.1] * 49) * 2)
    assert (alarm[:50].sum(), alarm[50:].sum()) == (10, 20)


def test_a_score_that_rests_just_below_the_limit_clears_it_too():
    assert latched([2.0] + [0.97] * 49).sum() == 25


def test_it_holds_for_a_time_and_not_for_a_count_of_samples():
    assert latched([2.0] + [0.1] * 99, per_period=4).sum() == 40


@given(st.lists(st.sampled_from([0.1, 0.9, 1.5, np.nan]), min_size=1, max_size=60))
def test_an_alarm_rises_with_the_score_and_no_gap_changes_it(scores):
    score, alarm = np.array(scores), latched(scores)
    before = np.append(False, alarm[:-1])
    assert alarm[score > 1].all()
    assert (score[alarm & ~before] > 1).all()
    assert (alarm == before)[np.isnan(score)].all()
