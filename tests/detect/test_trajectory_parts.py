"""The fast parts of the trajectory detector, against slow and obvious versions."""

import numpy as np
from numpy.testing import assert_allclose

from phasewatch.compiled import packed, plain
from phasewatch.detect.trajectory.evidence import Charts, EvidenceState, weigh
from phasewatch.detect.trajectory.parameters import DEVIATION, Chart, Parameters
from phasewatch.detect.trajectory.regression import Regressions
from phasewatch.detect.trajectory.residuals import Residuals
from phasewatch.phases.campaigns import find_campaigns
from phasewatch.phases.profile import Placed, Profile


def placed(values, pace=1.0):
    cells = np.arange(float(len(values)))
    return Placed(cells, values, cells * pace, np.zeros(len(values), np.int64))


def test_the_profile_is_near_the_mean_and_spread_at_each_cell_and_is_interpolated_between():
    rng = np.random.default_rng(0)
    cube = rng.normal(0, 30, (12, 3)) + rng.normal(size=(400, 12, 3)) * [1, 2, 0.1]
    cube[3, 4, 1] = np.nan
    profile = Profile.fit(list(map(placed, cube)), 1, 12, np.full(3, 1e-9))
    assert_allclose((profile.mean[0] - np.nanmean(cube, axis=0)) / [1, 2, 0.1], 0, atol=0.1)
    assert_allclose(profile.spread[0], np.nanstd(cube, axis=0), rtol=0.15)
    between, cells = placed(cube[0], 0.9), np.arange(12)
    expected, spread = profile.compare(between)
    assert_allclose(expected.T, [np.interp(cells * 0.9, cells, column) for column in profile.mean[0].T])
    assert_allclose(profile.deviations(between), (cube[0] - expected) / spread)


def test_relations_match_least_squares():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(4000, 4)) @ (np.eye(4) + 0.3 * rng.normal(size=(4, 4)))
    table /= table.std(axis=0)
    found = Regressions.fit((placed(row[None]) for row in table), 1, np.ones(4, bool), 0.3)
    for tag in range(4):
        exact = np.linalg.lstsq(table[:, found.partners[:, tag]], table[:, tag])[0]
        assert_allclose(found.weights[0, :, tag], exact, rtol=0.1, atol=0.04)


def test_a_chart_is_the_largest_moving_average_and_a_joint_one_their_root_mean_square():
    p, rows, tags = Parameters(), 40, 3
    seen = np.random.default_rng(0).normal(0, 1.2, (rows, tags)).clip(-p.knee, p.knee)
    seen[7, 0] = np.nan
    charts = Charts.of([Chart(DEVIATION, 0.5), Chart(DEVIATION, 0.5, joint=True)], rows, np.ones(tags), p)
    residuals = Residuals(seen, np.zeros((rows, 4, tags)), 0 * seen, 0 * seen, seen > 99)
    known = (packed(p), *charts[:2], tuple(charts.lanes(p, None)), np.ones(tags), np.ones((rows, 4, tags)))
    statistics, contributions, ones = np.empty((rows, 2)), np.empty((rows, tags)), np.ones((1, 2 * tags))
    state = EvidenceState.new(2, tags)
    weigh(*known, ones, ones, *plain(state, placed(seen), residuals), statistics, contributions)

    weight, average = charts.weight[0, 0], np.zeros(tags)
    for row, readings in enumerate(seen):
        average = np.where(np.isnan(readings), average, average + weight * (readings - average))
        sizes = np.abs(average) * np.sqrt((2 - weight) / weight)
        assert_allclose(statistics[row], [sizes.max(), p.joint_gain * np.sqrt(np.mean(sizes**2))])
    assert_allclose(np.abs(contributions).max(axis=1), statistics.max(axis=1))


def campaigns_of(tenths):
    return find_campaigns(len(tenths), lambda members: tenths[members] - tenths[members].mean(axis=0))


def test_one_population_is_not_split_into_campaigns():
    rng = np.random.default_rng(0)
    assert sum(campaigns_of(rng.normal(size=(40, 10, 10))).max() for _ in range(100)) <= 1


def test_a_gap_in_one_tag_among_many_is_found():
    rng = np.random.default_rng(0)
    truth, tenths = np.arange(60) % 3, rng.normal(size=(60, 10, 40))
    tenths[..., 7] = truth[:, None] + 0.05 * rng.normal(size=(60, 10))
    assert campaigns_of(tenths).tolist() == truth.tolist()
