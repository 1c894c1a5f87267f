"""Everything that the tables hold, gathered in one pass."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from phasewatch.data.names import listed
from phasewatch.data.reading import limits
from phasewatch.data.reading.blocks.block import Block, Store
from phasewatch.data.reading.blocks.maker import ID_PARTS, BlockMaker
from phasewatch.data.reading.blocks.naming import Namings, Outline, namings_of
from phasewatch.data.reading.blocks.values import Tally
from phasewatch.data.reading.form import MOST_TABLES, Form, Memory
from phasewatch.data.reading.layout.guessing import Layout, holds_only_text, layout_of
from phasewatch.data.reading.lists.batch_times import given_batch_times, lists_batch_times, read_batch_times
from phasewatch.data.reading.options import NO_COLUMN, Naming, ReadOptions, Revision
from phasewatch.data.reading.parsing.stamps import any_order
from phasewatch.data.reading.tables.finding import find_tables, reporting, source_name
from phasewatch.data.reading.tables.heading import DATA
from phasewatch.data.reading.tables.table import Found, Misfit, NoTable, Table
from phasewatch.errors import InputError, Option


class Archive:
    def __init__(
        self, sources: Sequence[Any], options: ReadOptions, form: Form, folder: Path | None = None
    ) -> None:
        """With a `folder`, blocks past a size wait there."""
        self.source = source_name(sources)
        self._given, self._memory = options, Memory(options, form)
        self.options = self._memory.for_any_form  # until a table has the history's form
        self.tally = Tally(options.day_first)
        self.batch_times = given_batch_times(options)
        self.columns: dict[str, str] = {}  # the name that each role has in the first table with it
        self.time_unit: str | None = None
        self.zoned = False
        self.forms: Counter[str] = Counter()  # of the tables
        self.headers: list[Form] = []  # the different ones
        self.unused: dict[str, str] = {}  # why, by column
        self.skipped: list[str] = []  # files and sheets
        self.examples: dict[str, str] = {}  # a cell of each column that may be a key
        self.shortened = False  # ids lost their leading parts
        self._store = Store(self.source, folder)
        self._layouts: list[Layout] = []
        self._outlines: list[Outline] = []
        self._column_names: set[str] = set()
        # For each trait that tables must share, the source and sheet of the first table with each value.
        self._traits: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
        self._refusals: list[
            tuple[int, InputError]
        ] = []  # of tables passed over, after their count of numbers
        for found in find_tables(sources, self.options, self._store.most_bytes):
            with reporting(found.source):
                self._gather(found)
        self._require_data()
        self._name_batches()
        self._require_agreement()
        self.tally.qualities.settle(self.source, self.options)

    @property
    def blocks(self) -> list[Block]:
        return self._store.blocks

    @property
    def layout(self) -> Layout:
        """The first table's. The others agree with it in their kinds of row and time."""
        return self._layouts[0]

    @property
    def tables(self) -> int:
        return len(self._layouts)

    @property
    def has_known_form(self) -> bool:
        return bool(self._memory.form) and self.options is self._memory.for_its_form

    def _gather(self, found: Found) -> None:
        memory, tables, refusal = self._memory, [], None
        try:
            tables = found.open(memory.for_any_form)
        except InputError as error:
            refusal = error
        if memory.may_differ(tables):
            with suppress(InputError):
                if any(map(memory.fits, others := found.open(memory.for_its_form))):
                    tables, refusal = others, None
        if refusal and not (found.optional and isinstance(refusal, NoTable)):
            raise refusal
        if not tables:
            self._pass_over(found.source, refusal, 0)
        for table in tables:
            optional = found.optional or len(tables) > 1
            try:
                self._add(table, memory.for_its_form if memory.fits(table) else memory.for_any_form, optional)
            except (NoTable, Misfit) as error:
                if table.seen == "the top" or (table.seen != "all" and isinstance(error, Misfit)):
                    raise Revision(error, several_tables=True) from None
                if not optional or isinstance(error, Misfit):
                    raise
                self._pass_over(table.source, error, sum(map(bool, map(DATA.match, chain(*table.head)))))

    def _pass_over(self, source: str, refusal: InputError | None, cells: int) -> None:
        self.skipped.append(Path(source).name)
        if refusal:
            self._refusals.append((cells, refusal))

    def _add(self, table: Table, options: ReadOptions, optional: bool) -> None:
        if not lists_batch_times(table, options):
            self._add_data(table, options, optional)
        elif not self.batch_times:
            self.batch_times = read_batch_times(table, options)
        elif options.batch_times is None:
            first = self.batch_times.source
            example = Option("batch_times", first, example=True)
            advice = t"pick one, as in {example}" if Path(first).is_file() else t"keep one"
            raise InputError(t"{table.source} and {first} both list batch times; {advice}")

    def _add_data(self, table: Table, options: ReadOptions, optional: bool) -> None:
        if (naming := (options.namings or {}).get(table.source, Naming(table.origin.name))) is None:
            return self._pass_over(table.source, None, 0)
        table.origin = table.origin._replace(name=naming.batch)
        layout = layout_of(table, options)
        if not layout.readings or (optional and holds_only_text(table, layout)):
            raise NoTable(f"{table.source}: no column holds a tag")
        layout.readings.update({n: naming.tags.get(tag, tag) for n, tag in layout.readings.items()})
        if options is self._memory.for_its_form:
            self.options, dates = options, table.head[min(layout.clock.columns.values(), default=0)]
            if options.day_first is False and re.match(r"\d\d?\.", "".join(dates[:1])):
                self.tally.day_first = False  # as dates with points would never be taken to be
        maker, first = BlockMaker(table, len(self._layouts), layout, options, self.tally), len(self.blocks)
        for block in maker:
            limits.require_within(len(self.tally.tags), limits.TAGS, "tags", table.source)
            if "batch" in layout.names and not layout.by_reading:
                self._store.count_samples(block)
            self._store.add(block)
        self._note(table, layout, maker, self.blocks[first:])

    def _note(self, table: Table, layout: Layout, maker: BlockMaker, blocks: list[Block]) -> None:
        clock, zoned = layout.clock, maker.times.zoned
        self._layouts.append(layout)
        self._column_names.update(map(str.lower, [*table.header, *table.names, *layout.readings.values()]))
        self._column_names.update(f"column {n + 1}" for n, name in enumerate(table.header) if not name)
        self.columns = layout.names | self.columns
        self.time_unit = self.time_unit or clock.unit
        self.zoned = self.zoned or bool(zoned)
        self.forms[f"{table.form}, decimal commas" if layout.decimal == "," else table.form] += 1
        self.unused |= layout.unused
        self.examples |= {table.names[n]: table.head[n][0] for n in layout.keys}
        self.tally.rows["above the header"] += len(table.titles)
        axes = [table.header[n] for n in (*clock.columns.values(), *layout.tag)]
        header = {"header": table.header, "axes": axes}
        if len(self.headers) < MOST_TABLES and header not in self.headers:
            self.headers.append(header)
        if not blocks:
            return
        traits = {
            "time": "timestamps" if clock.timestamps else "times that are not timestamps",
            "zone": zoned is not None and f"timestamps with{'' if zoned else 'out'} a zone",
            "unit": clock.unit and f"time in {clock.unit}",
        }
        for name, trait in traits.items():
            if trait:
                self._traits[name].setdefault(trait, (table.source, table.origin.sheet))
        times = [any_order(block.time)[:] for block in blocks]
        tags = [
            tag for tag in maker.values.tags if tag in self.tally.numbered or not self.tally.words.get(tag)
        ]
        named = "batch" in layout.names or layout.vessels
        outline = Outline(
            table.source,
            table.origin,
            list(table.titles),
            dict(zip(tags, tags, strict=True)),
            table.units[next(iter(layout.readings))],
            sum(map(len, times)),
            (min(map(np.min, times)), max(map(np.max, times))),
            (clock.timestamps, bool(zoned)),
            {batch for block in blocks if named for batch in block.spans},
            not layout.tag,
            table.origin.name,
        )
        self._outlines.append(outline)

    def _require_data(self) -> None:
        options, rows = self.options, sum(len(block.values) for block in self.blocks)
        numbers, refusal = max(self._refusals, key=lambda each: each[0], default=(0, None))
        if rows > min(5, numbers / 30):  # or else only a summary was read
            absent = [name for name in self._given.ignore if name.lower() not in self._column_names]
            if absent and not self.layout.tag:
                raise InputError(t"{self.source}: there is no column {listed(absent)} for {Option('ignore')}")
        elif self.tally.rows["with no batch"] and not rows:
            why = t"{self.source}: {self.columns['batch']!r} is empty; say {Option('batch', NO_COLUMN)}"
            not_batch = (*options.not_batch, self.columns["batch"])
            raise InputError(why) if options.batch else Revision(why, not_batch=not_batch)
        elif self._layouts and not rows:
            raise InputError(f"{self.source}: no row has both a time and a tag")
        else:
            why = t"{refusal}" if refusal else t"{self.source}: it lists batch times, but no log"
            raise (
                InputError(why) if options.subfolders or not self.skipped else Revision(why, subfolders=True)
            )

    def _name_batches(self) -> None:
        options, why = self.options, f"{self.source}: its tables must be joined"
        mixed = len({layout.by_reading for layout in self._layouts}) > 1
        namings: Namings = {}
        hold = False
        if options.namings is None:
            namings, hold = namings_of(self._outlines, options, bool(self.batch_times))
        only_ids = not (namings and self.layout.batch) and all(
            each and not each.tags for each in namings.values()
        )
        if mixed or not only_ids or (hold and not self.layout.by_reading):
            raise Revision(why, namings=options.namings or namings, hold=hold or mixed)
        names = {source: naming.batch for source, naming in namings.items() if naming}
        for block in (block for block in self.blocks if block.source in names):
            if not self._layouts[block.table].batch and not self._layouts[block.table].vessels:
                block.spans = {names[block.source]: slice(0, len(block.values))}
        if any(len(layout.batch) > 1 or layout.vessels for layout in self._layouts):
            ids = {batch: batch.rpartition(ID_PARTS)[2] for block in self.blocks for batch in block.spans}
            unique = len(set(ids.values())) == len(ids)
            self.shortened = unique and bool(options.short_ids or self.layout.vessels)
            ids = ids if self.shortened else {batch: batch.replace(ID_PARTS, "/") for batch in ids}
            for block in self.blocks:
                block.spans = {ids[batch]: span for batch, span in block.spans.items()}

    def _require_agreement(self) -> None:
        for values in (values for values in self._traits.values() if len(values) > 1):
            (known, (earlier, sheet)), (trait, (source, _)) = list(values.items())[:2]
            example = Option("sheet", sheet, example=True)
            advice = t"read one sheet, as in {example}" if sheet else t"read them apart"
            raise InputError(t"{source}: it has {trait}, but {earlier} has {known}; {advice}")
