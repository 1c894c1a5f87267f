"""Which features go with an outcome by more than chance, many comparisons and drift would allow."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
lazy from scipy.stats import rankdata

from phasewatch.arrays import Floats, Ints
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.reference import VAGUE, filtered
from phasewatch.exploration.tables import centred, members_of

SHUFFLES_AT_ONCE = 500
EXCEEDANCES = 10  # shuffles that the chance asked for should amount to


class Association(NamedTuple):
    """By feature. A z-score is signed, and about standard normal where there is no link."""

    z: Floats  # within campaigns, allowing for drift
    p_value: Floats  # that any feature would score as much within campaigns, if nothing drifted
    beyond_drift: Floats  # that any would score as much as `z`
    pooled: Floats  # the same as `p_value`, allowing for neither campaigns nor drift


def ranks(table: Floats) -> Floats:
    """Down each column, between 0 and 1. Ties share their mean rank, and NaN stays."""
    return (rankdata(table, axis=0, nan_policy="omit") - 0.5) / np.maximum((~np.isnan(table)).sum(axis=0), 1)


def associate(table: Floats, outcome: Floats, campaign: Ints, chance: float, p: Parameters) -> Association:
    """A likelihood ratio for each feature's normal scores: do they follow the outcome, or only wander?"""
    campaigns, freedom = members_of(campaign), len(outcome) - len(set(campaign))
    both = _normal_scores(np.column_stack([centred(table, campaign), outcome]))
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
    within = _unit_columns(both, campaigns)
    pooled = _unit_columns(_normal_scores(np.column_stack([table, outcome])), [np.arange(len(table))])
    largest = np.sort(
        _largest_by_chance(within, campaigns, max(p.shuffles, int(EXCEEDANCES / chance)), p.seed)
    )

    def p_value(correlation: Floats) -> Floats:
        return (1 + len(largest) - np.searchsorted(largest, np.abs(correlation) - 1e-6)) / (1 + len(largest))

    plain, overall = (each[:, -1] @ each[:, :-1] for each in (within, pooled))
    return Association(
        z, p_value(plain), p_value(np.sqrt(-np.expm1(-(z**2) / max(freedom, 1)))), p_value(overall)
    )


def _normal_scores(table: Floats) -> Floats:
    return np.nan_to_num(ndtri(ranks(table)))


def _unit_columns(table: Floats, campaigns: list[Ints]) -> Floats:
    """So that the product of two is their correlation within campaigns."""
    table = table.copy()
    for rows in campaigns:
        table[rows] -= table[rows].mean(axis=0)
    return table / np.sqrt(np.square(table).sum(axis=0) + 1e-9)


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
    random = np.random.default_rng(seed)
    shuffled, largest = np.tile(both[:, -1], (SHUFFLES_AT_ONCE, 1)), []
    for _ in range(-(-shuffles // SHUFFLES_AT_ONCE)):
        for rows in campaigns:
            shuffled[:, rows] = random.permuted(shuffled[:, rows], axis=1)
        largest.append(np.abs(shuffled @ both[:, :-1]).max(axis=1))
    return np.concatenate(largest)
