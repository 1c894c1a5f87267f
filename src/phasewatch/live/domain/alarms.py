"""A unit's alarms, in the states of ISA-18.2, with a journal entry for every change."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from phasewatch.live.domain.refusals import Conflict

MOST_RETURNED = 50  # for each unit, or the list would grow for ever where nobody acknowledges
REPEAT_WITHIN = 10.0  # seconds in which the same shelving by the same person counts once
MUCH_WORSE = 3.0  # times the level that was last announced or acknowledged


class Kind(StrEnum):
    PROCESS = "process"  # a batch is abnormal
    OFF_SPEC = "off_spec"  # a batch is likely to miss a quality spec
    SILENCE = "silence"  # nothing can be judged
    TAGS = "tags"  # some tags cannot be judged
    LOSS = "loss"  # samples have been lost on the way
    MODEL = "model"  # a new model cannot be used, or watches other tags
    DRIFT = "drift"  # the unit's baseline is far from its model
    CHANGE = "change"  # batches in a row alarm in the same way from their start


class State(StrEnum):
    """The most urgent first."""

    UNACKNOWLEDGED = "unacknowledged"
    ACKNOWLEDGED = "acknowledged"
    RETURNED = "returned"  # to normal, but not yet acknowledged
    SHELVED = "shelved"
    NORMAL = "normal"


class Step(StrEnum):
    """What the journal calls an event."""

    RAISED = "raised"
    UPDATED = "updated"
    CLEARED = "cleared"
    ACKNOWLEDGED = "acknowledged"
    SHELVED = "shelved"
    UNSHELVED = "unshelved"
    EXPIRED = "expired"
    COMMENTED = "commented"  # by someone who came second to an action


_CLEARED = {
    State.UNACKNOWLEDGED: State.RETURNED,
    State.ACKNOWLEDGED: State.NORMAL,
    State.SHELVED: State.SHELVED,
}
_ACKNOWLEDGED = {State.UNACKNOWLEDGED: State.ACKNOWLEDGED, State.RETURNED: State.NORMAL}


@dataclass(frozen=True)
class Alarm:
    """One alarm, from when it is raised until it is normal again."""

    id: int
    unit: str
    batch: str | None
    kind: Kind
    state: State = State.NORMAL
    active: bool = False  # whether its condition holds
    raised: float = 0.0
    message: str = ""
    shelved_until: float | None = None
    causes: tuple[str, ...] = ()  # those that the operator has been told of, such as tags
    level: float | None = None  # how bad it was by then, if the kind has a measure
    late_from: float | None = None  # the time of the sample that `message` tells of, if it was judged late

    def is_news(self, causes: Iterable[str], level: float | None) -> bool:
        worse = level is not None and self.level is not None and level >= MUCH_WORSE * self.level
        return worse or not set(causes) <= set(self.causes)


class AlarmChanged(NamedTuple):
    alarm: Alarm
    at: float
    event: Step
    operator: str | None = None
    comment: str | None = None


class Alarms:
    def __init__(
        self,
        unit: str,
        listed: Iterable[Alarm],
        new_id: Callable[[], int],
        emit: Callable[[AlarmChanged], None],
    ) -> None:
        self.listed = {(alarm.kind, alarm.batch): alarm for alarm in listed}
        self._unit = unit
        self._new_id = new_id
        self._emit = emit
        self._recent: deque[AlarmChanged] = deque(maxlen=16)  # of what people did

    def active(self, kind: Kind, batch: str | None = None) -> Alarm | None:
        alarm = self.listed.get((kind, batch))
        return alarm if alarm and alarm.active else None

    def appear(
        self,
        kind: Kind,
        batch: str | None,
        message: str,
        now: float,
        causes: Iterable[str] = (),
        level: float | None = None,
        late_from: float | None = None,
    ) -> None:
        """The condition holds. If it did already, a new cause or a much higher level raises it afresh.

        If it is only now found to have held at some earlier time, `late_from` is that time.
        """
        alarm = self.listed.get((kind, batch)) or Alarm(self._new_id(), self._unit, batch, kind)
        causes = tuple(causes)
        news = not alarm.active or alarm.is_news(causes, level)
        if not news and message == alarm.message:
            return
        if alarm.active:
            causes = tuple(dict.fromkeys(alarm.causes + causes))
            level = _higher(alarm.level, level) if news or alarm.level is None else alarm.level
        afresh = not alarm.active or (news and alarm.state == State.ACKNOWLEDGED)
        alarm = replace(alarm, active=True, message=message, causes=causes, level=level, late_from=late_from)
        if afresh:
            state = State.SHELVED if alarm.shelved_until else State.UNACKNOWLEDGED
            self._move(replace(alarm, raised=now, state=state), now, Step.RAISED)
        else:
            self._move(alarm, now, Step.UPDATED)

    def clear(self, kind: Kind, batch: str | None, now: float, reason: str | None = None) -> None:
        if alarm := self.active(kind, batch):
            self._move(
                replace(alarm, active=False, state=_CLEARED[alarm.state]), now, Step.CLEARED, None, reason
            )
            returned = [each for each in self.listed.values() if each.state == State.RETURNED]
            for old in returned[:-MOST_RETURNED]:
                self._move(replace(old, state=State.NORMAL), now, Step.EXPIRED)

    def flash(self, kind: Kind, message: str, now: float) -> None:
        """Tell of something that is already over. It stays listed until it is acknowledged."""
        self.appear(kind, None, message, now)
        self.clear(kind, None, now)

    def adopt(self, alarm: Alarm, causes: Iterable[str], level: float) -> None:
        """Take these as told already. They are stored with the alarm's next change."""
        self.listed[alarm.kind, alarm.batch] = replace(alarm, causes=tuple(causes), level=level)

    def remark(self, alarm: Alarm, now: float, comment: str) -> None:
        self._move(alarm, now, Step.UPDATED, None, comment)

    def acknowledge(
        self, alarm: Alarm, now: float, operator: str, comment: str | None, level: float | None = None
    ) -> Alarm:
        """`level` is how bad the condition is now, which the operator thereby accepts."""
        if alarm.state == State.SHELVED:
            raise Conflict(f"alarm {alarm.id} is shelved")
        if alarm.state not in _ACKNOWLEDGED:
            return self._comment(alarm, now, operator, comment)
        alarm = replace(alarm, state=_ACKNOWLEDGED[alarm.state], level=_higher(alarm.level, level))
        return self._move(alarm, now, Step.ACKNOWLEDGED, operator, comment)

    def shelve(self, alarm: Alarm, now: float, seconds: float, operator: str, comment: str | None) -> Alarm:
        if alarm.state == State.NORMAL:
            raise Conflict(f"alarm {alarm.id} is over")
        repeated = alarm.shelved_until and abs(now + seconds - alarm.shelved_until) < REPEAT_WITHIN
        if repeated and self._has_just_said(alarm, operator, comment):
            return alarm
        alarm = replace(alarm, state=State.SHELVED, shelved_until=now + seconds)
        return self._move(alarm, now, Step.SHELVED, operator, comment)

    def unshelve(self, alarm: Alarm, now: float, operator: str | None, comment: str | None) -> Alarm:
        if alarm.state != State.SHELVED:
            return self._comment(alarm, now, operator, comment)
        state = State.UNACKNOWLEDGED if alarm.active else State.NORMAL
        return self._move(
            replace(alarm, state=state, shelved_until=None), now, Step.UNSHELVED, operator, comment
        )

    def overdue(self, now: float) -> list[Alarm]:
        return [each for each in self.listed.values() if each.shelved_until and each.shelved_until <= now]

    def _comment(self, alarm: Alarm, now: float, operator: str | None, comment: str | None) -> Alarm:
        """The action has been taken already, but what this person has to say is kept."""
        if comment and not self._has_just_said(alarm, operator, comment):
            self._tell(AlarmChanged(alarm, now, Step.COMMENTED, operator, comment))
        return alarm

    def _has_just_said(self, alarm: Alarm, operator: str | None, comment: str | None) -> bool:
        return any(
            (each.alarm.id, each.alarm.state, each.operator, each.comment)
            == (alarm.id, alarm.state, operator, comment)
            for each in self._recent
        )

    def _tell(self, change: AlarmChanged) -> None:
        if change.operator:
            self._recent.append(change)
        self._emit(change)

    def _move(
        self, alarm: Alarm, now: float, step: Step, operator: str | None = None, comment: str | None = None
    ) -> Alarm:
        if alarm.state == State.NORMAL:
            del self.listed[alarm.kind, alarm.batch]
        else:
            self.listed[alarm.kind, alarm.batch] = alarm
        self._tell(AlarmChanged(alarm, now, step, operator, comment))
        return alarm


def _higher(*levels: float | None) -> float | None:
    return max((level for level in levels if level is not None), default=None)
