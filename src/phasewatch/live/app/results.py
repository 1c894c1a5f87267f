"""Verdicts, forecasts and summaries for a plant's database. The service's own is the queue.

Rows are added as samples are judged. Whenever it is not certain what has arrived, as after a restart or a
failure, a batch is written again whole, which replaces its rows. So none is lost, and none is there twice.
"""

import asyncio
import logging
import math
import time
from contextlib import closing
from dataclasses import dataclass, field
from itertools import batched
from typing import NoReturn

import numpy as np
import polars as pl
from sqlalchemy import Connection

from phasewatch.data.connectors.config import SqlConfig
from phasewatch.data.connectors.sql import database as plant_side
from phasewatch.data.connectors.sql.results import ResultTable, with_unit
from phasewatch.errors import InputError
from phasewatch.live.app import stored
from phasewatch.live.app.commits import Committer
from phasewatch.live.domain.attributes import Attributes
from phasewatch.live.domain.batch import BatchRecord
from phasewatch.live.domain.events import BatchChanged, Event, SamplesJudged
from phasewatch.live.domain.ledger import Entered
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.domain.samples import Key
from phasewatch.live.sources.threads import in_thread
from phasewatch.live.store import history, upkeep
from phasewatch.live.store.database import Database

WRITE_EVERY = 1.0  # seconds, as are the next three
LONGEST_WAIT = 30.0
NOTE_EVERY = 60.0  # how far the results have got
MARGIN = 600.0  # by which a standby's clock may differ, or a batch's end be older than its commit
BATCHES_AT_ONCE = 50

log = logging.getLogger(__name__)


@dataclass
class _Forecast:
    """Of one running batch."""

    conditions: Attributes | None
    last: Key = (-math.inf, 0)  # of the replay
    waiting: list[SamplesJudged] = field(default_factory=list)

    def take(self, record: BatchRecord) -> list[pl.DataFrame]:
        waiting, self.waiting = self.waiting, []
        return [
            stored.forecast_table(record, np.array([each.position for each in samples]), verdicts[0].trace)
            for _, samples, verdicts in waiting
            if samples[0][:2] > self.last  # a commit is read whole, or not at all
        ]


class ResultTables:
    def __init__(self, name: str, config: SqlConfig, database: Database, committer: Committer) -> None:
        self.name = name
        self.trouble: str | None = None
        self._database, self._committer = database, committer
        self._target = target = plant_side.Database(*config.access, writes=True)
        self._verdicts = ResultTable(target, config.verdict_table) if config.verdict_table else None
        self._forecasts = ResultTable(target, config.forecast_table) if config.forecast_table else None
        self._summaries = ResultTable(target, config.summary_table) if config.summary_table else None
        self._due: set[int] = set()  # batches, as are the keys of the next
        self._only_revised: set[int] = set()  # those of them that need no more than a new drift
        self._written: dict[int, Key] = {}  # the last sample that has certainly arrived
        # Forecasts are not stored, so they wait here once a replay has given those up to a sample.
        self._forecast: dict[int, _Forecast] = {}
        self._writing = 0

    @property
    def unsent(self) -> int:
        return len(self._due) + self._writing

    async def open(self) -> None:
        """New tables get the batches that are running, and none that have ended."""
        database = self._database
        since = await database.write(upkeep.open_outlet, database.backend, self.name, int(time.time()))
        self._due = set(await database.recall(history.unfinished_since, since))
        self._committer.listeners.append(self._note)

    async def run(self) -> NoReturn:
        wait, noted, began = WRITE_EVERY, time.monotonic(), time.time()
        with closing(self._target):
            while True:
                try:
                    round_began = time.time()
                    await self._write_due()
                    wait, self.trouble = WRITE_EVERY, None
                    if time.monotonic() - noted > NOTE_EVERY and round_began - MARGIN > began:
                        done = int(round_began - MARGIN)
                        await self._database.write(
                            upkeep.set_delivered, self._database.backend, self.name, done
                        )
                        noted = time.monotonic()
                except Unavailable:
                    pass
                except Exception as error:  # results must not take the monitoring down with them
                    if self.trouble != (trouble := f"Results are not reaching {self.name}: {error}."):
                        log.warning(trouble, exc_info=not isinstance(error, InputError))
                    wait, self.trouble = min(2 * wait, LONGEST_WAIT), trouble
                await asyncio.sleep(wait)

    def _note(self, events: list[Event]) -> None:
        for each in events if self._forecast else ():
            if isinstance(each, SamplesJudged) and (known := self._forecast.get(each.batch.record.id)):
                known.waiting.append(each)
        changed = {each.batch.record.id for each in events if isinstance(each, SamplesJudged | BatchChanged)}
        revised = {each.entry.batch_id for each in events if isinstance(each, Entered) and each.content}
        self._only_revised = (self._only_revised | (revised - self._due)) - changed
        self._due |= changed | revised

    async def _write_due(self) -> None:
        for some in batched(sorted(self._due), BATCHES_AT_ONCE, strict=False):
            await self._committer.submit([])  # an instance that has been replaced must stay quiet
            self._due.difference_update(some)
            self._writing, revised = len(some), self._only_revised.intersection(some)
            self._only_revised -= revised
            try:
                await self._write(await self._database.read(history.batches_by_id, some), revised)
            except BaseException:
                self._due.update(some)
                self._forecast = {}
                raise
            finally:
                self._writing = 0

    async def _write(self, records: list[BatchRecord], only_revised: set[int]) -> None:
        records = [record for record in records if record.stamped is not None and not record.purged]
        ended = [record for record in records if record.ended]
        records = [record for record in records if record.id not in only_revised]
        if self._verdicts and records:
            after = {record.id: self._written.pop(record.id, None) for record in records}
            found = [
                await self._database.read(stored.verdicts, record, after[record.id]) for record in records
            ]
            frames = [
                with_unit(frame, record.unit) for record, (frame, _) in zip(records, found, strict=True)
            ]
            afresh = [(record.unit, record.batch) for record in records if not after[record.id]]
            await in_thread(self._verdicts.write, _joined(frames), afresh)
            self._written |= {
                record.id: last
                for record, (_, last) in zip(records, found, strict=True)
                if last and not record.ended
            }
        if self._forecasts:
            await self._write_forecasts(self._forecasts, records)
        if self._summaries and ended:
            frames = [with_unit(await self._database.read(stored.summary, each), each.unit) for each in ended]
            await in_thread(
                self._summaries.write, _joined(frames), [(each.unit, each.batch) for each in ended]
            )

    async def _write_forecasts(self, table: ResultTable, records: list[BatchRecord]) -> None:
        frames, afresh = [], []
        for record in records:
            known = self._forecast.get(record.id)
            if not known or known.conditions != record.conditions:
                known = self._forecast[record.id] = _Forecast(record.conditions)
                whole, known.last = await self._database.read(_replayed_forecasts, record)
                frames.append(with_unit(whole, record.unit))
                afresh.append((record.unit, record.batch))
            frames += [with_unit(frame, record.unit) for frame in known.take(record)]
            if record.ended:
                del self._forecast[record.id]
        if frames:
            await in_thread(table.write, _joined(frames), afresh)


def _replayed_forecasts(sql: Connection, record: BatchRecord) -> tuple[pl.DataFrame, Key]:
    replay = stored.Replay.of(sql, record)
    assert replay.readings.last
    return replay.forecasts, replay.readings.last


def _joined(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Those with the same columns as one. Units may differ in their kind of time."""
    alike: dict[str, list[pl.DataFrame]] = {}
    for frame in frames:
        alike.setdefault(str(frame.schema), []).append(frame)
    return [pl.concat(group) for group in alike.values()]
