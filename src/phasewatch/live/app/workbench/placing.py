"""Which model is on which unit. A batch keeps the model that it began with, so a change holds from the next.

A unit of plant.toml has a model file too. Whichever changed last holds: the file, or the placement.
"""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NoReturn

from phasewatch.errors import InputError
from phasewatch.live.app.models import ModelFile, open_edition, stored_edition
from phasewatch.live.app.plant import Plant
from phasewatch.live.app.workbench.shelf import Shelf, audited
from phasewatch.live.config import ServedUnit
from phasewatch.live.domain.callers import THE_SERVICE, Caller
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.events import Event, ModelUsed
from phasewatch.live.domain.refusals import Conflict, NotFound, Unavailable
from phasewatch.live.domain.samples import Record
from phasewatch.live.domain.workbench import Candidate, Origin, Placement
from phasewatch.live.store import history
from phasewatch.live.store.workbench import records, tables

LOOK_EVERY = 2.0  # seconds

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placed:
    """Where a unit's next batch gets its model, once the workbench has given it one."""

    placement: Placement
    edition: Edition
    file: ModelFile | None

    def __str__(self) -> str:
        return "the workbench"

    async def latest(self) -> Edition:
        own = self.file and await self.file.latest()
        return own if own and own.digest != self.placement.file else self.edition


class Placing:
    def __init__(self, shelf: Shelf, plant: Plant) -> None:
        self._shelf = shelf
        self._plant = plant
        self._placed: dict[str, Placed] = {}
        self._in_doubt = False  # a commit that got no answer may have landed

    async def restore(self) -> None:
        """Give the plant the units and models that the database has, before its sources are wired."""
        latest = {each.unit: each for each in await self._shelf.find(Placement)}
        configured = self._plant.config.units
        formers = {unit.formerly: name for name, unit in configured.items() if unit.formerly}
        for name, placement in latest.items():
            if name in formers and formers[name] in latest:
                continue
            if not placement.model and name not in configured:
                self._plant.units.pop(name, None)
                self._placed.pop(name, None)
            elif placement.model and ((name := formers.get(name, name)) in configured or placement.made):
                edition = await stored_edition(self._shelf.database, placement.model)
                placed = Placed(replace(placement, unit=name), edition, self._file(name))
                with suppress(InputError):  # a file that cannot be read raises its alarm at the next batch
                    edition = await placed.latest()
                try:
                    self._plant.give(name, placed, edition)
                    self._placed[name] = placed
                except InputError as error:  # the service must start, or no other model could be given
                    log.error("%s: its model %s no longer fits: %s", name, placement.name, error)

    async def current(self, unit: str) -> tuple[Edition, str]:
        """The model for the unit's next batch, and its name."""
        intake, placed = self._plant.unit(unit), self._placed.get(unit)
        edition, source = placed.edition if placed else intake.edition, placed or self._file(unit)
        with suppress(InputError):
            edition = await source.latest() if source else edition
        is_placed = placed and edition is placed.edition
        return edition, placed.placement.name if placed and is_placed else self._file_name(
            unit, edition.digest
        )

    async def place(self, unit: str, digest: str, seen: str | None, why: str | None, by: Caller) -> Placement:
        """`seen` is the model that the caller took the unit to have. With none, a new unit is made."""
        async with self._shelf.turn:
            former, former_name = (
                await self.current(unit) if unit in self._plant.units else (None, "no model")
            )
            if (former and former.digest) != seen:
                has = f"{unit} has {former_name}" if former else f"there is no unit {unit}"
                raise Conflict(f"{has}, which is not what you saw, so nothing was changed")
            if digest == seen:
                raise Conflict(f"{unit} has this model already")
            if unit in {each.formerly for each in self._plant.config.units.values()}:
                raise Conflict(f"{unit} is the former name of a unit in plant.toml")
            edition, name = await self._edition(unit, digest)
            self._plant.check_model(unit, edition)
            return await self._record(unit, edition, name, (former, former_name), why, by)

    async def remove(self, unit: str, why: str | None, by: Caller) -> None:
        """Its batches and alarms stay in the record."""
        async with self._shelf.turn:
            intake = self._plant.unit(unit)
            if unit in self._plant.config.units:
                raise Conflict(f"{unit} is in plant.toml, and leaves when it is taken out of that file")
            if intake.unit.running:
                raise Conflict(f"{unit} is running a batch; end it first")
            last = self._placed[unit].placement
            gone = await self._after(last, model=None, former=last.model, reason=why, placed_by=by.name)
            old = {"model": last.model, "name": last.name}
            await self._store(gone, [audited(by, "unit removed", None, old=old, why=why, unit=unit)])
            del self._placed[unit]
            await self._plant.remove(unit)

    async def watch(self) -> NoReturn:
        """Record that a new file has displaced a model, or the old file would bring that model back."""
        while True:
            await asyncio.sleep(LOOK_EVERY)
            if self._in_doubt:
                with suppress(InputError, Unavailable):
                    async with self._shelf.turn:
                        await self.restore()
                        self._in_doubt = False
            for unit in [name for name, placed in self._placed.items() if placed.file]:
                with suppress(InputError, Unavailable):
                    async with self._shelf.turn:
                        await self._follow_file(unit, self._placed[unit])

    async def is_for_trials(self, unit: str) -> bool:
        """Whether it was made in the browser with a model of the sample data."""
        if unit in self._plant.config.units:
            return False
        made = [each for each in await self._shelf.find(Placement, unit=unit) if not each.former]
        return bool(made and await self._shelf.find(Candidate, digest=made[-1].model, origin=Origin.SAMPLE))

    async def units(self) -> list[Record]:
        """Those that wait for their first model too."""
        configured, entries = self._plant.config.units, []
        for unit in dict.fromkeys([*configured, *self._plant.units]):
            config = configured.get(unit) or ServedUnit()
            entry = {"unit": unit, "source": config.source, "made": unit not in configured, "model": None}
            entry["trials"] = await self.is_for_trials(unit)
            entry["history"] = config.past and config.past.source
            entry["reviewed"] = await self._shelf.database.read(records.reviewed_count, unit)
            if unit in self._plant.units:
                edition, name = await self.current(unit)
                entry["model"] = _described(edition, name)
            entries.append(entry)
        return entries

    async def models(self, unit: str) -> list[Record]:
        """Each model that the unit has had, the latest first."""
        uses = await self._shelf.database.read(records.model_uses, unit)
        formerly = (own := self._plant.config.units.get(unit)) and own.formerly
        placements = [each for each in await self._shelf.find(Placement) if each.unit in (unit, formerly)]
        known = {digest: {"at": use.last_started} for digest, use in uses.items()}
        for each in placements:
            if each.former:
                known.setdefault(each.former, {"at": each.at - 1e-3})
            if each.model:
                known[each.model] = {
                    name: getattr(each, name) for name in ("name", "at", "placed_by", "reason")
                }
        candidates = {each.digest: each.id for each in await self._shelf.find(Candidate)}
        entries: list[Record] = [
            {"digest": digest, "name": self._file_name(unit, digest), "candidate": candidates.get(digest)}
            | {"batches": uses[digest].batches if digest in uses else 0, **facts}
            for digest, facts in known.items()
        ]
        return sorted(entries, key=lambda entry: -entry["at"])

    async def _edition(self, unit: str, digest: str) -> tuple[Edition, str]:
        for candidate in await self._shelf.find(Candidate, digest=digest):
            content = await self._shelf.whole(candidate.parts["model.pwm"])
            return await asyncio.to_thread(open_edition, candidate.name, content), candidate.name
        for entry in await self.models(unit):
            if entry["digest"] == digest:
                return await stored_edition(self._shelf.database, digest), entry["name"]
        raise NotFound(f"that model is neither in the workbench nor one that {unit} has had")

    async def _follow_file(self, unit: str, placed: Placed) -> None:
        if (edition := await placed.latest()) is not placed.edition:
            self._plant.check_model(unit, edition)
            former, name = (placed.edition, placed.placement.name), self._file_name(unit, edition.digest)
            await self._record(unit, edition, name, former, "its model file was replaced", THE_SERVICE)

    async def _record(
        self,
        unit: str,
        edition: Edition,
        name: str,
        former: tuple[Edition | None, str],
        why: str | None,
        by: Caller,
    ) -> Placement:
        (old, old_name), file, own = former, self._file(unit), None
        if file:
            own = (await file.latest()).digest
        made = unit not in self._plant.config.units
        placement = await self._after(
            Placement(0, unit, edition.digest, name, old and old.digest, own, made, 0, by.name, why)  # type: ignore[arg-type]
        )
        before, after = (
            old and {"model": old.digest, "name": old_name},
            {"model": edition.digest, "name": name},
        )
        events: list[Event] = [ModelUsed(each) for each in (old, edition) if each]
        action = "unit created" if made and not old else "model placed"
        events.append(audited(by, action, None, old=before, new=after, why=why, unit=unit))
        await self._store(placement, events)
        self._placed[unit] = placed = Placed(placement, edition, file)
        self._plant.give(unit, placed, edition)
        log.info("%s: %s put the model %s on it", unit, by.name, edition.digest[:12])
        return placement

    async def _store(self, placement: Placement, events: list[Event]) -> None:
        try:
            await self._shelf.change([placement], events=events)
        except Unavailable:
            self._in_doubt = True
            raise

    async def _after(self, placement: Placement, **changes: object) -> Placement:
        last = await self._shelf.database.read(history.last_id, tables.placements)
        return replace(placement, id=last + 1, at=time.time(), **changes)  # type: ignore[arg-type]

    def _file(self, unit: str) -> ModelFile | None:
        own = self._plant.config.units.get(unit)
        return self._plant.model_file(own.model) if own and own.model else None

    def _file_name(self, unit: str, digest: str) -> str:
        return f"{file.path.name if (file := self._file(unit)) else 'a model file'} ({digest[:8]})"


def _described(edition: Edition, name: str) -> Record:
    settings, schema = edition.model.settings, edition.model.schema
    recipe = {
        key: getattr(settings, key) for key in ("mute", "hold", "false_alarms", "detector", "diagnoser")
    }
    return {
        "digest": edition.digest,
        "name": name,
        "columns": edition.columns,
        "tags": schema.tags,
        "timestamps": schema.timestamps,
        "recipe": recipe | {"specs": schema.specs},
    }
