"""Three views of each reading: against the good batches, against the other tags, and against its own past."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.phases.profile import Placed, Profile, local_variance, moments

LEVEL, RELATION, SURPRISE = range(3)
MEMORIES = (1.0, 0.3, 0.05)  # weights of the moving averages that predict a tag's next deviation
PARTNERS = 12  # tags that each tag is checked against
RIDGE = 0.02
FIT_ROWS = 20_000
LEAST_SHARE = 0.05  # of a tag's spread that no prediction is trusted to remove

_AVERAGES = len(MEMORIES)


class Residuals(NamedTuple):
    expected: Floats  # (samples, tags)
    spread: Floats  # (samples, tags)
    views: Floats  # (samples, 3, tags), each of unit spread in good batches; NaN where not known


@dataclass(frozen=True, eq=False)
class Predictor:
    profile: Profile
    stretch: Annotated[Ints, "cells"]  # the regressions hold for a stretch of cells each
    carry: Annotated[Floats, "stretches 3 tags"]  # weights on a tag's own moving averages
    partners: Annotated[Ints, "2 stretches tags partners"]  # for RELATION and SURPRISE
    weights: Annotated[Floats, "2 stretches tags partners"]
    scale: Annotated[Floats, "2 cells tags"]

    @classmethod
    def fit(
        cls, batches: Sequence[Placed], paces: Sequence[Floats], campaigns: int, stretch: Ints, floor: Floats
    ) -> Self:
        profile = Profile.fit(batches, campaigns, len(stretch), floor)
        tags, stretches = len(floor), stretch[-1] + 1
        stride = 1 + sum(map(len, paces)) // FIT_ROWS
        deviations, pasts, places = [], [], []
        for index, placed in enumerate(batches):
            deviation = profile.compare(placed)[2]
            past = np.empty((len(deviation), _AVERAGES, tags))
            _pasts(deviation, _new_state(tags), past)
            rows = slice(index % stride, None, stride)
            deviations.append(deviation[rows].copy())
            pasts.append(past[rows].copy())
            places.append(stretch[(placed.position[rows] + 0.5).astype(np.int64)])
        deviation, past, place = np.concatenate(deviations), np.concatenate(pasts), np.concatenate(places)

        fits = [_regress(deviation[place == each], past[place == each]) for each in range(stretches)]
        carry, partners, weights = (
            np.stack(part, axis) for part, axis in zip(zip(*fits, strict=True), (0, 1, 1), strict=True)
        )
        unscaled = cls(profile, stretch, carry, partners, weights, np.ones((2, len(stretch), tags)))

        errors = (
            Placed(
                unscaled.step(unscaled.start(), placed, pace).views.reshape(len(pace), -1),
                placed.position,
                0 * placed.campaign,
            )
            for placed, pace in zip(batches, paces, strict=True)
        )
        count, _, squares = moments(errors, (1, len(stretch), 3 * tags))[:, 0]
        scale = np.sqrt(local_variance(squares, count)).reshape(-1, 3, tags).transpose(1, 0, 2)[1:]
        least = np.maximum(floor / profile.spread.min(axis=0), LEAST_SHARE)
        return replace(unscaled, scale=np.ascontiguousarray(np.maximum(scale, least)))

    def start(self) -> Floats:
        return _new_state(self.scale.shape[2])

    def step(self, state: Floats, placed: Placed, pace: Floats) -> Residuals:
        """`pace` is the time since the sample before, in usual periods."""
        expected, spread, deviation = self.profile.compare(placed)
        views = np.empty((len(deviation), 3, deviation.shape[1]))
        model = (self.stretch, self.carry, self.partners, self.weights, self.scale)
        _views(*model, state, deviation, placed.position, pace, views)
        return Residuals(expected, spread, views)


def _new_state(tags: int) -> Floats:
    """Per tag: the moving averages, the readings seen, the periods since the last, and scratch space."""
    return np.zeros((_AVERAGES + 3, tags))


def _regress(deviation: Floats, past: Floats) -> tuple[Floats, Ints, Floats]:
    known = ~np.isnan(deviation + past[:, 0])
    target, inputs = np.where(known, deviation, 0).T, np.where(known[:, None], past, 0).transpose(2, 1, 0)
    gram = inputs @ inputs.transpose(0, 2, 1) + (1e-3 * len(deviation) + 1e-9) * np.eye(_AVERAGES)
    carry = np.linalg.solve(gram, inputs @ target[:, :, None])[:, :, 0].T
    surprise = deviation - np.einsum("rat,at->rt", past, carry)
    partners, weights = zip(_partners(deviation), _partners(surprise), strict=True)
    return carry, np.stack(partners), np.stack(weights)


def _partners(table: Floats) -> tuple[Ints, Floats]:
    """For each tag, the tags most correlated with it, and the ridge regression on them."""
    rows, tags = table.shape
    known = ~np.isnan(table)
    filled = np.where(known, table, 0)
    shared = known.T.astype(float) @ known
    covariance = filled.T @ filled / np.maximum(shared, 1)
    size = np.sqrt(np.maximum(covariance.diagonal(), LEAST_SHARE**2))
    correlation = covariance / np.outer(size, size) * (shared > 0.5 * rows)
    np.fill_diagonal(correlation, 0)
    closeness = np.abs(correlation).round(9) - np.eye(tags)
    partners = np.argsort(-closeness, axis=1, kind="stable")[:, : min(PARTNERS, tags - 1)]
    # Pairwise estimates from gappy data need not be consistent; the ridge grows to cover that.
    ridge = RIDGE + partners.shape[1] / max(rows, 1) + (1 - known.mean() if rows else 0) * 0.2
    gram = correlation[partners[:, :, None], partners[:, None, :]] + (1 + ridge) * np.eye(partners.shape[1])
    weights = np.linalg.solve(gram, np.take_along_axis(correlation, partners, 1)[:, :, None])[:, :, 0]
    return partners, weights * size[:, None] / size[partners]


@kernel
def _remember(state: Floats, deviation: Floats) -> None:
    for tag in range(len(deviation)):
        if not np.isnan(deviation[tag]):
            state[_AVERAGES, tag] += 1
            state[_AVERAGES + 1, tag] = 0
            for average in range(_AVERAGES):
                weight = max(MEMORIES[average], 1 / state[_AVERAGES, tag])
                state[average, tag] += weight * (deviation[tag] - state[average, tag])


@kernel
def _pasts(deviation: Floats, state: Floats, past: Floats) -> None:
    for row in range(len(deviation)):
        for average in range(_AVERAGES):
            for tag in range(deviation.shape[1]):
                past[row, average, tag] = state[average, tag] if state[_AVERAGES, tag] else np.nan
        _remember(state, deviation[row])


@kernel
def _views(
    stretch: Ints,
    carry: Floats,
    partners: Ints,
    weights: Floats,
    scale: Floats,
    state: Floats,
    deviation: Floats,
    position: Floats,
    pace: Floats,
    views: Floats,
) -> None:
    tags = deviation.shape[1]
    waited, surprise = state[_AVERAGES + 1], state[_AVERAGES + 2]
    for row in range(len(deviation)):
        cell = int(position[row] + 0.5)
        part = stretch[cell]
        for tag in range(tags):
            waited[tag] += pace[row]
            error = deviation[row, tag]
            for average in range(_AVERAGES):
                error -= carry[part, average, tag] * state[average, tag]
            # More can happen in a longer wait.
            surprise[tag] = error / np.sqrt(max(waited[tag], 1.0)) if state[_AVERAGES, tag] else np.nan
            views[row, LEVEL, tag] = deviation[row, tag]
        for view in range(2):
            source = surprise if view else deviation[row]
            for tag in range(tags):
                error, doubt = source[tag], 0.0
                for slot in range(partners.shape[3]):
                    partner, weight = partners[view, part, tag, slot], weights[view, part, tag, slot]
                    if np.isnan(source[partner]):
                        doubt += abs(weight) * (scale[1, cell, partner] if view else 1.0)
                    else:
                        error -= weight * source[partner]
                # What a missing partner would have explained widens the yardstick.
                views[row, view + 1, tag] = error / (scale[view, cell, tag] + 2 * doubt)
        _remember(state, deviation[row])
