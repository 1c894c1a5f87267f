"""The linear relations that hold in good batches, fitted stretch by stretch along the batch."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.phases.profile import Placed
from phasewatch.phases.smoothing import smooth

STRETCHES = 10
PARTNERS = 10  # tags that each tag is checked against; keeps the cost linear in the number of tags
WINSOR = 4.0  # spreads
RIDGE = 0.01
WHOLE_BATCH = 0.2  # weight of the relations of the whole batch in those of each stretch
INDEPENDENT = 1.5  # observations that a batch is worth, as its stretches resemble each other
REWEIGHTINGS = 2
PERSISTENCE = 0.003  # weight of the prior that a deviation stays as it is


class Regressions(NamedTuple):
    partners: Annotated[Ints, "partners tags"]
    weights: Annotated[Floats, "stretches partners tags"]  # of the partners' deviations
    memory: Annotated[Floats, "stretches tags"]  # of the batch's mean so far, of what they leave
    autoregression: Annotated[Floats, "stretches 2 tags"]  # of the last deviation and of the recent ones

    @classmethod
    def fit(
        cls, deviations: Iterable[Placed], cells: int, usable: Flags, recent_weight: float
    ) -> Regressions:
        """From deviations in spreads. Only the `usable` tags may explain others, or be explained."""
        stretches, tags = min(STRETCHES, max(1, cells // 4)), len(usable)
        means, lagged = [], np.zeros((stretches, 6, tags))
        for each in deviations:
            sums, (last, recent) = np.zeros((stretches, 2, tags)), np.full((2, tags), np.nan)
            _accumulate(each.values, each.position, cells, recent_weight, last, recent, sums, lagged)
            means.append(sums)
        # A fault lasts, so it is the slow variation that the partners must explain.
        count, total = np.moveaxis(np.array(means), 2, 0)
        table = total / np.maximum(count, 1) * usable
        partners, weights = _relations(table)
        left = table - np.einsum("bspt,spt->bst", table[:, :, partners], weights)
        so_far = (np.cumsum(left, axis=1) - left / 2) / (np.arange(stretches)[:, None] + 0.5)
        past = np.concatenate([left[:, :1], so_far[:, :-1]], axis=1)
        memory = _shared((left * past).sum(axis=0)) / (_shared((past * past).sum(axis=0)) + 1e-3 * len(table))
        memory[0] = memory[min(1, stretches - 1)]
        return cls(partners, weights, np.clip(memory, 0, 1), _autoregression(_shared(lagged)))


def _relations(table: Floats) -> tuple[Ints, Floats]:
    """For each tag, the tags most correlated with it, and an adaptive ridge regression on them.

    The penalty drops each weight that so few batches could show by chance, and spares the others.
    """
    batches, stretches, tags = table.shape
    products = table.transpose(1, 2, 0) @ table.transpose(1, 0, 2) / batches
    overall = products.mean(axis=0)
    size = np.sqrt(np.diagonal(overall) + 1e-6)
    closeness = np.abs(overall / size / size[:, None]).round(9) - 2 * np.eye(tags)
    partners = np.argsort(-closeness, axis=1, kind="stable")[:, : min(PARTNERS, tags - 1)]
    circle = np.column_stack([np.arange(tags), partners])
    local = products[:, circle[:, :, None], circle[:, None, :]]
    local = (_shared(local) + WHOLE_BATCH * local.mean(axis=0)) / (1 + WHOLE_BATCH)
    count = partners.shape[1]
    weights, scratch = (
        np.empty((stretches, count, tags)),
        (np.empty((count, count + 1)), *np.empty((2, count))),
    )
    _adaptive_ridge(local, INDEPENDENT * batches, *scratch, weights)
    return np.ascontiguousarray(partners.T), weights


def _autoregression(sums: Floats) -> Floats:
    count, last, both, recent, on_last, on_recent = sums.transpose(1, 0, 2)
    prior = PERSISTENCE * (count + 1)
    last, recent, on_last = last + prior, recent + prior, on_last + prior
    solved = [recent * on_last - both * on_recent, last * on_recent - both * on_last]
    return np.stack(solved, axis=1) / (last * recent - both**2)[:, None]


def _shared(sums: Floats) -> Floats:
    """Each stretch's sums, averaged with its two neighbours' so that the relations change gradually."""
    return smooth(sums.reshape(len(sums), -1), 1).reshape(sums.shape)


@kernel
def _accumulate(
    deviations: Floats,
    position: Floats,
    cells: int,
    recent_weight: float,
    last: Floats,
    recent: Floats,
    sums: Floats,
    lagged: Floats,
) -> None:
    tags = deviations.shape[1]
    for row in range(len(deviations)):
        stretch = np.uint64(int(position[row] + 0.5) * len(sums) // cells)
        for tag in range(tags):
            now = (
                min(max(deviations[row, tag], -WINSOR), WINSOR)
                if not np.isnan(deviations[row, tag])
                else np.nan
            )
            if not np.isnan(now):
                sums[stretch, 0, tag] += 1
                sums[stretch, 1, tag] += now
                if np.isnan(last[tag]):
                    recent[tag] = now
                else:
                    lagged[stretch, 0, tag] += 1
                    lagged[stretch, 1, tag] += last[tag] * last[tag]
                    lagged[stretch, 2, tag] += last[tag] * recent[tag]
                    lagged[stretch, 3, tag] += recent[tag] * recent[tag]
                    lagged[stretch, 4, tag] += now * last[tag]
                    lagged[stretch, 5, tag] += now * recent[tag]
                    recent[tag] += recent_weight * (now - recent[tag])
            last[tag] = now


@kernel
def _adaptive_ridge(
    covariance: Floats, observations: float, system: Floats, penalty: Floats, solved: Floats, weights: Floats
) -> None:
    """`covariance` is (stretches, tags, 1 + partners, 1 + partners), with the explained tag first."""
    stretches, count, tags = weights.shape
    for stretch in range(stretches):
        for tag in range(tags):
            for i in range(count):
                penalty[i] = 0.1
            for _ in range(REWEIGHTINGS + 1):
                for i in range(count):
                    for j in range(count):
                        system[i, j] = covariance[stretch, tag, i + 1, j + 1]
                    system[i, i] += penalty[i] + RIDGE
                    system[i, count] = covariance[stretch, tag, i + 1, 0]
                for i in range(count):  # it is positive definite, so elimination needs no pivots
                    for j in range(i + 1, count):
                        factor = system[i, j] / system[i, i]
                        for k in range(j, count + 1):
                            system[j, k] -= factor * system[i, k]
                left = covariance[stretch, tag, 0, 0]
                for i in range(count - 1, -1, -1):
                    solved[i] = system[i, count]
                    for j in range(i + 1, count):
                        solved[i] -= system[i, j] * solved[j]
                    solved[i] /= system[i, i]
                    left -= solved[i] * (
                        covariance[stretch, tag, i + 1, 0] + (penalty[i] + RIDGE) * solved[i]
                    )
                for i in range(count):
                    penalty[i] = max(left, 1e-4) / observations / (solved[i] ** 2 + 1e-6)
            for i in range(count):
                weights[stretch, i, tag] = solved[i]
