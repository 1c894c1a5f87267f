"""What these tables share: finding the right one in a source, and matching its ids to the data's."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

from phasewatch.data.connectors.failures import persisting
from phasewatch.data.names import counted, folded
from phasewatch.data.reading.options import ReadOptions
from phasewatch.data.reading.tables.finding import find_tables, reporting
from phasewatch.data.reading.tables.table import Found, Table
from phasewatch.errors import InputError


def each_table[T](source: Any, read: Callable[[Table], T]) -> list[T]:
    """What `read` makes of each table. Those of a workbook or folder that it refuses are passed over."""
    results: list[T] = []
    refusals = []
    options = ReadOptions(plain_list=True)

    def all_read(found: Found) -> list[T]:
        return list(map(read, found.open(options)))

    for found in find_tables([source], options):
        try:
            with reporting(found.source):
                results += persisting(partial(all_read, found))
        except InputError as refusal:
            refusals.append(refusal)
    if not results:
        raise refusals[0]
    return results


def matching(written: Iterable[str], ids: Sequence[str]) -> dict[str, str]:
    """Spreadsheets turn 007 into 7, so an id that is absent may stand for the only one like it."""

    def key(batch: str) -> str:
        return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", batch.casefold())

    listed, present, counts = dict.fromkeys(written), set(ids), Counter(map(key, ids))
    alike = {key(batch): batch for batch in ids if counts[key(batch)] == 1 and batch not in listed}
    matches = {batch: batch if batch in present else alike.get(key(batch)) for batch in listed}
    return {batch: match for batch, match in matches.items() if match is not None}


def matched(
    written: Iterable[str], ids: Sequence[str], what: str, source: str, required: bool = True
) -> tuple[dict[str, str], list[str]]:
    """The data's id for each that has one, and notes on the others. `what` the table holds is for those."""
    listed = list(dict.fromkeys(written))
    matches, notes = matching(listed, ids), []
    if loose := [f"{batch!r} as {match!r}" for batch, match in matches.items() if batch != match]:
        notes.append(f"Ids in the {what} were matched loosely: {_some(loose[:5], len(loose))}.")
    if absent := [batch for batch in listed if batch not in matches]:
        nearest = [f"{batch!r} (nearest: {get_close_matches(batch, ids, 1, 0)[0]!r})" for batch in absent[:8]]
        report = f"not in the data: {_some(nearest, len(absent))}"
        if required and not matches and len(absent) > 1:
            raise InputError(f"{source}: all its batches are {report}")
        notes.append(f"{what.capitalize()} for {counted(len(absent), 'batch')} {report}.")
    return matches, notes


def spellings(names: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """Names that differ only in letter case or spacing are one: as it is `known`, or else most often is."""
    counts, known = Counter(names), list(known)
    usual = {folded(name): name for name in [*sorted(counts, key=lambda name: (counts[name], name)), *known]}
    return {name: name if name in known else usual[folded(name)] for name in counts}


def _some(phrases: list[str], total: int) -> str:
    return ", ".join(phrases if len(phrases) == total else [*phrases, "..."])
