"""The decisions in their order, and then the batches."""

from collections.abc import Iterator
from functools import cache, partial

from phasewatch.data.batches import Batch, Batches, natural_order
from phasewatch.data.reading.assembly.account import Account, read_as
from phasewatch.data.reading.assembly.building import BatchBuilder
from phasewatch.data.reading.assembly.cutting import cut_into_batches
from phasewatch.data.reading.assembly.dates import settle_date_order
from phasewatch.data.reading.assembly.roles import Roles, Tags, id_tags, require_real_batches
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.form import form_of
from phasewatch.errors import InputError


class Assembler:
    """Iterate over it for the batches, and hand any number of them to `collect`."""

    def __init__(self, archive: Archive) -> None:
        if archive.options.period and not archive.layout.by_reading:
            raise InputError(
                f"{archive.source}: --period is for a row per reading, but here each tag has a column"
            )
        self._archive = archive
        ids = id_tags(archive)
        batch_tag = ids[0] if ids and "batch" not in archive.columns else None
        cut = cache(partial(cut_into_batches, archive, batch_tag))
        dates = settle_date_order(archive, cut)
        self._cut = cut(dates.day_first)
        if not self._cut.windows:
            require_real_batches(archive, self._cut.pieces)
        roles = Roles(archive, self._cut.pieces)
        self._tags = Tags(archive, roles, ids)
        other_ids = {tag: "another id" for tag in ids if tag != batch_tag}
        self._account = Account(
            archive.unused | other_ids | roles.unused | self._tags.text, self._cut.rows_outside
        )
        self._builder = BatchBuilder(archive, roles, self._tags, self._account)
        self._columns = _columns(archive, batch_tag, roles)
        self._read_as = read_as(archive, self._columns, bool(self._cut.windows), dates)

    def __iter__(self) -> Iterator[Batch]:
        pieces = self._cut.pieces
        for batch in sorted(self._cut.windows or pieces, key=natural_order):
            if batch in pieces and (built := self._builder.build(batch, pieces[batch])):
                yield built
            else:
                self._account.empty_batches.append(batch)

    def collect(self, items: list[Batch]) -> Batches:
        """With an account of all that has been set aside so far."""
        archive, tags = self._archive, self._tags.names
        if not items:
            raise InputError(f"{archive.source}: no row lies within the batches' times")
        timestamps, units = archive.layout.timestamps, archive.tally.units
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
            form=form_of(archive.options, archive.header),
        )


def _columns(archive: Archive, batch_tag: str | None, roles: Roles) -> dict[str, str]:
    """The column or tag that has each role, now that all are settled."""
    columns = {"batch": batch_tag} if batch_tag else {}
    columns |= {role: name for role, name in archive.columns.items() if role not in ("step", "campaign")}
    return columns | {bearer.role: bearer.name for bearer in roles.bearers}
