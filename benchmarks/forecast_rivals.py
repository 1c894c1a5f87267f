"""What an engineer would forecast quality with: multiway PLS, ridge, extra trees and the lab's trend.

Each is tuned for every attribute and time, on the batches that it is fitted to.
"""

import warnings
from itertools import product

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesRegressor

from phasewatch.evaluation.forecasts import ridge, trend

POINTS = 100  # in a whole batch, for multiway PLS
COMPONENTS = 10
BLOCK_WEIGHTS = (0.3, 1.0, 3.0)  # of the conditions, against all the readings
FORESTS = ((2, 0.33), (2, 1.0), (5, 0.33))  # the least leaf, and the share of inputs tried


def unfolded(batch, until):
    """Up to that time, by the clock. A whole batch is stretched to one length."""
    elapsed = batch.time - batch.time[0]
    times = np.linspace(0, elapsed[-1] if until == np.inf else until, POINTS)
    return np.concatenate([np.interp(times, elapsed, column) for column in batch.values.T])


def summarised(batch, until):
    """Each tag's mean and spread in four windows, its extremes and its last value."""
    values = batch.values[: max(4, np.searchsorted(batch.time - batch.time[0], until) + 1)]
    parts = [each(part, axis=0) for part in np.array_split(values, 4) for each in (np.nanmean, np.nanstd)]
    return np.concatenate([*parts, np.nanmin(values, axis=0), np.nanmax(values, axis=0), values[-1]])


def scaled(x, fitted):
    known = np.ma.masked_invalid(x)
    spread = np.ma.masked_less(known[:fitted].std(axis=0), 1e-9)
    return np.ma.filled((known - known[:fitted].mean(axis=0)) / spread, 0).clip(-6, 6)


def multiway_pls(readings, conditions, y, fitted):
    """The components and the conditions' weight are chosen in five folds of consecutive batches."""
    rows = np.flatnonzero(np.isfinite(y[:fitted]))
    readings, conditions = (
        scaled(each, fitted) / max(each.shape[1], 1) ** 0.5 for each in (readings, conditions)
    )

    def by_components(x, train):
        """A column for each number of them, from none."""
        pls = PLSRegression(COMPONENTS, scale=False).fit(x[train], y[train])
        steps = np.nan_to_num(pls.transform(x) * pls.y_loadings_[0])
        return y[train].mean() + np.cumsum(np.c_[np.zeros(len(x)), steps], axis=1)

    blocks = [np.c_[readings, weight * conditions] for weight in BLOCK_WEIGHTS[: 3 if conditions.size else 1]]
    errors = np.zeros((len(blocks), COMPONENTS + 1))
    for (at, x), fold in product(enumerate(blocks), np.array_split(rows, 5)):
        errors[at] += ((by_components(x, np.setdiff1d(rows, fold))[fold] - y[fold, None]) ** 2).sum(axis=0)
    block, components = np.unravel_index(errors.argmin(), errors.shape)
    return by_components(blocks[block], rows)[:, components]


def extra_trees(x, y, fitted):
    """The settings are chosen out of bag, and the forest is then grown on every batch."""
    rows, x = np.flatnonzero(np.isfinite(y[:fitted])), scaled(x, fitted)

    def forest(trees, leaf, share, **options):
        model = ExtraTreesRegressor(
            trees, min_samples_leaf=leaf, max_features=share, random_state=0, **options
        )
        return model.fit(x[rows], y[rows])

    best = max(FORESTS, key=lambda each: forest(30, *each, bootstrap=True, oob_score=True).oob_score_)
    return forest(100, *best).predict(x)


def rivals(batches, conditions, results, fitted, until, ordered):
    """By name, (later batches, attributes). With no order, the trend is the mean."""
    with warnings.catch_warnings(action="ignore"):
        whole = np.array([unfolded(batch, until) for batch in batches])
        summary = np.c_[[summarised(batch, until) for batch in batches], conditions]
        methods = {
            "Multiway PLS": lambda y: multiway_pls(whole, conditions, y, fitted),
            "Ridge": lambda y: ridge(scaled(summary, fitted), y, fitted),
            "Extra trees": lambda y: extra_trees(summary, y, fitted),
            "Lab's trend": lambda y: trend(y, fitted) if ordered else np.full(len(y), np.nanmean(y[:fitted])),
        }
        return {name: np.array([method(y)[fitted:] for y in results.T]).T for name, method in methods.items()}
