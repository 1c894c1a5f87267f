"""The layout of a table of data. What the options do not say is guessed from names and first rows.

These guesses are checked against all the data later on, and may be revised.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Literal

import polars as pl

from phasewatch.data.cells import SWITCH_WORDS
from phasewatch.data.quality import as_code, is_good, system_named, systems_of
from phasewatch.data.reading.layout.columns import Columns
from phasewatch.data.reading.layout.timing import Clock, Timing, tag_beside
from phasewatch.data.reading.options import (
    COLUMN_OPTIONS,
    FILE,
    FOLDER,
    NO_COLUMN,
    RESTART,
    SHEET,
    TAG_ROLES,
    ReadOptions,
)
from phasewatch.data.reading.parsing.numbers import NO_READING, decimal_mark
from phasewatch.data.reading.tables.heading import DATA
from phasewatch.data.reading.tables.table import Chunk, Table
from phasewatch.data.reading.vocabulary import (
    has_role,
    hints_at,
    looks_like_unit,
    rank,
    split_unit,
    squashed,
)
from phasewatch.errors import InputError, Option

Scope = Literal["reading", "tag", "row"]  # what a quality column judges; the last two with a column per tag

MOST_KEYS = 8
_LETTER = re.compile(r"[^\W\deE]")  # but not an exponent's
_TYPES = "(int|integer|long|float|real|double|numeric|bool|boolean|digital|discrete|string|text)"
_TYPED_VALUE = re.compile(f"{_TYPES}val(ue)?|val(ue)?{_TYPES}")
_NULLS = ["", "NULL", "null", r"\N"]
_QUALITY = (
    r"[(\[]?((opc)?quality( ?code| ?detail)?|qualität|status( ?code)?|q|qual|(is ?)?good|questionable)[)\]]?"
)
_QUALITY_OF = re.compile(rf"(?i)(?P<before>.+?)[ ._:/-]*{_QUALITY}|{_QUALITY}[ ._:-]+(?P<after>.+)")


@dataclass(frozen=True, eq=False)
class Layout:
    names: dict[str, str]  # of the column or columns that have each role
    roles: dict[str, int]  # the column of step, campaign, value and measure
    batch: list[int | str]  # the parts of the id: columns, or such as FILE
    tag: list[int]  # the parts of a tag's name, with a row per reading
    clock: Clock
    own_clocks: dict[int, Clock]  # of the columns of numbers, if they differ
    vessels: dict[int, str]  # their batches, if those stand side by side
    readings: dict[int, str]  # the columns of numbers, each with its tag or the start of its tags' names
    other_values: list[int]  # with a row per reading, where its value is if it is of another type
    qualities: dict[int, list[int]]  # for a column of numbers, the columns that say whether they are good
    keys: list[int]  # other columns of names, which may turn out to tell vessels or tags apart
    unused: dict[str, str]  # why, by name
    decimal: str | None
    by_reading: bool  # whether each cell is taken on its own, not each row as a sample

    @property
    def name(self) -> str:
        wide = "a time per tag" if self.own_clocks else "a column per tag"
        return "a row per reading" if self.tag else wide

    @property
    def quality_scope(self) -> Scope:
        return "reading" if self.tag else "row" if "quality" in self.names else "tag"

    def with_all_values(self, chunk: Chunk) -> Chunk:
        """The column of values takes each of its empty cells from the first of the others that has one."""
        if not self.other_values:
            return chunk
        value, cells = self.roles["value"], list(chunk.cells)
        texts = (pl.lit(cells[n].cast(pl.String)).replace(_NULLS, None) for n in (value, *self.other_values))
        cells[value] = pl.select(pl.coalesce(texts)).to_series()
        return chunk._replace(cells=cells)


def layout_of(table: Table, options: ReadOptions) -> Layout:
    columns = Columns(table, options.ignore, options.keep)
    roles, timing = columns.roles, Timing(columns, options)
    parts = {role: _take_given(columns, role, options) for role in COLUMN_OPTIONS if role != "time"}
    _take_tag_and_value(columns, options)
    if options.batch is None:
        columns.guess("batch", partial(_may_be_batch, timing))
    qualities = {} if options.quality else _take_qualities(columns, options)
    parts = {role: own or [roles[role]] if role in roles else own for role, own in parts.items()}
    own_clocks = {} if "tag" in roles else timing.own_clocks()
    for role in () if "tag" in roles or own_clocks else TAG_ROLES:  # or else a tag may have the role
        if options.given(role) and not parts[role] and getattr(options, role) != NO_COLUMN:
            raise columns.absent(role, getattr(options, role))
    clock = next(iter(own_clocks.values())) if own_clocks else timing.one_clock()
    for role in () if own_clocks else ("step", "campaign"):
        if getattr(options, role) is None:
            columns.guess(role, columns.holds_names)
    other_values = _take_other_values(columns) if "value" in roles and not options.value else []
    unused = _take_unused(timing, own_clocks)
    if "value" in roles:
        unused |= dict.fromkeys(columns.free, "not a value")
    readings, vessels = ({roles["value"]: ""}, {}) if "value" in roles else _tag_names(columns, own_clocks)
    of_rows = _columns(parts["quality"]) or qualities.get(None, [])
    parts |= {"time": [*clock.columns.values()], "quality": [*of_rows]}
    names = {role: columns.name(n) for role, n in roles.items()}
    for role in (role for role, own in parts.items() if _columns(own)):
        names[role] = "+".join(n if isinstance(n, str) else columns.name(n) for n in parts[role])
    return Layout(
        names,
        {role: n for role, n in roles.items() if role not in ("batch", "tag", "quality")},
        parts["batch"],
        _columns(parts["tag"]),
        clock,
        {n: own.in_unit(clock.unit) for n, own in own_clocks.items()},
        vessels,
        readings,
        other_values,
        {n: own for n in readings if (own := of_rows + qualities.get(n, []))},
        [n for n in sorted({*unused, *columns.free}) if _may_be_key(timing, n, n in unused)][:MOST_KEYS],
        {columns.name(n): why for n, why in unused.items() if table.names[n] or table.head[n]},
        decimal_mark(table, [*readings, *clock.numeric], options.decimal, options.given("decimal")),
        bool("tag" in roles or own_clocks or options.hold),
    )


def holds_only_text(table: Table, layout: Layout) -> bool:
    """As a table of notes or events does, beside its times. A dead sensor's words are not text."""

    def is_reading(cell: str) -> bool:
        return bool(DATA.match(cell) or cell.lower() in SWITCH_WORDS or NO_READING.fullmatch(cell))

    heads = [table.head[n] for n, tag in layout.readings.items() if not hints_at(tag, "time")]
    is_text = bool(heads) and all(cells and not any(map(is_reading, cells)) for cells in heads)
    return is_text and not layout.tag and "step" not in layout.roles


def _columns(parts: list[int | str]) -> list[int]:
    return [n for n in parts if isinstance(n, int)]


def _take_given(columns: Columns, role: str, options: ReadOptions) -> list[int | str]:
    """What the data or a model's history suggested may be absent."""
    if (given := getattr(options, role)) in (None, NO_COLUMN):
        return []
    parts: list[int | str] = []
    for name in columns.parts(given):
        if named := columns.named(name):
            parts.append(named[0])
            columns.take(role, named)
            columns.remove(named if role == "quality" else named[:1])
        elif role == "batch" and name.lower() in (FOLDER, FILE, SHEET, RESTART):
            parts.append(name.lower())
        elif options.given(role) and (role not in TAG_ROLES or name != given):
            raise columns.absent(role, name)
    return parts


def _take_tag_and_value(columns: Columns, options: ReadOptions) -> None:
    """With a tag column but none of values, every column of numbers has a reading for each tag."""
    roles, names, head = columns.roles, columns.table.names, columns.table.head
    values = columns.candidates(
        "value", lambda n: "value" in names[n].lower() or any(map(DATA.match, head[n]))
    )
    if options.tag != NO_COLUMN and ("value" in roles or values):
        columns.guess("tag", lambda n: rank(names[n], "tag") == 0 or any(map(_LETTER.search, head[n])))
    if "tag" in roles:
        columns.take("value", values)
        columns.guess_warily("measure", lambda n: any(map(looks_like_unit, head[n])))
    elif "value" in roles:
        words = [n for n in columns.free if not any(map(DATA.match, head[n]))] or columns.free or [0]
        example = Option("tag", columns.name(words[0]), example=True)
        raise InputError(t"{columns.table.source}: a row per reading needs its tags too, as in {example}")


def _take_other_values(columns: Columns) -> list[int]:
    """Some historians have a column for each type of value, and fill one of them in each row."""
    others = [n for n in columns.open if _TYPED_VALUE.fullmatch(squashed(columns.table.names[n]))]
    columns.remove(others)
    return others


def _may_be_batch(timing: Timing, n: int) -> bool:
    """`Cycle` may also say Freezing or Drying."""
    columns, name, cells = timing.columns, timing.table.names[n], timing.table.head[n]
    if name in timing.options.not_batch or timing.is_paired(n):
        return False
    says_state = name.lower() == "cycle" and cells and all(cell.isalpha() and cell[2:] for cell in cells)
    return columns.is_sure(n, "batch") or (columns.holds_names(n) and not says_state)


def _take_qualities(columns: Columns, options: ReadOptions) -> dict[int | None, list[int]]:
    """By the column of numbers that they judge, or under None if they judge the row."""
    table, judged = columns.table, defaultdict[int | None, list[int]](list)
    stems = {n: re.sub(r"[._]\d+$", "", table.header[n]) for n in columns.open}
    bare = [n for n, stem in stems.items() if has_role(stem, ("quality",))]
    repeated = len({stems[n] for n in bare}) < len(bare)  # each tag is followed by its own
    for n in (n for n in bare if _holds_quality(columns, n, repeated, options)):
        before = [each for each in columns.free if each < n and each not in bare]
        judged[before[-1] if repeated and before else None].append(n)
    named = {
        n: found["before"] or found["after"]
        for n in stems
        if (found := _QUALITY_OF.fullmatch(table.header[n]))
    }
    where = {
        name: n for n in columns.free if named for name in (tag_beside("", table.header[n]), table.names[n])
    }
    for n, tag in named.items():
        if tag in where and n not in bare and _holds_quality(columns, n, True, options):
            judged[where[tag]].append(n)
    columns.remove([n for own in judged.values() for n in own])
    return judged


def _holds_quality(columns: Columns, n: int, of_one_tag: bool, options: ReadOptions) -> bool:
    """A status may also be Running or Stopped, and beside a column per tag `Quality` may be the product's."""
    table, is_sure = columns.table, columns.is_sure(n, "quality")
    codes = {code for cell in set(table.head[n]) if (code := as_code(cell)) is not None}
    words = [cell for cell in set(table.head[n]) if as_code(cell) is None]
    if any(map(DATA.match, words)):
        return False
    if "value" in columns.roles:  # it has known codes, or flags only the bad readings
        sparse = 2 * len(table.head[n]) < len(table.head[columns.roles["value"]])
        return is_sure or sparse or bool(codes) or any(is_good(word) is not None for word in words)
    if not (of_one_tag or is_sure or (system_named(table.names[n]) and codes <= {0, 1})):
        return 192 in codes and bool(systems_of(codes))
    if words:
        return any(re.match("(?i)good|bad|uncertain", word) for word in words)
    usual = 0 < len(codes) < 12 and all(code in (1, 133) or code % 4 == 0 or code >= 192 for code in codes)
    return usual and bool(set(systems_of(codes)) - {"percent"} or options.quality_codes)


def _take_unused(timing: Timing, own_clocks: dict[int, Clock]) -> dict[int, str]:
    """Columns that may hold numbers, but measure nothing. With a time per tag, a tag may have these names."""
    columns, table = timing.columns, timing.table
    refuted = [n for n in columns.open if table.names[n] in timing.options.not_batch]
    stamps = list(filter(timing.holds_times, columns.open))
    fine = [
        n
        for n in columns.open
        if table.header[n].lower() in ("ms", "msec", "sec") and timing.holds_times(n - 1)
    ]
    groups = {
        "another id": columns.surely("batch"),
        "another time": columns.surely("time") + columns.surely("date") + stamps + fine,
        "a row count": columns.candidates("counter", columns.holds_names),
        "a scan count": [n for n in refuted if "cycle" in table.names[n].lower()],
        "empty": [n for n in refuted if not table.head[n]],
        "a label": columns.surely("label") + columns.surely("onset"),
        "no name": [n for n in columns.free if not table.names[n]],
    }
    reasons = {n: why for why, group in groups.items() for n in group if n not in own_clocks or n in stamps}
    columns.remove(list(reasons))
    return reasons


def _tag_names(columns: Columns, own_clocks: dict[int, Clock]) -> tuple[dict[int, str], dict[int, str]]:
    """Of the free columns. Groups with the same tags, each under its own time, are vessels side by side."""
    table = columns.table
    names = {n: split_unit(table.header[n])[0] if own_clocks else table.names[n] for n in columns.free}
    groups = [list(group) for _, group in groupby(names, own_clocks.get)] if own_clocks else []
    vessels: dict[int, str] = {}
    for group in groups:
        above = table.header[own_clocks[group[0]].columns["time"]]
        for n in (n for n in group if len(group) == 1 or not names[n] or has_role(names[n], ("value",))):
            names[n] = tag_beside(above, table.header[n]) or f"column {n + 1}"
    starts = [_common_start([names[n] for n in group]) for group in groups]
    rests = {
        tuple(names[n].removeprefix(start) for n in group)
        for group, start in zip(groups, starts, strict=True)
    }
    if len(rests) == 1 and len(groups[0]) > 1:
        for number, (group, start) in enumerate(zip(groups, starts, strict=True), 1):
            vessels |= dict.fromkeys(group, start.strip(" ._") or str(number))
            names |= {n: names[n].removeprefix(start) for n in group}
    if "tag" in columns.roles:  # a lone column needs no mention, unless the tags are only numbers
        names = {
            n: name for n, name in names.items() if any(map(DATA.match, table.head[n])) or not table.head[n]
        }
        if len(names) == 1 and any(map(_LETTER.search, table.head[columns.roles["tag"]])):
            names = dict.fromkeys(names, "")
    for (_, name), count in Counter((vessels.get(n), name) for n, name in names.items()).items():
        if count > 1:
            advice = t"rename one, or leave both out with {Option('ignore', name)}"
            raise InputError(t"{table.source}: two columns are named {name!r}; {advice}")
    return names, vessels


def _common_start(names: list[str]) -> str:
    """In whole words."""
    ends = [found.end() for found in re.finditer(r"[\s._]", names[0])]
    return names[0][
        : max((n for n in ends if all(name.startswith(names[0][:n]) for name in names)), default=0)
    ]


def _may_be_key(timing: Timing, n: int, unused: bool) -> bool:
    """Those of numbers are among the values anyway, unless they are unused."""
    columns, cells = timing.columns, timing.table.head[n]
    if not cells or n in columns.kept or (not unused and any(map(DATA.match, cells[:5]))):
        return False
    return columns.holds_names(n) and not timing.holds_times(n) and not NO_READING.fullmatch(cells[0])
