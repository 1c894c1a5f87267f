"""All units, and what the passing of time does to them."""

import asyncio
import time
from contextlib import suppress
from functools import cache, partial
from typing import NoReturn

from phasewatch.errors import InputError
from phasewatch.live.config import PlantConfig
from phasewatch.live.plant.alarms import Alarm, Kind, State
from phasewatch.live.plant.batch import RunningBatch
from phasewatch.live.plant.models import ModelFile
from phasewatch.live.plant.unit import Unit
from phasewatch.live.refusals import CannotStore, NotFound
from phasewatch.live.store.database import Database

WATCH_EVERY = 0.5  # seconds
RECONNECTION = 10.0  # a break or a restart this short raises no alarm


class Plant:
    def __init__(self, config: PlantConfig, database: Database) -> None:
        self.database = database
        self.units: dict[str, Unit] = {}
        self._silent_since: dict[str, float] = {}
        model_file = cache(ModelFile)
        for name, unit in config.units.items():
            try:
                self.units[name] = Unit(
                    name, unit, model_file(unit.model), database, config.service.open_batches
                )
            except InputError as error:
                raise InputError(f"unit {name}: {error}") from error

    def unit(self, name: str) -> Unit:
        if name not in self.units:
            raise NotFound(f"there is no unit {name[:64]!r}")
        return self.units[name]

    def unit_of_alarm(self, alarm_id: int) -> Unit:
        if not (
            row := self.database.sql.execute("SELECT unit FROM alarms WHERE id = ?", (alarm_id,)).fetchone()
        ):
            raise NotFound(f"there is no alarm {alarm_id}")
        return self.unit(row["unit"])

    def alarms(self) -> list[Alarm]:
        """The most urgent first, then the newest."""
        listed = (alarm for unit in self.units.values() for alarm in unit.alarms.listed.values())
        urgency = list(State)
        return sorted(listed, key=lambda alarm: (urgency.index(alarm.state), -alarm.raised))

    async def watch(self) -> NoReturn:
        """Raise and clear silence alarms, end abandoned batches, and let shelving run out."""
        while True:
            await asyncio.sleep(WATCH_EVERY)
            now = time.time()
            writes = [
                unit.write(partial(self._tend, unit, now))
                for unit in self.units.values()
                if self._due(unit, now)
            ]
            if self.database.trouble:  # find out whether it is over
                writes.append(self.database.write(self._probe))
            with suppress(CannotStore):
                await asyncio.gather(*writes)

    def _probe(self) -> None:
        self.database.sql.execute("REPLACE INTO outlets VALUES ('', ?)", (int(time.time()),))

    def _due(self, unit: Unit, now: float) -> bool:
        if cause := silence(unit, now):
            self._silent_since.setdefault(unit.name, now)
        else:
            self._silent_since.pop(unit.name, None)
        alarm = unit.alarms.active(Kind.SILENCE)
        changed = cause != (alarm.message if alarm else None)
        return changed or bool(_abandoned(unit, now) or _overdue(unit, now))

    def _tend(self, unit: Unit, now: float) -> None:
        for name in _abandoned(unit, now):
            unit.end(name, "silence")
        for alarm in _overdue(unit, now):
            unit.alarms.unshelve(alarm, None, "the time ran out")
        if not (cause := silence(unit, now)):
            unit.alarms.clear(Kind.SILENCE)
        elif now - self._silent_since.get(unit.name, now) >= min(
            RECONNECTION, unit.config.silent_after or RECONNECTION
        ):
            unit.alarms.appear(Kind.SILENCE, None, cause)


def silence(unit: Unit, now: float) -> str | None:
    """Why nothing is being judged on this unit, if so."""
    return silence_of(unit, max(unit.running.values(), key=lambda batch: batch.scored, default=None), now)


def silence_of(unit: Unit, batch: RunningBatch | None, now: float) -> str | None:
    """The same for one batch, or for a unit that has none."""
    if batch:
        return unit.trouble or _batch_silence(unit, batch, now)
    return unit.trouble or ("Its messages are refused; /api/rejects says why." if unit.refusing else None)


def _batch_silence(unit: Unit, batch: RunningBatch, now: float) -> str | None:
    if now - batch.scored <= unit.patience(batch):
        return None
    return "No reading is usable." if batch.arrived > batch.scored else "Samples have stopped coming."


def _abandoned(unit: Unit, now: float) -> list[str]:
    """Silent batches that a newer one has followed. Senders need not say when a batch ends."""
    if len(unit.running) < 2:
        return []
    newest = max(batch.started for batch in unit.running.values())
    followed = (batch for batch in unit.running.values() if batch.arrived <= newest != batch.started)
    return [batch.name for batch in followed if _batch_silence(unit, batch, now)]


def _overdue(unit: Unit, now: float) -> list[Alarm]:
    return [
        alarm for alarm in unit.alarms.listed.values() if alarm.shelved_until and alarm.shelved_until <= now
    ]
