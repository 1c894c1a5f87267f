"""The envelope, and what it lets both clock-aligned detectors take."""

from dataclasses import replace

import numpy as np
import pytest
from plants import fitted

from phasewatch.data.samples import History, Samples
from phasewatch.detect import envelope, subperiod
from phasewatch.detect.envelope import Envelope
from phasewatch.detect.mpca import MpcaLearner
from phasewatch.detect.protocol import Timing
from phasewatch.detect.subperiod import SubperiodLearner
from phasewatch.errors import InputError
from phasewatch.settings import Settings

both = pytest.mark.parametrize("method", [SubperiodLearner, MpcaLearner])
WAVE, VALVE, CONSTANT = 0, 4, 5


def batch(seed, length=None, empty=0.05):
    """Irregular time, empty cells, an empty row, an on/off tag and a constant one."""
    random = np.random.default_rng(seed)
    length = length or random.integers(55, 66)
    elapsed = np.append(0, random.uniform(0.7, 1.3, length - 1).cumsum())
    noisy = np.sin(elapsed[:, None] / [20, 30, 40, 50]) * 5 + random.normal(size=(length, 4))
    values = np.column_stack([noisy, elapsed > 30, np.zeros(length)])
    values[random.random(values.shape) < empty] = np.nan
    if empty:
        values[7] = np.nan
    return Samples(elapsed, values, np.full(length, -1))


def history(count=25):
    return History({str(seed): batch(seed) for seed in range(count)}, 1.0)


def judged(detector, samples):
    return detector.step(detector.start(), samples)


def test_mean_and_spread_are_those_of_each_position():
    values = np.random.default_rng(0).normal(size=(9, 12, 3))
    values[0, 4, 1] = np.nan
    batches = {
        str(name): Samples(np.arange(12) * 0.1, each, np.zeros(12)) for name, each in enumerate(values)
    }
    own = Envelope.fit(History(batches, 0.1))
    assert np.allclose(own.mean, np.nanmean(values, axis=0))
    assert np.allclose(own.spread, np.nanstd(values, axis=0, ddof=1))
    assert own.positions(np.array([0, 0.14, 0.15, 1.1, 1e300])).tolist() == [0, 1, 2, 11, 11]


@both
def test_blocks_do_not_change_the_answers(method):
    detector, samples = fitted(method, history(), Settings(run_length=1)), batch(99, 90)
    state = detector.start()
    parts = [
        detector.step(state, Samples(*(column[rows] for column in samples[:3])))
        for rows in np.split(np.arange(90), [1, 2, 7, 8, 40])
    ]
    for whole, pieces in zip(judged(detector, samples), zip(*parts, strict=True), strict=True):
        np.testing.assert_array_equal(whole, np.concatenate(pieces))


@both
def test_units_do_not_change_the_scores(method):
    def converted(samples):
        values = samples.values * [1e-6, 1e6, 1.8, 1, 100, 1000] + [0, 5, 32, 273, 0, 1]
        return samples._replace(values=values, elapsed=samples.elapsed * 60)

    plain, samples = history(), batch(99)
    samples.values[40:, CONSTANT] = 0.5
    other = History({name: converted(each) for name, each in plain.batches.items()}, 60.0)
    expected = judged(fitted(method, plain, Settings(run_length=1)), samples).score
    np.testing.assert_allclose(
        judged(fitted(method, other, Settings(run_length=1)), converted(samples)).score, expected, 1e-5
    )


@both
def test_gaps_are_neither_healthy_nor_blamed(method):
    samples = batch(99)
    found = judged(fitted(method, history(), Settings(run_length=1)), samples)
    assert np.flatnonzero(np.isnan(found.score)).tolist() == [7]
    assert not found.contributions[np.isnan(samples.values)].any()
    assert (found.spread > 0).all()


@both
@pytest.mark.parametrize("empty", [0, 0.3])
def test_about_alpha_of_good_samples_pass_the_limit(method, empty):
    detector = fitted(method, history(40), Settings(run_length=1, alpha=0.05))
    scores = np.concatenate([judged(detector, batch(seed, 55, empty)).score for seed in range(100, 160)])
    assert 0.02 < np.mean(scores > 1) < 0.15


@both
@pytest.mark.parametrize(("tag", "shift"), [(WAVE, -15), (VALVE, 1), (CONSTANT, 1e-3), (WAVE, 1e200)])
def test_a_shifted_tag_is_named_with_its_sign(method, tag, shift):
    samples = batch(99, 55, empty=0)
    samples.values[45:, tag] += shift
    found = judged(fitted(method, history(), Settings(run_length=1)), samples)
    assert 1 < found.score[45] < np.inf
    assert np.abs(found.contributions[45]).argmax() == tag
    assert np.sign(found.contributions[45, tag]) == np.sign(shift)
    assert np.abs(found.contributions).sum(axis=1) == pytest.approx(found.score)


@both
def test_an_overlong_batch_is_judged_and_marked(method):
    good, samples = history(), batch(99, 200, empty=0)
    found = judged(fitted(method, good, Settings(run_length=1)), samples)
    longest = max(each.elapsed[-1] for each in good.batches.values())
    assert (found.timing[samples.elapsed <= longest] == Timing.ON_TIME).all()
    assert (found.timing[samples.elapsed > longest + 1] == Timing.PAST_HISTORY).all()
    assert np.isfinite(found.score).all()
    assert found.progress[-1] == 1


@both
@pytest.mark.parametrize("length", [2, 30])
def test_a_tiny_constant_history_fits(method, length):
    still = Samples(np.arange(float(length)), np.full((length, 1), 0.1), np.full(length, -1))
    detector = method.of(History(dict.fromkeys("abcde", still), 1.0), Settings(run_length=1)).fit("ab")
    assert judged(detector, still).score.max() < 1
    assert judged(detector, still._replace(values=still.values + 1)).score.min() > 1


@both
def test_a_large_history_is_thinned(method, monkeypatch):
    monkeypatch.setattr(envelope, "MOST_READINGS", 1000)
    monkeypatch.setattr(envelope, "MOST_POSITIONS", 30)
    monkeypatch.setattr(subperiod, "MOST_READINGS", 6000)
    good = history(100)
    assert Envelope.line_up(good)[1].shape == (envelope.ENOUGH_BATCHES, 30, 6)
    detector = fitted(method, good, Settings(run_length=1))
    assert sum(pool.references.size for pool in getattr(detector, "pools", ())) < 7000
    assert np.nanmean(judged(detector, batch(999)).score > 1) < 0.1


@both
def test_phases_can_come_from_one_named_batch(method):
    good, settings = history(), Settings(phases=2, phase_batch="3")
    early = batch(3)
    early.values[10:, :4] += 1000
    good = replace(good, batches=good.batches | {"3": early})
    assert fitted(method, good, settings).phase_starts[1] == pytest.approx(early.elapsed[10], abs=1)
    with pytest.raises(InputError, match="phase_batch is 'x'"):
        fitted(method, good, replace(settings, phase_batch="x"))
