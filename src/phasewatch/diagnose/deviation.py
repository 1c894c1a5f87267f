"""What every diagnoser starts from."""

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.data.samples import Samples
from phasewatch.detect.protocol import Detection

FARTHEST = 1e4  # a tag that never varies in good batches can be any number of spreads away


def deviation(samples: Samples, detection: Detection) -> Floats:
    """(samples, tags) How many spreads each reading lies from the expected one; NaN where missing."""
    spreads = (samples.values - detection.expected) / detection.spread
    return np.maximum(np.minimum(spreads, FARTHEST, out=spreads), -FARTHEST, out=spreads)
