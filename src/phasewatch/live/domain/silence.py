"""What the passing of time does to a unit."""

from dataclasses import dataclass

from phasewatch.live.domain.alarms import Kind
from phasewatch.live.domain.batch import Batch, Ending
from phasewatch.live.domain.unit import Unit

LEAST_PATIENCE = 30.0  # seconds, as are the next two
UNKNOWN_PERIOD = 200.0
RECONNECTION = 10.0  # a break or a restart this short raises no alarm


@dataclass
class Liveness:
    """Whether a unit's samples are coming. None of it is stored."""

    period: float | None = None  # seconds between samples, where that is known
    silent_after: float | None = None
    trouble: str | None = None  # why the source cannot deliver, as the source tells it
    refusing: bool = False  # whether the source's latest messages were all refused
    _silent_since: float | None = None

    def patience(self, batch: Batch) -> float:
        """Seconds without a usable sample after which a batch is silent."""
        usual = self.period or max(UNKNOWN_PERIOD, batch.interval)
        return self.silent_after or max(LEAST_PATIENCE, 3 * usual)

    def silence(self, unit: Unit, now: float) -> str | None:
        """Why nothing is being judged on this unit, if so."""
        return self.silence_of(max(unit.running.values(), key=lambda batch: batch.scored, default=None), now)

    def silence_of(self, batch: Batch | None, now: float) -> str | None:
        """The same for one batch, or for a unit that has none."""
        if self.trouble or (batch and now - batch.scored <= self.patience(batch)):
            return self.trouble
        if self.refusing:
            return "Its messages are refused; /api/rejects says why."
        if batch:
            return "No reading is usable." if batch.arrived > batch.scored else "Samples have stopped coming."
        return None

    def is_due(self, unit: Unit, now: float) -> bool:
        """Whether `tend` has anything to do. It is to be asked often."""
        cause = self.silence(unit, now)
        self._silent_since = (self._silent_since or now) if cause else None
        alarm = unit.alarms.active(Kind.SILENCE)
        changed = cause != (alarm.message if alarm else None) and (not cause or self._has_lasted(now))
        return changed or bool(self.abandoned(unit, now) or unit.alarms.overdue(now))

    def tend(self, unit: Unit, now: float) -> None:
        """Raise and clear the silence alarm, end abandoned batches, and let shelving run out."""
        for batch in self.abandoned(unit, now):
            unit.end(batch, Ending.SILENCE, now)
        for alarm in unit.alarms.overdue(now):
            unit.alarms.unshelve(alarm, now, None, "the time ran out")
        if not (cause := self.silence(unit, now)):
            unit.alarms.clear(Kind.SILENCE, None, now)
        elif self._has_lasted(now):
            unit.alarms.appear(Kind.SILENCE, None, cause, now)

    def _has_lasted(self, now: float) -> bool:
        return now - (self._silent_since or now) >= min(RECONNECTION, self.silent_after or RECONNECTION)

    def abandoned(self, unit: Unit, now: float) -> list[Batch]:
        """Silent batches that a newer one has followed. Senders need not say when a batch ends."""
        if len(unit.running) < 2:
            return []
        newest = max(batch.record.started for batch in unit.running.values())
        followed = (each for each in unit.running.values() if each.arrived <= newest != each.record.started)
        return [batch for batch in followed if now - batch.scored > self.patience(batch)]
