"""The linear relations that hold in good batches, fitted stretch by stretch along the batch."""

from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.phases.profile import smooth

PARTNERS = 12  # tags that each tag is checked against; keeps the cost linear in the number of tags
RIDGE = 0.02
PERSISTENCE = 0.003  # weight of the prior that a deviation stays as it is
LEAST_SHARE = 0.05  # of a tag's spread, which no prediction is trusted to remove


class Relations(NamedTuple):
    partners: Ints  # (tags, partners)
    weights: Floats  # (stretches, tags, partners)


def fit_carry(deviation: Floats, past: Floats, stretches: list[slice]) -> Floats:
    """Weights (stretches, averages, tags) that predict a deviation from its tag's own moving averages.

    `past` is (rows, averages, tags), and its first average is the previous deviation.
    """
    table = np.concatenate([past, deviation[:, None]], axis=1)
    table = np.where(np.isnan(deviation + past[:, 0])[:, None], 0, table).transpose(2, 1, 0).copy()
    products = _shared([table[..., rows] @ table[..., rows].transpose(0, 2, 1) for rows in stretches])
    counts = _shared([np.full((1, 1, 1), rows.stop - rows.start + 1.0) for rows in stretches])
    prior = PERSISTENCE * counts * np.eye(past.shape[1])
    carry = np.linalg.solve(products[..., :-1, :-1] + prior, products[..., :-1, -1:] + prior[..., :1])
    return np.ascontiguousarray(carry[..., 0].transpose(0, 2, 1))


def fit_relations(table: Floats, stretches: list[slice]) -> Relations:
    """For each tag, the tags most correlated with it, and the ridge regression on them."""
    tags = table.shape[1]
    known = ~np.isnan(table)
    filled = np.where(known, table, 0)
    overall = _normalised(filled.T @ filled / len(table))[0]
    closeness = np.abs(overall).round(9) - 2 * np.eye(tags)
    partners = np.argsort(-closeness, axis=1, kind="stable")[:, : min(PARTNERS, tags - 1)].copy()
    circle = np.column_stack([np.arange(tags), partners])
    pairs = (circle[:, :, None], circle[:, None, :])

    # Gaps count as zeros. That shrinks the correlations a little, but keeps them consistent.
    products = _shared([(filled[rows].T @ filled[rows])[pairs] for rows in stretches])
    counts = np.maximum(_shared([known[rows].sum(axis=0, dtype=float)[circle] for rows in stretches]), 1)
    correlation, size = _normalised(products / np.sqrt(counts[..., :, None] * counts[..., None, :]))
    ridge = RIDGE + partners.shape[1] / (3 * counts[..., :1, None])
    gram = correlation[..., 1:, 1:] + ridge * np.eye(partners.shape[1])
    weights = np.linalg.solve(gram, correlation[..., 1:, :1])[..., 0]
    return Relations(partners, weights * size[..., :1] / size[..., 1:])


def _normalised(covariance: Floats) -> tuple[Floats, Floats]:
    size = np.sqrt(np.maximum(np.diagonal(covariance, axis1=-2, axis2=-1), LEAST_SHARE**2))
    return covariance / (size[..., :, None] * size[..., None, :]), size


def _shared(sums: list[Floats]) -> Floats:
    """Each stretch's sums, averaged with its two neighbours' so that the relations change gradually."""
    stacked = np.array(sums)
    return smooth(stacked.reshape(len(sums), -1), 1).reshape(stacked.shape)
