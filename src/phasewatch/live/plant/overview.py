"""Every unit at a glance."""

import time
from collections import Counter
from enum import StrEnum

from phasewatch.live.plant.alarms import Kind, State
from phasewatch.live.plant.batch import RunningBatch
from phasewatch.live.plant.plant import Plant, silence_of
from phasewatch.live.plant.unit import Unit
from phasewatch.live.store.history import Record
from phasewatch.model.status import OK

SELDOM = 0.9  # share of samples


class Condition(StrEnum):
    """The worst first."""

    ALARM = "alarm"
    SILENT = "silent"  # nothing is being judged
    PARTIAL = "partial"  # no alarm, but the status is not `ok`
    NORMAL = "normal"
    IDLE = "idle"


_ORDER = {condition: rank for rank, condition in enumerate(Condition)}


def overview(plant: Plant) -> list[Record]:
    """An entry for each running batch and each idle unit. Equals keep the order of plant.toml."""
    now = time.time()
    entries = []
    for unit in plant.units.values():
        entries += [entry(unit, batch, now) for batch in unit.running.values()] or [entry(unit, None, now)]
    return sorted(entries, key=_urgency)


def entry(unit: Unit, batch: RunningBatch | None, now: float) -> Record:
    verdict = batch.verdict if batch else None
    silence = "Nothing can be stored." if unit.database.trouble else silence_of(unit, batch, now)
    condition = _condition(unit, batch is not None, verdict, silence)
    alarm = unit.alarms.listed.get((Kind.PROCESS, batch.name)) if batch else None
    if condition == Condition.SILENT:
        alarm = unit.alarms.active(Kind.SILENCE)
    elif condition == Condition.IDLE:
        alarm = next((each for each in unit.alarms.listed.values() if each.state == State.RETURNED), None)
    return {
        "unit": unit.name,
        "batch": batch.name if batch else None,
        "condition": condition,
        "silence": silence,
        "caution": batch.caution if batch else None,
        "alarm_state": alarm.state if alarm else None,
        "age": now - batch.arrived if batch else None,
        "verdict": verdict,
        "scores": list(batch.scores) if batch else [],
    }


def alarm_counts(plant: Plant) -> dict[str, int]:
    counts = Counter(alarm.state for unit in plant.units.values() for alarm in unit.alarms.listed.values())
    return {state.value: counts[state] for state in State if state != State.NORMAL}


def _urgency(entry: Record) -> tuple[int, bool]:
    return _ORDER[entry["condition"]], entry["alarm_state"] not in (State.UNACKNOWLEDGED, State.RETURNED)


def _condition(unit: Unit, running: bool, verdict: Record | None, silence: str | None) -> Condition:
    if verdict and verdict["alarm"]:
        return Condition.ALARM
    if silence:
        return Condition.SILENT
    if not running:
        return Condition.IDLE
    if not verdict or verdict["score"] is None:
        return Condition.SILENT
    usual = verdict["status"] == OK or _lacks_only_lab_values(unit, verdict["status"])
    return Condition.NORMAL if usual else Condition.PARTIAL


def _lacks_only_lab_values(unit: Unit, status: str) -> bool:
    """A tag that good batches often lack is no news, until it is lost."""
    schema = unit.edition.model.schema
    seldom = {tag for tag, presence in zip(schema.tags, schema.presence, strict=True) if presence < SELDOM}
    return set(status.removeprefix("missing: ").split(", ")) <= seldom
