"""Everything that the tables hold, gathered in one pass."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phasewatch.data.names import listed
from phasewatch.data.reading import limits
from phasewatch.data.reading.blocks.block import Block
from phasewatch.data.reading.blocks.maker import BlockMaker
from phasewatch.data.reading.blocks.store import Store
from phasewatch.data.reading.blocks.values import Tally
from phasewatch.data.reading.layout.guessing import Layout, layout_of
from phasewatch.data.reading.layout.pairs import stacked
from phasewatch.data.reading.lists.batch_times import BatchTimes, lists_batch_times, read_batch_times
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.finding import OtherFile, find_tables, reporting, source_name
from phasewatch.data.reading.tables.table import NoTable, Table
from phasewatch.errors import InputError


class Archive:
    def __init__(self, sources: Sequence[Any], options: ReadOptions, folder: Path | None = None) -> None:
        """With a `folder`, blocks past a size wait there."""
        self.source = source_name(sources)
        self.options = options
        self.tally = Tally(options.day_first)
        self.batch_times = _given_batch_times(options)
        self.columns: dict[str, str] = {}  # the name that each role has in the first table with it
        self.time_unit: str | None = None
        self.zoned = False
        self.header: list[str] = []
        self.forms: Counter[str] = Counter()  # of the tables
        self.unused: dict[str, str] = {}  # why, by column
        self.skipped: list[str] = []  # files and sheets
        self._store = Store(self.source, folder)
        self._layouts: list[Layout] = []
        self._column_names: set[str] = set()
        self._traits: dict[str, str] = {}
        self._gather(sources)

    @property
    def blocks(self) -> list[Block]:
        return self._store.blocks

    @property
    def layout(self) -> Layout:
        """The first table's. The others agree with it in their kinds of row and time."""
        return self._layouts[0]

    def _gather(self, sources: Sequence[Any]) -> None:
        refusals = []
        for found in find_tables(sources, self.options, self._store.most_bytes):
            try:
                with reporting(found.source):
                    self._add(found.open())
            except NoTable as refusal:
                if not found.optional:
                    raise InputError(str(refusal)) from None
                if not isinstance(refusal, OtherFile):
                    refusals.append(str(refusal))
                self.skipped.append(Path(found.source).name)
        if not self.blocks:
            raise InputError(self._why_empty(refusals))
        absent = [name for name in self.options.ignore if name.lower() not in self._column_names]
        if absent and not self.layout.by_reading:
            raise InputError(f"{self.source}: there is no column {listed(absent)} to ignore")

    def _why_empty(self, refusals: list[str]) -> str:
        if refusals and not self._layouts:
            return refusals[0]
        if self.batch_times and not self._layouts:
            return f"{self.source}: it lists batch times, but no log"
        return f"{self.source}: no row has a time and a batch"

    def _add(self, table: Table) -> None:
        if not lists_batch_times(table, self.options):
            self._add_data(stacked(table) if self.options.time is None else table)
        elif not self.batch_times:
            self.batch_times = read_batch_times(table, self.options)
        elif self.options.batch_times is None:
            raise InputError(
                f"{table.source} and {self.batch_times.source} both list batch times; pick with --batch-times"
            )

    def _add_data(self, table: Table) -> None:
        layout = layout_of(table, self.options)
        if not layout.readings:
            raise NoTable(f"{table.source}: no column holds a tag")
        maker = BlockMaker(table, len(self._layouts), layout, self.options, self.tally)
        for block in maker:
            limits.require_within(len(self.tally.tags), limits.TAGS, "tags", table.source)
            if "batch" in layout.roles and not layout.by_reading:
                self._store.count_samples(block)
            self._store.add(block)
        self._require_agreement(table, layout, maker.times.zoned)
        self._layouts.append(layout)
        self.header = self.header or table.header
        self._column_names.update(map(str.lower, table.header + table.names))
        self.columns = {role: table.names[n] for role, n in layout.roles.items()} | self.columns
        self.time_unit = self.time_unit or layout.time_unit
        self.zoned = self.zoned or bool(maker.times.zoned)
        self.forms[f"{table.form}, decimal commas" if layout.decimal == "," else table.form] += 1
        self.unused |= layout.unused
        self.tally.rows["above the header"] += table.title_rows

    def _require_agreement(self, table: Table, layout: Layout, zoned: bool | None) -> None:
        traits = {
            "layout": layout.name,
            "time": "timestamps" if layout.timestamps else "times that are not timestamps",
        }
        if zoned is not None:
            traits["zone"] = "timestamps with a zone" if zoned else "timestamps without a zone"
        if layout.time_unit:
            traits["unit"] = f"time in {layout.time_unit}"
        for name, trait in traits.items():
            if (known := self._traits.setdefault(name, trait)) != trait:
                raise InputError(f"{table.source}: it has {trait}, but an earlier table has {known}")


def _given_batch_times(options: ReadOptions) -> BatchTimes | None:
    if options.batch_times is None:
        return None
    own = ReadOptions(day_first=options.day_first, decimal=options.decimal, batch=options.batch)
    for found in find_tables([options.batch_times], own):
        with reporting(found.source):
            return read_batch_times(found.open(), own)
    return None
