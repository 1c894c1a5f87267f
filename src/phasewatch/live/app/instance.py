"""Active or standby. The active instance renews a lease in the database, and a standby watches it."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from phasewatch.live.app import retention
from phasewatch.live.app.plant import Plant
from phasewatch.live.app.wiring import run_sources, wire
from phasewatch.live.app.workbench import Workbench
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.store.database import Database, StoreFailure, unusable

BEAT_EVERY = 1.0  # seconds, as are the rest
LOOK_EVERY = 0.25
LEASE = 6.0  # without a beat, from an instance that is still connected
VACANCY = 2.5  # without a beat, when none is; long enough for one to reconnect

log = logging.getLogger(__name__)


async def run_instance(plant: Plant, workbench: Workbench, settled: Callable[[], None]) -> NoReturn:
    """`settled` is called whenever the instance has become active, or finds that it must stand by."""
    database = plant.database
    patience = 0.0
    while True:
        await _take_over(database, patience, settled)
        try:
            await _be_active(plant, workbench, settled)
        except* StoreFailure as failures:
            cause = _first(failures)
            if not database.backend.shared:
                raise unusable(database.backend, cause) from None
            log.warning("No longer the active instance: %s", cause)
        finally:
            plant.stand_down()
        await database.step_down()
        patience = VACANCY


async def _take_over(database: Database, patience: float, standing_by: Callable[[], None]) -> None:
    """Only this instance's own clock is used, so the machines' clocks need not agree."""
    seen, since, told = None, time.monotonic(), False
    while True:
        try:
            asked, lease = time.monotonic(), await database.lease()
            if lease[:2] != seen or time.monotonic() - asked > VACANCY:  # nobody beats in a stall
                seen, since = lease[:2], time.monotonic()
            still = time.monotonic() - since
            if still >= (LEASE if lease.writers else patience) and await database.take_over(lease):
                return
        except StoreFailure as error:
            if not database.backend.shared:
                raise unusable(database.backend, error) from None
            seen = None  # the active instance is probably cut off too, and gets the first chance
        if not told:
            log.info("Standing by")
            standing_by()
        patience, told = VACANCY, True
        await asyncio.sleep(LOOK_EVERY)


async def _be_active(plant: Plant, workbench: Workbench, ready: Callable[[], None]) -> None:
    """Until one of its tasks fails: a service that has lost a source must not look alive."""
    database, committer = plant.database, plant.committer
    async with asyncio.TaskGroup() as tasks:
        loading = tasks.create_task(_beat_while_loading(database))
        await workbench.restore()
        wiring = await wire(plant)
        for outlet in wiring.outlets:
            await outlet.open()
        await plant.restore()
        await committer.open()
        loading.cancel()
        plant.outlets = wiring.outlets
        for worker in (
            committer.run,
            plant.watch,
            plant.refresh,
            plant.resume,
            workbench.run,
            *wiring.workers,
        ):
            tasks.create_task(worker())
        tasks.create_task(run_sources(plant, wiring))
        if days := plant.config.service.keep_days:
            tasks.create_task(retention.run(plant, days))
        if database.backend.shared:
            log.info("This is the active instance")
        ready()
        while True:
            await asyncio.sleep(BEAT_EVERY)
            with suppress(Unavailable):
                await committer.submit([])


async def _beat_while_loading(database: Database) -> NoReturn:
    while True:
        await asyncio.sleep(BEAT_EVERY)
        await database.write(lambda _: None)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
