"""How much each term of the covariance, and which single inputs, explain of a target."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.forecast.parameters import Parameters
from phasewatch.forecast.process import EARLIER, LONG, NOISE, SHORT, TERMS, Inputs, Regression
from phasewatch.order import median

LEAST_NOISE = 1e-4
PRIOR_NOISE = 0.3
NEARLY_ALL = 0.7  # of a target's variance
FEWEST_FAULTS = 2
FAR_RESULT = 8.0  # typical deviations


class Problem(NamedTuple):
    """One target at one stage, oldest batch first."""

    inputs: Inputs
    rows: Ints
    results: Floats
    terms: Floats  # (terms, rows, rows)
    earlier: Floats

    def first(self, count: int) -> Problem:
        terms = self.terms[:, :count, :count]
        return self._replace(rows=self.rows[:count], results=self.results[:count], terms=terms)


def usual(results: Floats) -> tuple[float, float]:
    """A centre and a scale that a few wild results hardly move, even where most results are equal."""
    middle = float(median(results))
    deviations = np.abs(results - middle)
    if not deviations.any():
        return middle, 0.0
    reach = FAR_RESULT * median(deviations[deviations > 0])
    tamed = results.clip(middle - reach, middle + reach)
    return float(tamed.mean()), float(tamed.std())


def tune(problem: Problem, terms: Flags, candidates: Flags, p: Parameters) -> Regression:
    """With only these terms, and with single effects only among the `candidates`."""
    centre, scale = usual(problem.results)
    scale = scale or 1e-9 * abs(centre) or 1e-9
    y, used = (problem.results - centre) / scale, np.flatnonzero(terms)
    stacked = problem.terms[used].reshape(len(used), -1)
    prior = np.where(used == NOISE, PRIOR_NOISE if len(used) > 1 else 1, 1 / max(len(used) - 1, 4))
    prior[(used == SHORT) | (used == LONG)] *= p.prior_trend
    steps = np.diff(np.unique(y))  # a lab rounds its results, which is noise too
    least = max(LEAST_NOISE, float(median(steps)) ** 2 / 12 if len(steps) else 1)
    floor = (least, (used == SHORT) * p.nugget)
    own, extra, precision = _maximise(stacked, y, prior, prior, np.zeros(len(y)), floor, p.rounds, p)
    chosen, strengths, bends = np.zeros(p.chosen, np.int64), np.zeros(p.chosen), np.zeros((p.chosen, 4))
    if candidates.any():
        x, among, shapes, spans = _candidates(problem, np.flatnonzero(candidates), y, p)
        for _ in range(2):
            weights, squares = _single_effects(x, y, precision, spans, p)
            rest = y - x @ weights
            if (left := min(1.0, usual(rest)[1] ** 2)) > 0.95:
                break
            start = (prior * max(left, 1e-3), own, extra)
            own, extra, precision = _maximise(stacked, rest, *start, floor, p.rounds // 2, p)
        if left < 1 - NEARLY_ALL:
            shapes[shapes[:, 1] == shapes[:, 2]] = (-p.far_clip, 0, 0, p.far_clip)
        best = np.argsort(-squares * (x**2).mean(axis=0), kind="stable")[: p.chosen]
        for whole, part in ((chosen, among), (strengths, squares), (bends, shapes)):
            whole[: len(best)] = part[best]
    variances = np.zeros(TERMS)
    variances[used] = own
    return Regression(centre, scale, variances, chosen, strengths, bends, problem.earlier)


def earlier_weights(inputs: Inputs, rows: Ints, results: Floats) -> Floats:
    """Ridge regression, with its penalty by generalised cross-validation, scaled like any other term."""
    centre, scale = usual(results)
    x, y = inputs.clipped[rows].astype(float), ((results - centre) / (scale or 1)).clip(-6, 6)
    x, y = x - x.mean(axis=0), y - y.mean()
    sizes, vectors = np.linalg.eigh(x @ x.T)
    along, penalties = vectors.T @ y, np.logspace(-3, 3, 19)[:, None]
    unexplained = penalties / (sizes + penalties)
    # The mean takes one degree of freedom.
    errors = ((unexplained * along) ** 2).sum(axis=1) / np.maximum(unexplained.sum(axis=1) - 1, 1e-9) ** 2
    return x.T @ (vectors @ (along / (sizes + penalties[errors.argmin()])))


def with_earlier(problem: Problem, weights: Floats) -> Problem:
    opinions, terms = problem.inputs.clipped[problem.rows] @ weights, problem.terms.copy()
    terms[EARLIER] = np.outer(opinions, opinions)
    return problem._replace(terms=terms, earlier=weights)


def _maximise(
    terms: Floats,
    y: Floats,
    prior: Floats,
    variances: Floats,
    extra: Floats,
    floor: tuple[float, Floats],
    rounds: int,
    p: Parameters,
) -> tuple[Floats, Floats, Floats]:
    """The posterior of the variances, by multiplicative updates. Outliers get `extra` noise of their own.

    The noise has a `floor`, both fixed and in shares of the variances: a short trend could stand in for it,
    and the process would then pass through every result.
    """
    count = len(y)
    for _ in range(rounds):
        covariance = (variances @ terms).reshape(count, count) + 1
        covariance.flat[:: count + 1] += extra + 1e-6 * variances.sum()
        lower = dpotri(dpotrf(covariance.T, lower=True, overwrite_a=True)[0], lower=True, overwrite_c=True)[0]
        diagonal = lower.diagonal().copy()
        precision = lower.T + lower
        precision.flat[:: count + 1] = diagonal
        pull = precision @ y
        seen, expected = terms @ np.outer(pull, pull).ravel(), terms @ precision.ravel()
        ratio = (variances * seen + p.prior_weight) / (variances * (expected + p.prior_weight / prior))
        variances = variances * ratio**0.8
        variances[NOISE] = max(variances[NOISE], floor[0], floor[1] @ variances)
        extra = np.maximum((pull / diagonal / p.outlier) ** 2 - (1 / diagonal - extra), 0)
    return variances, extra, precision


def _candidates(
    problem: Problem, among: Ints, y: Floats, p: Parameters
) -> tuple[Floats, Ints, Floats, Floats]:
    """For single effects: their values, their inputs, their bends and the prior variances of their weights.

    A fault moves an input and the result far beyond their usual scatter, at another slope than within it. So
    where results are outlying, an input's excess over its usual zone is a candidate too, as far as seen.
    """
    x = np.nan_to_num(problem.inputs.scaled[problem.rows][:, among].astype(float)).clip(-p.clip, p.clip)
    bends, spans = np.tile([-p.clip, 0, 0, p.clip], (len(among), 1)), np.full(len(among), p.effect_variance)
    if np.count_nonzero(outlying := np.abs(y) > p.outlier) < FEWEST_FAULTS:
        return x, among, bends, spans
    middle = np.median(x, axis=0)
    reach = p.abnormal * 1.483 * np.median(np.abs(x - middle), axis=0) + 1e-3
    excess = x - x.clip(middle - reach, middle + reach)
    used = np.count_nonzero(excess[outlying], axis=0) >= FEWEST_FAULTS
    hinges = np.column_stack([x.min(axis=0), middle - reach, middle + reach, x.max(axis=0)])[used]
    excess = excess[:, used]
    wide = (y[outlying] ** 2).mean() / (excess**2).max(axis=0)
    return np.c_[x, excess], np.r_[among, among[used]], np.r_[bends, hinges], np.r_[spans, wide]


def _single_effects(
    x: Floats, y: Floats, precision: Floats, spans: Floats, p: Parameters
) -> tuple[Floats, Floats]:
    """The posterior mean and mean square of each input's weight, under a sum of single effects."""
    whitened = precision @ x
    variance = 1 / (np.einsum("ij,ij->j", x, whitened) + 1 / spans)
    penalty = 0.5 * np.log(variance / spans) + np.log(p.effect_chance / len(variance))
    means, squares = np.zeros((2, p.effects, len(variance)))
    for effect in [*range(p.effects)] * 3:
        means[effect] = 0
        weight = variance * ((y - x @ means.sum(axis=0)) @ whitened)
        evidence = penalty + 0.5 * weight**2 / variance
        chance = np.exp(evidence - (top := max(evidence.max(), 0)))
        chance /= chance.sum() + (1 - p.effect_chance) * np.exp(-top)
        means[effect], squares[effect] = chance * weight, chance * (variance + weight**2)
    return means.sum(axis=0), squares.sum(axis=0)
