"""The values in a chunk, for each of the two layouts, and a tally of all that did not fit."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.batches import same_unit
from phasewatch.data.cells import as_name
from phasewatch.data.reading.blocks.block import NONE, Coded, Codes, coded
from phasewatch.data.reading.blocks.quality import Quality
from phasewatch.data.reading.layout.guessing import Layout
from phasewatch.data.reading.options import TAG_ROLES, ReadOptions
from phasewatch.data.reading.parsing.numbers import as_numbers
from phasewatch.data.reading.tables.table import Chunk, Table, as_text
from phasewatch.data.reading.vocabulary import is_sure, split_unit
from phasewatch.errors import InputError

MOST_WORDS = 20  # that are told apart in one column
BAD_QUALITY = "bad quality"
_EXPONENTIAL = re.compile(r"[-+\d.,]+[eE]\+?\d+")
_LOGGER_EVENT = re.compile(r"\$RT_\w+\$")  # WinCC logs its own starts and stops as if they were tags


@dataclass
class Tally:
    day_first: bool | None = None  # once an option or a date has settled it
    names: Codes = field(default_factory=Codes)  # of steps, campaigns and batches
    tags: Codes = field(default_factory=Codes)
    units: dict[str, str] = field(default_factory=dict)
    numbered: set[str] = field(default_factory=set)  # tags with a number
    fractional: set[str] = field(default_factory=set)  # tags named like a role, but with a fraction
    words: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by tag
    rows: Counter[str] = field(default_factory=Counter)  # set aside, by reason

    def add_tag(self, tag: str, unit: str, source: str) -> int:
        known = self.units.setdefault(tag, unit) if unit else unit
        if unit != known and not same_unit(unit, known):
            raise InputError(f"{source}: {tag!r} is in {unit}, but elsewhere in {known}")
        return self.tags.of(tag)

    def add_word(self, tag: str, word: str, count: int) -> None:
        seen, word = self.words[tag], word[:40]
        if count:
            seen[word if word in seen or len(seen) < MOST_WORDS else "other text"] += count


class Values(NamedTuple):
    """See `Block`."""

    values: Floats
    tags: tuple[str, ...]
    codes: dict[str, Ints]


class ValueReader:
    """Reads the rows to `keep` from each chunk of one table."""

    def __init__(self, table: Table, layout: Layout, tally: Tally, options: ReadOptions) -> None:
        self.table, self.layout, self.tally, self.options = table, layout, tally, options
        self._ignored = {name.lower() for name in options.ignore}
        self._qualities = {n: Quality(table.names[n], table.source) for n in layout.qualities.values()}

    def by_sample(self, chunk: Chunk, keep: Flags) -> Values:
        table, layout, tally = self.table, self.layout, self.tally
        values, present, words = as_numbers(table, chunk, layout.readings, layout.decimal, keep)
        for word in words:
            tally.add_word(table.names[word.column], word.text, word.times)
        flags = self._bad(chunk, keep)
        for place, n in enumerate(layout.readings):
            tally.add_tag(table.names[n], table.units[n], table.source)
            if n in flags:
                bad = flags[n] & ~np.isnan(values[:, place])
                values[bad, place] = np.nan
                tally.add_word(table.names[n], BAD_QUALITY, int(bad.sum()))
        tags = tuple(table.names[layout.readings[place]] for place in np.flatnonzero(present))
        tally.numbered.update(tags)
        return Values(values if present.all() else values.compress(present, axis=1), tags, {})

    def by_reading(self, chunk: Chunk, keep: Flags, tag_column: Coded) -> Values:
        column = self.layout.roles["value"]
        values = as_numbers(self.table, chunk, [column], self.layout.decimal, keep).values
        cells = chunk.cells[column] if keep.all() else chunk.cells[column].filter(keep)
        bad = self._bad(chunk, keep).get(column, np.zeros(len(cells), bool))
        tag, names = self._tags(chunk, keep, tag_column)
        missing = np.isnan(values[:, 0])
        self._count_words(tag, cells, missing, bad)
        values[bad] = np.nan
        codes = {"tag": tag}
        for code, name in names.items():
            if role := role_of_tag(name, self.tally, self.options):
                rows = (tag == code) & ~bad
                named = codes.setdefault("name", np.full(len(tag), NONE))
                named[rows] = self._names(cells.filter(rows), role)
                if (values[rows] % 1 > 0).any():
                    self.tally.fractional.add(name)
        return Values(values, (), codes)

    def _bad(self, chunk: Chunk, keep: Flags) -> dict[int, Flags]:
        """By column of values."""
        flags = {n: quality.bad(chunk.cells[n])[keep] for n, quality in self._qualities.items()}
        return {column: flags[n] for column, n in self.layout.qualities.items()}

    def _tags(self, chunk: Chunk, keep: Flags, column: Coded) -> tuple[Ints, dict[int, str]]:
        """Each row's tag as the tally codes it, or NONE if it is ignored; and the names of those codes."""
        own = column.codes[keep]
        example_rows = np.full(len(column.names), NONE)
        example_rows[own] = np.flatnonzero(keep)
        shared, names = np.full(len(column.names), NONE), {}
        for n in np.flatnonzero(example_rows != NONE):
            written = column.names[n]
            tag, unit = split_unit(written) if written.endswith("]") else (written, "")
            if "measure" in self.layout.roles:
                unit = str(chunk.cells[self.layout.roles["measure"]][int(example_rows[n])] or unit).strip()
            if _LOGGER_EVENT.fullmatch(tag):
                self.tally.rows["of the logger's own events"] += int((own == n).sum())
            elif not self._ignored & {tag.lower(), written.lower()}:
                shared[n] = code = self.tally.add_tag(tag, unit, self.table.source)
                names[code] = tag
        return shared[own], names

    def _count_words(self, tag: Ints, cells: pl.Series, missing: Flags, bad: Flags) -> None:
        names, used = list(self.tally.tags), tag != NONE
        self.tally.numbered.update(names[n] for n in np.flatnonzero(np.bincount(tag[used & ~missing])))
        if not len(rows := np.flatnonzero(used & (missing | bad))):
            return
        word = (
            pl.when(pl.Series(missing[rows])).then(as_text(cells.gather(rows))).otherwise(pl.lit(BAD_QUALITY))
        )
        words = pl.DataFrame({"tag": tag[rows]}).with_columns(word=word).drop_nulls()
        for code, text, count in words.group_by("tag", "word").len().sort("tag", "word").rows():
            self.tally.add_word(names[code], "overflow" if _EXPONENTIAL.fullmatch(text) else text, count)

    def _names(self, cells: pl.Series, role: str) -> Ints:
        codes, names = coded(cells)
        if role != "batch":
            return self.tally.names.lookup(map(as_name, names))[codes]
        ids = self.tally.names.lookup(re.sub(r"^(\d+)[.,]0+$", r"\1", name) for name in names)
        ids[NONE] = self.tally.names.of("")  # an empty id says that no batch is running
        return ids[codes]


def role_of_tag(tag: str, tally: Tally, options: ReadOptions) -> str | None:
    """As given, or as its name suggests, unless a unit or a fraction shows it to be a measurement."""
    if given := options.role_given_to(tag):
        return given
    if tag in tally.units or tag in tally.fractional:
        return None
    return next((role for role in TAG_ROLES if is_sure(tag, role)), None)
