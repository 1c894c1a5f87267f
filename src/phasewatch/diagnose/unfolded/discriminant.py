"""Kernel Fisher discriminant analysis, and the schemes that the paper compares it with."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.diagnose.unfolded.correction import NEGLIGIBLE, Products
from phasewatch.settings import Kernel, Scheme

RIDGE = 0.01  # of the mean variance, added to the total scatter
EXPLAINED = 0.9  # share of the variance that PCA and KPCA keep


@dataclass(frozen=True, eq=False)
class Discriminant:
    """Maps a row to its scores. PCA and FDA are KPCA and KFDA with a linear kernel."""

    kernel: Kernel
    squares: Annotated[Floats, "batches"]  # of the taught rows
    means: Annotated[Floats, "batches"]  # of the kernel matrix's columns
    axes: Annotated[Floats, "batches scores"]  # at least two, so that there is a plane to draw

    @classmethod
    def fit(cls, taught: Products, membership: Floats, scheme: Scheme, kernel: Kernel) -> Self:
        kernel = kernel if scheme in ("kfda", "kpca") else "linear"
        matrix = _kernel(kernel, taught, taught.square)
        means = matrix.mean(axis=0)
        variances, components = np.linalg.eigh(Products.of(matrix).centred(means).inner)
        kept = np.flatnonzero(variances > NEGLIGIBLE * len(matrix))[::-1]
        variances, components = variances[kept], components[:, kept]
        if scheme in ("kfda", "fda"):
            choice = _fisher(components, variances, membership)
        else:
            choice = np.eye(len(kept))[:, np.cumsum(variances) - variances < EXPLAINED * variances.sum()]
        axes = components / np.sqrt(variances) @ choice
        return cls(
            kernel, taught.square.copy(), means, np.pad(axes, ((0, 0), (0, max(0, 2 - axes.shape[1]))))
        )

    def scores(self, products: Products) -> Floats:
        # Each axis sums to zero, which does the other half of the centring.
        return (_kernel(self.kernel, products, self.squares) - self.means) @ self.axes


def _kernel(kernel: Kernel, products: Products, squares: Floats) -> Floats:
    scale = squares.mean() or 1.0
    if kernel == "polynomial":
        return (1 + products.inner / scale) ** 2
    if kernel == "rbf":
        return np.exp((2 * products.inner - products.square[:, None] - squares) / (2 * scale))
    return products.inner / scale


def _fisher(components: Floats, variances: Floats, membership: Floats) -> Floats:
    """The combinations of principal components with the most between-group scatter for their total."""
    whitening = 1 / np.sqrt(variances + RIDGE * variances.sum() / len(components))
    between = (membership / np.sqrt(membership.sum(axis=0))).T @ (components * np.sqrt(variances) * whitening)
    directions = np.linalg.svd(between, full_matrices=False).Vh[: membership.shape[1] - 1]
    return (directions * whitening).T
