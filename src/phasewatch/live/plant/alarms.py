"""A unit's alarms, in the states of ISA-18.2, with a journal entry for every change."""

import time
from dataclasses import astuple, dataclass
from enum import StrEnum
from sqlite3 import Connection

from phasewatch.live.refusals import Conflict

MOST_RETURNED = 50  # for each unit, or the list would grow for ever where nobody acknowledges


class Kind(StrEnum):
    PROCESS = "process"  # a batch is abnormal
    SILENCE = "silence"  # nothing can be judged
    MODEL = "model"  # a new model file cannot be used


class State(StrEnum):
    """The most urgent first."""

    UNACKNOWLEDGED = "unacknowledged"
    ACKNOWLEDGED = "acknowledged"
    RETURNED = "returned"  # to normal, but not yet acknowledged
    SHELVED = "shelved"
    NORMAL = "normal"


_CLEARED = {
    State.UNACKNOWLEDGED: State.RETURNED,
    State.ACKNOWLEDGED: State.NORMAL,
    State.SHELVED: State.SHELVED,
}
_ACKNOWLEDGED = {State.UNACKNOWLEDGED: State.ACKNOWLEDGED, State.RETURNED: State.NORMAL}


@dataclass
class Alarm:
    """One alarm, from when it is raised until it is normal again."""

    id: int
    unit: str
    batch: str | None
    kind: Kind
    state: State
    active: bool  # whether its condition holds
    raised: float
    message: str
    shelved_until: float | None = None

    def __post_init__(self) -> None:
        self.kind, self.state, self.active = Kind(self.kind), State(self.state), bool(self.active)


class Alarms:
    def __init__(self, sql: Connection, unit: str) -> None:
        self._sql = sql
        self._unit = unit
        rows = sql.execute("SELECT * FROM alarms WHERE unit = ? AND state != 'normal'", (unit,))
        self.listed: dict[tuple[Kind, str | None], Alarm] = {
            (alarm.kind, alarm.batch): alarm for alarm in (Alarm(**row) for row in rows)
        }

    def active(self, kind: Kind, batch: str | None = None) -> Alarm | None:
        alarm = self.listed.get((kind, batch))
        return alarm if alarm and alarm.active else None

    def appear(self, kind: Kind, batch: str | None, message: str) -> None:
        """The condition holds. If it did already, only its description may change."""
        alarm = self.listed.get((kind, batch)) or self._new(kind, batch)
        if not alarm.active:
            alarm.active, alarm.raised, alarm.message = True, time.time(), message
            self._move(alarm, "raised", State.SHELVED if alarm.shelved_until else State.UNACKNOWLEDGED)
        elif message != alarm.message:
            alarm.message = message
            self._move(alarm, "updated", alarm.state)

    def clear(self, kind: Kind, batch: str | None = None, reason: str | None = None) -> None:
        if alarm := self.active(kind, batch):
            alarm.active = False
            self._move(alarm, "cleared", _CLEARED[alarm.state], comment=reason)
            returned = [each for each in self.listed.values() if each.state == State.RETURNED]
            for old in returned[:-MOST_RETURNED]:
                self._move(old, "expired", State.NORMAL)

    def acknowledge(self, alarm: Alarm, operator: str, comment: str | None) -> None:
        if alarm.state == State.SHELVED:
            raise Conflict(f"alarm {alarm.id} is shelved")
        if alarm.state in _ACKNOWLEDGED:
            self._move(alarm, "acknowledged", _ACKNOWLEDGED[alarm.state], operator, comment)

    def shelve(self, alarm: Alarm, seconds: float, operator: str, comment: str | None) -> None:
        if alarm.state == State.NORMAL:
            raise Conflict(f"alarm {alarm.id} is over")
        alarm.shelved_until = time.time() + seconds
        self._move(alarm, "shelved", State.SHELVED, operator, comment)

    def unshelve(self, alarm: Alarm, operator: str | None, comment: str | None) -> None:
        if alarm.state == State.SHELVED:
            alarm.shelved_until = None
            self._move(
                alarm, "unshelved", State.UNACKNOWLEDGED if alarm.active else State.NORMAL, operator, comment
            )

    def by_id(self, alarm_id: int) -> Alarm:
        """One of this unit's alarms, listed or over."""
        alarm = Alarm(**self._sql.execute("SELECT * FROM alarms WHERE id = ?", (alarm_id,)).fetchone())
        return alarm if alarm.state == State.NORMAL else self.listed[alarm.kind, alarm.batch]

    def _new(self, kind: Kind, batch: str | None) -> Alarm:
        insert = "INSERT INTO alarms VALUES (NULL, ?, ?, ?, 'normal', 0, 0, '', NULL)"
        alarm_id = self._sql.execute(insert, (self._unit, batch, kind.value)).lastrowid
        self.listed[kind, batch] = Alarm(alarm_id or 0, self._unit, batch, kind, State.NORMAL, False, 0, "")
        return self.listed[kind, batch]

    def _move(
        self, alarm: Alarm, event: str, state: State, operator: str | None = None, comment: str | None = None
    ) -> None:
        alarm.state = state
        if state == State.NORMAL:
            del self.listed[alarm.kind, alarm.batch]
        self._sql.execute("REPLACE INTO alarms VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(alarm))
        entry = (alarm.id, time.time(), event, state.value, alarm.message, operator, comment)
        self._sql.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", entry)
