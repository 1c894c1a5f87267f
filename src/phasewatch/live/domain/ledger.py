"""A unit's baseline, as a ledger with an entry for each batch in the order in which they ended.

Each entry follows from the one before it, its batch and what is known of that batch. When something becomes
known later, that entry falls due again with all those after it. So the latest baseline is always the one
that a replay would reach with what is known now.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from phasewatch.live.domain.alarms import Alarms, Kind
from phasewatch.live.domain.batch import Batch, BatchRecord
from phasewatch.model.baseline import RECENT, Baseline
from phasewatch.report.plant_wording import change_words, drift_words

HORIZON = 500  # entries that can still be worked out again
MEMO = "ledger"


class Entry(NamedTuple):
    """The unit once a batch has ended. Until that is worked out, it has only the first three."""

    unit: str
    place: int
    batch_id: int
    basis: str | None = None  # a digest of all that it was worked out from
    baseline: str | None = None  # its digest; None is the model's own
    drift: float | None = None
    drift_tag: str | None = None
    drifted: str | None = None  # in words, from when the drift first passed its limit under this model
    change: str | None = None  # a sudden one, in words

    def worked_out(self, before: Entry | None, baseline: Baseline, digest: str, basis: str) -> Entry:
        drift, schema, drifted = baseline.drift, baseline.judge.schema, before.drifted if before else None
        if drift and drift.score > 1 and not drifted:
            drifted = drift_words(drift, schema, "The unit")
        return self._replace(
            basis=basis,
            baseline=digest,
            drift=drift.score if drift else None,
            drift_tag=drift.tag if drift else None,
            drifted=drifted,
            change=change_words(baseline.change, schema) if baseline.change else None,
        )

    def passed_over(self, before: Entry | None) -> Entry:
        return (before or self)._replace(
            unit=self.unit, place=self.place, batch_id=self.batch_id, basis="none"
        )


class Entered(NamedTuple):
    entry: Entry
    content: bytes | None = None  # of its baseline, unless that is stored already


class Marks(NamedTuple):
    """How far the ledger has got."""

    model: str | None = None  # the fingerprint that its baselines belong to
    origin: int = 0  # the place at which that model was taken
    last: int = 0
    due: int | None = None  # the first entry that is to be worked out
    head: Entry | None = None  # the latest that has been; new batches start from it
    recent: tuple[bool, ...] = ()  # whether each of the latest batches alarmed


_MARKS = TypeAdapter(Marks)


class Ledger:
    def __init__(
        self,
        unit: str,
        memo: str | None,
        alarms: Alarms,
        emit: Callable[[Entered], None],
        remember: Callable[[str, str], None],
    ) -> None:
        self.marks = _MARKS.validate_json(memo) if memo else Marks()
        self.version = 0  # rises with every change that spoils work on the entry that is due
        self.fresh: dict[int, Batch] = {}  # by place, those that have just ended and may still have their run
        self.retired = False  # its unit has left plant.toml, and raises no more alarms
        self._unit, self._alarms, self._emit, self._remember = unit, alarms, emit, remember

    @property
    def backlog(self) -> int:
        return self.marks.last - self.marks.due + 1 if self.marks.due else 0

    @property
    def alarm_share(self) -> float | None:
        return sum(self.marks.recent) / len(self.marks.recent) if self.marks.recent else None

    def start(self, fingerprint: str, now: float) -> tuple[int, str | None]:
        """The place that a new batch follows, and the baseline it gets. A new model begins afresh."""
        if fingerprint != self.marks.model:
            self.version, self.fresh, place = self.version + 1, {}, self.marks.last + 1
            self._mark(**Marks(fingerprint, place, place)._asdict())
            for kind in (Kind.DRIFT, Kind.CHANGE):
                self._alarms.clear(kind, None, now, "the unit has a new model")
        return self.marks.last, self.marks.head.baseline if self.marks.head else None

    def enter(self, batch: Batch) -> int | None:
        """Give an ended batch its place, unless it has no samples or the unit has a new model by now."""
        marks, record = self.marks, batch.record
        if record.place:  # it had been opened again
            self.reconsider(record)
        elif batch.totals.samples and marks.model and (record.follows or 0) >= marks.origin:
            place, recent = marks.last + 1, (*marks.recent, batch.totals.alarmed > 0)[-RECENT:]
            self.fresh[place] = batch
            self._emit(Entered(Entry(self._unit, place, record.id)))
            self._mark(last=place, due=marks.due or place, recent=recent)
            return place
        return record.place

    def reaches(self, record: BatchRecord) -> bool:
        """Whether news of this batch can still move the baseline."""
        marks = self.marks
        return max(marks.origin, marks.last - HORIZON) < (record.place or 0) <= marks.last

    def reconsider(self, record: BatchRecord) -> None:
        if record.place and self.reaches(record):
            self.version += 1
            self._mark(due=min(record.place, self.marks.due or record.place))

    def advance(self, entered: Entered, now: float) -> None:
        """Take the entry that was due."""
        entry, marks = entered.entry, self.marks
        self.version += 1
        self.fresh.pop(entry.place, None)
        self._emit(entered)
        is_head = not marks.head or entry.place >= marks.head.place
        due = entry.place + 1 if entry.place < marks.last else None
        self._mark(due=due, head=entry if is_head else marks.head)
        if is_head and not self.retired:
            self._tell(Kind.DRIFT, entry.drifted, "If that is as it should be, learn a new model.", now)
            self._tell(Kind.CHANGE, entry.change, "If that is the new normal, accept it.", now)

    def _tell(self, kind: Kind, words: str | None, advice: str, now: float) -> None:
        """Once, and not again with every batch."""
        if not words:
            self._alarms.clear(kind, None, now)
        elif not self._alarms.active(kind):
            self._alarms.appear(kind, None, f"{words} {advice}", now)

    def _mark(self, **changes: Any) -> None:
        self.marks = self.marks._replace(**changes)
        self._remember(MEMO, _MARKS.dump_json(self.marks).decode())
