"""All units, and the clock that tends them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NoReturn, Self

from phasewatch.errors import InputError
from phasewatch.live.app.commits import Committer
from phasewatch.live.app.intake import Intake
from phasewatch.live.app.keeper import Counter, Keeper, Shared
from phasewatch.live.app.models import ModelFile, ModelSource
from phasewatch.live.app.notices import Outlet
from phasewatch.live.config import PlantConfig, ServedUnit
from phasewatch.live.domain.alarms import Alarm, State
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.refusals import NotFound, TooMany, Unavailable
from phasewatch.live.domain.silence import Liveness
from phasewatch.live.store import history, loading, recording, upkeep
from phasewatch.live.store.database import Database

WATCH_EVERY = 0.5  # seconds

Chore = Callable[[], Awaitable[None]]


class Plant:
    def __init__(self, config: PlantConfig, database: Database) -> None:
        self.config = config
        self.database = database
        self.committer = Committer(database)
        self.units: dict[str, Intake] = {}  # those of plant.toml and of the workbench, if they have a model
        self.keepers: dict[str, Keeper] = {}  # those too, and any others that the database has
        self.outlets: list[Outlet] = []
        self.model_file = cache(ModelFile)
        self.joined: asyncio.Queue[str] = asyncio.Queue()  # units whose sources are yet to be wired
        self._shared = Shared(database, self.committer, Counter(), Counter(), config.service.frozen)

    @classmethod
    async def of(cls, config: PlantConfig, database: Database) -> Self:
        plant = cls(config, database)
        for name, unit in config.units.items():
            if not unit.model:
                continue
            try:
                file = plant.model_file(unit.model)
                plant.units[name] = Intake(
                    name, plant._shared, unit, file, await file.latest(), plant._check_room
                )
            except InputError as error:
                raise InputError(f"unit {name}: {error}") from error
        return plant

    async def restore(self) -> None:
        """Take up where the database leaves off."""
        renamed = await self._rename_units()
        state = await self.database.recall(loading.plant, list(self.units))
        self._shared.batch_ids.last, self._shared.alarm_ids.last = state.last_batch, state.last_alarm
        self.keepers = {name: self.units.get(name) or Keeper(name, self._shared) for name in state.units}
        now, events = time.time(), []
        for name, keeper in self.keepers.items():
            keeper.restore(state.units[name])
            if name not in self.units:
                keeper.unit.retire(now)
            for alarm in filter(None, map(keeper.listed, renamed.get(name, ()))):
                former = self.config.units[name].formerly
                keeper.unit.alarms.remark(alarm, now, f"the unit was renamed from {former}")
            events += keeper.unit.collect()
        if events:
            await self.database.write(recording.record, self.database.backend, events)

    @property
    def waiting(self) -> list[str]:
        """The units of plant.toml that have no model yet."""
        return [name for name in self.config.units if name not in self.units]

    def check_model(self, name: str, edition: Edition) -> None:
        if intake := self.units.get(name):
            intake.check_model(edition)
        if not (name in self.config.units and self.config.units[name].model):
            self._intake(name, ModelFile(Path()), edition)  # as the next start will

    def give(self, name: str, source: ModelSource, edition: Edition) -> None:
        """Let a unit take its models from `source`. One that is new, or was waiting for a model, begins."""
        if intake := self.units.get(name):
            return intake.take_models_from(source, edition)
        self.units[name] = intake = self._intake(name, source, edition)
        if self.committer.active:
            if retired := self.keepers.get(name):
                retired.forget()
            intake.forget()  # so that it loads what the database has under this name
            self.keepers = self.keepers | {name: intake}
            self.joined.put_nowait(name)

    async def remove(self, name: str) -> None:
        """It stays among the keepers, for the sake of its past."""
        intake = self.units.pop(name)

        async def retire() -> None:
            intake.liveness = Liveness()
            intake.unit.retire(time.time())

        await intake.change(retire)

    def stand_down(self) -> None:
        """Forget what another instance may now change."""
        self.committer.close()
        for keeper in self.keepers.values():
            keeper.forget()
        self.keepers, self.outlets = {}, []

    def unit(self, name: str) -> Intake:
        if name not in self.units:
            if name in self.config.units:
                raise NotFound(f"unit {name} has no model yet; give it one in the workbench")
            raise NotFound(f"there is no unit {name[:64]!r}")
        return self.units[name]

    def keeper(self, name: str) -> Keeper:
        """A unit that may have left plant.toml."""
        return self.keepers.get(name) or self.unit(name)

    async def keeper_of_alarm(self, alarm_id: int) -> Keeper:
        holder = next((keeper for keeper in self.keepers.values() if keeper.listed(alarm_id)), None)
        return holder or self.keeper((await self.database.read(history.known_alarm, alarm_id)).unit)

    def alarms(self) -> list[Alarm]:
        """The most urgent first, then the newest."""
        listed = (alarm for keeper in self.keepers.values() for alarm in keeper.unit.alarms.listed.values())
        urgency = list(State)
        return sorted(listed, key=lambda alarm: (urgency.index(alarm.state), -alarm.raised))

    def open_batches(self) -> int:
        return sum(len(each.unit.running) for each in self.units.values())

    async def watch(self) -> NoReturn:
        """Each unit's chores are tasks of their own, so that a long one holds up no alarm."""
        under_way: dict[Chore, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                now, chores = time.time(), list[Chore]()
                for keeper in self.keepers.values():
                    chores += [keeper.attend] if keeper.is_due(now) else []
                    chores += [keeper.following.attend] if keeper.following.is_due else []
                under_way = {chore: task for chore, task in under_way.items() if not task.done()}
                under_way |= {each: tasks.create_task(_do(each)) for each in chores if each not in under_way}
                await asyncio.sleep(WATCH_EVERY)

    async def resume(self) -> None:
        """One batch at a time, beside whatever samples come."""
        for intake in list(self.units.values()):
            for name in list(intake.unit.running):
                await intake.resume(name)

    async def refresh(self) -> NoReturn:
        while True:
            await asyncio.sleep(WATCH_EVERY)
            with suppress(Unavailable):
                for keeper in self.keepers.values():
                    await keeper.refresh()

    def _intake(self, name: str, source: ModelSource, edition: Edition) -> Intake:
        config = self.config.units.get(name) or ServedUnit()
        return Intake(name, self._shared, config, source, edition, self._check_room)

    def _check_room(self) -> None:
        if (count := self.open_batches()) >= self.config.service.open_batches:
            raise TooMany(f"{count} batches are open already; end one first")

    async def _rename_units(self) -> dict[str, list[int]]:
        formers = {name: unit.formerly for name, unit in self.config.units.items() if unit.formerly}
        return {
            name: await self.database.write(upkeep.rename_unit, self.database.backend, old, name, time.time())
            for name, old in formers.items()
        }


async def _do(chore: Chore) -> None:
    with suppress(Unavailable):
        await chore()
