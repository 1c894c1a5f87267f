"""Random projection with the two matrices of Achlioptas (2003). Both keep squared distances on average."""

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.settings import Projection

# The equally likely entries of each. The detection paper omits the factor that gives the sparse ones
# a variance of 1.
_ENTRIES = {"dense": np.array([-1.0, 1.0]), "sparse": np.sqrt(3) * np.array([-1.0, 0, 0, 0, 0, 1.0])}


def project(points: Floats, kind: Projection, dimensions: int, random: np.random.Generator) -> Floats:
    """The rows of `points` in fewer dimensions; unchanged if they have no more than that already."""
    if kind == "none" or points.shape[1] <= dimensions:
        return points
    return points @ random.choice(_ENTRIES[kind], (points.shape[1], dimensions)) / np.sqrt(dimensions)
