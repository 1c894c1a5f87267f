"""Every unit at a glance."""

import time
from collections import Counter
from enum import StrEnum

from phasewatch.live.app.keeper import Keeper
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.alarms import Alarm, Kind, State
from phasewatch.live.domain.batch import Batch
from phasewatch.live.domain.outlook import outlook
from phasewatch.live.domain.samples import Record
from phasewatch.live.domain.symptoms import second_fault


class Condition(StrEnum):
    """The worst first."""

    ALARM = "alarm"
    SILENT = "silent"  # nothing is being judged
    PARTIAL = "partial"  # no alarm, but the status is not `ok`
    HELD = "held"  # on hold, or settling after one
    NORMAL = "normal"
    IDLE = "idle"


_ORDER = {condition: rank for rank, condition in enumerate(Condition)}
_WAITING = (State.UNACKNOWLEDGED, State.RETURNED)


def overview(plant: Plant) -> list[Record]:
    """An entry for each running batch and each idle unit. Equals keep the order of plant.toml."""
    now = time.time()
    entries = [
        entry(plant, keeper, batch, now)
        for keeper in plant.units.values()
        for batch in [*keeper.unit.running.values()] or [None]  # type: ignore[list-item]
    ]
    return sorted(entries, key=_urgency)


def entry(plant: Plant, keeper: Keeper, batch: Batch | None, now: float) -> Record:
    alarms = keeper.unit.alarms
    silence = "Nothing can be stored." if plant.committer.trouble else keeper.liveness.silence_of(batch, now)
    condition = _condition(batch, silence)
    alarm = alarms.listed.get((Kind.PROCESS, batch.name)) if batch else None
    if condition == Condition.SILENT:
        alarm = alarms.active(Kind.SILENCE)
    elif condition == Condition.IDLE:
        alarm = next((each for each in alarms.listed.values() if each.state == State.RETURNED), None)
    listed = alarms_of(keeper, batch.name if batch else None, running=True)
    latest = batch.follower.verdict if batch and batch.follower else None
    return {
        "unit": keeper.name,
        "batch": batch.name if batch else None,
        "condition": condition,
        "silence": silence,
        "caution": batch.caution if batch else None,
        "alarm_state": alarm.state if alarm else None,
        "unacknowledged": [each.message for each in listed if each.state in _WAITING],
        "age": now - batch.arrived if batch else None,
        "verdict": batch.latest.verdict(batch.name) if batch and batch.latest else None,
        "second_fault": second_fault(latest),
        "out_of_spec": latest.status.out_of_spec if latest else (),
        "scores": list(batch.scores) if batch else [],
        **standing(keeper),
    }


def standing(keeper: Keeper) -> Record:
    """How far a unit has moved from its model."""
    head = keeper.unit.ledger.marks.head
    return {
        "drift": head.drift if head else None,
        "drift_tag": head.drift_tag if head else None,
        "drifted": bool(head and head.drifted),
        "sudden_change": bool(head and head.change),
    }


def of_running(plant: Plant, unit: str, name: str) -> Record | None:
    """A batch's entry, if it is running."""
    batch = (keeper := plant.keepers.get(unit)) and keeper.unit.running.get(name)
    return with_outlook(plant, entry(plant, keeper, batch, time.time())) if keeper and batch else None


def alarms_of(keeper: Keeper, batch: str | None, running: bool) -> list[Alarm]:
    """A batch's listed alarms and, while it runs, all of its unit's but those of other running batches."""
    listed, others = keeper.unit.alarms.listed.values(), keeper.unit.running
    return [each for each in listed if each.batch == batch or (running and each.batch not in others)]


def with_outlook(plant: Plant, entry: Record) -> Record:
    """Forecasts take time, so only entries that are shown get them. A silent batch's would be stale."""
    keeper = plant.keepers.get(entry["unit"])
    batch = keeper.unit.running.get(entry["batch"]) if keeper and not entry["silence"] else None
    follower = batch.follower if batch else None
    return entry | (outlook(follower.verdict, follower.edition.model.schema) if follower else outlook())


def alarm_counts(plant: Plant) -> dict[str, int]:
    counts = Counter(
        alarm.state for each in plant.keepers.values() for alarm in each.unit.alarms.listed.values()
    )
    return {state.value: counts[state] for state in State if state != State.NORMAL}


def _urgency(entry: Record) -> tuple[int, bool, int, float]:
    """Alarms by their score. A unit with something to acknowledge comes before all that only look worse."""
    condition, waiting = entry["condition"], bool(entry["unacknowledged"])
    rank = min(_ORDER[condition], _ORDER[Condition.PARTIAL]) if waiting else _ORDER[condition]
    if condition == Condition.ALARM:
        return rank, entry["alarm_state"] not in _WAITING, 0, -(entry["verdict"]["score"] or 0.0)
    return rank, not waiting, _ORDER[condition], 0.0


def _condition(batch: Batch | None, silence: str | None) -> Condition:
    if batch and batch.latest and batch.latest.alarm:
        return Condition.ALARM
    if silence:
        return Condition.SILENT
    if not batch:
        return Condition.IDLE
    if batch.latest and batch.latest.held:
        return Condition.HELD
    if not batch.latest or batch.latest.score is None:
        return Condition.SILENT
    return Condition.NORMAL if batch.fully_judged else Condition.PARTIAL
