"""A running batch: its samples are judged once, in time order, and stored with their verdicts."""

import json
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from operator import itemgetter
from sqlite3 import Connection, Row
from typing import NamedTuple

from pydantic_core import to_json

from phasewatch.data.cells import as_name, as_reading
from phasewatch.errors import InputError
from phasewatch.live.plant.models import stored_model
from phasewatch.live.refusals import Conflict
from phasewatch.live.store import history
from phasewatch.live.store.history import Record
from phasewatch.model.clock import Time, as_number
from phasewatch.model.model import Model
from phasewatch.model.run import Run, Values
from phasewatch.model.verdicts import COLUMNS

RECENT = 60  # scores kept for the overview
STEADY = 5  # samples that a diagnosis must last before it renames an alarm
REPLAY_BLOCK = 2000

_INSERT = (
    f"INSERT INTO samples (batch_id, position, arrived, readings, {history.VERDICT}) VALUES (?{', ?' * 11})"
)
_stored_columns = itemgetter(*COLUMNS[1:])


class Sample(NamedTuple):
    time: Time
    values: Values


@dataclass
class Totals:
    samples: int = 0
    scored: int = 0
    alarmed: int = 0
    peak_score: float | None = None
    fault: str | None = None  # of the latest alarmed sample

    def count(self, score: float | None, alarm: bool, fault: str | None) -> None:
        self.samples += 1
        if score is not None:
            self.scored += 1
            self.peak_score = max(score, self.peak_score or 0.0)
        if alarm:
            self.alarmed += 1
            self.fault = fault


class RunningBatch:
    def __init__(self, sql: Connection, record: Row) -> None:
        self._sql = sql
        self.record = record
        self.id: int = record["id"]
        self.name: str = record["batch"]
        self.started: float = record["started"]
        query = "SELECT * FROM samples WHERE batch_id = ? ORDER BY position DESC LIMIT ?"
        last = sql.execute(query, (self.id, RECENT)).fetchall()
        self.verdict = history.as_verdict(self.name, last[0]) if last else None  # the latest
        self.scores = deque((row["score"] for row in reversed(last)), RECENT)
        self.faults = deque((row["fault"] for row in reversed(last)), STEADY)
        self.arrived: float = last[0]["arrived"] if last else self.started
        self.scored: float = next((row["arrived"] for row in last if row["score"] is not None), self.started)
        self.interval = 0.0  # seconds between the last two arrivals
        self.position: float = last[0]["position"] if last else float("-inf")  # the latest time

    @cached_property
    def model(self) -> Model:
        return stored_model(self._sql, self.record["model"])

    @cached_property
    def _run(self) -> Run:
        """After a restart or a rollback, a replay of the stored samples brings the state back."""
        run, stored = self.model.start(self.name), history.samples(self._sql, self.record)
        while block := list(islice(stored, REPLAY_BLOCK)):
            run.extend([values for _, values in block], [time for time, _ in block])
        return run

    @cached_property
    def _totals(self) -> Totals:
        """Kept up as samples come. A batch's rows lie far apart, so reading them at its end stalls others."""
        totals = Totals()
        for row in self._sql.execute(
            "SELECT score, alarm, fault FROM samples WHERE batch_id = ? ORDER BY position", (self.id,)
        ):
            totals.count(*row)
        return totals

    @property
    def caution(self) -> str | None:
        joined = self.record["joined"]
        return "The service did not see this batch begin, so its timing may be wrong." if joined else None

    @property
    def steady(self) -> bool:
        return self.faults.count(self.faults[-1]) == STEADY

    def add(
        self, samples: list[Sample], now: float, closed: bool = False
    ) -> tuple[list[Record], list[Record]]:
        """Return a verdict for each sample, and those that are new in time order. All are taken, or none."""
        positions = [as_number(sample.time)[0] for sample in samples]
        verdicts: dict[float, Record] = {}
        fresh: dict[float, tuple[Sample, str]] = {}
        for position, sample in zip(positions, samples, strict=True):
            readings = self._readings(sample.values)
            if position <= self.position:
                verdicts[position] = self._repeated(position, sample.time, readings)
            elif closed:
                raise Conflict(f"batch {self.name} has ended, and takes no new sample")
            elif fresh.setdefault(position, (sample, readings))[1] != readings:
                raise Conflict(f"batch {self.name}: time {sample.time} comes twice, with different values")
        news = self._judge(dict(sorted(fresh.items())), now, verdicts) if fresh else []
        return [verdicts[position] for position in positions], news

    def _judge(
        self, fresh: dict[float, tuple[Sample, str]], now: float, verdicts: dict[float, Record]
    ) -> list[Record]:
        samples = [sample for sample, _ in fresh.values()]
        judged = self._run.extend([each.values for each in samples], [each.time for each in samples])
        news, rows = [verdict.to_dict() for verdict in judged], []
        for (position, (_, readings)), verdict in zip(fresh.items(), news, strict=True):
            verdicts[position] = verdict
            rows.append((self.id, position, now, readings, *_stored_columns(verdict)))
            self.scores.append(verdict["score"])
            self.faults.append(verdict["fault"])
            self._totals.count(verdict["score"], verdict["alarm"], verdict["fault"])
            if verdict["score"] is not None:
                self.scored = now
        self._sql.executemany(_INSERT, rows)
        self.verdict = verdict
        self.position, self.interval, self.arrived = position, now - self.arrived, now
        return news

    def _readings(self, values: Values) -> str:
        """What the model takes from a sample, as it is stored."""
        schema = self.model.schema
        cells: list[object] = [as_reading(values.get(tag)) for tag in schema.tags]
        cells += [as_name(values.get(name)) for name in (schema.step_column, schema.campaign_column) if name]
        return to_json(cells, inf_nan_mode="null").decode()

    def _repeated(self, position: float, time: Time, readings: str) -> Record:
        query = "SELECT * FROM samples WHERE batch_id = ? AND position = ?"
        if not (stored := self._sql.execute(query, (self.id, position)).fetchone()):
            if self.verdict and as_number(time)[1] != as_number(self.verdict["time"])[1]:
                raise InputError(f"batch {self.name}: time {time} mixes numbers and timestamps")
            raise Conflict(f"batch {self.name}: time {time} is late: a later sample is already judged")
        if json.loads(stored["readings"]) != json.loads(readings):
            raise Conflict(f"batch {self.name}: time {time} is already stored, with different values")
        return history.as_verdict(self.name, stored)

    def end(self, by: str, now: float) -> None:
        self._sql.execute(
            """UPDATE batches SET ended = :now, ended_by = :by, samples = :samples, scored = :scored,
            alarmed = :alarmed, peak_score = :peak_score, fault = :fault WHERE id = :id""",
            {"now": now, "by": by, "id": self.id, **vars(self._totals)},
        )
