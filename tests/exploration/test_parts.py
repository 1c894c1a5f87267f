"""The fast arithmetic, against slow and obvious versions."""

import numpy as np
import pytest

from phasewatch.exploration.oddness import _unexplained
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.reference import reference
from phasewatch.exploration.tables import quantile, window_means

P = Parameters()


def test_the_expected_level_is_the_gaussian_process_prediction_from_the_other_ordinary_batches():
    random = np.random.default_rng(0)
    table = np.column_stack([random.normal(size=40).cumsum(), random.normal(size=40)])
    table[5, 0], ordinary, campaign = np.nan, np.arange(40) % 7 != 3, np.arange(40) // 25
    expected, _, wander = reference(table, ordinary, campaign, np.zeros(2), P)
    assert wander[0] > 0 == wander[1]
    for batch, feature in np.ndindex(table.shape):
        known = ordinary & (campaign == campaign[batch]) & ~np.isnan(table[:, feature])
        known = np.flatnonzero(known & (np.arange(40) != batch))
        covariance = 1e7 + wander[feature] * np.minimum.outer(np.arange(40), np.arange(40))
        weights = np.linalg.solve(
            covariance[np.ix_(known, known)] + np.eye(len(known)), covariance[known, batch]
        )
        assert expected[batch, feature] == pytest.approx(weights @ table[known, feature], abs=1e-4)


def test_relations_are_ridge_residuals_without_the_batch_itself():
    random = np.random.default_rng(1)
    z, ordinary = random.normal(size=(20, 4)) @ random.normal(size=(4, 4)), np.arange(20) < 15
    residuals, ridge = np.empty_like(z), (P.ridge * 15 + 4) * np.eye(3)
    for batch, tag in np.ndindex(z.shape):
        known, others = z[ordinary & (np.arange(20) != batch)], np.arange(4) != tag
        slopes = np.linalg.solve(
            known[:, others].T @ known[:, others] + ridge, known[:, others].T @ known[:, tag]
        )
        residuals[batch, tag] = z[batch, tag] - z[batch, others] @ slopes
    spread = np.sqrt(np.square(residuals[ordinary]).mean(axis=0))
    assert _unexplained(z[:, None], ordinary, P)[:, 0] == pytest.approx(residuals / spread)


def test_summaries_pass_over_holes():
    random = np.random.default_rng(2)
    table = np.where(random.random((9, 8, 2)) < 0.1, np.nan, random.normal(size=(9, 8, 2)))
    assert quantile(table, 0.3) == pytest.approx(np.nanquantile(table, 0.3, axis=0))
    means = window_means(table, np.array([[0, 8], [2, 7]]))
    assert means[:, 1] == pytest.approx(np.nanmean(table[:, 2:7], axis=1))
    assert np.isnan(quantile(np.full((3, 1), np.nan), 0.5)).all()
