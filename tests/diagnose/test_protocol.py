"""What every diagnoser promises, whatever the detector says."""

from functools import cache

import numpy as np
import pytest
from diagnose.examples import diagnose, faulty, good, judged, names
from hypothesis import given, settings
from hypothesis import strategies as st

from phasewatch.diagnose.methods import DIAGNOSERS
from phasewatch.model import file
from phasewatch.settings import Settings

pytestmark = pytest.mark.parametrize("name", DIAGNOSERS)
LABELS = ["step 0", "drift 0", "drop 1"]


def gappy(example, rng, units=1.0):
    deviations = np.where(
        rng.random(example.samples.values.shape) < 0.15, np.nan, example.samples.values - 50
    )
    deviations[30:34] = deviations[:, 5] = np.nan
    return judged(deviations, example.label, example.alarm, example.onset, example.batch, units)


@cache
def fitted(name, units=1.0):
    rng = np.random.default_rng(0)
    groups = [faulty(rng, label, count=60) for label in LABELS * 3], good(rng, count=60)
    return DIAGNOSERS[name].fit(
        *([gappy(each, rng, np.array(units)) for each in group] for group in groups), Settings()
    )


def assert_same(one, other, alarm):
    for left, right in zip(one, other, strict=True):
        np.testing.assert_allclose(left[alarm], right[alarm], rtol=1e-4, atol=1e-5, equal_nan=False)


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(seed=st.integers(0, 1000), cuts=st.sets(st.integers(1, 89)))
def test_blocks_change_nothing(name, seed, cuts):
    rng = np.random.default_rng(seed)
    batch = gappy(faulty(rng, rng.choice(LABELS), count=90), rng)
    wayward = np.clip(batch.detection.progress * 1.3 + rng.normal(0, 0.05, 90), 0, 1)
    batch = batch._replace(alarm=rng.random(90) < 0.6, detection=batch.detection._replace(progress=wayward))
    whole = diagnose(fitted(name), batch)
    assert_same(whole, diagnose(fitted(name), batch, sorted(cuts)), batch.alarm)
    np.testing.assert_allclose(whole.confidence.sum(axis=1), 1)


def test_units_change_nothing(name):
    units = (1e-9, 1e9, 3.0, 1.0, 0.01, 7.0)
    batch = faulty(np.random.default_rng(1), "drift 0", count=60)
    plain, converted = (gappy(batch, np.random.default_rng(1), np.array(each)) for each in (1.0, units))
    assert_same(diagnose(fitted(name), plain), diagnose(fitted(name, units), converted), batch.alarm)


def test_a_saved_diagnoser_answers_the_same(name, tmp_path):
    file.write(fitted(name), tmp_path / "diagnoser")
    with file.opened(tmp_path / "diagnoser", None, "diagnoser") as stored:
        loaded = stored.build(DIAGNOSERS[name], stored.index)
    batch = faulty(np.random.default_rng(2), "drop 1", count=60)
    assert_same(diagnose(fitted(name), batch), diagnose(loaded, batch), batch.alarm)


def test_a_tag_that_never_varies_may_move_without_limit(name):
    rng = np.random.default_rng(3)
    examples = [faulty(rng, label, size=size) for label, size in [("step 0", 1e200), ("step 1", 8)] * 3]
    diagnoser = DIAGNOSERS[name].fit(examples, good(rng), Settings())
    batch = faulty(rng, "step 0", size=1e250)
    assert all(np.isfinite(column).all() for column in diagnose(diagnoser, batch))
    assert names(diagnoser, batch)[-1] == "step 0"


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("count", [1, 2, 50])
def test_the_barest_lesson_gives_finite_answers(name, copies, count):
    nothing = judged(np.zeros((count, 1)), "fault", np.ones(count, bool))
    diagnoser = DIAGNOSERS[name].fit([nothing] * copies, [judged(np.zeros((count, 1)))], Settings())
    unscored = nothing.detection._replace(score=np.full(count, np.nan))
    for batch in (
        nothing,
        judged(np.full((count, 1), np.nan))._replace(alarm=nothing.alarm, detection=unscored),
    ):
        assert all(
            np.isfinite(column).all() for column in (*diagnose(diagnoser, batch), *diagnoser.landmarks()[:2])
        )
