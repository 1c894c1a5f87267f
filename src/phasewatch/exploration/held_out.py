"""How well an outcome can be told from the features, on batches that took no part in the fit."""

import numpy as np

from phasewatch.arrays import Flags, Floats
from phasewatch.exploration.association import ranks
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.tables import mean, members_of

COMPONENTS = 3
KEPT = (1.0, 0.1, 0.01)  # shares of the features, the best correlated first
FEWEST_KEPT = 3
CLIPPED = 3.0  # standard deviations


def held_out(table: Floats, outcome: Floats, two_classes: bool, p: Parameters) -> float:
    """The AUC or Q². Each fold is a stretch of time, of each class, so that neighbours leave together."""
    fold, predicted, usual = np.empty(len(outcome), int), np.empty(len(outcome)), np.empty(len(outcome))
    classes = members_of(outcome if two_classes else np.zeros_like(outcome))  # type: ignore[arg-type]
    folds = min(p.folds, *map(len, classes))
    for rows in classes:
        fold[rows] = np.arange(len(rows)) * folds // len(rows)
    for out in (fold == each for each in range(folds)):
        usual[out] = outcome[~out].mean()
        predicted[out] = _predicted(table[~out], outcome[~out] - outcome[~out].mean(), table[out])
    if two_classes:
        return auc(predicted, outcome == 1)
    return float(1 - np.square(outcome - usual - predicted).sum() / np.square(outcome - usual).sum())


def auc(values: Floats, bad: Flags) -> float:
    """The chance that a bad batch has a higher value than a good one."""
    ranked = ranks(values)
    return float(0.5 + mean(ranked[bad]) - mean(ranked[~bad]))


def _predicted(known: Floats, outcome: Floats, new: Floats) -> Floats:
    """The mean of several PLS models, so that nothing is tuned: a few features may tell, or many."""
    centre = mean(known)
    spread = np.sqrt(mean(np.square(known - centre)))
    varies = spread > 1e-9 * np.abs(centre)
    known, new = (
        np.nan_to_num((each - centre)[:, varies] / spread[varies]).clip(-CLIPPED, CLIPPED)
        for each in (known, new)
    )
    known, new = known - known.mean(axis=0), new - known.mean(axis=0)
    best = np.argsort(-np.abs(outcome @ known), kind="stable")
    subsets = (best[: max(FEWEST_KEPT, int(share * len(best)))] for share in KEPT)
    return np.mean([_pls(known[:, kept], outcome, new[:, kept]) for kept in subsets], axis=0)


def _pls(known: Floats, outcome: Floats, new: Floats) -> Floats:
    """By NIPALS; the mean of the predictions with one component, two, and so on."""
    predictions = np.zeros((COMPONENTS, len(new)))
    for component in range(COMPONENTS):
        weights = outcome @ known
        if np.linalg.norm(weights) <= 1e-9 * np.linalg.norm(outcome):
            break
        scores, new_scores = known @ weights, new @ weights
        loadings, slope = scores @ known / (scores @ scores), scores @ outcome / (scores @ scores)
        predictions[component:] += slope * new_scores
        known, new = known - np.outer(scores, loadings), new - np.outer(new_scores, loadings)
    return predictions.mean(axis=0)
