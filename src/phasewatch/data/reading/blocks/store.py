"""Where blocks wait for assembly: in memory, or past a size on disk."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from phasewatch.data.reading import limits
from phasewatch.data.reading.blocks.block import Block, length

HELD_BYTES = 2**29  # stay in memory when there is a folder for the rest
SMALLEST_FILE = 2**12


@dataclass
class Store:
    source: str
    folder: Path | None = None
    blocks: list[Block] = field(default_factory=list)
    _bytes: int = 0
    _lengths: Counter[str] = field(default_factory=Counter)

    @property
    def most_bytes(self) -> int:
        return limits.STREAMED_BYTES if self.folder else limits.READ_BYTES

    def add(self, block: Block) -> None:
        self._bytes += block.values.nbytes + 8 * len(block.values) * (1 + len(block.codes))
        limits.require_within(self._bytes, self.most_bytes, "bytes of data", self.source)
        if self.folder and self._bytes > HELD_BYTES and block.values.nbytes > SMALLEST_FILE:
            _move_to_disk(block, self.folder / str(len(self.blocks)))
        self.blocks.append(block)

    def count_samples(self, block: Block) -> None:
        """Refuse a batch that is too long as soon as it is."""
        self._lengths.update({batch: length(span) for batch, span in block.spans.items()})
        longest = max(self._lengths[batch] for batch in block.spans)
        limits.require_within(longest, limits.SAMPLES, "samples in one batch", block.source)


class _OnDisk:
    """An array that can only be indexed. It is opened for each use, since there are more than may be open."""

    def __init__(self, array: np.ndarray, path: Path) -> None:
        np.save(path, array)
        self._path, self._length = path, len(array)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.array(np.load(self._path, mmap_mode="r")[rows])


def _move_to_disk(block: Block, stem: Path) -> None:
    saved: dict[int, Any] = {}  # orders of day and month that share an array go on sharing it

    def save(array: np.ndarray) -> Any:
        if id(array) not in saved:
            saved[id(array)] = _OnDisk(array, Path(f"{stem}-{len(saved)}.npy"))
        return saved[id(array)]

    time = {order: save(times) for order, times in block.time.items()}
    codes = {key: save(codes) for key, codes in block.codes.items()}
    block.time, block.codes, block.values = time, codes, save(block.values)
