from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phasewatch.errors import InputError
from phasewatch.phases.division import divide, fold_jumps
from phasewatch.phases.projection import project
from phasewatch.settings import Settings
from phasewatch.simulate import multiphase


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_projection_keeps_distances(kind):
    points = np.random.default_rng(0).normal(size=(50, 1000))
    projected = project(points, kind, 400, np.random.default_rng(1))
    assert projected.shape == (50, 400)
    assert np.linalg.norm(projected, axis=1) == pytest.approx(np.linalg.norm(points, axis=1), rel=0.15)


@pytest.mark.parametrize("projection", ["dense", "sparse", "none"])
@pytest.mark.parametrize("phases", [3, None])
def test_the_papers_phases_are_found(projection, phases):
    for seed, batch in enumerate(multiphase(5).batches):
        starts = divide(batch.values, Settings(projection=projection, phases=phases, seed=seed))
        assert starts == pytest.approx([0, 120, 150], abs=2)


def test_jump_points_are_folded_in():
    clusters = np.repeat([0, 1, 0, 1, 2, 0, 2], [15, 1, 24, 20, 10, 2, 28])
    assert fold_jumps(np.eye(3)[clusters], clusters, 3).tolist() == [0, 40, 60]


def test_folding_finds_the_least_squared_error():
    random = np.random.default_rng(0)
    points, clusters = random.normal(size=(40, 2)), np.arange(40) // 4 % 3

    def error(cuts):
        return sum(part.var(axis=0).sum() * len(part) for part in np.split(points, cuts))

    assert tuple(fold_jumps(points, clusters, 4)[1:]) == min(combinations(range(4, 40, 4), 3), key=error)


def test_a_level_that_returns_is_a_new_phase():
    trajectory = np.repeat([0.0, 1.0, 0.0], [30, 40, 30])[:, None]
    assert divide(trajectory, Settings()).tolist() == [0, 30, 70]


@pytest.mark.parametrize(
    "trajectory", [np.random.default_rng(0).normal(size=(200, 8)), np.full((50, 3), 0.1)]
)
def test_a_steady_process_has_one_phase(trajectory):
    assert divide(trajectory, Settings()).tolist() == [0]


def test_units_constant_tags_and_gaps_change_nothing():
    random = np.random.default_rng(1)
    walk = random.normal(size=(300, 12)).cumsum(axis=0)
    converted = walk * 10.0 ** random.integers(-6, 7, 12) + 273.15
    padded = np.column_stack([np.full(300, 0.1), converted, np.full(300, np.nan)])
    assert np.array_equal(divide(walk, Settings()), divide(padded, Settings()))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 12), st.integers(1, 4))
def test_as_many_phases_as_asked(length, tags, phases, levels):
    trajectory = np.random.default_rng(length).integers(levels, size=(length, tags)).astype(float)
    if phases > length:
        with pytest.raises(InputError, match="phases is"):
            divide(trajectory, Settings(phases=phases))
        return
    starts = divide(trajectory, Settings(phases=phases))
    assert (len(starts), starts[0]) == (phases, 0)
    assert np.diff(starts, append=length).min() > 0
