"""Everything that the tables hold, gathered in blocks: in memory, or past a size on disk."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from phasewatch.data import limits
from phasewatch.data.blocks import Block, BlockMaker, Tally
from phasewatch.data.containers import find_tables, is_path, reporting
from phasewatch.data.cutting import BatchTimes, batch_times_in
from phasewatch.data.layout import Layout, layout_of
from phasewatch.data.names import listed
from phasewatch.data.options import ReadOptions
from phasewatch.data.table import Chunk, NoTable, Table
from phasewatch.errors import InputError

HELD_BYTES = 2**29  # stay in memory when there is a folder for the rest
SMALLEST_FILE = 2**12


@dataclass
class Archive:
    source: str
    options: ReadOptions
    spill: Path | None = None
    tally: Tally = field(default_factory=Tally)
    blocks: list[Block] = field(default_factory=list)
    layouts: list[Layout] = field(default_factory=list)
    columns: dict[str, str] = field(
        default_factory=dict
    )  # the name that each role has in the first table with it
    facts: dict[str, Any] = field(default_factory=dict)  # on which all tables must agree
    forms: Counter[str] = field(default_factory=Counter)
    unused: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    batch_times: BatchTimes | None = None
    size: int = 0
    lengths: Counter[str] = field(default_factory=Counter)

    def gather(self, sources: Sequence[Any]) -> None:
        options, refusals = self.options, []
        self.tally.day_first = options.day_first
        if options.batch_times is not None:
            table_options = ReadOptions(
                day_first=options.day_first, decimal=options.decimal, batch=options.batch
            )
            for found in find_tables([options.batch_times], table_options):
                with reporting(found.source):
                    self.batch_times = batch_times_in(found.open(), table_options, asked=True)
                break
        for found in find_tables(sources, options, self._most):
            try:
                with reporting(found.source):
                    self._add(found.open())
            except NoTable as refusal:
                if not found.optional:
                    raise InputError(str(refusal)) from None
                refusals.append(str(refusal))
                self.skipped.append(Path(found.source).name)
        if not self.blocks:
            usable = [refusal for refusal in refusals if not refusal.endswith("not a table")]
            cause = (
                "it lists batch times, but no log"
                if self.batch_times and not self.layouts
                else "no row has a time and a batch"
            )
            raise InputError(usable[0] if usable and not self.layouts else f"{self.source}: {cause}")
        known = {name.lower() for name in self.facts.pop("columns")}
        if not self.layouts[0].by_reading and (
            absent := [name for name in options.ignore if name.lower() not in known]
        ):
            raise InputError(f"{self.source}: there is no column {listed(absent)} to ignore")

    @property
    def _most(self) -> int:
        return limits.STREAMED_BYTES if self.spill else limits.READ_BYTES

    def _add(self, table: Table) -> None:
        if times := batch_times_in(table, self.options, asked=False):
            if self.batch_times and self.options.batch_times is None:
                raise InputError(
                    f"{table.source} and {self.batch_times.source} both list batch times; "
                    f"pick with --batch-times"
                )
            self.batch_times = self.batch_times or times
            return
        layout = layout_of(table, self.options)
        if not layout.readings:
            raise NoTable(f"{table.source}: no column holds a tag")
        maker = BlockMaker(table, len(self.layouts), layout, self.options, self.tally)
        numeric = [layout.roles[role] for role, kind in layout.kinds.items() if kind in ("number", "serial")]
        if not layout.by_reading or table.separator is None:  # a value column may hold names as well
            numeric += [
                n
                for n in layout.readings
                if any(cell[-1].isdigit() for cell in table.head[n][:20]) or table.separator is None
            ]
        for chunk in _ahead(table.chunks(set(numeric), layout.decimal)):
            if block := maker.block(chunk):
                self._keep(block, layout)
        self.layouts.append(layout)
        self.forms[table.form + (", decimal commas" if layout.decimal == "," else "")] += 1
        self.tally.rows["above the header"] += table.title_rows
        self.unused |= layout.unused
        self.columns = {role: table.names[n] for role, n in layout.roles.items()} | self.columns
        self.facts.setdefault("columns", set()).update(table.header, table.names)
        facts = {
            "layout": "a row per reading" if layout.by_reading else "a column per tag",
            "time": "timestamps" if layout.kind == "stamp" else "times that are not timestamps",
            "zone": None
            if maker.zoned is None
            else f"timestamps {'with' if maker.zoned else 'without'} a zone",
            "unit": None if layout.kind == "stamp" else "s" if layout.kind == "clock" else layout.time_unit,
        }
        for name, fact in facts.items():
            if fact and (known := self.facts.setdefault(name, fact)) != fact:
                of = "time in " * (name == "unit")
                raise InputError(f"{table.source}: it has {of}{fact}, but an earlier table has {of}{known}")

    def _keep(self, block: Block, layout: Layout) -> None:
        self.size += block.values.nbytes + 8 * len(block.values) * (1 + len(block.codes))
        limits.require_within(self.size, self._most, "bytes of data", self.source)
        limits.require_within(len(self.tally.tags), limits.TAGS, "tags", block.source)
        if "batch" in layout.roles and not layout.by_reading:
            for batch, span in block.spans.items():
                self.lengths[batch] += span.stop - span.start if isinstance(span, slice) else len(span)
                limits.require_within(
                    self.lengths[batch], limits.SAMPLES, "samples in one batch", block.source
                )
        if (
            self.spill
            and self.size > HELD_BYTES
            and len(block.values)
            and block.values.nbytes > SMALLEST_FILE
        ):
            block.values = self._on_disk(block.values, "values")
            block.codes = {role: self._on_disk(codes, role) for role, codes in block.codes.items()}
            saved = {id(times): self._on_disk(times, f"time{order}") for order, times in block.time.items()}
            block.time = {order: saved[id(times)] for order, times in block.time.items()}
        self.blocks.append(block)

    def _on_disk(self, array: np.ndarray, name: str) -> Any:
        path = Path(self.spill or "", f"{len(self.blocks)}-{name}.npy")
        np.save(path, array)
        return _Stored(path, len(array))


@dataclass(frozen=True)
class _Stored:
    """An array on disk. It is opened for each use, since an archive has more of them than may be open."""

    path: Path
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.array(np.load(self.path, mmap_mode="r")[rows])


def source_name(sources: Sequence[Any]) -> str:
    paths = [str(each) for each in sources if is_path(each)]
    return (
        "the data" if not paths else paths[0] + (f" and {len(sources) - 1} more" if len(sources) > 1 else "")
    )


def _ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Parse the next chunk while this one is used."""
    yield from islice(chunks, 1)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield chunk
