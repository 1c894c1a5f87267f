from dataclasses import replace

import numpy as np
import pytest
from plants import fitted

from phasewatch.data.samples import History, Samples
from phasewatch.detect.subperiod import SubperiodLearner
from phasewatch.settings import Settings
from phasewatch.simulate import multiphase, penicillin


def history_of(simulation):
    batches = simulation.batches
    return History(
        {each.id: Samples(each.time - 1, each.values, np.full(len(each), -1)) for each in batches}, 1.0
    )


def scores(detector, simulation):
    return np.array([detector.step(None, each).score for each in history_of(simulation).batches.values()])


@pytest.mark.parametrize("limit", ["paper", "sample"])
def test_it_equals_the_rule_as_written(limit):
    good, new = multiphase(6), multiphase(0, 1, seed=1)
    detector = fitted(
        SubperiodLearner, history_of(good), Settings(detector="subperiod", limit=limit, phases=3)
    )
    scaled = np.array([batch.values for batch in good.batches]) / detector.envelope.scale

    def distance(sample, pool):
        return np.sort(np.square(pool - sample).sum(axis=1))[:3].sum()

    expected = []
    for rows in np.split(np.arange(200), [120, 150]):
        pool = scaled[:, rows].reshape(-1, 20)
        owners = np.arange(len(pool)) // (1 if limit == "paper" else len(rows))
        own = sorted(
            distance(sample, pool[owners != owner]) for sample, owner in zip(pool, owners, strict=True)
        )
        samples = new.batches.items[0].values[rows] / detector.envelope.scale
        expected += [distance(sample, pool) / own[int(len(own) * 0.99) - 1] for sample in samples]
    assert scores(detector, new)[0] == pytest.approx(expected)


def test_the_papers_fault_hides_in_the_transition_among_later_samples():
    detector = fitted(
        SubperiodLearner, history_of(multiphase(40)), Settings(detector="subperiod", limit="paper")
    )
    faulty = multiphase(0, 10, seed=1)
    flagged = scores(detector, faulty) > 1
    assert flagged[:, :50].mean() < 0.03
    assert min(flagged[:, 50:120].mean(), flagged[:, 150:].mean()) > 0.95
    assert flagged[:, 120:150].mean() < 0.4

    early = (faulty.batches.items[0].values[120:140] - detector.centre) / detector.envelope.scale
    _, rows = detector.pools[1].index.search(early, 1)
    assert np.median(rows[:, 0] % 30 - np.arange(20)) > 5


def test_the_papers_limit_is_too_low_when_samples_resemble_their_own_batch():
    good, new = history_of(penicillin(20)), penicillin(20, seed=1)
    paper, sample = (
        np.mean(scores(fitted(SubperiodLearner, good, Settings(detector="subperiod", limit=limit)), new) > 1)
        for limit in ("paper", "sample")
    )
    assert sample < 0.025 < paper


def test_a_refit_keeps_the_phases_even_if_no_batch_reaches_one():
    good = history_of(multiphase(6))
    short = {name: each.rows(slice(100)) for name, each in good.batches.items()}
    learner = replace(SubperiodLearner.of(good, Settings()), history=History(short, 1.0))
    refitted = learner.fit(list(short))
    assert refitted.phase_starts.tolist() == [0, 120, 150]
    assert (scores(refitted, multiphase(1, seed=1))[0, 120:] > 1).all()
