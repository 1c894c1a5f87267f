"""Views of each reading: against good batches, the other tags, its own past and its last value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.detect.trajectory.regression import LEAST_SHARE, fit_carry, fit_relations
from phasewatch.phases.profile import Placed, Profile, local_variance, moments

# LEVEL is the deviation from good batches. RELATION is what the other tags do not explain of it, CHANGE what
# the tag's own past does not, and SURPRISE what neither does. REPEAT is how unusual an exact repeat is.
VIEWS = 5
LEVEL, RELATION, SURPRISE, CHANGE, REPEAT = range(VIEWS)
STRETCHES = 16
FIT_BATCHES = 100  # more would hardly change the regressions and their scales
FIT_READINGS = 400_000
FIT_ROWS = 3000  # at least, however many tags
MEMORIES = np.array([1.0, 0.3, 0.05])  # weights of the moving averages that predict a tag's next deviation
LONGEST_BRIDGE = 50  # periods
TRUSTED = 3.0  # spreads; a partner further out may itself be the faulty one

_AVERAGES = len(MEMORIES)
_SEEN, _SEEN_AT, _LAST_SPREAD, _LAST_VALUE = range(_AVERAGES, _AVERAGES + 4)


class Residuals(NamedTuple):
    expected: Floats  # (samples, tags)
    spread: Floats  # (samples, tags)
    views: Floats  # (samples, VIEWS, tags); all but REPEAT have unit spread in good batches; NaN if not known


@dataclass(frozen=True, eq=False)
class Predictor:
    period: float
    profile: Profile
    carry: Annotated[Floats, "stretches 3 tags"]
    partners: Annotated[Ints, "2 tags partners"]  # for RELATION and SURPRISE
    weights: Annotated[Floats, "2 stretches tags partners"]
    scale: Annotated[Floats, "cells 5 tags"]  # each view's spread; for REPEAT, its worth

    def __post_init__(self) -> None:
        if not ((self.partners >= 0) & (self.partners < self.partners.shape[1])).all():
            raise ValueError("a tag has a partner that does not exist")

    @classmethod
    def fit(cls, batches: Sequence[Placed], shape: tuple[int, int], floor: Floats, period: float) -> Self:
        """`shape` is the number of campaigns and of cells; `floor` is each tag's least spread."""
        profile, cells, tags = Profile.fit(batches, *shape, floor), shape[1], len(floor)
        batches = batches[:: 1 + (len(batches) - 1) // FIT_BATCHES]
        deviation, past, stretch = _sample_rows(profile, batches)
        edges = np.searchsorted(stretch, np.arange(STRETCHES + 1))
        stretches = [slice(*pair) for pair in pairwise(edges)]
        carry = fit_carry(deviation, past, stretches)
        errors = deviation - np.einsum("rat,rat->rt", past, carry[stretch])
        partners, weights = zip(
            *(fit_relations(table, stretches) for table in (deviation, errors)), strict=True
        )
        unscaled = cls(
            period, profile, carry, np.array(partners), np.array(weights), np.ones((cells, VIEWS, tags))
        )

        def flat_views(placed: Placed) -> Placed:
            views = unscaled.step(unscaled.start(), placed).views
            return placed._replace(values=views.reshape(len(views), -1), campaign=0 * placed.campaign)

        count, _, squares = moments(map(flat_views, batches), (1, cells, VIEWS * tags))[:, 0]
        variance = local_variance(squares, count).reshape(cells, VIEWS, tags)
        least = np.maximum(floor / profile.spread.min(axis=0), LEAST_SHARE)
        scale = np.maximum(np.sqrt(variance), least[:, None])
        scale[:, LEVEL] = 1
        scale[:, REPEAT] = -np.log(np.clip(variance[:, REPEAT], 0.02, 1))
        return replace(unscaled, scale=scale)

    def start(self) -> Floats:
        return _new_state(self.carry.shape[2])

    def step(self, state: Floats, placed: Placed) -> Residuals:
        expected, spread, deviation = self.profile.compare(placed)
        views = np.empty((len(deviation), VIEWS, deviation.shape[1]))
        model = (self.period, self.carry, self.partners, self.weights, self.scale)
        _views(*model, state, placed.elapsed, placed.position, placed.values, spread, deviation, views)
        return Residuals(expected, spread, views)


def _new_state(tags: int) -> Floats:
    return np.zeros((_LAST_VALUE + 1, tags))


def _sample_rows(profile: Profile, batches: Sequence[Placed]) -> tuple[Floats, Floats, Ints]:
    """Evenly spaced deviations, each with its moving averages and its stretch, ordered by stretch."""
    rows = max(FIT_ROWS, FIT_READINGS // profile.mean.shape[2])
    stride = 1 + sum(len(each.position) for each in batches) // rows
    parts = []
    for index, placed in enumerate(batches):
        deviation = profile.compare(placed)[2]
        past = np.empty((len(deviation), _AVERAGES, deviation.shape[1]))
        _pasts(deviation, _new_state(deviation.shape[1]), past)
        parts.append(
            [column[index % stride :: stride].copy() for column in (deviation, past, placed.position)]
        )
    deviation, past, position = map(np.concatenate, zip(*parts, strict=True))
    stretch = (position + 0.5).astype(np.int64) * STRETCHES // profile.mean.shape[1]
    order = np.argsort(stretch, kind="stable")
    return deviation[order], past[order], stretch[order]


@kernel
def _remember(state: Floats, tag: int, deviation: float) -> None:
    state[_SEEN, tag] += 1
    for average in range(_AVERAGES):
        state[average, tag] += max(MEMORIES[average], 1 / state[_SEEN, tag]) * (
            deviation - state[average, tag]
        )


@kernel
def _pasts(deviation: Floats, state: Floats, past: Floats) -> None:
    for row in range(len(deviation)):
        for tag in range(deviation.shape[1]):
            for average in range(_AVERAGES):
                past[row, average, tag] = state[average, tag] if state[_SEEN, tag] else np.nan
            if not np.isnan(deviation[row, tag]):
                _remember(state, tag, deviation[row, tag])


@kernel
def _views(
    period: float,
    carry: Floats,
    partners: Ints,
    weights: Floats,
    scale: Floats,
    state: Floats,
    elapsed: Floats,
    position: Floats,
    values: Floats,
    spread: Floats,
    deviation: Floats,
    views: Floats,
) -> None:
    rows, tags = deviation.shape
    errors, explains, doubts = np.empty(tags), np.empty(tags), np.empty(tags)
    for row in range(rows):
        cell = int(position[row] + 0.5)
        stretch = cell * len(carry) // len(scale)
        for tag in range(tags):
            level = views[row, LEVEL, tag] = deviation[row, tag]
            errors[tag] = views[row, SURPRISE, tag] = views[row, CHANGE, tag] = views[row, REPEAT, tag] = (
                np.nan
            )
            if np.isnan(level):
                continue
            if state[_SEEN, tag]:
                # A gap is bridged by a straight line, so that the averages keep their meaning.
                periods = int(min((elapsed[row] - state[_SEEN_AT, tag]) / period + 0.4, LONGEST_BRIDGE))
                for left in range(periods, 1, -1):
                    _remember(state, tag, state[0, tag] + (level - state[0, tag]) / left)
                guess = 0.0
                for average in range(_AVERAGES):
                    guess += carry[stretch, average, tag] * state[average, tag]
                # Where the spread changes, a deviation may carry over in spreads or in the tag's own units.
                other = guess * state[_LAST_SPREAD, tag] / spread[row, tag]
                error = level - min(max(level, min(guess, other)), max(guess, other))
                if periods == 1:
                    errors[tag], views[row, CHANGE, tag] = error, error / scale[cell, CHANGE, tag]
                else:  # its partners' errors span another time, so it stands alone
                    views[row, SURPRISE, tag] = error / max(
                        scale[cell, CHANGE, tag], scale[cell, SURPRISE, tag]
                    )
                views[row, REPEAT, tag] = scale[cell, REPEAT, tag] * (
                    values[row, tag] == state[_LAST_VALUE, tag]
                )
            _remember(state, tag, level)
            state[_SEEN_AT, tag], state[_LAST_SPREAD, tag] = elapsed[row], spread[row, tag]
            state[_LAST_VALUE, tag] = values[row, tag]

        for view in range(2):
            # A tag gets the benefit of the doubt for whatever a missing or wild partner might explain.
            doubtful = False
            for tag in range(tags):
                source = errors[tag] if view else deviation[row, tag]
                trusted = TRUSTED * scale[cell, CHANGE if view else LEVEL, tag]
                explains[tag] = 0.0 if np.isnan(source) else source
                doubts[tag] = trusted if np.isnan(source) else max(0.0, abs(source) - trusted)
                doubtful |= doubts[tag] > 0
            for tag in range(tags):
                error, doubt = errors[tag] if view else deviation[row, tag], 0.0
                if view and np.isnan(error):
                    continue
                for slot in range(partners.shape[2]):
                    partner, weight = np.uint64(partners[view, tag, slot]), weights[view, stretch, tag, slot]
                    error -= weight * explains[partner]
                    if doubtful:
                        doubt += abs(weight) * doubts[partner]
                error -= min(max(error, -doubt), doubt)
                views[row, RELATION + view, tag] = error / scale[cell, RELATION + view, tag]
