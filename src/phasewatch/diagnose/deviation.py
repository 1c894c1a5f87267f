"""What every diagnoser starts from."""

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection


def deviation(samples: Samples, detection: Detection, farthest: float = 1e12) -> Floats:
    """(samples, tags) How many spreads each reading lies from the expected one; NaN where missing.

    It is capped, since a tag that never varies in good batches can be any number of spreads away.
    """
    spreads = (samples.values - detection.expected) / detection.spread
    return np.maximum(np.minimum(spreads, farthest), -farthest)
