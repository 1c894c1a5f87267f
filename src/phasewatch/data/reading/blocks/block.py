"""Some rows of a table as arrays, with names as small integers; and where such blocks wait for assembly."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.reading import limits
from phasewatch.data.reading.parsing.stamps import Orders
from phasewatch.data.reading.tables.table import as_text

NONE = -1  # the code of an empty cell; as an index, it takes the entry appended to a lookup table
KEY = "key:"  # among a block's codes, before the name of a column that has no role
Span = slice | Ints  # of a block's rows
HELD_BYTES = 2**29  # stay in memory when there is a folder for the rest
SMALLEST_FILE = 2**12
LONG_RUN = 50  # equal cells in a row


class Codes(dict[Any, int]):
    """Numbers names as they come."""

    def of(self, name: object) -> int:
        return NONE if name is None else self.setdefault(name, len(self))

    def lookup(self, names: Iterable[str | None]) -> Ints:
        """A table from other codes, which number `names`, to these."""
        return np.array([*map(self.of, names), NONE])


class Coded(NamedTuple):
    codes: Ints  # each cell's place among the names
    names: list[str]


def coded(column: pl.Series) -> Coded:
    if len(column) > LONG_RUN**2 and column.head(LONG_RUN).n_unique() < 3:  # as a batch's id or a quality is
        runs = column.rle().struct.unnest()
        if LONG_RUN * len(runs) < len(column):
            each_run, names = _coded_by_cell(runs["value"])
            return Coded(each_run.repeat(runs["len"].cast(pl.Int64).to_numpy()), names)
    return _coded_by_cell(column)


def _coded_by_cell(column: pl.Series) -> Coded:
    distinct = column.drop_nulls().unique()
    if distinct.is_empty():
        return Coded(np.full(len(column), NONE), [])
    names = Codes()
    codes = pl.Series([names.of(name) for name in as_text(distinct).to_list()])
    if column.dtype == pl.String and len(column) > LONG_RUN**2:  # it hashes each cell only once
        places = column.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32).fill_null(len(distinct))
        return Coded(np.append(codes.to_numpy(), NONE).take(places.to_numpy()), list(names))
    each = column.replace_strict(distinct, codes, default=NONE, return_dtype=pl.Int64)
    return Coded(each.to_numpy(writable=True), list(names))


def together(parts: list[Coded], between: str) -> Coded | None:
    """Names made of several columns. A row has none only if all are empty."""
    if len(parts) < 2:
        return parts[0] if parts else None
    sizes = [len(part.names) + 1 for part in parts]
    distinct, codes = np.unique(
        np.ravel_multi_index([part.codes + 1 for part in parts], sizes), return_inverse=True
    )
    combinations = zip(*np.unravel_index(distinct, sizes), strict=True)
    names = Codes()
    joined = (
        between.join(part.names[n - 1] for part, n in zip(parts, each, strict=True) if n)
        for each in combinations
    )
    return Coded(names.lookup(name or None for name in joined)[codes], list(names))


@dataclass(eq=False)
class Block:
    """Each row has a code for its step and campaign, if the table has such columns.

    With a row per reading it has a "tag", and a "name" if that tag may give a batch, step or campaign.
    """

    table: int
    source: str
    time: Orders
    values: Floats  # (rows, len(tags)), or (rows, 1) with a row per reading
    tags: tuple[str, ...]  # those that have a number in this block
    codes: dict[str, Ints]
    spans: dict[str, Span] = field(default_factory=dict)  # by batch

    def group(self, batch: Ints, ids: list[str]) -> None:
        """Bring each batch's rows together, in the file's order. `batch` is each row's place in `ids`."""
        starts = _run_starts(batch)
        if len(starts) > len(np.unique(batch[starts])):
            order = np.argsort(batch.astype(np.min_scalar_type(len(ids))), kind="stable")
            self.time, self.values, batch = rows_of(self.time, order), self.values[order], batch[order]
            self.codes = {key: codes[order] for key, codes in self.codes.items()}
            starts = _run_starts(batch)
        runs = zip(batch[starts].tolist(), starts.tolist(), [*starts[1:].tolist(), len(batch)], strict=True)
        self.spans = {ids[code]: slice(start, end) for code, start, end in runs}


def length(span: Span) -> int:
    return span.stop - span.start if isinstance(span, slice) else len(span)


def rows_of(time: Orders, rows: Span | Flags) -> Orders:
    if time.get(True) is time.get(False):
        return dict.fromkeys(time, time[True][rows])
    return {order: times[rows] for order, times in time.items()}


def _run_starts(codes: Ints) -> Ints:
    return np.flatnonzero(np.diff(codes, prepend=NONE))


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
