"""Simulated batches for a unit that was made of the sample data, so that a newcomer sees it at work."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from phasewatch.errors import InputError
from phasewatch.live.app.intake import Intake
from phasewatch.live.app.plant import Plant
from phasewatch.live.app.simulated import run_batch
from phasewatch.live.app.workbench.placing import Placing
from phasewatch.live.app.workbench.shelf import audited
from phasewatch.live.app.workbench.work.reading import SAMPLE_FAULTS
from phasewatch.live.domain.callers import Caller
from phasewatch.live.domain.refusals import Conflict, Unavailable
from phasewatch.live.store import history, tables
from phasewatch.simulate import draw_faults

FIRST = 5001  # a batch's number is its seed too, so it must not be the sample's
AHEAD, ONSET = 100, 130  # hours: those that are sent at once, and when a fault begins


class Trials:
    def __init__(self, plant: Plant, placing: Placing) -> None:
        self._plant = plant
        self._placing = placing
        self._asked: asyncio.Queue[tuple[Intake, bool]] = asyncio.Queue()
        self._busy: set[str] = set()

    async def start(self, unit: str, faulty: bool, by: Caller) -> None:
        intake = self._plant.unit(unit)
        if not await self._placing.is_for_trials(unit):
            raise Conflict(f"{unit} was not made of the sample data, so it takes no simulated batch")
        if unit in self._busy:
            raise Conflict(f"{unit} is running a simulated batch; let it end, or end it")
        self._busy.add(unit)
        try:
            await self._plant.committer.submit(
                [audited(by, "batch simulated", None, new={"faulty": faulty}, unit=unit)]
            )
        except BaseException:
            self._busy.discard(unit)
            raise
        self._asked.put_nowait((intake, faulty))

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._play(*await self._asked.get()))

    async def _play(self, intake: Intake, faulty: bool) -> None:
        try:
            with suppress(InputError, Unavailable):  # someone has ended the batch, or the database is down
                number = FIRST + await self._plant.database.read(history.last_id, tables.batches)
                names = [SAMPLE_FAULTS[number % len(SAMPLE_FAULTS)]] * faulty
                await run_batch(intake, number, AHEAD, draw_faults(names, onset=ONSET))
        finally:
            self._busy.discard(intake.name)
