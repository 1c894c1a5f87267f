import math

import numpy as np
import pytest
from scipy import stats

from phasewatch.evaluation.intervals import mean, median, share


@pytest.mark.parametrize(("hits", "count"), [(0, 20), (3, 40), (7, 7), (1, 1)])
def test_a_share_has_wilsons_interval(hits, count):
    expected = stats.binomtest(hits, count).proportion_ci(method="wilson")
    assert share([1] * hits + [0] * (count - hits)) == pytest.approx((hits / count, *expected), abs=1e-6)


def test_a_mean_has_students_interval_within_what_is_possible():
    values = [10.0, 14, 9, 20, 12]
    assert mean(values, 100) == pytest.approx((13, *stats.ttest_1samp(values, 0).confidence_interval()))
    assert mean([1.0, 90], 100) == (45.5, 0, 100)


def test_the_interval_of_a_median_covers_it():
    draws = np.random.default_rng(0).lognormal(size=(1000, 12))
    covered = [estimate.low <= 1 <= estimate.high for estimate in map(median, draws)]
    assert 0.95 <= np.mean(covered) < 0.98


def test_what_the_batches_cannot_tell_is_none():
    assert share([]) == mean([], 1) == median([]) == median([math.inf]) == (None, None, None)
    assert mean([4.0], 9) == median([9.0, 4, 1]) == (4, None, None)
    assert median([1, 2, 3, 4, 5, math.inf]) == (3, 1, None)
