"""Penicillin batches without end, some of them faulty, for the demo."""

import asyncio
import logging
from itertools import count, cycle

from phasewatch.live.app.intake import Intake
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.attributes import Sheet
from phasewatch.live.domain.batch import Ending
from phasewatch.live.domain.callers import THE_SERVICE
from phasewatch.live.domain.samples import Sample
from phasewatch.live.store import history, tables
from phasewatch.simulate import FAULTS, Fault, draw_faults, penicillin

FIRST_BATCH = 1001  # also its seed
FAULTY_EVERY = 3  # batches of a unit
HOURS_A_SECOND = 4
HEAD_START = 40  # hours that each unit is ahead of the next, so that they differ from the first moment
ONSET = 60  # hours after a batch comes into view
TURNAROUND = 5.0  # seconds between batches

log = logging.getLogger(__name__)


async def run_plant(plant: Plant) -> None:
    earlier = await plant.database.read(history.last_id, tables.batches)
    numbers, faults = count(FIRST_BATCH + earlier), cycle(FAULTS)

    async def run_unit(place: int, intake: Intake) -> None:
        await intake.change(intake.end_all)
        ahead = HEAD_START * (len(plant.units) - place)
        for turn in count(place):
            onset = ahead + ONSET * (1 + place // FAULTY_EVERY)
            drawn = draw_faults([next(faults)], onset=onset) if turn % FAULTY_EVERY == 1 else []
            await run_batch(intake, next(numbers), ahead, drawn)
            await asyncio.sleep(TURNAROUND)
            ahead = 0

    await asyncio.gather(*(run_unit(place, unit) for place, unit in enumerate(plant.units.values())))


async def run_batch(intake: Intake, number: int, ahead: int, faults: list[Fault]) -> None:
    name = f"B-{number}"
    made = await asyncio.to_thread(penicillin, 1 - len(faults), faults, number)
    (batch,) = batches = made.batches
    rows = zip(batch.time.tolist(), batch.values.tolist(), strict=True)
    samples = [Sample.at(time, dict(zip(batches.tags, values, strict=True))) for time, values in rows]
    samples[0] = samples[0]._replace(conditions=made.conditions[batch.id])
    await intake.change(intake.add, name, samples[:ahead])
    for sample in samples[ahead:]:
        if faults and sample.time == faults[0].onset:
            log.info(
                "%s: the fault %s begins in batch %s, at %d h", intake.name, faults[0].name, name, sample.time
            )
        await intake.change(intake.add, name, [sample])
        await asyncio.sleep(1 / HOURS_A_SECOND)
    await intake.change(intake.end, name, Ending.TAG)
    await intake.change(intake.fill_in, name, Sheet.QUALITY, made.quality[batch.id], THE_SERVICE, "simulated")
