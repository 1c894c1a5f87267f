"""Which features go with an outcome by more than chance, many comparisons and drift would allow."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from phasewatch.arrays import Floats, Ints
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.reference import VAGUE, filtered
from phasewatch.exploration.tables import members_of

SHUFFLES_AT_ONCE = 500
EXCEEDANCES = 10  # shuffles that the chance asked for should amount to


class Association(NamedTuple):
    z: Floats  # (features,) signed; about standard normal where there is no link
    p_value: Floats  # (features,) that any feature would score as much


def ranks(table: Floats) -> Floats:
    """Down each column, between 0 and 1. Ties share their mean rank, and NaN stays."""
    from scipy.stats import rankdata

    return (rankdata(table, axis=0, nan_policy="omit") - 0.5) / np.maximum((~np.isnan(table)).sum(axis=0), 1)


def associate(table: Floats, outcome: Floats, campaign: Ints, chance: float, p: Parameters) -> Association:
    """A likelihood ratio for each feature's normal scores: do they follow the outcome, or only wander?"""
    scores, outcome = np.nan_to_num(ndtri(ranks(table))), ndtri(ranks(outcome))
    campaigns, freedom = members_of(campaign), len(outcome) - len(set(campaign))
    both = np.column_stack([scores, outcome])
    without, given, signs = [], [], []
    for wander in (0, *p.wanders):
        innovations, logs = _innovations(both, campaigns, wander)
        squares = np.einsum("bf,bf->f", innovations, innovations) + 1e-9
        correlation = (innovations[:, -1] @ innovations / np.sqrt(squares * squares[-1]))[:-1]
        without.append(freedom * np.log(squares[:-1]) + logs)
        given.append(without[-1] + freedom * np.log1p(-np.minimum(correlation**2, 1 - 1e-9)))
        signs.append(np.sign(correlation))
    z = np.sqrt(np.maximum(np.min(without, axis=0) - np.min(given, axis=0), 0))
    z *= np.take_along_axis(np.array(signs), np.argmin(given, axis=0)[None], 0)[0]
    shuffles = max(p.shuffles, int(EXCEEDANCES / chance))
    largest = np.sort(_largest_by_chance(both, campaigns, shuffles, p.seed))
    largest = np.sqrt(-freedom * np.log1p(-np.minimum(largest**2, 1 - 1e-9)))
    return Association(
        z, (1 + len(largest) - np.searchsorted(largest, np.abs(z) - 1e-4)) / (1 + len(largest))
    )


def _innovations(table: Floats, campaigns: list[Ints], wander: float) -> tuple[Floats, float]:
    """Each row less what the earlier ones predict, at equal variance; and the log of what that scaled by."""
    innovations, logs = np.zeros_like(table), 0.0
    seen = np.broadcast_to(True, table.shape)
    for rows in campaigns:
        for row, level, precision in filtered(table, seen, rows, np.array(wander)):
            if precision[0] > 10 * VAGUE:
                widening = 1 + 1 / precision[0]
                innovations[row] = (table[row] - level) / np.sqrt(widening)
                logs += np.log(widening)
    return innovations, logs


def _largest_by_chance(both: Floats, campaigns: list[Ints], shuffles: int, seed: int) -> Floats:
    """Westfall and Young's max-T: the largest correlation with the last column, shuffled within campaigns."""
    random, both = np.random.default_rng(seed), both.copy()
    for rows in campaigns:
        both[rows] -= both[rows].mean(axis=0)
    both /= np.sqrt(np.square(both).sum(axis=0) + 1e-9)
    shuffled, largest = np.tile(both[:, -1], (SHUFFLES_AT_ONCE, 1)), []
    for _ in range(-(-shuffles // SHUFFLES_AT_ONCE)):
        for rows in campaigns:
            shuffled[:, rows] = random.permuted(shuffled[:, rows], axis=1)
        largest.append(np.abs(shuffled @ both[:, :-1]).max(axis=1))
    return np.concatenate(largest)
