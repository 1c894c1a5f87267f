"""A data set's labels. An onset counts from its batch's start, so that it outlasts a change of time zone."""

from functools import partial
from typing import NamedTuple

from phasewatch.data.labels import NORMAL, UNKNOWN, Label, Labels
from phasewatch.data.reading.lists.rows import spellings
from phasewatch.live.app.workbench.shelf import Shelf, audited
from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.callers import Caller
from phasewatch.live.domain.refusals import Conflict
from phasewatch.live.domain.workbench import Dataset, Labelled

MOST_ENTRIES = 50  # in the audit trail for one change; more would hold up the samples' commits

Wanted = dict[str, Label | None]  # None takes a label away


class Change(NamedTuple):
    put: list[Labelled]
    remove: list[Labelled]
    events: list[Audited]


class Labelling:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    async def of(self, dataset_id: str) -> Labels:
        return {batch: _label(each) for batch, each in (await self._known(dataset_id)).items()}

    async def by_hand(
        self, dataset_id: str, wanted: Wanted, seen: Wanted, why: str | None, by: Caller
    ) -> None:
        """`seen` is what the caller took these batches' labels to be, so that none is erased unawares."""
        async with self._shelf.turn:
            dataset, known = await self._shelf.get(Dataset, dataset_id), await self._known(dataset_id)
            for batch, label in seen.items():
                if (own := known.get(batch)) and _label(own) != label:
                    raise Conflict(
                        f"{own.labelled_by} has just labelled {batch} as {own.label}, so nothing was saved"
                    )
            await self._shelf.change(*_change(dataset, known, wanted, why, by, by_hand=True))

    # These two are part of a larger change, whose caller holds the turn.

    async def from_table(
        self, dataset: Dataset, labels: Labels, name: str, again: bool, by: Caller
    ) -> Change:
        """A table that is only read `again` does not undo what people have labelled since."""
        known = await self._known(dataset.id)
        spared = {batch for batch, each in known.items() if again and each.by_hand}
        wanted: Wanted = {batch: label for batch, label in labels.items() if batch not in spared}
        return _change(dataset, known, wanted, f"from {name}", by, by_hand=False)

    async def without_onsets(self, dataset: Dataset, by: Caller) -> Change:
        """Those that people read off a chart whose scale of time no longer holds."""
        known = await self._known(dataset.id)
        wanted: Wanted = {batch: Label(each.label) for batch, each in known.items() if each.by_hand}
        return _change(dataset, known, wanted, "the times are now read in another way", by, by_hand=True)

    async def _known(self, dataset_id: str) -> dict[str, Labelled]:
        return {each.batch: each for each in await self._shelf.find(Labelled, dataset=dataset_id)}


def _label(labelled: Labelled) -> Label:
    return Label(labelled.label, labelled.onset)


def _change(
    dataset: Dataset, known: dict[str, Labelled], wanted: Wanted, why: str | None, by: Caller, by_hand: bool
) -> Change:
    """A label takes the spelling that it already has on other batches."""
    others = (each.label for each in known.values() if each.batch not in wanted)
    usual = spellings((each.name for each in wanted.values() if each), (NORMAL, UNKNOWN, *others))
    put, remove, before, after = [], [], {}, {}
    for batch, label in wanted.items():
        if label:
            name = NORMAL if label.name.lower() in ("good", "ok") else usual[label.name]
            label = Label(name, None if name in (NORMAL, UNKNOWN) else label.onset)
        if label == (old := _label(known[batch]) if batch in known else None):
            continue
        if label:
            put.append(Labelled(dataset.id, batch, label.name, label.onset, by.name, by_hand))
        else:
            remove.append(known[batch])
        before[batch], after[batch] = (
            each and {"label": each.name, "onset": each.onset} for each in (old, label)
        )
    entry = partial(audited, by, "data set labelled", dataset.name, why=why)
    if len(after) > MOST_ENTRIES:
        return Change(put, remove, [entry(old=before, new=after)])
    return Change(put, remove, [entry(batch=batch, old=before[batch], new=after[batch]) for batch in after])
