import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite.binding import get_host_cpu_features

from phasewatch import parallel
from phasewatch.detect import neighbours
from phasewatch.detect.neighbours import Neighbours

DISTORTIONS = {
    "none": lambda points: points,
    "ties and duplicates": np.round,
    "a large offset": lambda points: points + 1e9,
    "far clusters": lambda points: points * 1e-4 + 1e5 * np.sign(points[:, :1]),
    "heavy tails": lambda points: np.sinh(8 * points),
    "unlike scales": lambda points: points * 10.0 ** np.arange(points.shape[1]),
    "constant tags": lambda points: points * (np.arange(points.shape[1]) % 2),
    "huge": lambda points: points * 1e30,
    "tiny": lambda points: points * 1e-30,
}


def assert_like_a_plain_search(references, queries, k, owners=None, leave_out=None):
    distances, rows = Neighbours(references, owners).search(queries, k, leave_out)
    for place, query in enumerate(queries):
        plain = np.nansum((references - query) ** 2, axis=1)
        if leave_out is not None:
            plain[owners == leave_out[place]] = np.inf
        if np.isnan(query).all():
            plain[:] = np.inf
        expected = np.sort(np.append(plain, [np.inf] * k))[:k]
        np.testing.assert_allclose(distances[place], expected, rtol=1e-12)
        np.testing.assert_allclose(np.append(plain, np.inf)[rows[place]], expected, rtol=1e-12)
        assert len(set(rows[place]) - {-1}) == np.isfinite(expected).sum()


@pytest.mark.parametrize("distortion", DISTORTIONS)
@pytest.mark.parametrize(("count", "tags"), [(1, 1), (65, 3), (9000, 7), (700, 33)])
def test_it_equals_a_plain_search(distortion, count, tags):
    points = DISTORTIONS[distortion](np.random.default_rng(count).normal(size=(count + 70, tags)))
    assert_like_a_plain_search(points[:count], points[count - 1 :], 4)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 300), st.integers(1, 9), st.integers(1, 80), st.integers(1, 4))
def test_missing_tags_and_left_out_owners(count, tags, k, owners):
    random = np.random.default_rng([count, tags])
    references, queries = random.normal(size=(count, tags)).round(1), random.normal(size=(20, tags))
    queries[random.random(queries.shape) < 0.3] = np.nan
    assert_like_a_plain_search(references, queries, k, np.arange(count) % owners, np.arange(20) % 5)


def test_more_groups_than_one_vector_holds():
    points = np.random.default_rng(0).random((64**3 + 5000, 2))
    assert_like_a_plain_search(points, np.array([[0, 0], [1, 1], [0, 1], [1, 0], [0.5, 0.5]]), 3)


@pytest.mark.parametrize("reach", [1.5, 4, 100, 1e9])
def test_queries_far_outside_the_references(reach):
    random = np.random.default_rng(0)
    queries = reach * random.normal(size=(70, 9)) * (random.random((70, 9)) < 0.5)
    assert_like_a_plain_search(random.normal(size=(5000, 9)), queries, 3)


@pytest.mark.parametrize("features", ["", *{"+avx2"} & set(get_host_cpu_features().flatten().split(","))])
def test_the_code_for_other_processors_agrees(features):
    script = """
import numpy as np
from phasewatch.detect.neighbours import Neighbours
points = np.random.default_rng(0).normal(size=(500, 5))
plain = np.square(points[:400] - points[400:, None]).sum(axis=2).argsort(axis=1)[:, :3]
assert (Neighbours(points[:400]).search(points[400:], 3)[1] == plain).all()
"""
    processor = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", script], env=os.environ | processor, check=True)


def test_a_reading_too_large_to_square_is_infinitely_far():
    distances, rows = Neighbours(np.eye(3)).search(np.array([[1e200, 0, 0]]), 2)
    assert np.isposinf(distances).all()
    assert (rows >= 0).all()


def test_queries_of_the_wrong_width_are_refused():
    with pytest.raises(ValueError, match="cannot find"):
        Neighbours(np.eye(3)).search(np.zeros((1, 2)), 1)


@pytest.fixture
def threaded(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 3)
    monkeypatch.setattr(neighbours, "THREAD_WORK", 1)
    points = np.random.default_rng(0).normal(size=(5200, 4)).round()
    index, queries = Neighbours(points[:5000]), points[5000:] + 0.5
    return index, queries, np.vstack([index.search(query[None], 3)[1] for query in queries])


def test_neither_blocks_nor_threads_change_how_ties_fall(threaded):
    index, queries, one_by_one = threaded
    with ThreadPoolExecutor(4) as pool:
        for _, rows in pool.map(lambda _: index.search(queries, 3), range(12)):
            assert np.array_equal(rows, one_by_one)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_a_forked_process_can_search(threaded):
    index, queries, expected = threaded
    index.search(queries, 3)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(index.search(queries, 3)[1], expected), daemon=True
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0
