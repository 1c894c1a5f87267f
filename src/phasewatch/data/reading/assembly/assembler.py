"""The decisions in their order, and then the batches."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from phasewatch.data.batches import EARLIEST, Batch, Batches, natural_order
from phasewatch.data.reading.assembly.account import Account, read_as
from phasewatch.data.reading.assembly.building import BatchBuilder
from phasewatch.data.reading.assembly.counters import EXAMINED_BATCHES, counters_in
from phasewatch.data.reading.assembly.cutting import DateOrder, cut_into_batches, settle_date_order
from phasewatch.data.reading.assembly.keys import check_batches
from phasewatch.data.reading.assembly.roles import Roles, Tags, id_tags
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.form import Form, form_of
from phasewatch.errors import InputError, Option


class Assembler:
    """Iterate over it for the batches, and hand any number of them to `collect`."""

    def __init__(self, archive: Archive, most_bytes: int) -> None:
        """The first batches, up to about `most_bytes` of them, are built at once to be examined."""
        if archive.options.given("period") and not archive.layout.by_reading:
            raise InputError(t"{archive.source}: each tag has a column, so leave out {Option('period')}")
        self._archive = archive
        ids = id_tags(archive)
        batch_tag = ids[0] if ids and "batch" not in archive.columns else None
        cut = cache(partial(cut_into_batches, archive, batch_tag))
        dates = settle_date_order(archive, cut)
        self._cut = cut(dates.day_first)
        check_batches(archive, self._cut)
        if archive.tally.conflict:
            raise archive.tally.conflict
        roles = Roles(archive, self._cut.pieces)
        self._tags = Tags(archive, roles, ids)
        other_ids = {tag: "another id" for tag in ids if tag != batch_tag}
        self._account = Account(
            archive.unused | other_ids | roles.unused | self._tags.text, self._cut.rows_outside
        )
        self._builder = BatchBuilder(archive, roles, self._tags, self._account)
        self._columns = _columns(archive, batch_tag, roles)
        self._read_as = read_as(archive, self._columns, bool(self._cut.windows), dates)
        self._form = _form(archive, dates, self._columns)
        self._ids = sorted(self._cut.windows or self._cut.pieces, key=natural_order)
        self._examined: dict[str, Batch | None] = {}
        first: list[Batch] = []
        for name in self._ids:
            self._examined[name] = batch = self._built(name)
            first += [batch] if batch else []
            if batch and (
                (most_bytes := most_bytes - batch.values.nbytes) < 0 or len(first) == EXAMINED_BATCHES
            ):
                break
        tags, timestamps = self._tags.names, archive.layout.clock.timestamps
        clock = "s" if timestamps else archive.time_unit
        dated = timestamps or bool(self._cut.windows)
        counters = counters_in(first, tags, archive.tally.units, clock, dated, set(archive.options.keep))
        self._account.unused |= counters
        self._kept = [n for n, tag in enumerate(tags) if tag not in counters]

    def __iter__(self) -> Iterator[Batch]:
        """In the natural order of their ids."""
        return self._batches(self._ids)

    def by_start(self) -> Iterator[Batch]:
        """Elapsed times say nothing of which batch came first."""
        dated = self._archive.layout.clock.timestamps or all(
            self._start(name) >= EARLIEST for name in self._ids
        )
        return self._batches(sorted(self._ids, key=self._start) if dated else self._ids)

    def _start(self, name: str) -> float:
        window = self._cut.windows.get(name)
        return window.start if window else self._cut.pieces[name].time().min()

    def _batches(self, ids: list[str]) -> Iterator[Batch]:
        whole = len(self._kept) == len(self._tags.names)
        for name in ids:
            if batch := self._examined.pop(name) if name in self._examined else self._built(name):
                yield batch if whole else replace(batch, values=batch.values.take(self._kept, axis=1))

    def _built(self, name: str) -> Batch | None:
        pieces = self._cut.pieces.get(name)
        if not (batch := self._builder.build(name, pieces) if pieces else None):
            self._account.empty_batches.append(name)
        return batch

    def collect(self, items: list[Batch]) -> Batches:
        """With an account of all that has been set aside so far."""
        archive, tags = self._archive, tuple(self._tags.names[n] for n in self._kept)
        if not items:
            raise InputError(f"{archive.source}: no row lies within the batches' times")
        timestamps, units = archive.layout.clock.timestamps, archive.tally.units
        zone = archive.options.time_zone or ("UTC" if archive.zoned else None)
        return Batches(
            tags,
            tuple(items),
            units={tag: units[tag] for tag in tags if tag in units},
            time_unit="s" if timestamps else archive.time_unit,
            timestamps=timestamps,
            time_zone=zone if timestamps else None,
            step_column=self._columns.get("step"),
            campaign_column=self._columns.get("campaign"),
            source=archive.source,
            set_aside=tuple(self._account.set_aside(archive, tags)),
            read_as=self._read_as,
            form=self._form,
        )


def _columns(archive: Archive, batch_tag: str | None, roles: Roles) -> dict[str, str]:
    """The column or tag that has each role, now that all are settled."""
    columns = {"batch": batch_tag} if batch_tag else {}
    columns |= {role: name for role, name in archive.columns.items() if role not in ("step", "campaign")}
    return columns | {source.role: source.name for source in roles.sources}


def _form(archive: Archive, dates: DateOrder, columns: dict[str, str]) -> Form:
    """With what the data settled, since one new batch may not show it."""
    options, clock = archive.options, archive.layout.clock
    clock_unit = None if clock.timestamps else {"minutes": "s", "clock": "h"}.get(clock.kinds.get("time", ""))
    settled = replace(
        options,
        day_first=dates.day_first if dates.settled else options.day_first,
        decimal=archive.layout.decimal,
        quality_codes=options.quality_codes or archive.tally.qualities.system,
        time_unit=None if clock_unit else options.time_unit,
        clock_unit=clock_unit,
        short_ids=archive.shortened or None,
    )
    headers = [] if options.complete else archive.headers  # no file has the form of a unit's log
    return form_of(settled, headers, {r: columns[r] for r in columns if r in ("step", "campaign")})
