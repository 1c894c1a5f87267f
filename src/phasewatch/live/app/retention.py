"""`keep_days`: old batches lose their samples and verdicts. Their records and the journal stay."""

import asyncio
import time
from contextlib import suppress
from typing import NoReturn

from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.domain.timing import DAY
from phasewatch.live.store import upkeep

LOOK_EVERY = 600.0  # seconds
PAUSE = 0.05  # between deletions, which share the writer with the samples
BATCHES_AT_ONCE, SAMPLES_AT_ONCE = 100, 500


async def run(plant: Plant, days: float) -> NoReturn:
    while True:
        with suppress(Unavailable):
            while await _purge_some(plant, time.time() - days * DAY):
                pass
        await asyncio.sleep(min(LOOK_EVERY, max(days * DAY, PAUSE)))


async def _purge_some(plant: Plant, ended_before: float) -> bool:
    expired = await plant.database.read(upkeep.expired, ended_before, BATCHES_AT_ONCE)
    for unit, name in expired:
        keeper = plant.keeper(unit)
        record = await keeper.following.purge(name, ended_before)  # it may have been labelled since
        while record.purged and await plant.database.write(upkeep.delete_samples, record.id, SAMPLES_AT_ONCE):
            await asyncio.sleep(PAUSE)
    return bool(expired)
