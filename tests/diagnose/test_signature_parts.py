"""The kernels of `signature` against slow, obvious versions."""

import numpy as np
from diagnose.examples import good, judged, noise

from phasewatch.diagnose.signature.movement import DRIFT, STEP, Movement, MovementState
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.diagnose.signature.prototypes import Prototypes
from phasewatch.diagnose.signature.symptoms import Signatures

P = Parameters()


def test_the_usual_changes_are_differences_of_window_means():
    rng = np.random.default_rng(0)
    batches = [noise(rng, 40) * np.linspace(1, 3, 40)[:, None] for _ in range(10)]
    usual = Movement.fit(P, [judged(each) for each in batches]).usual
    padded = np.pad(batches, ((0, 0), (8, 0), (0, 0)), "edge")
    for which, width in enumerate((1, 2, 4)):
        windows = np.lib.stride_tricks.sliding_window_view(padded, width + 4, axis=1)[:, -40:]
        squares = np.square(windows[..., 4:].mean(axis=3) - windows[..., :4].mean(axis=3))
        plain = np.sqrt((squares.sum(axis=0) + squares.mean(axis=(0, 1))) / 11)
        np.testing.assert_allclose(usual[..., which], np.maximum(plain, 0.7 * np.median(plain, axis=0)))


def last_move(deviations, spread=1.0):
    movement = Movement.fit(P, good(np.random.default_rng(1), count=100, tags=1))
    batch = judged(deviations[:, None])
    found = batch.detection._replace(spread=np.ones((100, 1)) * np.reshape(spread, (-1, 1)))
    return movement.step(P, MovementState.new(1), deviations[:, None], found, found, batch.alarm)[-1, 0]


def test_a_step_is_remembered_but_a_spike_is_not():
    rows = np.arange(100)
    assert last_move(-9.0 * (rows >= 30))[STEP] < -2.9
    assert np.abs(last_move(30.0 * (rows == 30))).max() < 0.01


def test_neither_a_gap_nor_a_narrowing_spread_makes_a_step():
    rows = np.arange(100)
    spread = np.where(rows < 90, 1, 0.1)
    for move in (
        last_move(np.where((rows > 20) & (rows < 95), np.nan, rows / 10)),
        last_move(1 / spread, spread),
    ):
        assert abs(move[STEP]) < 0.1
        assert move[DRIFT] > 3


def test_a_match_is_the_nearest_prototype_of_each_fault():
    rng = np.random.default_rng(3)

    def signatures(count):
        entries = rng.random((count, 12)) * (rng.random((count, 12)) < 0.5) + np.eye(12)[0] / 10
        entries /= np.linalg.norm(entries, axis=1, keepdims=True)
        return Signatures(*2 * [entries.astype(np.float32)], rng.random(count), rng.uniform(1, 50, count))

    fault = np.array([0, 1, 1, 2, 0, 1])
    taught, seen = [signatures(8) for _ in fault], signatures(20)
    known = Prototypes.of(P, taught, fault)
    fast = known.match(P, seen, without=np.array([2]))

    odd, stale, youth = known.outlying, known.transient, 1 / known.age
    age = seen.age[:, None, None]
    cosines = np.einsum("se,bme->smb", seen.entries, [each.entries for each in taught])
    cosines = cosines - odd * age / (age + 2) - stale * np.clip((age * youth - 1) / 2, 0, 1)
    likeness = cosines.max(axis=1).clip(0) / (1 + (known.feeble / seen.strength[:, None]) ** 2)
    distance = 1 - likeness
    distance[:, 2] = 1
    for each in range(3):
        own = np.where(fault == each, distance, np.inf)
        np.testing.assert_allclose(fast.distance[:, each], own.min(axis=1), atol=1e-5)
        batch = own.argmin(axis=1)
        moment = cosines[np.arange(20), :, batch].argmax(axis=1)
        np.testing.assert_array_equal(fast.nearest[:, each], moment * 6 + batch)
