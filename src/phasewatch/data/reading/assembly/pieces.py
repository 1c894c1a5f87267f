"""One batch's rows, wherever in the archive they lie."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.reading.blocks.block import NONE, Block, Span, length


class Window(NamedTuple):
    """A batch's first and last time in a continuous log."""

    start: float
    end: float


@dataclass(slots=True)
class Pieces:
    """In the files' order. With a row per reading, they may include readings held from before the window."""

    parts: list[tuple[Block, Span]]
    day_first: bool
    window: Window | None = None

    def __iter__(self) -> Iterator[tuple[Block, Span]]:
        return iter(self.parts)

    def time(self) -> Floats:
        return joined([block.time[self.day_first][span] for block, span in self.parts])

    def codes(self, key: str) -> Ints:
        return joined(
            [
                block.codes[key][span] if key in block.codes else np.full(length(span), NONE)
                for block, span in self.parts
            ]
        )

    def tables(self) -> Ints:
        """The number of each row's table."""
        return joined([np.full(length(span), block.table) for block, span in self.parts])


class Rows(NamedTuple):
    time: Floats
    values: Floats  # (rows, tags), or (rows, 1) with a row per reading
    step: Ints  # a code, or NONE

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.time[rows], self.values[rows], self.step[rows])


def joined(arrays: list[np.ndarray]) -> np.ndarray:
    """A single array is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
