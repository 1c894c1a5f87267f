"""Directed charts: one-sided EWMAs of a linear combination of the deviations, each for one taught fault."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.diagnose.signature.limits import upper_half
from phasewatch.diagnose.signature.parameters import Parameters


class Series(NamedTuple):
    """A past batch, as the search sees it."""

    deviations: Floats  # (samples, tags)
    score: Floats  # (samples,) the detector's
    start: int  # the first row of its fault, or 0


class ChartState(NamedTuple):
    inputs: Floats  # (2, tags) the latest deviations, and their means over the batch's quiet samples
    readings: Floats  # (tags,) in those means
    average: Floats  # (directions, weights)


@dataclass(frozen=True, eq=False)
class Charts:
    """One for each direction and each of its weights."""

    columns: Annotated[Ints, "inputs"]  # the tags that they read
    directions: Annotated[Floats, "directions 2 inputs"]  # on the two rows of `ChartState.inputs`
    weights: Annotated[Floats, "directions weights"]  # of the newest sample
    limits: Annotated[Floats, "directions weights"]

    def start(self) -> ChartState:
        tags = len(self.columns)
        return ChartState(np.zeros((2, tags)), np.zeros(tags), np.zeros(self.weights.shape))

    def step(
        self, p: Parameters, state: ChartState, deviations: Floats, score: Floats, live: bool = True
    ) -> Floats:
        """(samples, directions, weights) Each as a share of its limit; NaN if it lacks a reading."""
        shares = np.empty((len(score), *self.weights.shape))
        _smooth(p.chart_clip, p.windup if live else np.inf, *self._tables, *state, deviations, score, shares)
        return shares

    def traced(self, p: Parameters, batch: Series) -> Floats:
        """(samples, charts) For a whole batch, before there are limits."""
        return self.step(p, self.start(), *batch[:2], live=False).reshape(len(batch.score), -1)

    def peaks(self, p: Parameters, batches: Sequence[Series]) -> Floats:
        return np.array([np.fmax.reduce(self.traced(p, each), initial=0) for each in batches])

    def only(self, chosen: Ints) -> Self:
        """These of the columns of `traced`."""
        weights = self.weights.ravel()[chosen, None]
        directions = self.directions[chosen // self.weights.shape[1]]
        return replace(self, directions=directions, weights=weights, limits=np.ones(weights.shape))

    @cached_property
    def leading(self) -> Ints:
        """The position among the `columns` of the tag that each direction weighs most."""
        return np.abs(self.directions[:, 0]).argmax(axis=1)

    @cached_property
    def _tables(self) -> tuple:
        return self.columns, self.directions.reshape(-1, 2 * len(self.columns)), self.weights, self.limits


class Chosen(NamedTuple):
    charts: Charts  # with no limits yet
    peaks: Floats  # (good batches, charts) held out
    faults: Ints  # (charts,) that each is for
    caught: Flags  # (faulty batches,) by them or by the detector
    followed: Flags  # and still so near the end


def choose(p: Parameters, good: Sequence[Series], faulty: Sequence[Series], fault: Ints, tick: int) -> Chosen:
    """For each fault, the candidate that would have caught its batches soonest, if any helps."""
    columns, shifts = _shifts(p, good, faulty, fault)
    squares = np.array([_squares(p, columns, each, tick) for each in good])
    read = np.sum([(~np.isnan(each.deviations[:, columns])).sum(axis=0) for each in good], axis=0)
    complete = read >= p.complete * read.max()
    weights = 1 - (1 - np.array(p.chart_weights)) ** (1 / tick)

    def candidates(batches: Flags) -> Charts:
        directions = _directions(p, squares[batches].mean(axis=0), shifts, complete)
        table = np.tile(weights, (len(directions), 1))
        return Charts(columns, directions, table, np.ones(table.shape))

    fold, whole = np.arange(len(good)) % p.folds, candidates(np.ones(len(good), bool))
    peaks = np.empty((len(good), whole.weights.size))
    for own in fold == np.unique(fold)[:, None]:
        peaks[own] = candidates(~own | own.all()).peaks(p, list(compress(good, own)))
    median, spread = upper_half(peaks)

    delays, depths = np.empty((2, len(faulty), len(median)))
    lasting = np.empty(delays.shape, bool)
    for at, each in enumerate(faulty):
        depth = (whole.traced(p, each)[each.start :] - median) / spread
        lasting[at] = (_ending(p, depth) > p.trial_depth).mean(axis=0) > 0.5
        delays[at], depths[at] = _first(depth > p.trial_depth), np.fmax.reduce(depth, initial=0)
    delay = np.array([_first(each.score[each.start :, None] > 1)[0] for each in faulty], float)
    length = np.array([len(each.score) - each.start for each in faulty])
    least = p.least_gain * tick

    chosen, faults, members = [], [], fault == np.unique(fault)[:, None]
    # Among so many candidates, one would catch a few batches by chance.
    real = (len(good) >= p.fewest_good) * members @ depths / np.sqrt(
        members.sum(axis=1, keepdims=True)
    ) > 2 * p.trial_depth
    while True:
        # In logarithms, so that a little for most batches counts for more than much for one.
        saved = np.log1p(np.maximum(delay[:, None] - delays, 0))
        gains = np.expm1(real * (members @ saved) / members.sum(axis=1, keepdims=True))
        served, best = np.unravel_index(gains.argmax(), gains.shape)
        if gains[served, best] < least:
            break
        chosen.append(int(best))
        faults.append(int(served))
        delay, real[served] = np.minimum(delay, delays[:, best]), False
    followed = np.array([(_ending(p, each.score) > 1).mean() > 0.5 for each in faulty])
    followed |= lasting[:, chosen].any(axis=1)
    return Chosen(
        whole.only(np.array(chosen, np.int64)),
        peaks[:, chosen],
        np.array(faults, np.int64),
        delay < length,
        followed,
    )


def _ending(p: Parameters, rows: Floats) -> Floats:
    """About the last zone."""
    return rows[-(1 + len(rows) // p.zones) :]


def _first(flags: Flags) -> Ints:
    """Down each column; its length if none is set."""
    return np.where(flags.any(axis=0), flags.argmax(axis=0), len(flags))


def _shifts(
    p: Parameters, good: Sequence[Series], faulty: Sequence[Series], fault: Ints
) -> tuple[Ints, Floats]:
    """The tags that the faults move most, and (faults, those) their mean shifts, less what chance gives."""

    def means(batches: Sequence[Series]) -> Floats:
        parts = [each.deviations[each.start :].clip(-p.chart_clip, p.chart_clip) for each in batches]
        return np.array(
            [np.nansum(each, axis=0) / np.maximum((each == each).sum(axis=0), 1) for each in parts]
        )

    members = fault == np.unique(fault)[:, None]
    counts = members.sum(axis=1, keepdims=True)
    shifts, errors = (
        members @ means(faulty) / counts,
        np.sqrt(np.square(means(good)).mean(axis=0) / counts) + 1e-9,
    )
    columns = np.sort(np.argsort(-np.abs(shifts / errors).max(axis=0), kind="stable")[: p.chart_tags])
    return columns, (np.sign(shifts) * np.maximum(np.abs(shifts) - p.significant * errors, 0))[:, columns]


def _squares(p: Parameters, columns: Ints, batch: Series, tick: int) -> Floats:
    """The mean products of a good batch's smoothed inputs."""
    size = 2 * len(columns)
    weights = np.full((size, 1), p.covariance_weight / tick)
    inputs = Charts(columns, np.eye(size).reshape(size, 2, -1), weights, np.ones((size, 1))).traced(p, batch)
    inputs[np.isnan(inputs)] = 0
    return inputs.T @ inputs / len(inputs)


def _directions(p: Parameters, covariance: Floats, shifts: Floats, complete: Flags) -> Floats:
    """Each tag up, each tag down and each fault's shift: as it is, and as a linear discriminant.

    The discriminant takes off what the other tags explain and, in a second form, the batch's own past.
    """
    tags = len(complete)
    plain = np.vstack([np.eye(tags), -np.eye(tags), shifts * complete])
    plain = np.hstack([plain, 0 * plain])
    covariance = covariance + np.diag(p.shrinkage * covariance.diagonal() + 1e-6)
    forms = [plain]
    for used in (np.r_[complete, complete & False], np.r_[complete, complete]):
        forms.append(np.zeros(plain.shape))
        forms[-1][:, used] = np.linalg.solve(covariance[used][:, used], plain[:, used].T).T
    directions = np.vstack(forms)
    spreads = np.sqrt(((directions @ covariance) * directions).sum(axis=1, keepdims=True))
    return (directions / np.where(spreads > 0, spreads, 1)).reshape(len(directions), 2, tags)


@kernel
def _smooth(
    clip: float,
    windup: float,
    columns: Ints,
    directions: Floats,
    weights: Floats,
    limits: Floats,
    inputs: Floats,
    count: Floats,
    average: Floats,
    deviations: Floats,
    score: Floats,
    shares: Floats,
) -> None:
    tags = len(columns)
    for row in range(len(score)):
        gaps, quiet = False, score[row] <= 1
        for at in range(tags):
            value = deviations[row, columns[at]]
            gaps |= np.isnan(value)
            inputs[0, at] = 0.0 if np.isnan(value) else min(max(value, -clip), clip)
        for direction in range(len(directions)):
            total, known = 0.0, True
            for at in range(tags):
                total += (
                    directions[direction, at] * inputs[0, at]
                    + directions[direction, tags + at] * inputs[1, at]
                )
            for at in range(tags if gaps else 0):
                known &= not (directions[direction, at] and np.isnan(deviations[row, columns[at]]))
            for each in range(weights.shape[1]):
                weight, limit = weights[direction, each], limits[direction, each]
                if known:
                    # Held near its limit, it falls back soon after the fault has gone.
                    smoothed = average[direction, each] + weight * (total - average[direction, each])
                    average[direction, each] = min(smoothed, limit * (1 + windup * weight))
                    quiet &= average[direction, each] <= limit or windup == np.inf
                shares[row, direction, each] = average[direction, each] / limit if known else np.nan
        for at in range(tags if quiet else 0):
            if not np.isnan(deviations[row, columns[at]]):
                count[at] += 1
                inputs[1, at] += (inputs[0, at] - inputs[1, at]) / count[at]
