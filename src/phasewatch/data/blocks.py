"""Chunks of a table as arrays, and a count of all that did not fit in them."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from phasewatch.arrays import Flags, Floats, Ints
from phasewatch.data.batches import same_unit
from phasewatch.data.cells import as_name
from phasewatch.data.layout import GOOD, Layout
from phasewatch.data.names import rank, split_unit
from phasewatch.data.numbers import as_numbers
from phasewatch.data.options import ReadOptions
from phasewatch.data.table import Chunk, Table, as_text, plain_name
from phasewatch.data.times import DAY, Orders, Times, as_times
from phasewatch.errors import InputError

Span = slice | Ints
NONE = -1  # the code of an empty cell
MOST_WORDS = 20  # that are told apart in one column


class Codes(dict[Any, int]):
    """Numbers names as they come."""

    def of(self, name: object) -> int:
        return NONE if name is None else self.setdefault(name, len(self))


@dataclass(eq=False)
class Block:
    """Some rows of a table. Those of one batch are together, in the file's order."""

    table: int
    source: str
    time: Orders
    values: Floats  # (rows, len(tags)), or (rows, 1) with a row per reading
    tags: tuple[str, ...]  # those that have a number in this block
    codes: dict[str, Ints]  # of each row's step, campaign and, with a row per reading, tag
    spans: dict[str, Span]  # by batch


@dataclass
class Tally:
    """What all the tables share."""

    names: Codes = field(default_factory=Codes)  # of steps, campaigns and batches
    tags: Codes = field(default_factory=Codes)
    units: dict[str, str] = field(default_factory=dict)
    role_tags: dict[str, str] = field(default_factory=dict)  # tags that give the batch, step or campaign
    words: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by tag
    numbered: set[str] = field(default_factory=set)  # tags with a number
    rows: Counter[str] = field(default_factory=Counter)  # set aside, by reason
    day_first: bool | None = None

    def add_tag(self, tag: str, unit: str, source: str) -> int:
        if unit and not same_unit(known := self.units.setdefault(tag, unit), unit):
            raise InputError(f"{source}: {tag!r} is in {unit}, but elsewhere in {known}")
        return self.tags.of(tag)

    def add_word(self, tag: str, word: str, count: int) -> None:
        seen = self.words[tag]
        seen[word[:40] if word[:40] in seen or len(seen) < MOST_WORDS else "other text"] += count


@dataclass
class BlockMaker:
    """Makes one table's blocks, in order."""

    table: Table
    number: int
    layout: Layout
    options: ReadOptions
    tally: Tally
    zoned: bool | None = None

    def block(self, chunk: Chunk) -> Block | None:
        roles, tally = self.layout.roles, self.tally
        time = self._times(chunk)
        keep = self._timed(chunk, time)
        keys = {role: _coded(chunk.cells[roles[role]]) for role in ("batch", "tag") if role in roles}
        for role, (codes, names) in keys.items():
            if role == "batch" and 2 * len(names) < len(codes) and (codes != NONE).sum() == len(names):
                codes[:] = codes[
                    np.maximum.accumulate(np.arange(len(codes)) * (codes != NONE))
                ]  # merged cells
            tally.rows[f"with no {role}"] += int((keep & (codes == NONE)).sum())
            keep &= codes != NONE
        if not keep.any():
            return None
        kept = slice(None) if keep.all() else keep
        codes_by_role: dict[str, Ints] = {
            role: self._shared(*_coded(chunk.cells[roles[role]]))[kept]
            for role in ("step", "campaign")
            if role in roles
        }
        tags: tuple[str, ...] = ()
        if self.layout.by_reading:
            values = self._readings(chunk, keep, *keys["tag"], codes_by_role)
        else:
            values, tags = self._samples(chunk, keep)
        block = Block(self.number, self.table.source, time, values, tags, codes_by_role, {})
        block.time = _taken(time, kept)
        if "batch" in keys:
            _group(block, keys["batch"][0][kept], keys["batch"][1])
        else:
            block.spans = {self.table.name: slice(0, len(values))}
        return block

    def _times(self, chunk: Chunk) -> Orders:
        layout, tally = self.layout, self.tally
        if not layout.kinds:
            count = len(chunk.cells[0])
            return dict.fromkeys(
                (True, False), np.arange(chunk.first_row, chunk.first_row + count, dtype=float)
            )
        times = {
            role: as_times(self.table, chunk, layout.roles[role], kind, layout.decimal, tally.day_first)
            for role, kind in layout.kinds.items()
        }
        found = times["time"]
        if "date" in times:
            scale = DAY if layout.kinds["time"] == "number" else 1
            clock = np.round(found.orders[True] * scale, 6 if scale == 1 else 3)
            found = Times({order: days // DAY * DAY + clock for order, days in times["date"].orders.items()})
        if len(found.orders) == 1:
            tally.day_first = next(iter(found.orders))
        if not np.isnan(next(iter(found.orders.values()))).all():
            if self.zoned not in (None, found.zoned):
                raise InputError(f"{self.table.source}: some timestamps have a zone and some have none")
            self.zoned = found.zoned
        return found.orders

    def _timed(self, chunk: Chunk, time: Orders) -> Flags:
        """The rows with a time, which footers and second headers lack. An odd time beside data is refused."""
        timeless = np.isnan(sum(time.values(), np.zeros(1)))
        if not timeless.any():
            return ~timeless
        rows, table, layout = np.flatnonzero(timeless), self.table, self.layout
        cells = [as_text(column.gather(rows)) for column in chunk.cells]
        frame = pl.DataFrame({str(n): column for n, column in enumerate(cells)})
        times = [pl.col(str(layout.roles[role])) for role in layout.kinds]
        numbers = [pl.col(str(n)).str.contains(r"^[-+]?[\d.,]+") for n in layout.readings]
        odd = pl.all_horizontal(each.str.contains(r"\d") for each in times) & pl.any_horizontal(
            False, *numbers
        )
        header = sorted(filter(None, table.header))
        named = pl.any_horizontal(pl.exclude("n") == table.header[layout.roles["time"]])
        for n, *row in frame.with_row_index("n").filter(odd | named.fill_null(False)).head(1000).rows():
            place, row = (
                f"{table.source}, row {chunk.first_row + rows[n]}",
                [plain_name(cell or "") for cell in row],
            )
            if table.header[layout.roles["time"]] not in row:
                cell = " ".join(row[layout.roles[role]] for role in layout.kinds)
                raise InputError(f"{place}: {cell[:60]!r} is not a time of the kind that the other rows have")
            if row != table.header and sum(cell in header for cell in row) > 1:
                raise InputError(
                    f"{place}: a second header has other columns; put each table in a file of its own"
                )
        self.tally.rows["with no time"] += frame.filter(pl.any_horizontal(pl.all().is_not_null())).height
        return ~timeless

    def _samples(self, chunk: Chunk, keep: Flags) -> tuple[Floats, tuple[str, ...]]:
        table, layout, tally = self.table, self.layout, self.tally
        values, present, words = as_numbers(
            table, chunk, layout.readings, layout.decimal, None if keep.all() else keep
        )
        for n, word, count in words:
            tally.add_word(table.names[n], word, count)
        for place, n in enumerate(layout.readings):
            tally.add_tag(table.names[n], table.units[n], table.source)
            if n in layout.qualities:
                bad = self._bad(chunk, layout.qualities[n])[keep] & ~np.isnan(values[:, place])
                values[bad, place] = np.nan
                tally.add_word(table.names[n], "bad quality", int(bad.sum()))
        tags = tuple(
            table.names[n] for n, any_number in zip(layout.readings, present, strict=True) if any_number
        )
        tally.numbered.update(tags)
        return values if present.all() else values.compress(present, axis=1), tags

    def _readings(
        self, chunk: Chunk, keep: Flags, own: Ints, names: list[str], codes: dict[str, Ints]
    ) -> Floats:
        """Also fills in `codes`. A tag may give the batch, step or campaign; its rows get those codes."""
        table, layout, tally = self.table, self.layout, self.tally
        column, own = layout.roles["value"], own[keep]
        values = as_numbers(table, chunk, [column], layout.decimal, None if keep.all() else keep).values
        cells = chunk.cells[column].filter(keep)
        bad = (
            self._bad(chunk, layout.qualities[column])[keep] if layout.qualities else np.zeros(len(own), bool)
        )
        examples = np.full(len(names), NONE)
        examples[own] = np.flatnonzero(keep)
        ignored = {name.lower() for name in self.options.ignore}
        shared = np.full(len(names), NONE)
        for n in np.flatnonzero(examples != NONE):
            tag, unit = split_unit(names[n]) if names[n].endswith("]") else (names[n], "")
            if "measure" in layout.roles:
                unit = str(chunk.cells[layout.roles["measure"]][int(examples[n])] or unit).strip()
            if ignored & {tag.lower(), names[n].lower()}:
                continue
            shared[n] = tally.add_tag(tag, unit, table.source)
            if role := self._role_of(tag, unit, values[own == n] if rank(tag, "step") == 0 else values[:0]):
                tally.role_tags[role] = tag
                rows = (own == n) & ~bad
                codes.setdefault(role, np.full(len(own), NONE))[rows] = self._shared(
                    *_coded(cells.filter(rows)), role
                )
        codes["tag"] = tag_codes = shared[own]
        tags, missing = list(tally.tags), np.isnan(values[:, 0])
        tally.numbered.update(tags[n] for n in np.flatnonzero(np.bincount(tag_codes[~missing] + 1)[1:]))
        rows = np.flatnonzero((missing | bad) & (tag_codes != NONE))
        word = (
            pl.when(pl.Series(missing[rows]))
            .then(as_text(cells.gather(rows)))
            .otherwise(pl.lit("bad quality"))
        )
        words = pl.DataFrame({"tag": tag_codes[rows]}).with_columns(word=word).drop_nulls()
        for code, text, count in words.group_by("tag", "word").len().sort("tag", "word").rows():
            tally.add_word(
                tags[code], "overflow" if re.fullmatch(r"[-+\d.,]+[eE]\+?\d+", text) else text, count
            )
        values[bad] = np.nan
        return values

    def _role_of(self, tag: str, unit: str, values: Floats) -> str | None:
        for role, worst in (("batch", 2), ("step", 0), ("campaign", 3)):
            sure, free = (
                rank(tag, role),
                role not in self.layout.roles and getattr(self.options, role) is None,
            )
            if free and sure is not None and sure <= worst and not unit and not (values % 1 > 0).any():
                return role if self.tally.role_tags.get(role, tag) == tag else None
        return None

    def _bad(self, chunk: Chunk, column: int) -> Flags:
        """0, 1 or 100 may mean good; the commonest does, unless OPC's 192 is in use."""
        head = [cell.lower().removesuffix(".0") for cell in self.table.head[column]]
        codes = Counter(cell for cell in head if cell in ("0", "1", "100", "true", "false"))
        usual = (
            codes.most_common(1)[0][0] if codes and not any(re.match(GOOD, cell) for cell in head) else None
        )
        own, names = _coded(chunk.cells[column])
        return np.array([not re.match(GOOD, name) and name.lower() != usual for name in names] + [False])[own]

    def _shared(self, own: Ints, names: list[str], role: str = "") -> Ints:
        return np.array(
            [self.tally.names.of(name if role == "batch" else as_name(name)) for name in names] + [NONE]
        )[own]


def _coded(column: pl.Series) -> tuple[Ints, list[str]]:
    """Each cell's place among the column's names."""
    distinct = column.drop_nulls().unique()
    names = Codes()
    codes = [names.of(name) for name in as_text(distinct)]
    if not codes:
        return np.full(len(column), NONE), []
    own = column.replace_strict(distinct, pl.Series(codes), default=NONE, return_dtype=pl.Int64)
    return own.to_numpy(writable=True), list(names)


def _group(block: Block, batch: Ints, ids: list[str]) -> None:
    starts = np.flatnonzero(np.diff(batch, prepend=NONE))
    if len(starts) > len(np.unique(batch[starts])):
        order = np.argsort(batch.astype(np.min_scalar_type(len(ids))), kind="stable")
        block.time, block.values, batch = _taken(block.time, order), block.values[order], batch[order]
        block.codes = {role: codes[order] for role, codes in block.codes.items()}
        starts = np.flatnonzero(np.diff(batch, prepend=NONE))
    ends = [*starts[1:].tolist(), len(batch)]
    block.spans = {
        ids[batch[start]]: slice(start, end) for start, end in zip(starts.tolist(), ends, strict=True)
    }


def _taken(time: Orders, rows: Span | Flags) -> Orders:
    """Orders that agree still share one array."""
    if time.get(True) is time.get(False):
        return dict.fromkeys(time, time[True][rows])
    return {order: times[rows] for order, times in time.items()}
