"""The continuous logs in an archive: one, or one for each vessel that the batch times name."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.cells import as_name
from phasewatch.data.names import listed
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.blocks.block import KEY, NONE, Block
from phasewatch.data.reading.lists.batch_times import BatchTimes
from phasewatch.data.reading.options import Revision
from phasewatch.data.reading.parsing.stamps import HOUR
from phasewatch.data.reading.vocabulary import hints_at, squashed
from phasewatch.errors import InputError


@dataclass(frozen=True)
class Log:
    archive: Archive
    day_first: bool
    vessel: str | None = None  # as `_plain` gives it; None takes every row

    def time(self, block: Block) -> Floats:
        """Of each row, or NaN if it is another vessel's."""
        time = block.time[self.day_first][:]
        if self.vessel is None:
            return time
        if self.archive.options.vessel_column:
            codes = [code for name, code in self.archive.tally.names.items() if _plain(name) == self.vessel]
            return np.where(np.isin(block.codes.get("campaign", np.array([NONE]))[:], codes), time, np.nan)
        own = np.full(len(time), np.nan)
        for span in (span for name, span in block.spans.items() if _plain(name) == self.vessel):
            own[span] = time[span]
        return own

    def around(self, hour: float) -> tuple[Floats, Ints | None]:
        """The times within some hours of this one, and their tags if there is a row per reading."""
        times, tags = [], []
        for block in self.archive.blocks:
            time = self.time(block)
            times.append(time[near := np.abs(time - hour) < 3 * HOUR])
            tags += [block.codes["tag"][near]] if "tag" in block.codes else []
        return np.concatenate(times), np.concatenate(tags) if tags else None


def logs_of(archive: Archive, times: BatchTimes, day_first: bool) -> Iterator[tuple[Log, list[str | None]]]:
    """Each with the ids of the batch times, which are None for the batches of other vessels."""
    # Names show vessels even where their rows seldom interleave, or where the log has only one of them.
    for key in filter(_names_vessels, [archive.columns.get("campaign", ""), *archive.examples]):
        cut_by_vessel(archive, key)
    if (column := archive.options.vessel_column or _column_of_tables(archive, times)) is None:
        yield Log(archive, day_first), times.ids
        return
    vessels = list(map(_plain, times.others[column]))
    rows = list(zip(times.ids, vessels, strict=True))
    if homeless := [batch for batch, vessel in rows if batch and not vessel]:
        raise InputError(f"{times.source}: {column!r} is empty for the batches {listed(homeless)}")
    for vessel in dict.fromkeys(vessel for batch, vessel in rows if batch):
        yield Log(archive, day_first, vessel), [batch if own == vessel else None for batch, own in rows]


def cut_by_vessel(archive: Archive, key: str) -> None:
    """Start again with this column as the campaign, if the batch times give one of its values for a batch."""
    options, times = archive.options, archive.batch_times
    if not times or options.vessel_column or (options.campaign or key).lower() != key.lower():
        return
    for column, cells in times.others.items():
        alike = squashed(column) == squashed(key) or (hints_at(key, "vessel") and _names_vessels(column))
        if alike and _values_of(archive, key).intersection(map(_plain, cells)):
            why = f"{archive.source}: the batch times say which {key!r} each batch is cut from"
            raise Revision(why, campaign=key, vessel_column=column)


def _values_of(archive: Archive, column: str) -> set[str]:
    """Of the log's campaign, another column of names, or a tag."""
    is_campaign = column == archive.columns.get("campaign")
    key, names = (
        ("campaign", [*archive.tally.names]) if is_campaign else (KEY + column, [*archive.tally.keys])
    )
    values: set[object] = set()
    for block in archive.blocks:
        if key in block.codes:
            values.update(names[code] for code in np.unique(block.codes[key][:]) if code != NONE)
        elif column in block.tags:
            values.update(np.unique(block.values[:, block.tags.index(column)]))
    return set(map(_plain, values)) - {""}


def _column_of_tables(archive: Archive, times: BatchTimes) -> str | None:
    """Where each vessel has a file, a sheet or a group of columns, the column that names those."""
    tables = {name for block in archive.blocks for name in block.spans}
    if "batch" in archive.columns:
        return None
    # A file or frame that is only numbered is more likely a day or a part than a vessel.
    known = {_plain(name) for name in tables if archive.layout.vessels or not name.isdigit()}
    for column, cells in times.others.items():
        named = set(map(_plain, cells)) - {""}
        if named & known and (_names_vessels(column) or named <= known):
            return column
    if archive.layout.vessels:
        raise InputError(
            f"{archive.source}: vessels stand side by side, so {times.source} needs a column that says in "
            f"which of {listed(sorted(tables))} each batch ran"
        )
    return None


def _names_vessels(column: str) -> bool:
    return hints_at(column, "vessel", last=True)


def _plain(name: object) -> str:
    return (as_name(name) or "").casefold()
