"""Comparing batches point by point, for faults that show at fixed points of a cycle, as a slow valve does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, Singles
from phasewatch.compiled import kernel
from phasewatch.diagnose.deviation import deviation
from phasewatch.diagnose.protocol import Example
from phasewatch.diagnose.signature.movement import LARGEST, NOTABLE

CHANCE = 4.0  # added to each sum of squares, so that a few small changes cannot agree by luck

_MEAN, _READINGS, _BEFORE = range(3)


class Beats(NamedTuple):
    """The state of a running batch."""

    zone: Ints  # (1,) the one being filled
    means: Floats  # (3, tags) its mean deviation, its readings, and the mean of the zone before
    changes: Singles  # (zones, tags) so far
    inner: Floats  # (batches + 1,) their product with each taught batch's, then with themselves


@dataclass(frozen=True, eq=False)
class Rhythm:
    changes: Annotated[Singles, "zones tags batches"]  # of the mean deviation, from the zone before

    @classmethod
    def fit(cls, faulty: Sequence[Example], zones: int) -> Self:
        untaught = cls(np.zeros((zones, faulty[0].samples.values.shape[1], 0), np.float32))
        states = [untaught.start() for _ in faulty]
        for state, (_, _, _, samples, found, alarm) in zip(states, faulty, strict=True):
            untaught.step(state, deviation(samples, found), found.progress, np.zeros_like(alarm))
        return cls(np.stack([state.changes for state in states], axis=2))

    def start(self) -> Beats:
        zones, tags, batches = self.changes.shape
        return Beats(
            np.zeros(1, np.int64),
            np.zeros((3, tags)),
            np.zeros((zones, tags), np.float32),
            np.zeros(batches + 1),
        )

    def step(self, state: Beats, deviations: Floats, progress: Floats, wanted: Flags) -> Floats:
        """(wanted samples, batches) The agreement with each taught batch so far, from 0 to 1."""
        agreement = np.empty((np.count_nonzero(wanted), self.changes.shape[2]))
        _compare(self.changes, self._squares, *state, deviations, progress, wanted, agreement)
        return agreement

    @cached_property
    def _squares(self) -> Floats:
        """(zones, batches) Over the zones before each."""
        squares = np.square(self.changes).sum(axis=1, dtype=float)
        return squares.cumsum(axis=0) - squares


@kernel
def _compare(
    taught: Singles,
    squares: Floats,
    zone: Ints,
    means: Floats,
    changes: Singles,
    inner: Floats,
    deviations: Floats,
    progress: Floats,
    wanted: Flags,
    agreement: Floats,
) -> None:
    zones, tags, batches = taught.shape
    filled = 0
    for row in range(len(deviations)):
        reached = min(int(progress[row] * zones), zones - 1)
        if reached > zone[0]:
            for tag in range(tags):
                mean = means[_MEAN, tag]
                # A large deviation changes with every ripple in the spread.
                change = (mean - means[_BEFORE, tag]) / (1 + 0.1 * abs(mean)) if zone[0] else 0.0
                means[_BEFORE, tag], means[_READINGS, tag] = mean, 0
                if abs(change) > NOTABLE / 2:
                    change = np.copysign(np.sqrt(min(abs(change), LARGEST)), change) / (
                        1 + (NOTABLE / change) ** 4
                    )
                    changes[zone[0], tag] = change
                    inner[batches] += change**2
                    for batch in range(batches):
                        inner[batch] += change * taught[zone[0], tag, batch]
            zone[0] = reached
        for tag in range(tags):
            if not np.isnan(deviations[row, tag]):
                means[_READINGS, tag] += 1
                means[_MEAN, tag] += (deviations[row, tag] - means[_MEAN, tag]) / means[_READINGS, tag]
        if wanted[row]:
            for batch in range(batches):
                lengths = (inner[batches] + CHANCE) * (squares[zone[0], batch] + CHANCE)
                agreement[filled, batch] = max(inner[batch], 0) ** 2 / lengths
            filled += 1
