"""The fast parts of forecasting against slow, obvious ones, and the ledger's bounds."""

import numpy as np
import pytest

import phasewatch
from phasewatch.data.samples import Samples
from phasewatch.forecast import process, windows
from phasewatch.forecast.ledger import Entry, Ledger
from phasewatch.forecast.parameters import Parameters
from phasewatch.forecast.skill import OffSpecRule, chance_within


def test_the_chain_equals_a_gaussian_process_solved_whole():
    rng, count, split = np.random.default_rng(0), 30, windows.FEATURES
    x, y, p = rng.normal(size=(count, split + 2)), rng.normal(size=count), Parameters(outlier=1e9, jump=1e9)
    inputs, share = process.Inputs.room(count, split + 2, 1), np.r_[np.full(split, 1 / split), 0.5, 0.5]
    inputs.put(0, x, np.arange(30.0), process.Scaling(np.zeros(split + 2), np.ones(split + 2), share), 6.0)
    variances, earlier = rng.uniform(0.1, 1, process.TERMS), rng.normal(size=split + 2)
    regression = process.Regression(
        0.0, 1.0, variances, np.array([3]), np.array([0.7]), np.array([[-6.0, 0, 0, 6]]), earlier
    )

    def linear_and_smooth(own):
        distance = np.sqrt(1.5 * ((own[:, None] - own) ** 2).mean(axis=2))
        return own @ own.T / own.shape[1], (1 + distance) * np.exp(-distance)

    apart, opinion = np.abs(np.subtract.outer(range(count), range(count))), x * np.sqrt(share) @ earlier
    terms = [np.eye(count), np.exp(-apart / p.short_memory), np.exp(-apart / p.long_memory)]
    terms += [*linear_and_smooth(x[:, :split]), *linear_and_smooth(x[:, split:]), np.outer(opinion, opinion)]
    k = 1 + np.tensordot(variances, terms, 1) + 0.7 * np.outer(x[:, 3], x[:, 3])
    expected = [k[row, :row] @ np.linalg.solve(k[:row, :row], y[:row]) for row in range(20, count)]
    chain, known = process.Chain(regression, count, p), (np.arange(count), y, np.ones(count, bool))
    singly = [chain.forecast(inputs, *(each[: row + 1] for each in known))[0] for row in range(20, count)]
    together = process.Chain(regression, count, p).forecast(inputs, *known, count=10)
    np.testing.assert_allclose(together[:, process.CENTRE], expected, atol=1e-5)
    np.testing.assert_array_equal(singly, together)
    assert (np.diff(together[:, : process.CENTRE]) > 0).all()


def test_features_are_the_plain_statistics_of_the_windows():
    values = np.random.default_rng(0).normal(size=(81, 2))
    values[5::7, 1] = np.nan
    samples = Samples(np.arange(81.0), values, np.zeros(81, np.int64))
    grid = windows.Grid.of([samples], 1.0, Parameters())
    found = windows.features(grid.windows_of(samples)[None], np.array([[7.0]]), 7)[0]
    own = np.split(values[:29] - grid.centre, range(1, 29, 4))
    means, squares = (np.array([np.nanmean(each**power, axis=0) for each in own]) for power in (1, 2))
    parts = [(means[at : at + 2].mean(axis=0), squares[at : at + 2].mean(axis=0)) for at in range(0, 8, 2)]
    expected = [each for mean, square in parts for each in (mean, np.sqrt(square - mean**2))]
    expected += [means.min(axis=0), means.max(axis=0), means[-1], means.mean(axis=0), [7.0]]
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-6)


@pytest.mark.parametrize("every", [1, 10, 10_000])
def test_the_ledger_is_bounded_and_keeps_what_the_lab_measured(every):
    p, entry = Parameters(), Entry("", np.zeros((1, 2, 1), np.float32), (), (1.0, np.nan))
    ledger = Ledger("", (entry._replace(batch="old", results=(1.0, 2.0)),), 1, 1)
    for number in range(1, 700):
        ledger = ledger.after(entry._replace(batch=str(number)), False, p)
        ledger = ledger.told(str(number), {1: 3.0}) if number % every == 0 else ledger
        assert len(ledger.entries) <= p.measured + p.waiting + p.block
    assert sum(each.measured for each in ledger.entries) >= min(1 + 699 // every, p.measured - p.block)


def test_chances_follow_the_quantiles_and_fade_beyond_them():
    found = np.tile(np.r_[process.LEVELS * 10, 5], (4, 1))
    chances = chance_within(found, np.array([0.5, 2, 50, -np.inf]), np.array([9.5, np.inf, np.inf, 500]))
    assert chances == pytest.approx([0.9, 0.8, 0, 1], abs=1e-4)
    assert 0 < chances[2] < chances[3] < 1


def test_the_off_spec_threshold_lets_the_asked_share_through():
    assert OffSpecRule.of(np.arange(1, 100) / 100, np.array([0.01, 0.5]), 0.05, 0.4) == (0.05, 99, 4, 2, 1)
    assert OffSpecRule.of(np.full(99, 0.9), np.empty(0), 0.05, 0.4).threshold == 0.4
    assert OffSpecRule.of(np.full(5, 0.9), np.empty(0), 0.05, 0.4).threshold == 0.05


def test_awkward_results_give_sound_forecasts():
    rng, count = np.random.default_rng(0), 40
    columns = {
        "mostly zero": np.where(np.arange(count) % 13 == 0, 0.04, 0.0),
        "constant": np.full(count, 7.0),
        "seldom": np.where(np.arange(count) % 8 == 0, rng.normal(size=count), np.nan),
        "mistyped": np.r_[rng.normal(size=20), 1e6, rng.normal(size=19)],
        "too rare": np.r_[1.0, np.full(count - 1, np.nan)],
    }
    data = phasewatch.read(rng.normal(size=(count, 4, 2)))
    model = phasewatch.fit(data, quality={"batch": data.ids} | columns, detector="mpca")
    assert "too rare" in " ".join(model.provenance.notes)
    found = model.start().update(dict.fromkeys(model.tags, 0.0)).forecasts
    assert found["constant"][:3] == (7, 7, 7)
    assert abs(found["mostly zero"].forecast) < 0.005
    assert -4 < found["mistyped"].low < found["mistyped"].high < 4
    assert found["seldom"].low < -1 < 1 < found["seldom"].high
