import numpy as np
import pytest

from phasewatch.detect.calibration import chart_limits

TAILS = {
    "light": lambda rng, size: np.exp(0.1 * rng.gumbel(size=size)),
    "heavy": lambda rng, size: 1 + rng.pareto(4, size),
}


def passing_share(tail, count, rate):
    rng = np.random.default_rng(0)
    new = TAILS[tail](rng, (4000, 4))
    limits = (chart_limits(TAILS[tail](rng, (count, 4)), rate) for _ in range(300))
    return np.mean([(new > each).any(axis=1).mean() for each in limits])


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("count", [19, 30, 100, 400])
def test_the_limits_keep_their_promise_together(tail, count):
    assert passing_share(tail, count, 0.05) == pytest.approx(0.05, abs=0.017)


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(("count", "rate"), [(5, 0.05), (10, 0.05), (30, 0.01)])
def test_too_few_batches_come_near_it(tail, count, rate):
    assert passing_share(tail, count, rate) <= 2.2 * rate


def test_one_wild_batch_does_not_blind_a_short_history():
    assert chart_limits(np.append(np.linspace(0.8, 1, 18), 1000)[:, None], 0.05) < 10


def test_a_chart_that_spikes_in_good_batches_leaves_the_others_keen():
    rng = np.random.default_rng(0)
    steady, spiky = TAILS["light"](rng, (60, 3)), 1 + 20 * rng.pareto(1.5, (60, 1))
    assert chart_limits(np.hstack([steady, spiky]), 0.05)[:3] == pytest.approx(
        chart_limits(steady, 0.05), rel=0.15
    )
