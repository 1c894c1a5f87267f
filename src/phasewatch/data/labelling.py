"""Which batches are good, which are faulty, and which are left out."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeAlias

from phasewatch.data.batches import SECONDS, Batch, Batches
from phasewatch.data.containers import find_tables, is_path, reporting
from phasewatch.data.labels import NORMAL, UNKNOWN, Label, Labels
from phasewatch.data.layout import Columns
from phasewatch.data.names import counted, listed, time_unit
from phasewatch.data.options import ReadOptions
from phasewatch.data.reading import Frame
from phasewatch.data.table import Table, as_text
from phasewatch.data.times import as_times, kind_of, to_utc
from phasewatch.errors import InputError
from phasewatch.files import PathLike

LabelSource: TypeAlias = PathLike | Frame | Mapping[Any, str | Label]

_NO_FAULT = ("good", "ok")  # nobody names a fault so


class Assignment(NamedTuple):
    labels: Labels  # of each batch that is used
    left_out: dict[str, str]  # why
    notes: tuple[str, ...]


class _Entry(NamedTuple):
    batch: str
    name: str
    onsets: tuple[float, ...] = ()  # two, if day and month are in doubt
    elapsed: bool = False  # the onset counts from the batch's start


def assign_labels(batches: Batches, labels: LabelSource | None) -> Assignment:
    """If no batch is labelled normal, the unlisted ones are good; otherwise they are left out."""
    if labels is None:
        return Assignment(
            dict.fromkeys(batches.ids, Label(NORMAL)), {}, ("No labels: every batch is taken as good.",)
        )
    source = str(labels) if is_path(labels) else "the labels"
    entries, notes = _respelled(_entries(labels, batches))
    given = _matched(entries, batches, source, notes)
    lists_normal = any(entry.name == NORMAL for entry in entries)
    used, left_out = {}, {}
    for batch in batches:
        entry = given.get(batch.id)
        if entry is None and lists_normal:
            left_out[batch.id] = "not labelled"
        elif entry is None or entry.name == NORMAL:
            used[batch.id] = Label(NORMAL)
        elif entry.name == UNKNOWN:
            left_out[batch.id] = "labelled unknown, so neither good nor a fault to learn"
        elif (onset := _onset(entry, batch, source)) is not None and onset > batch.time[-1]:
            left_out[batch.id] = f"labelled {entry.name}, but the onset is after its last sample"
        else:
            used[batch.id] = Label(entry.name, onset)
    if unlisted := len(batches) - len(given):
        rule = "list normal batches, so those" if lists_normal else "list no normal batch, so those"
        notes.insert(
            0,
            f"The labels {rule} not listed ({unlisted}) are "
            f"{'left out' if lists_normal else 'taken as good'}.",
        )
    return Assignment(used, left_out, tuple(notes))


def _entries(labels: LabelSource, batches: Batches) -> list[_Entry]:
    if isinstance(labels, Mapping):
        pairs = (
            (batch, each if isinstance(each, Label) else Label(str(each or "")))
            for batch, each in labels.items()
        )
        return [
            _Entry(str(batch), name, () if onset is None else (onset,))
            for batch, (name, onset) in pairs
            if name
        ]
    tables = []
    for found in find_tables([labels], ReadOptions(), units=False):
        try:
            with reporting(found.source):
                table = found.open()
                tables.append((bool(Columns(table).candidates("label")), _read(table, batches)))
        except InputError:
            if not found.optional:
                raise
    if not tables:
        raise InputError(f"{labels}: it holds no table of batch and label")
    if not (entries := max(tables, key=lambda each: each[0])[1]):
        raise InputError(f"{found.source}: no row has both a batch and a label")
    return entries


def _read(table: Table, batches: Batches) -> list[_Entry]:
    columns = Columns(table)
    for role in ("batch", "label", "onset"):
        columns.guess(role)
    columns.take("onset", columns.candidates("start") if len(table.header) == 3 else [])
    headless = "batch" not in columns.roles and table.header[0] in batches.ids
    if headless:
        columns = Columns(table)
    columns.take("batch", columns.free)
    filled = [n for n in columns.free if table.head[n]]
    columns.take("label", filled if len(filled) == 1 or headless else [])
    if "label" not in (roles := columns.roles) or (headless and len(filled) > 1):
        raise InputError(
            f"{table.source}: labels need a header with batch and label, but it has {listed(table.header)}"
        )
    chunk = table.whole()
    ids, names = (as_text(chunk.cells[roles[role]]).to_list() for role in ("batch", "label"))
    onsets: list[tuple[float, ...]] = [()] * len(ids)
    elapsed = False
    if (column := roles.get("onset")) is not None:
        cells = as_text(chunk.cells[column]).to_list()
        kind = kind_of([cell for cell in cells if cell], False) or "number"
        times = as_times(table, chunk, column, kind, None if table.separator != ";" else _mark(cells), None)
        orders, dated = list(times.orders.values()), kind in ("stamp", "serial")
        if dated and (not batches.timestamps or (times.zoned and not batches.time_zone)):
            raise InputError(
                f"{table.source}: onsets are timestamps{' with a zone' * times.zoned}, "
                f"but the data's times are not"
            )
        if dated and batches.time_zone and not times.zoned:
            orders = [to_utc(each, batches.time_zone) for each in orders]
        unit = "s" if kind == "clock" else time_unit(table.names[column], table.units[column])
        if not dated and unit and batches.time_unit:
            orders = [each * SECONDS[unit] / SECONDS[batches.time_unit] for each in orders]
        elapsed = batches.timestamps and not dated
        onsets = [
            tuple(sorted({float(time) for time in row if not math.isnan(time)}))
            for row in zip(*orders, strict=True)
        ]
        for n, (cell, onset) in enumerate(zip(cells, onsets, strict=True)):
            if not onset and names[n] and re.search(r"\d", cell or ""):
                raise InputError(
                    f"{table.source}, row {chunk.first_row + n}: the onset {cell!r} is not a time"
                )
    rows = [(table.header[0], table.header[1], ())] * headless + list(zip(ids, names, onsets, strict=True))
    return [
        _Entry(batch, name, onset, elapsed)
        for batch, name, onset in rows
        if batch and name and [batch, name] != table.header[:2] * (not headless)
    ]


def _mark(cells: list[str | None]) -> str:
    return "," if any("," in (cell or "") for cell in cells) else "."


def _respelled(entries: list[_Entry]) -> tuple[list[_Entry], list[str]]:
    """Labels that differ only in letter case or spacing are one label."""

    def key(name: str) -> str:
        return " ".join(name.casefold().split())

    counts = Counter(entry.name for entry in entries)
    spelling = {key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    notes = [
        f"The label {spelling[word]!r} is taken to mean normal." for word in _NO_FAULT if word in spelling
    ]
    spelling |= dict.fromkeys((NORMAL, *_NO_FAULT), NORMAL) | {UNKNOWN: UNKNOWN}
    return [entry._replace(name=spelling[key(entry.name)]) for entry in entries], notes


def _matched(entries: list[_Entry], batches: Batches, source: str, notes: list[str]) -> dict[str, _Entry]:
    """Spreadsheets turn 007 into 7, so an id that is absent may stand for the only one like it."""

    def key(batch: str) -> str:
        return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", batch.casefold())

    ids, listed_ids = set(batches.ids), {entry.batch for entry in entries}
    counts = Counter(map(key, ids))
    alike = {key(batch): batch for batch in ids if counts[key(batch)] == 1 and batch not in listed_ids}
    given: dict[str, _Entry] = {}
    absent, taken = [], []
    for entry in entries:
        batch = entry.batch if entry.batch in ids else alike.get(key(entry.batch))
        if batch is None:
            absent.append(entry.batch)
        elif (known := given.setdefault(batch, entry))[1:] != entry[1:]:
            both = f"{known.name!r} and {entry.name!r}" if known.name != entry.name else "with two onsets"
            raise InputError(f"{source}: batch {batch!r} is labelled twice: {both}")
        elif batch != entry.batch:
            taken.append(f"{entry.batch!r} as {batch!r}")
    if taken:
        notes.append(
            f"Ids in the labels were matched loosely: {', '.join(taken[:5])}{', ...' * (len(taken) > 5)}."
        )
    if absent:
        nearest = [
            f"{batch!r} (nearest: {get_close_matches(batch, batches.ids, 1, 0)[0]!r})" for batch in absent[:8]
        ]
        report = f"not in the data: {', '.join(nearest)}{', ...' * (len(absent) > 8)}"
        if not given and len(absent) > 1:
            raise InputError(f"{source}: all its batches are {report}")
        notes.append(f"Labels for {counted(len(absent), 'batch')} {report}.")
    return given


def _onset(entry: _Entry, batch: Batch, source: str) -> float | None:
    if not entry.onsets or math.isnan(entry.onsets[0]):
        return None
    start, end = float(batch.time[0]), float(batch.time[-1])
    onset = min(entry.onsets, key=lambda time: max(start - time, time - end))
    if (
        entry.elapsed or start > end - start
    ) and 0 <= onset <= end - start:  # it counts from the batch's start
        if entry.elapsed and len(batch) > 1 and 0 < onset < (batch.time[1] - start) / 2:
            raise InputError(
                f"{source}: give the onset of {batch.id!r} as a timestamp, or its unit as in 'onset (h)'"
            )
        return start + onset
    if entry.elapsed and not start <= onset <= end:
        return math.inf
    return max(onset, start)
