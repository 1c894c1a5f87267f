"""The Gaussian process of one target at one stage, taken batch by batch.

The Cholesky factor grows by a row for each batch. That row is also the batch's forecast from those before it,
so the errors that set the intervals are real errors of forecasting, and a new batch costs one row.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, Singles
from phasewatch.compiled import kernel, subroutine
from phasewatch.forecast.parameters import Parameters
from phasewatch.forecast.windows import FEATURES, LATEST

# The terms of the covariance.
NOISE, SHORT, LONG, TAGS_LINEAR, TAGS_SMOOTH, CONDITIONS_LINEAR, CONDITIONS_SMOOTH, EARLIER = range(8)
TERMS = EARLIER + 1

# A forecast is these quantiles, and then its mean. Beside them stands Student's t with 6 degrees of freedom.
_LOWER = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.35)
_LOWER_T = (-5.208, -3.707, -2.612, -1.943, -1.440, -0.906, -0.404)
LEVELS = np.array([*_LOWER, 0.5, *(1 - level for level in _LOWER[::-1])])
_STUDENT = np.array([*_LOWER_T, 0.0, *(-each for each in _LOWER_T[::-1])]) / math.sqrt(1.5)
LOW, MEDIAN, HIGH, CENTRE = 3, 7, 11, len(LEVELS)
_PRIOR_ERRORS = 20.0  # what Student's t counts for, beside the errors seen

_WHITENED, _JUMPS, _BIAS, _NEXT_JUMP, _VOLATILITY, _ERROR, _LOG_LOSS = range(7)  # what is kept of each row
_SIZE, _MISSING = 0, 2  # of the tags' inputs; one further on, of the conditions


def widened(found: Floats, spread: float) -> Floats:
    """A forecast's quantiles and mean, with an independent error of this size."""
    reach = np.hypot(found[:CENTRE] - found[MEDIAN], spread * _STUDENT)
    return np.append(found[MEDIAN] + np.sign(_STUDENT) * reach, found[CENTRE])


class Scaling(NamedTuple):
    """Of the inputs at one stage."""

    centre: Floats
    scale: Floats
    share: Floats  # in the tags' or the conditions' total variance; 0 for one that never varied


class Inputs(NamedTuple):
    """Of some batches at one stage."""

    scaled: Singles  # (batches, inputs) NaN where missing
    clipped: Singles  # 0 where missing, and so weighted that products of rows have a variance of 1
    totals: Floats  # (batches, 4) the squared length of the clipped, and the share that is missing
    numbers: Floats  # (batches,) their places in the unit's sequence
    split: int  # where the conditions begin

    @classmethod
    def room(cls, batches: int, inputs: int, tags: int) -> Self:
        scaled, clipped = np.empty((2, batches, inputs), np.float32)
        return cls(scaled, clipped, np.empty((batches, 4)), np.empty(batches), FEATURES * tags)

    def put(
        self, first: int, features: Floats, numbers: Floats | float, scaling: Scaling, clip: float
    ) -> None:
        self.numbers[first : first + len(features)] = numbers
        _scale(features, *scaling, clip, first, *self[:3], self.split)

    def terms(self, rows: Ints, p: Parameters) -> Floats:
        """(terms, rows, rows) Each term of the covariance, with EARLIER left empty."""
        terms = np.zeros((TERMS, len(rows), len(rows)))
        _all_terms(*self[1:], rows, p.short_memory, p.long_memory, terms)
        return terms


class Regression(NamedTuple):
    """What was tuned. Variances are of the target, less its centre and over its scale."""

    centre: float
    scale: float
    variances: Floats  # (terms,)
    chosen: Ints  # single inputs with a linear term of their own
    strengths: Floats  # the variances of those
    bends: Floats  # (chosen, 4) each is clipped to the outer two, and has no effect between the inner two
    earlier: Floats  # the weights of a ridge regression on batches too old for the ledger, or none


class Chain:
    """The factor, row by row. The first `done` rows still hold."""

    def __init__(self, regression: Regression, room: int, p: Parameters) -> None:
        self.regression, self.done = regression, 0
        self._rules = (p.short_memory, p.long_memory, p.outlier, p.jump, p.volatility, p.strange, p.doubt)
        self._state = (
            np.empty((room, room)),
            np.empty((room, 7)),
            np.empty((room, len(regression.chosen) + 1)),
        )

    def forecast(
        self,
        inputs: Inputs,
        rows: Ints,
        results: Floats,
        may_jump: Flags,
        count: int = 1,
        strange: bool = False,
    ) -> Floats:
        """(count, CENTRE + 1) The last `count` of these rows, each from the results of the rows before it."""
        found = np.empty((count, CENTRE + 1))
        first = min(self.done, len(rows) - count)
        known = (rows, results, may_jump, first, strange)
        errors = np.empty(len(rows))
        errors[:first] = np.sort(self._state[1][:first, _ERROR])
        _forecast(*inputs, *self.regression, self._rules, *known, *self._state, errors, found)
        self.done = len(rows) - count
        return found

    @property
    def log_losses(self) -> Floats:
        """Of each row that is done: minus the log-likelihood of its result."""
        return self._state[1][: self.done, _LOG_LOSS]


@kernel
def _scale(
    features: Floats,
    centre: Floats,
    scale: Floats,
    share: Floats,
    clip: float,
    first: int,
    scaled: Singles,
    clipped: Singles,
    totals: Floats,
    split: int,
) -> None:
    """An input that never varied weighs as much as any other, once it does."""
    most = other = 0.0
    for at in range(len(share)):
        most, other = (max(most, share[at]), other) if at < split else (most, max(other, share[at]))
    weights = (math.sqrt(most), math.sqrt(other))
    for row in range(first, first + len(features)):
        for column in range(totals.shape[1]):
            totals[row, column] = 0
        for at in range(len(centre)):
            value, kind = (features[row - first, at] - centre[at]) / scale[at], int(at >= split)
            scaled[row, at] = value
            if np.isnan(value):
                clipped[row, at] = 0
                totals[row, _MISSING + kind] += share[at]
            else:
                clipped[row, at] = min(max(value, -clip), clip) * weights[kind]
                totals[row, _SIZE + kind] += np.float64(clipped[row, at]) ** 2


@subroutine
def _pair(
    clipped: Singles,
    totals: Floats,
    numbers: Floats,
    split: int,
    one: int,
    other: int,
    short: float,
    long: float,
) -> tuple[float, float, float, float, float, float, float]:
    """The terms from NOISE to CONDITIONS_SMOOTH. A missing input counts as a random one."""
    if one == other:
        own = totals[one]
        return 1.0, 1.0, 1.0, own[_SIZE] + own[_MISSING], 1.0, own[_SIZE + 1] + own[_MISSING + 1], 1.0
    tags, conditions = _dot(clipped[one, :split], clipped[other, :split]), 0.0
    if split < clipped.shape[1]:
        conditions = _dot(clipped[one, split:], clipped[other, split:])
    apart = abs(numbers[one] - numbers[other])
    both = totals[one, _SIZE] + totals[other, _SIZE] + totals[one, _MISSING] + totals[other, _MISSING]
    near_tags = _matern(both - 2 * tags)
    both = totals[one, _SIZE + 1] + totals[other, _SIZE + 1]
    near_conditions = _matern(both + totals[one, _MISSING + 1] + totals[other, _MISSING + 1] - 2 * conditions)
    return (
        0.0,
        math.exp(-apart / short),
        math.exp(-apart / long),
        tags,
        near_tags,
        conditions,
        near_conditions,
    )


@subroutine
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for at in range(len(first)):
        total += np.float64(first[at]) * second[at]
    return total


@subroutine
def _matern(squared_distance: float) -> float:
    """Of order 3/2, with the length scale at which two unrelated batches lie."""
    distance = math.sqrt(1.5 * max(squared_distance, 0.0))
    return (1 + distance) * math.exp(-distance)


@kernel
def _all_terms(
    clipped: Singles,
    totals: Floats,
    numbers: Floats,
    split: int,
    rows: Ints,
    short: float,
    long: float,
    terms: Floats,
) -> None:
    for row in range(len(rows)):
        for other in range(row + 1):
            pair = _pair(clipped, totals, numbers, split, rows[row], rows[other], short, long)
            for term in range(EARLIER):
                terms[term, row, other] = terms[term, other, row] = pair[term]


@kernel
def _forecast(
    scaled: Singles,
    clipped: Singles,
    totals: Floats,
    numbers: Floats,
    split: int,
    centre: float,
    scale: float,
    variances: Floats,
    chosen: Ints,
    strengths: Floats,
    bends: Floats,
    earlier: Floats,
    rules: tuple,
    rows: Ints,
    results: Floats,
    may_jump: Flags,
    first: int,
    strange: bool,
    factor: Floats,
    kept: Floats,
    singles: Floats,
    errors: Floats,
    found: Floats,
) -> None:
    """`errors` has those of the rows before `first`, in order of size, and room for the rest."""
    short, long, outlier, jump, renewal, margin, doubt = rules
    for row in range(first, len(rows)):
        batch, unknown = rows[row], 0.0
        for at in range(len(chosen)):
            value, (least, low, high, most) = np.float64(scaled[batch, chosen[at]]), bends[at]
            if np.isnan(value):
                singles[row, at], unknown = 0, unknown + strengths[at] * (low == high)
            else:
                value = min(max(value, least), most)
                singles[row, at] = (value - min(max(value, low), high)) * math.sqrt(strengths[at])
        singles[row, -1] = _dot(earlier, clipped[batch]) * math.sqrt(variances[EARLIER])
        jumps, bias, next_jump, volatility = 0.0, 0.0, 0.0, 1.0
        if row:
            jumps, bias, next_jump, volatility = kept[row - 1, _JUMPS:_ERROR]
            jumps, next_jump = (
                jumps + next_jump,
                next_jump / 3,
            )  # a level that has just stepped may well step again
        mean = variance = 0.0
        for other in range(row + 1):
            pair = _pair(clipped, totals, numbers, split, batch, rows[other], short, long)
            left = 1 + _dot(singles[row], singles[other]) - _dot(factor[row, :other], factor[other, :other])
            for term in range(EARLIER):
                left += variances[term] * pair[term]
            if other < row:
                factor[row, other] = (left + kept[other, _JUMPS]) / factor[other, other]
                mean += factor[row, other] * kept[other, _WHITENED]
            else:
                variance = max(left + jumps + unknown, variances[NOISE])
        spread = math.sqrt(variance * (1 + volatility) / 2)

        place = row - len(rows) + len(found)
        if place >= 0:
            beyond = max(_beyond(scaled, split, rows[:row], batch) - margin, 1.0 * strange)
            widest = (1 - 1 / (1 + beyond) ** 2) * (1 + (mean / 4) ** 2)
            wide = math.sqrt((spread * min(1 + beyond, 3.0)) ** 2 + widest) * (1 + doubt / max(row, 4))
            _quantiles(errors[:row], centre + scale * mean, scale * wide, found[place])

        error = (results[row] - centre) / scale - mean
        bias = 0.7 * bias + 0.3 * min(max(error / math.sqrt(variance), -outlier), outlier) * may_jump[row]
        added = max((error / outlier) ** 2 - variance, 0.0)
        if variances[LONG] and abs(bias) > jump and bias * error > 0:  # a step, which later batches share
            added, jumps, bias, next_jump = error**2, jumps + error**2, 0.0, error**2 / 8
        factor[row, row] = math.sqrt(variance + added)
        kept[row, _WHITENED], kept[row, _ERROR] = error / factor[row, row], error / spread
        _insert(errors, row, error / spread)
        kept[row, _JUMPS], kept[row, _BIAS], kept[row, _NEXT_JUMP] = jumps, bias, next_jump
        kept[row, _LOG_LOSS] = math.log(scale * spread) + 2.5 * math.log1p((error / spread) ** 2 / 3)
        kept[row, _VOLATILITY] = volatility + renewal * (min(error**2 / variance, 16.0) - volatility)


@subroutine
def _beyond(scaled: Singles, split: int, rows: Ints, batch: int) -> float:
    """By how many of their ranges a tag's latest or overall mean lies outside those of these rows."""
    first, furthest = split // FEATURES * LATEST, 0.0
    for at in range(first, split):
        value, low, high = scaled[batch, at], np.float32(-2), np.float32(2)
        if abs(value) > 2:
            for row in rows:
                low = scaled[row, at] if scaled[row, at] < low else low
                high = scaled[row, at] if scaled[row, at] > high else high
            furthest = max(furthest, max(low - value, value - high) / (high - low))
    return furthest


@subroutine
def _quantiles(ordered: Floats, mean: float, spread: float, found: Floats) -> None:
    """Those of the errors seen, as in conformal prediction, drawn toward Student's t while they are few."""
    count = len(ordered)
    trust = count / (count + _PRIOR_ERRORS)
    for at in range(CENTRE):
        place, seen = LEVELS[at] * (count + 1) - 1, _STUDENT[at]
        if count and 0 <= place < count - 1:
            seen = ordered[int(place)] + place % 1 * (ordered[int(place) + 1] - ordered[int(place)])
        elif count:  # further out than so few errors can tell
            end = ordered[0] if place < 0 else ordered[-1]
            further = _STUDENT[at] - interpolated((1 if place < 0 else count) / (count + 1), LEVELS, _STUDENT)
            seen = end + further
        found[at] = mean + spread * (trust * seen + (1 - trust) * _STUDENT[at])
    found[CENTRE] = mean


@subroutine
def _insert(ordered: Floats, count: int, value: float) -> None:
    while count and ordered[count - 1] > value:
        ordered[count], count = ordered[count - 1], count - 1
    ordered[count] = value


@subroutine
def interpolated(at: float, known: Floats, values: Floats) -> float:
    """As `np.interp`, which would allocate."""
    for after in range(len(known)):
        if at < known[after]:
            before = max(after - 1, 0)
            share = (at - known[before]) / (known[after] - known[before]) if after else 0.0
            return values[before] + share * (values[after] - values[before])
    return values[-1]
