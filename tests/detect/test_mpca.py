import numpy as np
import pytest
from plants import fitted
from scipy import stats

from phasewatch.data.samples import History, Samples
from phasewatch.detect.mpca import MpcaLearner
from phasewatch.errors import InputError
from phasewatch.settings import Settings

POSITIONS, TAGS = 40, 6
PATTERNS = np.random.default_rng(0).normal(size=(2, POSITIONS, TAGS))


def batch(seed, scores=None):
    random = np.random.default_rng([1, seed])
    values = np.tensordot(random.normal(size=2) if scores is None else scores, PATTERNS, 1)
    noise = 0.3 * random.normal(size=values.shape)
    return Samples(np.arange(float(POSITIONS)), values + noise, np.full(POSITIONS, -1))


GOOD = History({str(seed): batch(seed) for seed in range(60)}, 1.0)


@pytest.fixture(scope="module")
def detector():
    return fitted(MpcaLearner, GOOD, Settings(run_length=1))


def charts(detector, samples):
    return detector.step(detector.start(), samples).statistics


def test_the_number_of_components_is_found(detector):
    assert detector.components.count == 2
    assert MpcaLearner.of(GOOD, Settings()).fit("01234").components.count == 2


def test_it_equals_a_projection_of_everything_seen_so_far(detector):
    values = np.array([each.values for each in GOOD.batches.values()])
    mean, spread = values.mean(axis=0), values.std(axis=0, ddof=1)
    rows = ((values - mean) / spread).reshape(60, -1)
    _, strengths, directions = np.linalg.svd(rows / np.sqrt(59), full_matrices=False)
    loadings, noise = directions[:2].T * strengths[:2], np.sum(strengths[2:] ** 2) / rows.shape[1]

    def project(row, at):
        seen = np.flatnonzero(~np.isnan(row[: (at + 1) * TAGS]))
        return np.linalg.solve(
            loadings[seen].T @ loadings[seen] + noise * np.eye(2), row[seen] @ loadings[seen]
        )

    samples = batch(99)
    samples.values[3, 2] = samples.values[10] = np.nan
    row, found = (
        ((samples.values - mean) / spread).ravel(),
        charts(detector, samples) * detector.sample_limits,
    )
    for at in (0, 4, 11, 39):
        scores, covariance = project(row, at), np.cov([project(each, at) for each in rows], rowvar=False)
        spe = TAGS * np.nanmean((row - loadings @ scores).reshape(-1, TAGS)[at] ** 2)
        assert found[at] == pytest.approx([scores @ np.linalg.solve(covariance, scores), spe], rel=1e-4)


def test_too_much_of_the_usual_shows_in_t2_and_something_new_in_spe(detector):
    t2, spe = charts(detector, batch(99, scores=[5, 0]))[5:].T
    assert t2.min() > 1 > np.median(spe)
    broken = batch(99, scores=[0, 0])
    broken.values[30:, 1] += 5
    t2, spe = charts(detector, broken)[30:].T
    assert spe.min() > 1 > t2.max()


def test_each_chart_flags_about_alpha_of_good_samples():
    detector = fitted(MpcaLearner, GOOD, Settings(run_length=1, alpha=0.1))
    flagged = np.array([charts(detector, batch(seed)) for seed in range(100, 400)]) > 1
    assert flagged.mean(axis=(0, 1)) == pytest.approx([0.1, 0.1], abs=0.06)


def test_the_papers_t2_limit_is_hotellings():
    detector = fitted(MpcaLearner, GOOD, Settings(detector="mpca", limit="paper", components=3))
    assert detector.sample_limits[:, 0] == pytest.approx(
        3 * (60**2 - 1) / (60 * 57) * stats.f.ppf(0.99, 3, 57)
    )


def test_more_components_than_the_batches_support_are_refused():
    with pytest.raises(InputError, match="5 good batches support at most 3"):
        fitted(MpcaLearner, GOOD.select("01234"), Settings(components=4))


def test_the_run_rule_passes_over_a_blip_and_reports_what_lasts():
    detector, broken = fitted(MpcaLearner, GOOD, Settings(run_length=3)), batch(99, scores=[0, 0])
    broken.values[[10, 11, *range(30, 40)], 1] += 5
    over = detector.step(detector.start(), broken).score > 1
    assert np.flatnonzero(over).tolist() == list(range(32, 40))
