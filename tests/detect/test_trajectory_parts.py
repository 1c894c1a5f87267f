"""The fast parts of the trajectory detector, against slow and obvious versions."""

import numpy as np
from numpy.testing import assert_allclose

from phasewatch.detect.trajectory import evidence, regression
from phasewatch.detect.trajectory.residuals import VIEWS
from phasewatch.phases.campaigns import find_campaigns
from phasewatch.phases.profile import Placed, Profile


def test_the_profile_is_the_mean_at_each_cell_and_is_interpolated_between():
    cube = np.random.default_rng(0).normal(size=(30, 12, 3))
    cube[3, 4, 1] = np.nan
    cells, one = np.arange(12.0), np.zeros(12, np.int64)
    profile = Profile.fit([Placed(cells, values, cells, one) for values in cube], 1, 12, np.full(3, 1e-9))
    mean = np.nanmean(cube, axis=0)
    assert_allclose(profile.mean[0], mean)
    assert (profile.spread[0] >= np.nanstd(cube, axis=0, ddof=1) - 1e-12).all()
    expected, spread, deviation = profile.compare(Placed(cells, cube[0], cells * 0.9, one))
    assert_allclose(expected.T, [np.interp(cells * 0.9, cells, column) for column in mean.T])
    assert_allclose(deviation, (cube[0] - expected) / spread)


def test_relations_match_least_squares():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(5000, 4)) @ (np.eye(4) + 0.3 * rng.normal(size=(4, 4)))
    partners, weights = regression.fit_relations(table, [slice(0, 5000)])
    for tag in range(4):
        exact = np.linalg.lstsq(table[:, partners[tag]], table[:, tag])[0]
        assert_allclose(weights[0, tag], exact, rtol=0.1, atol=0.03)


def test_moving_averages_match_a_plain_loop():
    views = np.random.default_rng(0).normal(0, 3, (40, VIEWS, 2))
    views[7, :, 0] = np.nan
    weights, peaks = evidence.weights_for(40), np.zeros((40, evidence.CHANNELS, 2), np.float32)
    evidence.note_peaks(weights, evidence.new_state(2), 40, np.arange(40.0), views, peaks)
    for view, scale, tag in np.ndindex(3, evidence.SCALES, 2):
        average, weight = 0.0, weights[scale]
        for row, seen in enumerate(views[:, view, tag]):
            expected = 0.0
            if not np.isnan(seen):
                softened = np.sign(seen) * min(abs(seen), (evidence.KNEE * abs(seen)) ** 0.5)
                average += weight * (softened - average)
                expected = abs(average) * ((2 - weight) / weight) ** 0.5
            assert_allclose(peaks[row, view * evidence.SCALES + scale, tag], expected, rtol=1e-5)


def test_one_population_is_not_split_into_campaigns():
    rng = np.random.default_rng(0)
    found = [find_campaigns(rng.normal(size=(40, 10)), rng.normal(size=(40, 30))).max() for _ in range(100)]
    assert sum(found) <= 1


def test_a_gap_in_one_tag_among_many_is_found():
    rng = np.random.default_rng(0)
    truth, early = np.arange(60) % 3, rng.normal(size=(60, 40))
    early[:, 7] = truth + 0.05 * rng.normal(size=60)
    assert find_campaigns(early, rng.normal(size=(60, 120))).tolist() == truth.tolist()
