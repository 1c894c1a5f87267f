"""Phases from a trajectory: scale, project, cluster with K-means, and fold the jump points in."""

import numpy as np
lazy from scipy.cluster.vq import kmeans, vq

from phasewatch.arrays import Floats, Ints
from phasewatch.errors import InputError
from phasewatch.phases.projection import project
from phasewatch.settings import Settings

MOST_PHASES = 8  # when chosen from the data
WORTHWHILE = 0.04  # share of the trajectory's movement that one more phase must explain
SHORTEST = 0.02  # share of the batch; anything briefer is a jump point
MOST_CUTS = 200  # places tried at once
RESTARTS = 8
ROUNDING = 1e-10  # of a tag's level; a tag that moves less is constant


def divide(trajectory: Floats, settings: Settings, scale: Floats | None = None) -> Ints:
    """The position at which each phase starts, the first being 0.

    `trajectory` is (positions, tags), NaN where unknown. Each tag is divided by its `scale`, by default
    its own standard deviation along the trajectory.
    """
    length = len(trajectory)
    if settings.phases is not None and settings.phases > length:
        raise InputError(f"phases is {settings.phases}, but a usual batch has only {length} samples")
    random = np.random.default_rng(settings.seed)
    points = project(_scaled(trajectory, scale), settings.projection, settings.dimensions, random)
    if settings.phases is not None:
        return _cluster(points, settings.phases, random)
    for count in range(_count_phases(points), 1, -1):
        starts = _cluster(points, count, random)
        if np.diff(starts, append=length).min() >= _shortest(length):
            return starts
    return np.zeros(1, np.int64)


def fold_jumps(points: Floats, clusters: Ints, count: int) -> Ints:
    """Of the places where the cluster changes, keep those that best leave `count` contiguous phases."""
    cuts = np.flatnonzero(np.diff(clusters)) + 1
    if len(cuts) < count - 1:  # too few distinct points
        cuts = np.union1d(cuts, np.arange(1, count) * len(points) // count)
    return _best_divisions(points, cuts, count)[-1][0]


def bridge_gaps(table: Floats) -> Floats:
    """Interpolate down each column's NaN, in place. An empty column becomes 0."""
    rows = np.arange(len(table))
    for column in np.flatnonzero(np.isnan(table).any(axis=0)):
        known = ~np.isnan(table[:, column])
        table[:, column] = np.interp(rows, rows[known], table[known, column]) if known.any() else 0
    return table


def _scaled(trajectory: Floats, scale: Floats | None) -> Floats:
    points = bridge_gaps(np.array(trajectory, np.float64))
    level = points.mean(axis=0)
    points -= level
    spread = np.sqrt(np.einsum("pt,pt->t", points, points) / len(points))
    moving = spread > ROUNDING * np.abs(level)
    points /= spread + ~moving if scale is None else scale
    return points if moving.all() else points[:, moving]


def _cluster(points: Floats, count: int, random: np.random.Generator) -> Ints:
    clusters = np.zeros(len(points), np.int64)
    if count > 1 and points.any():
        centres, _ = kmeans(points, count, RESTARTS, thresh=1e-3 * points.std(), seed=random)
        clusters = vq(points, centres)[0]
    return fold_jumps(points, clusters, count)


def _count_phases(points: Floats) -> int:
    """Add phases while each explains a fair share of the movement, and more than noise would."""
    length = len(points)
    most = min(MOST_PHASES, length // _shortest(length))
    if most < 2 or not points.any():
        return 1
    noise = np.square(np.diff(points, axis=0)).sum(axis=1).mean() / 2
    price = max(WORTHWHILE * (np.square(points).sum() - length * noise), 2 * np.log(length) * noise)
    explained = np.array([gain for _, gain in _best_divisions(points, np.arange(1, length), most)])
    return int(np.argmax(explained - price * np.arange(most))) + 1


def _best_divisions(points: Floats, cuts: Ints, most: int) -> list[tuple[Ints, float]]:
    """For 1 to `most` phases, the starts among `cuts` with the least squared error, and what they explain."""
    kept = np.linspace(0, len(cuts) - 1, min(len(cuts), max(MOST_CUTS, most))).round().astype(np.int64)
    edges = np.concatenate([[0], cuts[kept], [len(points)]])
    sums = np.vstack([np.zeros(points.shape[1]), np.add.reduceat(points, edges[:-1]).cumsum(axis=0)])
    products = sums @ sums.T
    squares = products.diagonal()
    lengths = edges - edges[:, None]
    # gains[i, j] is the sum of squares explained by one phase from edge i to edge j.
    gains = (squares + squares[:, None] - 2 * products) / np.maximum(lengths, 1)
    total = np.square(points).sum() or 1.0
    gains = np.round(gains / total, 10) * total  # rounding errors must not break ties
    gains[lengths < _shortest(len(points))] -= total  # a last resort
    gains[lengths <= 0] = -np.inf

    best, paths = gains[0], np.zeros((len(edges), 1), np.int64)
    divisions = [(paths[-1], float(best[-1]))]
    for _ in range(1, most):
        options = best[:, None] + gains
        previous = options.argmax(axis=0)
        best, paths = options.max(axis=0), np.column_stack([paths[previous], edges[previous]])
        divisions.append((paths[-1].copy(), float(best[-1])))
    return divisions


def _shortest(length: int) -> int:
    return max(3, round(SHORTEST * length))
