"""Direct orthogonal signal correction (Westerhuis, de Jong and Smilde 2001), on inner products alone."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Floats

RIDGE = 0.01  # of a row's mean square; with more columns than rows, exact weights would fit noise
NEGLIGIBLE = 1e-9  # of the rows' whole sum of squares


class Products(NamedTuple):
    """All that the method needs to know of some unfolded rows."""

    inner: Floats  # (rows, batches) with each taught batch's row
    square: Floats  # (rows,) with itself

    @classmethod
    def of(cls, gram: Floats) -> Self:
        return cls(gram, np.diag(gram))

    def centred(self, means: Floats) -> Products:
        """With the mean taught row taken off every row. `means` is its product with each taught row."""
        with_mean = self.inner.mean(axis=1)
        return Products(
            self.inner - with_mean[:, None] - means + means.mean(), self.square - 2 * with_mean + means.mean()
        )


@dataclass(frozen=True, eq=False)
class Correction:
    """Takes from a row the largest variation that says nothing about its fault.

    Weights and loadings are combinations of the taught rows, and are kept as their coefficients.
    """

    weights: Annotated[Floats, "batches components"]
    loadings: Annotated[Floats, "batches components"]
    scores: Annotated[Floats, "batches components"]  # of the taught rows
    overlap: Annotated[Floats, "batches components"]  # of each taught row with each loading

    @classmethod
    def fit(cls, gram: Floats, membership: Floats, components: int) -> Self:
        """`gram` is of centred rows, and `membership` is the class matrix, (batches, faults)."""
        identity = np.eye(len(gram))
        within = identity - membership @ np.linalg.pinv(membership)
        variances, directions = np.linalg.eigh(within @ gram @ within)
        unrelated = directions[:, variances > NEGLIGIBLE * (np.trace(gram) + 1)][:, ::-1][:, :components]
        weights = np.linalg.solve(gram + RIDGE * (np.diag(gram).mean() or 1.0) * identity, unrelated)
        scores = gram @ weights
        loadings = scores @ np.linalg.inv(scores.T @ scores)
        return cls(weights, loadings, scores, gram @ loadings)

    def apply(self, products: Products) -> Products:
        """The products that the corrected rows have with the corrected taught rows."""
        scores = products.inner @ self.weights
        inner = products.inner - scores @ self.overlap.T
        remaining = inner @ self.loadings
        removed = (scores * (products.inner @ self.loadings + remaining)).sum(axis=1)
        return Products(inner - remaining @ self.scores.T, products.square - removed)
