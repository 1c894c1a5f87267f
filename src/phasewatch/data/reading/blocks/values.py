"""The values in a chunk, for each of the two layouts, and a tally of all that did not fit."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.batches import same_unit
from phasewatch.data.cells import as_batch_id, as_name
from phasewatch.data.reading.blocks.block import NONE, Coded, Codes, coded
from phasewatch.data.reading.blocks.quality import Qualities
from phasewatch.data.reading.layout.guessing import Layout
from phasewatch.data.reading.options import TAG_ROLES, ReadOptions
from phasewatch.data.reading.parsing.numbers import as_numbers
from phasewatch.data.reading.tables.table import Chunk, Table, as_text
from phasewatch.data.reading.vocabulary import is_sure, prefix_ratio, split_unit
from phasewatch.errors import InputError, Option

MOST_WORDS = 20  # that are told apart in one column
BAD_QUALITY = "bad quality"
_EXPONENTIAL = re.compile(r"[-+\d.,]+[eE]\+?\d+")
_LOGGER_EVENT = re.compile(r"\$RT_\w+\$")  # WinCC logs its own starts and stops as if they were tags


@dataclass
class Tally:
    """What the blocks of all tables share."""

    day_first: bool | None = None  # once an option or a date has settled it
    names: Codes = field(default_factory=Codes)  # of steps, campaigns and batches
    keys: Codes = field(default_factory=Codes)  # the cells of columns that may tell vessels or tags apart
    tags: Codes = field(default_factory=Codes)
    units: dict[str, str] = field(default_factory=dict)
    numbered: set[str] = field(default_factory=set)  # tags with a number
    fractional: set[str] = field(default_factory=set)  # tags named like a role, but with a fraction
    words: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by tag
    rows: Counter[str] = field(default_factory=Counter)  # set aside, by reason
    qualities: Qualities = field(default_factory=Qualities)
    conflict: InputError | None = None  # of units; it waits, since the two may turn out to be two tags

    def add_tag(self, tag: str, unit: str, source: str) -> int:
        known = self.units.setdefault(tag, unit) if unit else unit
        if unit != known and not same_unit(unit, known) and not self.conflict:
            advice = t"convert one, or leave it out with {Option('ignore', tag)}"
            self.conflict = InputError(t"{source}: {tag!r} is in {unit}, but elsewhere in {known}; {advice}")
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
        self.tags: dict[str, None] = {}  # that the table has
        self._ignored = {name.lower() for name in options.ignore}

    def by_sample(self, chunk: Chunk, keep: Flags) -> Values:
        table, readings, tally = self.table, self.layout.readings, self.tally
        values, present, words, units = as_numbers(table, chunk, list(readings), self.layout.decimal, keep)
        self.tags |= dict.fromkeys(readings.values())
        for word in words:
            tally.add_word(readings[word.column], word.text, word.times)
        judged = defaultdict(list)  # places among the values, by their columns of quality
        for place, (n, tag) in enumerate(readings.items()):
            tally.add_tag(tag, table.units[n], table.source)
            if n in self.layout.qualities:
                judged[tuple(self.layout.qualities[n])].append(place)
        columns = list(readings)
        for places in judged.values():
            numbered = ~np.isnan(values[:, places])
            bad = numbered & self._bad(chunk, columns[places[0]], keep, numbered.sum(axis=1) > 0)[:, None]
            for place, own in zip(places, bad.T, strict=True):
                values[own, place] = np.nan
                tally.add_word(readings[columns[place]], BAD_QUALITY, int(own.sum()))
        for n, unit, rows in units:
            values[np.cumsum(keep)[rows] - 1, columns.index(n)] *= self._to_tags_unit(readings[n], unit)
        tags = tuple(compress(readings.values(), present))
        tally.numbered.update(tags)
        return Values(values if present.all() else values.compress(present, axis=1), tags, {})

    def by_reading(self, chunk: Chunk, keep: Flags, column: int, tag_column: Coded | None) -> Values:
        """The readings in one `column`."""
        values, _, _, units = as_numbers(self.table, chunk, [column], self.layout.decimal, keep)
        cells = chunk.cells[column] if keep.all() else chunk.cells[column].filter(keep)
        missing = np.isnan(values[:, 0])
        bad = self._bad(chunk, column, keep, ~missing)
        tag, names = self._tags(chunk, keep, column, tag_column or Coded(np.zeros(len(keep), np.int64), [""]))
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
        for _, unit, typed in units:
            typed = np.cumsum(keep)[typed] - 1
            for code in set(np.unique(tag[typed]).tolist()) & set(names):
                if not role_of_tag(names[code], self.tally, self.options):
                    values[typed[tag[typed] == code]] *= self._to_tags_unit(names[code], unit)
        return Values(values, (), codes)

    def _to_tags_unit(self, tag: str, typed: str) -> float:
        """The factor for a unit in a cell, where a display may go from 980 W to 1.02 kW."""
        known = self.tally.units.get(tag, "")
        if ratio := prefix_ratio(typed, known):
            return ratio
        if typed != "%" or not known:  # the header may say more, as in %RH
            self.tally.add_tag(tag, typed, self.table.source)
        return 1.0

    def _bad(self, chunk: Chunk, column: int, keep: Flags, numbered: Flags) -> Flags:
        layout, header = self.layout, self.table.header
        judges = {header[n]: chunk.cells[n].filter(keep) for n in layout.qualities.get(column, ())}
        return self.tally.qualities.bad(judges, numbered, layout.quality_scope, self.options)

    def _tags(self, chunk: Chunk, keep: Flags, values: int, column: Coded) -> tuple[Ints, dict[int, str]]:
        """Each row's tag as the tally codes it, or NONE if it is ignored; and the names of those codes."""
        own, start = column.codes[keep], self.layout.readings[values]
        example_rows = np.full(len(column.names), NONE)
        example_rows[own] = np.flatnonzero(keep)
        shared, names = np.full(len(column.names), NONE), {}
        for n in np.flatnonzero(example_rows != NONE):
            written = f"{start} {column.names[n]}".strip()
            tag, unit = split_unit(written) if written.endswith("]") else (written, "")
            if "value" not in self.layout.roles:
                unit = unit or split_unit(self.table.header[values])[1] or self.table.units[values]
            if "measure" in self.layout.roles:
                unit = str(chunk.cells[self.layout.roles["measure"]][int(example_rows[n])] or unit).strip()
            if _LOGGER_EVENT.fullmatch(tag):
                self.tally.rows["of the logger's own events"] += int((own == n).sum())
            elif not self._ignored & {tag.lower(), written.lower()}:
                shared[n] = code = self.tally.add_tag(tag, unit, self.table.source)
                names[code], self.tags[tag] = tag, None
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
        ids = self.tally.names.lookup(map(as_batch_id, names))
        ids[NONE] = self.tally.names.of("")  # an empty id says that no batch is running
        return ids[codes]


def role_of_tag(tag: str, tally: Tally, options: ReadOptions) -> str | None:
    """As given, or as its name suggests, unless a unit or a fraction shows it to be a measurement."""
    if given := options.role_given_to(tag):
        return given
    if tag in tally.units or tag in tally.fractional or tag in options.keep:
        return None
    return next((role for role in TAG_ROLES if is_sure(tag, role)), None)
