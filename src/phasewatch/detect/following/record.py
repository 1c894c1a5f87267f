"""What is kept of a running batch, so that it can move the baseline when it has ended."""

from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.compiled import kernel
from phasewatch.phases.profile import Placed, Profile

BLIP = 6.0  # spreads from most of the seven cells around it
LARGEST_SQUARE = 25.0


class Record(NamedTuple):
    """Sums by cell and tag."""

    count: Floats  # type: ignore[assignment]
    total: Floats  # of the readings, each carried to the middle of its cell
    squares: Floats  # of the deviations, in spreads

    @classmethod
    def new(cls, cells: int, tags: int) -> Record:
        return cls(*np.zeros((3, cells, tags)))

    def add(self, mean: Floats, placed: Placed, expected: Floats, spread: Floats) -> None:
        _add(*self, mean, *placed[1:], expected, spread)

    def errors(self, mean: Floats, spread: Floats) -> Floats:
        """From a (cells, tags) mean, in spreads, with no blips. Gaps are bridged."""
        errors = np.empty(mean.shape)
        _errors(
            self.count, self.total, mean, spread, np.empty(len(mean)), np.empty(len(mean), np.int64), errors
        )
        return errors


def cell_errors(placed: Placed, profile: Profile, expected: Profile | None = None) -> Floats:
    """(cells, tags) How far a whole batch lay from what was `expected` of it, in the profile's spreads."""
    record, group = Record.new(*profile.mean.shape[1:]), placed.campaign[-1]
    record.add(profile.mean, placed, *(expected or profile).compare(placed))
    return record.errors(profile.mean[group], profile.spread[group])


@kernel
def _add(
    count: Floats,
    total: Floats,
    squares: Floats,
    mean: Floats,
    values: Floats,
    position: Floats,
    campaign: Ints,
    expected: Floats,
    spread: Floats,
) -> None:
    for row in range(len(values)):
        group, cell = np.uint64(campaign[row]), np.uint64(position[row] + 0.5)
        for tag in range(values.shape[1]):
            gap = values[row, tag] - expected[row, tag]
            known = not np.isnan(gap)
            count[cell, tag] += known
            total[cell, tag] += gap + mean[group, cell, tag] if known else 0.0
            squares[cell, tag] += min((gap / spread[row, tag]) ** 2, LARGEST_SQUARE) if known else 0.0


@kernel
def _errors(
    count: Floats, total: Floats, mean: Floats, spread: Floats, seen: Floats, places: Ints, errors: Floats
) -> None:
    cells, tags = mean.shape
    for tag in range(tags):
        length = 0
        for cell in range(cells):
            errors[cell, tag] = 0.0
            if count[cell, tag]:
                seen[length] = (total[cell, tag] / count[cell, tag] - mean[cell, tag]) / spread[cell, tag]
                places[length], length = cell, length + 1
        before = 0.0
        for at in range(length):
            error = seen[at]
            if length >= 7 and abs(error - before) > BLIP:
                first = min(max(at - 3, 0), length - 7)
                lower = higher = 0
                for near in range(first, first + 7):
                    lower += seen[near] < error - BLIP
                    higher += seen[near] > error + BLIP
                if max(lower, higher) > 3:
                    error = before
            start = places[at - 1] if at else -1
            gap = places[at] - start
            for cell in range(start + 1, places[at] + 1):
                errors[cell, tag] = error + (before - error) * (places[at] - cell) / gap * (at > 0)
            before = error
        for cell in range(places[length - 1] + 1 if length else cells, cells):
            errors[cell, tag] = before
