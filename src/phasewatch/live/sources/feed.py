"""Samples and batches from values that arrive by exception. What is held is stored, so it survives a kill."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from sqlite3 import Row
from typing import Any, NamedTuple

from phasewatch.data.holding import SLACK, times_before
from phasewatch.errors import InputError
from phasewatch.live import metrics
from phasewatch.live.plant.batch import Sample
from phasewatch.live.plant.unit import Unit, check_name
from phasewatch.live.store import history

MOST_FILLED = 10_000  # samples made from one held value while nothing is heard


class Update(NamedTuple):
    """What a source says at one time, in seconds since 1970. Even an empty one says that time has passed."""

    time: float
    values: dict[str, Any] | None  # by address, with None for a bad one; or None if all are lost
    batch: str | None = None  # the batch tag, if it was reported; empty between batches
    began: float | None = None  # when the batch tag took this value, if that was before we listened


@dataclass
class _Held:
    time: float = 0.0  # every sample before this is taken
    values: dict[str, Any] = field(default_factory=dict)
    times: dict[str, float] = field(default_factory=dict)
    batch_tag: str | None = None
    batch_tag_time: float = 0.0
    batch_id: int | None = None  # the batch that the next three belong to
    start: float = 0.0
    period: float = 1.0
    taken: int = 0


def batch_name(unit: Unit, cell: object) -> str | None:
    """What a batch tag's value says: a name, empty between batches, or None if it is bad."""
    if cell is None or (isinstance(cell, float) and not math.isfinite(cell)):
        return None
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
    return "" if text in unit.config.idle else text


def namesakes(unit: Unit, name: str) -> tuple[Row | None, str]:
    """Plants use names again. The latest batch that was given this one, and what to call the next."""
    latest, free, count = None, name, 1
    while record := history.find_batch(unit.sql, unit.name, free):
        count += 1
        latest, free = record, f"{name}~{count}"
    return latest, free


def feed(unit: Unit, updates: Iterable[Update]) -> None:
    """Take in updates, within `unit.write`."""
    row = unit.sql.execute("SELECT state FROM feeds WHERE unit = ?", (unit.name,)).fetchone()
    held = _Held(**json.loads(row["state"])) if row else _Held()
    for update in updates:
        _sample_before(unit, held, update.time)
        if update.batch is not None and update.time >= held.batch_tag_time:
            _follow_batch_tag(unit, held, update)
        _put(unit, held, update)
    unit.sql.execute("REPLACE INTO feeds VALUES (?, ?)", (unit.name, json.dumps(vars(held))))


def _put(unit: Unit, held: _Held, update: Update) -> None:
    if update.values is None:
        held.values, held.times = {}, {}
        return
    for address, value in update.values.items():
        if update.time >= held.times.get(address, 0):
            held.values[address], held.times[address] = value, update.time
    if update.time < held.time:
        metrics.LATE_READINGS.labels(unit.name).inc(len(update.values))


def _follow_batch_tag(unit: Unit, held: _Held, update: Update) -> None:
    previous, held.batch_tag, held.batch_tag_time = held.batch_tag, update.batch, update.time
    if update.batch == previous:
        return
    unit.end_all()
    if not update.batch:
        return
    _, name = namesakes(unit, update.batch)
    try:
        check_name(name)
    except InputError as error:
        unit.reject(str(error))
        return
    unit.start(name, joined=previous is None or update.began is not None)
    now = held.time
    if update.began is not None:
        # Time counts from a batch's first sample, so the part that was missed opens with empty ones.
        values, held.values, held.time = held.values, {}, update.began
        _sample_before(unit, held, update.began)
        _sample_before(unit, held, now)
        held.values = values
    _sample_before(unit, held, now)


def _sample_before(unit: Unit, held: _Held, time: float) -> None:
    heard, held.time = held.time, max(time, held.time)
    if not (batch := unit.current):
        return
    if batch.id != held.batch_id:
        held.batch_id, held.start, held.period, held.taken = batch.id, held.time, unit.period or 1.0, 0
    # No value is held through a silence: the samples in it are left out.
    reach = min(max(unit.patience(batch), 2 * held.period), MOST_FILLED * held.period)
    due = times_before(held.start + held.taken * held.period, held.period, min(held.time, heard + reach))
    held.taken += len(due)
    if held.time > heard + reach:
        held.taken = max(held.taken, math.ceil((held.time - SLACK - held.start) / held.period))
    samples = [Sample(datetime.fromtimestamp(at, UTC).isoformat(), dict(held.values)) for at in due]
    try:
        unit.add(batch.name, samples)
    except InputError as error:  # the feed must go on, or it would never see this batch end
        unit.reject(str(error))
