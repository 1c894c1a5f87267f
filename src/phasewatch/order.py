"""Order statistics of small arrays with no NaN, on which numpy's own spend most of their time in checks."""

import numpy as np

from phasewatch.arrays import Floats


def quantile(values: np.ndarray, share: float) -> Floats:
    """Over the first axis, interpolated as `numpy.quantile` does."""
    ordered = np.sort(values, axis=0)
    below, part = divmod(share * (len(ordered) - 1), 1)
    low = ordered[int(below)]
    return low + part * (ordered[int(below) + 1] - low) if part else low


def median(values: np.ndarray) -> Floats:
    return quantile(values, 0.5)
