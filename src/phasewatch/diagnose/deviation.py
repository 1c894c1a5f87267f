"""What every diagnoser starts from."""

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.compiled import kernel
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection


def deviation(samples: Samples, detection: Detection, farthest: float = 1e12) -> Floats:
    """(samples, tags) How many spreads each reading lies from the expected one; NaN where missing.

    It is capped, since a tag that never varies in good batches can be any number of spreads away.
    """
    deviations = np.empty(samples.values.shape)
    _divide(samples.values, detection.expected, detection.spread, farthest, deviations)
    return deviations


@kernel
def _divide(values: Floats, expected: Floats, spread: Floats, farthest: float, deviations: Floats) -> None:
    for row in range(len(values)):
        for tag in range(values.shape[1]):
            spreads = (values[row, tag] - expected[row, tag]) / spread[row, tag]
            deviations[row, tag] = np.copysign(farthest, spreads) if abs(spreads) > farthest else spreads
