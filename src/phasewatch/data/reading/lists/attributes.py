"""The tables of quality, conditions and specs."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from phasewatch.data.attributes import Attributes, Spec
from phasewatch.data.batches import Batches
from phasewatch.data.cells import as_name
from phasewatch.data.names import listed
from phasewatch.data.reading.layout.columns import Columns
from phasewatch.data.reading.lists.rows import each_table, matched, matching, spellings
from phasewatch.data.reading.parsing.numbers import NO_READING, DoubtfulMark, as_numbers, decimal_mark
from phasewatch.data.reading.parsing.times import kind_of
from phasewatch.data.reading.tables.finding import is_path
from phasewatch.data.reading.tables.table import Chunk, Table, as_text
from phasewatch.errors import InputError

Cells = list[str | None]

_BOUND = r"^(?:[<>]=?|[≤≥])\s*"  # before a limit of detection, or a spec's bound


def read_attributes(
    source: Any,
    batches: Batches | Sequence[str],
    text_allowed: bool = False,
    *,
    categories: Collection[str] = (),
    whole_plant: bool = False,
) -> Attributes:
    """Read a table of `batch` and a column per attribute, for these batches or ids.

    `source` is a path, a frame, `{batch: {name: value}}`, `{name: {batch: value}}` or a dict of columns.
    With `text_allowed`, a column of text holds categories, and so do those named in `categories` whatever
    they hold. A table that has none of the batches is refused, and other batches in it are noted, unless it
    may be of the `whole_plant`.
    """
    if isinstance(source, Attributes):
        return source
    ids = batches.ids if isinstance(batches, Batches) else list(map(str, batches))

    def read(table: Table) -> Attributes:
        return _attributes(table, ids, text_allowed, categories, whole_plant)

    found = each_table(source if is_path(source) else _as_frame(source, ids), read)
    first, *others = sorted(found, key=lambda each: -sum(bool(each.of(batch)) for batch in ids))
    if rivals := [each.source for each in others if any(map(each.of, ids))]:
        raise InputError(f"{first.source} and {rivals[0]} both list batches; give one table")
    return first


def read_specs(source: Any) -> dict[str, Spec]:
    """Read a table of `name`, `low` and `high` from a path or frame, or take `{name: (low, high)}`."""
    if isinstance(source, Mapping) and "name" not in source:
        given = source.values()
        pairs: list[Any] = [(p.get("low"), p.get("high")) if isinstance(p, Mapping) else p for p in given]
        if odd := [pair for pair in pairs if np.shape(pair) != (2,)]:
            raise InputError(f"the specs: {odd[0]!r} is not a pair of low and high")
        source = {"name": list(source), "low": [p[0] for p in pairs], "high": [p[1] for p in pairs]}
    return each_table(_frame_of(source) if isinstance(source, Mapping) else source, _specs)[0]


def _as_frame(source: Any, ids: list[str]) -> Any:
    if hasattr(source, "iloc"):  # an index with no name holds the ids, unless it only numbers the rows
        frame = source.to_frame() if source.ndim == 1 else source
        numbered = list(frame.index) == list(range(len(frame))) or frame.index.dtype.kind == "i"
        unnamed = frame.index.names == [None] and (source.ndim == 1 or not numbered)
        return frame.rename_axis("batch") if unnamed else frame
    if not isinstance(source, Mapping):
        return source
    if not all(isinstance(inner, Mapping) for inner in source.values()):
        return _frame_of(source)
    inner = list(dict.fromkeys(key for each in source.values() for key in each))
    if len(matching(map(str, inner), ids)) > len(matching(map(str, source), ids)):
        return _frame_of({"batch": inner} | {name: [*map(by.get, inner)] for name, by in source.items()})
    columns = {name: [each.get(name) for each in source.values()] for name in inner}
    return _frame_of({"batch": list(source)} | columns)


def _frame_of(columns: Mapping[Any, Any]) -> pl.DataFrame:
    if len({np.shape(cells) for cells in columns.values()}) != 1 or not all(map(np.ndim, columns.values())):
        raise InputError("a dict must hold a dict for each batch or attribute, or columns of one length")
    return pl.DataFrame(
        pl.Series(str(name), [None if cell is None else str(cell) for cell in cells], pl.String)
        for name, cells in columns.items()
    )


def _attributes(
    table: Table, ids: list[str], text_allowed: bool, categories: Collection[str], whole_plant: bool
) -> Attributes:
    columns, chunk = Columns(table), table.whole()
    cells = [as_text(column).to_list() for column in chunk.cells]
    keys = columns.candidates("batch") or columns.free
    key = max(keys, key=lambda n: len(matching(set(filter(None, cells[n])), ids)))
    if matching([table.header[key]], ids):
        raise InputError(f"{table.source}: the first row must name the columns: batch, then each attribute")
    written = [None if batch == table.header[key] else batch for batch in cells[key]]
    what = "conditions" if text_allowed else "quality results"
    given = [*filter(None, written)]
    matches, notes = matched(matching(given, ids) if whole_plant else given, ids, what, table.source)
    owners = [matches.get(batch or "") for batch in written]
    ids_too = [n for n in columns.surely("batch") if n != key]
    # A lot that several batches share is a raw material's, and no second name for them.
    lots = [
        n for n in ids_too if text_allowed and (table.names[n] in categories or _is_shared(cells[n], written))
    ]
    used = [n for n in columns.free if n != key and table.names[n] and (n in lots or n not in ids_too)]
    columns.require_distinct(used)
    numbers, kinds, units, unused = {}, {}, {}, []
    for n in used:
        name = table.names[n]
        own = [cell if batch else None for cell, batch in zip(cells[n], written, strict=True)]
        own = [None if cell and _is_blank(cell) else cell for cell in own]
        values = _numbers(table, chunk, n, own, used)
        words = [cell for cell, value in zip(own, values, strict=True) if cell and value is None]
        filled = list(filter(None, own))
        words += [cell for cell in filled if text_allowed and re.fullmatch(r"\d+[A-Za-z]+", cell)]  # as 5MG
        typed = {
            match[1]
            for cell in filled
            if cell not in words and (match := re.search(r"\d ?([^\d\s.,]+)$", cell))
        }
        if kind_of(filled) == "stamp" or (not text_allowed and 2 * len(words) > len(filled)):
            unused.append(name)
        elif text_allowed and (name in categories or n in lots or _are_categories(filled, words)):
            names = [cell if re.match(r"0\d", cell or "") else as_name(cell) for cell in own]
            usual = spellings(filter(None, names))
            kinds[name] = _by_batch(owners, [usual.get(each or "") for each in names], name, table)
        else:
            for row, (cell, value) in enumerate(zip(own, values, strict=True), chunk.first_row):
                if cell and value is None and re.search(r"\d", cell):
                    raise InputError(f"{table.source}, row {row}, column {name!r}: {cell!r} is not a number")
            if len(typed) > 1:
                raise InputError(f"{table.source}: {name!r} mixes the units {listed(sorted(typed))}")
            numbers[name] = _by_batch(owners, values, name, table)
            if unit := table.units[n] or "".join(typed) or (not written[0] and cells[n][0]):
                units[name] = unit.strip("[]()")
            if words:
                notes.append(f"In {name!r}, {listed(sorted(set(words)))} was read as missing.")
            if bounds := sorted({cell for cell in filled if re.match(_BOUND, cell)} - set(words)):
                notes.append(f"In {name!r}, {listed(bounds)} was read as that limit.")
    if not numbers and not kinds:
        raise InputError(f"{table.source}: no column holds numbers; the columns are {columns.listing()}")
    if unused:
        notes.append(f"Columns that hold no numbers were not used: {listed(unused)}.")
    return Attributes(numbers, kinds, units, tuple(notes), table.source)


def _is_blank(cell: str) -> bool:
    """Unlike a sensor, a condition may well be `none` or `offline`, so few words say that it is missing."""
    return bool(re.fullmatch(r"(?i)[-?.\u2013\u2014]*|#.*[!?]|#?n[./ ]?[av]\.?|nan|null|[-+]?inf", cell))


def _are_categories(cells: list[str], words: list[str]) -> bool:
    """Codes such as 007 and A12 are, but a few words among measurements only stand for missing ones."""
    odd = [word for word in words if not NO_READING.fullmatch(word)]
    measured = any(re.fullmatch(r"[-+]?\d*[.,]\d+", cell) for cell in cells)
    coded = any(re.fullmatch(r"0\d+", cell) for cell in cells) or any(re.search(r"\d", word) for word in odd)
    return 2 * len(odd) > len(cells) or 0 < len(words) == len(cells) or (coded and not measured)


def _numbers(table: Table, chunk: Chunk, n: int, cells: Cells, beside: list[int]) -> list[float | None]:
    """Of column `n`, where `cells` are filled. The columns `beside` it help to tell the decimal mark."""
    columns = list(chunk.cells)
    if columns[n].dtype == pl.String:
        columns[n] = pl.Series(cells, dtype=pl.String).str.replace(_BOUND, "")
    try:
        values = as_numbers(table, chunk._replace(cells=columns), [n], decimal_mark(table, beside)).values
    except DoubtfulMark as doubt:  # --decimal is for the data
        raise InputError(f"{doubt.cause}; write it without that mark, or with one more decimal") from None
    pairs = zip(cells, values[:, 0].tolist(), strict=True)
    return [value if cell and not math.isnan(value) else None for cell, value in pairs]


def _is_shared(cells: Cells, batches: Cells) -> bool:
    pairs = {pair for pair in zip(cells, batches, strict=True) if all(pair)}
    return len({cell for cell, _ in pairs}) < len(pairs)


def _by_batch[T](owners: Cells, values: Sequence[T | None], name: str, table: Table) -> dict[str, T]:
    column: dict[str, T] = {}
    for batch, value in zip(owners, values, strict=True):
        if batch and value is not None and (known := column.setdefault(batch, value)) != value:
            raise InputError(f"{table.source}: batch {batch!r} has {name!r} twice: {known!r} and {value!r}")
    return column


def _specs(table: Table) -> dict[str, Spec]:
    columns, chunk = Columns(table), table.whole()
    for role in ("low", "high", "tag"):
        columns.guess(role)
    columns.take("tag", [n for n in columns.free if table.head[n]])
    roles = columns.roles
    if "tag" not in roles or len(roles) < 2:
        raise InputError(
            f"{table.source}: specs need the columns name, low and high, not {columns.listing()}"
        )
    names = as_text(chunk.cells[roles.pop("tag")]).to_list()
    bounds: dict[str, list[float | None]] = dict.fromkeys(("low", "high"), [None] * len(names))
    for role, n in roles.items():
        pairs = zip(names, as_text(chunk.cells[n]).to_list(), strict=True)
        cells = [cell if name and cell != table.header[n] else None for name, cell in pairs]
        bounds[role] = _numbers(table, chunk, n, cells, list(roles.values()))
        for row, (cell, bound) in enumerate(zip(cells, bounds[role], strict=True), chunk.first_row):
            if cell and bound is None and not _is_blank(cell) and cell.lower() != "none":
                raise InputError(f"{table.source}, row {row}: the {role} bound {cell!r} is not a number")
    specs: dict[str, Spec] = {}
    for name, low, high in zip(names, bounds["low"], bounds["high"], strict=True):
        if low is not None and high is not None and low > high:
            raise InputError(f"{table.source}: {name!r} has its low bound {low:g} above its high, {high:g}")
        if (low, high) != (None, None) and specs.setdefault(name, Spec(low, high)) != (low, high):
            raise InputError(f"{table.source}: {name!r} has two specs")
    if not specs:
        raise InputError(f"{table.source}: no row has a name and a bound")
    return specs
