"""How well an outcome can be told from the features, on batches that took no part in the fit."""

import numpy as np
from scipy.sparse.linalg import lsqr

from phasewatch.arrays import Flags, Floats
from phasewatch.exploration.association import ranks
from phasewatch.exploration.outcomes import Outcome
from phasewatch.exploration.parameters import Parameters
from phasewatch.exploration.tables import mean, members_of

CLIPPED = 3.0  # standard deviations


def held_out(table: Floats, broad: int, outcome: Outcome, p: Parameters) -> float:
    """The AUC or Q². A fold is a stretch of time from each label, so that neighbours leave together."""
    values, (fold, predicted, usual) = outcome.values, np.empty((3, len(table)))
    for place, rows in enumerate(members_of(outcome.strata)):
        fold[rows] = (np.arange(len(rows)) * p.folds // len(rows) + place * (len(rows) < p.folds)) % p.folds
    for out in (fold == each for each in np.unique(fold)):
        usual[out] = values[~out].mean()
        predicted[out] = _predicted(table[~out], values[~out] - values[~out].mean(), table[out], broad, p)
    if outcome.two_classes:
        return auc(predicted, values == 1)
    return float(1 - np.square(values - usual - predicted).sum() / np.square(values - usual).sum())


def auc(values: Floats, bad: Flags) -> float:
    """The chance that a bad batch has a higher value than a good one."""
    ranked = ranks(values)
    return float(0.5 + mean(ranked[bad]) - mean(ranked[~bad]))


def _predicted(known: Floats, outcome: Floats, new: Floats, broad: int, p: Parameters) -> Floats:
    """The mean of a few ridge regressions, so that nothing is tuned: many features may tell, or few.

    Those that weigh features about equally see only the first `broad` of them.
    """
    centre = mean(known)
    spread = np.sqrt(mean(np.square(known - centre)))
    varies = spread > 1e-9 * np.abs(centre)
    known, new = (
        np.nan_to_num((each - centre)[:, varies] / spread[varies]).clip(-CLIPPED, CLIPPED)
        for each in (known, new)
    )
    known, new = known - known.mean(axis=0), new - known.mean(axis=0)
    link = np.abs(outcome @ known)
    is_broad = np.flatnonzero(varies) < broad
    relative = link / (link.max(initial=0) or 1)
    weights = [*(is_broad * relative**power for power in p.broad_powers), relative**p.narrow_power]
    predictions = []
    for weight in (each / np.linalg.norm(each) for each in weights if (each * link).any()):
        predictions.append(new @ (weight * lsqr(known * weight, outcome, damp=1.0, atol=1e-4, btol=1e-4)[0]))
    return np.mean(predictions or [np.zeros(len(new))], axis=0)
