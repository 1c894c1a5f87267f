"""Which batches are good, which are faulty, and which are left out."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from phasewatch.data.batches import Batch, Batches
from phasewatch.data.labels import NORMAL, UNKNOWN, Label, Labels
from phasewatch.data.reading import Frame
from phasewatch.data.reading.tables.finding import is_path
from phasewatch.errors import InputError
from phasewatch.files import PathLike
lazy from phasewatch.data.reading.lists.labels import Entry, read_entries
lazy from phasewatch.data.reading.lists.rows import matched, matching, spellings

type LabelSource = PathLike | Frame | Mapping[Any, str | Label]

_NO_FAULT = ("good", "ok")  # nobody names a fault so


class Assignment(NamedTuple):
    labels: Labels  # of each batch that is used
    left_out: dict[str, str]  # why
    notes: tuple[str, ...]


def assign_labels(batches: Batches, labels: LabelSource | None, faults: Iterable[str] = ()) -> Assignment:
    """If no batch is labelled normal, the unlisted ones are good; otherwise they are left out.

    A label that differs from one of the known `faults` only in letter case or spacing takes its spelling.
    """
    if labels is None:
        all_good = dict.fromkeys(batches.ids, Label(NORMAL))
        return Assignment(all_good, {}, ("No labels: every batch is taken as good.",))
    source = str(labels) if is_path(labels) else "the labels"
    entries = _from_mapping(labels) if isinstance(labels, Mapping) else read_entries(labels, batches)
    entries, spelling_notes = _respelled(entries, faults)
    given, matching_notes = _matched(entries, batches, source)
    notes = spelling_notes + matching_notes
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
        listing, fate = (
            ("normal batches", "left out") if lists_normal else ("no normal batch", "taken as good")
        )
        notes.insert(0, f"The labels list {listing}, so those not listed ({unlisted}) are {fate}.")
    return Assignment(used, left_out, tuple(notes))


class Reviews:
    """What people found of monitored batches. One that is not listed has simply not been reviewed."""

    def __init__(self, labels: LabelSource | None) -> None:
        self._labels = labels
        self._source = str(labels) if is_path(labels) else "the labels"
        self._entries: list[Entry] | None = None
        self._ids: list[str] = []

    def of(self, batches: Batches) -> dict[str, str]:
        """The labels of these batches, which may be one part of an archive."""
        if (labels := self._labels) is None:
            return {}
        if self._entries is None:
            entries = _from_mapping(labels) if isinstance(labels, Mapping) else read_entries(labels, batches)
            self._entries, _ = _respelled(entries, ())
        self._ids += batches.ids
        matches = matching((entry.batch for entry in self._entries), batches.ids)
        given, _ = _matched(
            [entry for entry in self._entries if entry.batch in matches], batches, self._source
        )
        return {batch: entry.name for batch, entry in given.items()}

    def notes(self) -> list[str]:
        """Of the labels that fit no batch, once every part has been seen."""
        if not self._entries:
            return []
        return matched((entry.batch for entry in self._entries), self._ids, "labels", self._source, False)[1]


def _from_mapping(labels: Mapping[Any, str | Label]) -> list[Entry]:
    entries = []
    for batch, label in labels.items():
        name, onset = label if isinstance(label, Label) else Label(str(label or ""))
        if name:
            entries.append(Entry(str(batch), name, () if onset is None else (onset,)))
    return entries


def as_label(name: str) -> str:
    """NORMAL for any word that means no fault, as in a labels file; otherwise the name itself."""
    return _respelled([Entry("", name, ())], ())[0][0].name


def _respelled(entries: list[Entry], faults: Iterable[str]) -> tuple[list[Entry], list[str]]:
    usual = spellings((entry.name for entry in entries), (*faults, NORMAL, UNKNOWN))
    fine = sorted({name for name in usual.values() if name.strip().lower() in _NO_FAULT})
    usual = {name: NORMAL if spelling in fine else spelling for name, spelling in usual.items()}
    notes = [f"The label {word!r} is taken to mean normal." for word in fine]
    return [entry._replace(name=usual[entry.name]) for entry in entries], notes


def _matched(entries: list[Entry], batches: Batches, source: str) -> tuple[dict[str, Entry], list[str]]:
    matches, notes = matched((entry.batch for entry in entries), batches.ids, "labels", source)
    given: dict[str, Entry] = {}
    for entry in (entry._replace(batch=matches[entry.batch]) for entry in entries if entry.batch in matches):
        if (known := given.setdefault(entry.batch, entry)) != entry:
            both = f"{known.name!r} and {entry.name!r}" if known.name != entry.name else "with two onsets"
            raise InputError(f"{source}: batch {entry.batch!r} is labelled twice: {both}")
    return given, notes


def _onset(entry: Entry, batch: Batch, source: str) -> float | None:
    if not entry.onsets or math.isnan(entry.onsets[0]):
        return None
    start, end = float(batch.time[0]), float(batch.time[-1])
    onset = min(entry.onsets, key=lambda time: max(start - time, time - end))
    duration = end - start
    before_the_batch = start > duration  # then a time within its duration can only count from its start
    if (entry.elapsed or before_the_batch) and 0 <= onset <= duration:
        if entry.elapsed and len(batch) > 1 and 0 < onset < (batch.time[1] - start) / 2:
            raise InputError(
                f"{source}: give the onset of {batch.id!r} as a timestamp, or its unit as in 'onset (h)'"
            )
        return start + onset
    if entry.elapsed and not start <= onset <= end:
        return math.inf
    return max(onset, start)
