"""The taught batches as unfolded rows, and a running batch's inner products with them.

The past comes from running sums and the future from tables of suffix sums. That is exact, and a sample
costs batches x tags however long the batch is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, Singles
from phasewatch.compiled import kernel, subroutine
from phasewatch.diagnose.deviation import deviation
from phasewatch.diagnose.protocol import Example
from phasewatch.diagnose.unfolded.correction import Products
from phasewatch.settings import Future

FARTHEST = 1e4  # spreads; more would drown the other columns in rounding
MOST_CELLS = 6_000_000  # in the rows and their tables; beyond that, several samples share a slot


class Unfolding(NamedTuple):
    """The state of a running batch."""

    slot: Ints  # (1,) the one being filled
    latest: Floats  # (tags,) its mean deviation; a tag with no reading keeps the one before
    readings: Floats  # (tags,) how many it has had
    inner: Floats  # (batches + 1,) over the slots before it: with each taught row, then with itself


class Completed(NamedTuple):
    """A batch at each of some samples, with an estimate in place of its future."""

    products: Products
    distance: Floats  # (samples, batches) squared, from each taught row, over the past alone
    slot: Ints  # (samples,)


@dataclass(frozen=True, eq=False)
class Library:
    """A row is a batch's deviation in each slot of progress, in spreads of the good batches."""

    rows: Annotated[Singles, "slots batches tags"]
    future: Future

    def __post_init__(self) -> None:
        if not self.rows.size:  # the kernel trusts this, and a damaged model file could break it
            raise ValueError("its fault library is empty")

    @classmethod
    def of(cls, faulty: Sequence[Example], future: Future) -> Self:
        count, tags = len(faulty), faulty[0].samples.values.shape[1]
        usual = int(np.median([len(each.alarm) for each in faulty]))
        slots = max(1, min(usual, MOST_CELLS // (count * (count + tags))))
        return cls(np.stack([_unfold(each, slots) for each in faulty], axis=1, dtype=np.float32), future)

    def gram(self) -> Floats:
        rows = self.rows.transpose(1, 0, 2).reshape(self.rows.shape[1], -1).astype(float)
        return rows @ rows.T

    def start(self) -> Unfolding:
        _, batches, tags = self.rows.shape
        return Unfolding(np.zeros(1, np.int64), np.zeros(tags), np.zeros(tags), np.zeros(batches + 1))

    def step(self, state: Unfolding, deviations: Floats, progress: Floats, wanted: Flags) -> Completed:
        """Take in every sample, and complete the batch at the wanted ones."""
        slots = _slots(progress, len(self.rows))
        past = np.empty((np.count_nonzero(wanted), len(state.inner)))
        latest = np.empty((len(past), len(state.latest)))
        _advance(self.rows, *state, deviations, slots, wanted, past, latest)
        slots, inner, square = slots[wanted], past[:, :-1], past[:, -1]
        distance = square[:, None] - 2 * inner + self._squares[slots]
        if self.future == "library":
            nearest = distance.argmin(axis=1)
            rest = self._rest_products[slots, nearest]
            inner, square = inner + rest, square + rest[np.arange(len(rest)), nearest]
        elif self.future == "deviation":
            inner = inner + np.einsum("sbt,st->sb", self._rest_rows[slots], latest)
            square = square + (len(self.rows) - 1 - slots) * np.square(latest).sum(axis=1)
        return Completed(Products(inner, square), distance, slots)

    @cached_property
    def _squares(self) -> Floats:
        return np.square(self.rows, dtype=float).sum(axis=2).cumsum(axis=0)

    @cached_property
    def _rest_products(self) -> Floats:
        rows = self.rows.astype(float)
        return _after(rows @ rows.transpose(0, 2, 1))

    @cached_property
    def _rest_rows(self) -> Floats:
        return _after(self.rows.astype(float))


def _after(terms: Floats) -> Floats:
    """At each slot, the sum over the later ones."""
    return terms[::-1].cumsum(axis=0)[::-1] - terms


def _slots(progress: Floats, count: int) -> Ints:
    return np.minimum((progress * count).astype(np.int64), count - 1)


def _unfold(example: Example, count: int) -> Floats:
    """(slots, tags) The mean deviation in each slot, held through those with no reading."""
    deviations = deviation(example.samples, example.detection, FARTHEST)
    slots = np.maximum.accumulate(_slots(example.detection.progress, count))
    firsts = np.flatnonzero(np.diff(slots, prepend=-1))
    sums, readings = np.zeros((2, count, deviations.shape[1]))
    sums[slots[firsts]] = np.add.reduceat(np.nan_to_num(deviations), firsts)
    readings[slots[firsts]] = np.add.reduceat(~np.isnan(deviations), firsts, dtype=float)
    last_read = np.maximum.accumulate((readings > 0) * np.arange(count)[:, None])
    return np.take_along_axis(sums / np.maximum(readings, 1), last_read, axis=0)


@kernel
def _advance(
    rows: Singles,
    slot: Ints,
    latest: Floats,
    readings: Floats,
    inner: Floats,
    deviations: Floats,
    slots: Ints,
    wanted: Flags,
    past: Floats,
    held: Floats,
) -> None:
    """Fill `past` and `held` for the wanted samples, and keep `slots` from going back."""
    filled = 0
    for sample in range(len(deviations)):
        while slot[0] < slots[sample]:
            _add_products(rows[slot[0]], latest, inner)
            readings[:] = 0
            slot[0] += 1
        slots[sample] = slot[0]
        for tag in range(len(latest)):
            if not np.isnan(deviations[sample, tag]):
                readings[tag] += 1
                latest[tag] += (deviations[sample, tag] - latest[tag]) / readings[tag]
        if wanted[sample]:
            for batch in range(len(inner)):
                past[filled, batch] = inner[batch]
            for tag in range(len(latest)):
                held[filled, tag] = latest[tag]
            _add_products(rows[slot[0]], latest, past[filled])
            filled += 1


@subroutine
def _add_products(rows: Singles, latest: Floats, inner: Floats) -> None:
    for batch in range(len(rows)):
        total = 0.0
        for tag in range(len(latest)):
            total += rows[batch, tag] * latest[tag]
        inner[batch] += total
    for tag in range(len(latest)):
        inner[-1] += latest[tag] ** 2
