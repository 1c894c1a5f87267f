"""What is normal for a batch's conditions, such as its load or its charge."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
lazy from scipy.special import betaincinv

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.detect.following.record import cell_errors
from phasewatch.phases.profile import Placed, Profile
from phasewatch.phases.smoothing import smooth

FOLDS = 10
ZONES = 8
MOST_BATCHES = 400  # the latest, that the effects are fitted on
BATCHES_PER_COLUMN, MOST_COLUMNS = 5, 12
WINSOR = 6.0  # spreads
CHANCE = 0.02  # of taking up a condition that has no effect
LEAST_GAIN = 0.2  # of some tag's squared deviations, that a condition must explain
SIGNIFICANT = 3.0  # times what chance explains, for an effect to be kept at all
RIDGE = 1e-3


class Adjustment(NamedTuple):
    """Of one batch."""

    offset: Floats  # (campaigns, cells, tags) of the means
    doubt: Floats  # (cells, tags) how far the conditions that were not given may have moved them
    excluded: Flags  # (campaigns,) those that were run under other conditions


class Effects(NamedTuple):
    columns: Annotated[Ints, "effects"]  # of the conditions that move the means
    slopes: Annotated[Floats, "effects cells tags"]
    centres: Annotated[Floats, "campaigns effects"]
    seen: Annotated[Floats, "2 effects"]  # the least and the most
    # Of each campaign, for the conditions that never varied within one; else NaN.
    settings: Annotated[Floats, "campaigns conditions"]

    def of(self, conditions: Floats) -> Adjustment:
        """A straight line is trusted for half of its range beyond either end."""
        if len(conditions) != self.settings.shape[1]:
            conditions = np.full(self.settings.shape[1], np.nan)
        (low, high), given = self.seen, conditions[self.columns]
        away = np.clip(given, 1.5 * low - 0.5 * high, 1.5 * high - 0.5 * low) - self.centres
        unknown = np.isnan(given) * np.maximum(high - self.centres, self.centres - low).max(axis=0)
        excluded = np.fmax(np.abs(conditions - self.settings), 0).sum(axis=1) > 0
        return Adjustment(
            np.tensordot(np.nan_to_num(away), self.slopes, 1),
            np.sqrt(np.tensordot(unknown**2, self.slopes**2, 1)),
            excluded & ~excluded.all(),
        )

    def for_campaigns(self, fitted: Sequence[int]) -> Self:
        return self._replace(centres=self.centres[fitted], settings=self.settings[fitted])


class Conditioning(NamedTuple):
    """A past batch is adjusted by effects that were fitted without it, as a new one will be."""

    effects: Effects
    held_out: dict[str, Effects]

    @classmethod
    def fit(
        cls, placed: dict[str, Placed], conditions: Floats, profile: Profile, usable: Flags
    ) -> Self | None:
        """`conditions` has a row for each batch. None if they tell nothing of the `usable` tags."""
        ids, campaign = list(placed), np.array([each.campaign[-1] for each in placed.values()])
        members = [campaign == group for group in range(len(profile.mean))]
        ranges = np.array([_range(conditions[own]) for own in members])
        fixed = (ranges[:, 0] == ranges[:, 1]).all(axis=0) & (np.ptp(ranges[:, 0], axis=0) > 0)
        known = np.array([np.maximum((~np.isnan(conditions[own])).sum(axis=0), 1) for own in members])
        centres = np.array([np.nansum(conditions[own], axis=0) for own in members]) / known
        design = (np.nan_to_num(conditions - centres[campaign]) * ~fixed)[-MOST_BATCHES:]
        errors = np.array(
            [np.clip(cell_errors(placed[batch], profile), -WINSOR, WINSOR) for batch in ids[-MOST_BATCHES:]],
            np.float32,
        )
        columns = _select(design, errors[..., usable], len(members))
        if not len(columns) and not fixed.any():
            return None
        seen, settings = _range(conditions[:, columns]), np.where(fixed, ranges[:, 0], np.nan)
        unit = profile.spread.mean(axis=0)
        errors *= (profile.spread / unit).astype(np.float32)[campaign[-MOST_BATCHES:]]

        def without(fold: int) -> Effects:
            kept = np.arange(len(ids))[-MOST_BATCHES:] % FOLDS != fold
            slopes = _slopes(design[kept][:, columns], errors[kept]) * unit
            return Effects(columns, slopes, centres[:, columns], seen, settings)

        folds = [without(fold) for fold in range(FOLDS)]
        return cls(without(-1), {batch: folds[place % FOLDS] for place, batch in enumerate(ids)})


def _range(table: Floats) -> Floats:
    return np.array([np.fmin.reduce(table, initial=np.nan), np.fmax.reduce(table, initial=np.nan)])


def _select(design: Floats, errors: np.ndarray, campaigns: int) -> Ints:
    """Forward selection. A batch is one observation, however many zones show the effect."""
    left = np.stack([zone.mean(axis=1) for zone in np.array_split(errors, min(ZONES, errors.shape[1]), 1)], 1)
    sizes, chosen = np.square(design).sum(axis=0), list[int]()
    tests = max(1, np.count_nonzero(sizes) * left.shape[2])
    while len(chosen) < min(MOST_COLUMNS, len(design) // BATCHES_PER_COLUMN):
        squares = np.square(design).sum(axis=0)
        directions = design * (squares > 1e-6 * sizes) / np.sqrt(squares + 1e-300)
        along = np.tensordot(directions.T, left, 1)
        # The floor keeps a tag that hardly varies from speaking for its rounding errors.
        explained = np.square(along).sum(axis=1) / (
            np.square(left).sum(axis=(0, 1)) + 0.02 * left[..., 0].size
        )
        best, freedom = int(explained.max(axis=1).argmax()), max(1, len(design) - campaigns - len(chosen) - 1)
        if explained.max() < max(LEAST_GAIN, betaincinv(0.5, freedom / 2, 1 - CHANCE / tests)):
            break
        chosen.append(best)
        left = left - np.multiply.outer(directions[:, best], along[best])
        design = design - np.outer(directions[:, best], directions[:, best] @ design)
    return np.array(chosen, np.int64)


def _slopes(design: Floats, errors: np.ndarray) -> Floats:
    """Least squares in each cell, shrunk by the non-negative garrote where they explain little."""
    (batches, cells, tags), count = errors.shape, design.shape[1]
    gram, products = design.T @ design, design.T.astype(np.float32) @ errors.reshape(batches, -1)
    slopes = np.linalg.solve(gram + np.diag(RIDGE * np.diagonal(gram) + 1e-300), products)
    explained = (slopes * products).sum(axis=0).reshape(cells, tags)
    chance = (np.einsum("bct,bct->ct", errors, errors) - explained) * count / max(1, batches - count)
    power = np.maximum(smooth(explained, max(1, cells // ZONES // 2)), explained / SIGNIFICANT)
    return slopes.reshape(count, cells, tags) * np.clip(1 - SIGNIFICANT * chance / (power + 1e-300), 0, 1)
