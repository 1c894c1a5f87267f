"""One reactor or tool: its batches begin, take samples and end."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakValueDictionary

from pydantic_core import from_json, to_json

from phasewatch.errors import InputError
from phasewatch.live.domain.alarms import Alarm, Alarms, Kind
from phasewatch.live.domain.annunciation import TagWatch, annunciate, annunciate_off_spec
from phasewatch.live.domain.attributes import Attributes, Sheet
from phasewatch.live.domain.audit import Audited
from phasewatch.live.domain.batch import Batch, BatchRecord, Ending
from phasewatch.live.domain.callers import THE_SERVICE, Caller
from phasewatch.live.domain.editions import difference, listing
from phasewatch.live.domain.events import BatchChanged, Event, ModelUsed, Rejected, Remembered, SamplesJudged
from phasewatch.live.domain.lab_samples import LabSamples, corrected_by, joined_to
from phasewatch.live.domain.ledger import MEMO, Ledger
from phasewatch.live.domain.refusals import Conflict
from phasewatch.live.domain.samples import GivenTime, Judged, Sample
from phasewatch.model.clock import as_number

LONGEST_REASON = 500
SENT = "it came with the samples"
ANNOUNCED = "announced"  # the memo of the conditions of batches that have yet to start
MOST_ANNOUNCED = 100


@dataclass
class UnitState:
    """What a unit needs of its past."""

    running: list[Batch] = field(default_factory=list)  # the oldest first
    alarms: list[Alarm] = field(default_factory=list)  # those that are listed
    memos: dict[str, str] = field(default_factory=dict)
    columns: Sequence[str] | None = None  # of its latest batch's model
    model: str | None = None  # that model's digest


class Unit:
    """A method either refuses and changes nothing, or adds to `events` all that it changed."""

    def __init__(self, name: str, state: UnitState, new_alarm_id: Callable[[], int]) -> None:
        self.name = name
        self.events: list[Event] = []
        self.running = {batch.name: batch for batch in state.running}
        self.known = WeakValueDictionary(self.running)  # one object for each batch that is still in use
        self.alarms = Alarms(name, state.alarms, new_alarm_id, self.events.append)
        self.memos = state.memos
        self.ledger = Ledger(name, self.memos.get(MEMO), self.alarms, self.events.append, self.remember)
        self.columns, self._model = state.columns, state.model
        self._watches = {batch.name: self._tag_watch() for batch in state.running}

    @property
    def current(self) -> Batch | None:
        return next(reversed(self.running.values()), None)

    def collect(self) -> list[Event]:
        events = self.events.copy()
        self.events.clear()
        return events

    def begin(self, batch: Batch, now: float, complaint: str | None = None) -> None:
        """Run a new batch. `complaint` says why it could not have the model that is in the file."""
        assert batch.edition
        changed = difference(self.columns, batch.edition.columns) if self.columns else None
        if message := f"The previous model stays in use. {complaint}" if complaint else changed:
            self.alarms.appear(Kind.MODEL, None, message, now, [message])
        else:
            self.alarms.clear(Kind.MODEL, None, now)
        if self._model not in (None, digest := batch.edition.digest):
            self.audit(
                THE_SERVICE,
                "model taken up",
                now,
                self._model,
                digest,
                "it is the first batch since the model was changed",
                batch.name,
            )
        self.columns, self._model = batch.edition.columns, digest
        self.events.append(ModelUsed(batch.edition))
        follows, baseline = self.ledger.start(batch.edition.model.judge.fingerprint, now)
        given = re.sub(r"~\d+$", "", batch.name)  # a plant may use a name again
        if conditions := self.announced(given):
            self.announce(given, None)
        batch.record = replace(batch.record, follows=follows, baseline=baseline, conditions=conditions)
        self.open(batch)

    def open(self, batch: Batch) -> None:
        self.running[batch.name] = self.known[batch.name] = batch
        self._watches[batch.name] = self._tag_watch()
        self._change(batch, replace(batch.record, ended=None, ended_by=None))

    def state_start(
        self, batch: Batch, elapsed: float | None, conditions: Attributes | None, now: float
    ) -> None:
        """What a sender says of a batch before its first sample, or with it."""
        elapsed = batch.record.elapsed if elapsed is None else elapsed
        conditions = {**(batch.record.conditions or {}), **(conditions or {})} or None
        if not batch.latest:
            if conditions != (old := batch.record.conditions):
                self.audit(THE_SERVICE, "conditions changed", now, old, conditions, SENT, batch.name)
            self._amend(batch, replace(batch.record, elapsed=elapsed, conditions=conditions))

    def fill_in(self, batch: Batch, sheet: Sheet, values: Attributes | None) -> None:
        """No verdict is revised, but later ones are as if this had been known all along."""
        changes: dict[str, Any] = {sheet.value: values}
        self._amend(batch, replace(batch.record, **changes))

    def announced(self, name: str) -> Attributes | None:
        """The conditions of a batch that has yet to start."""
        return from_json(self.memos.get(ANNOUNCED, "{}")).get(name)

    def announce(self, name: str, conditions: Attributes | None) -> None:
        waiting = from_json(self.memos.get(ANNOUNCED, "{}")) | {name: conditions}
        latest = [each for each in waiting.items() if each[1]][-MOST_ANNOUNCED:]
        self.remember(ANNOUNCED, to_json(dict(latest)).decode())

    def take_lab_samples(
        self, batch: Batch, lab: LabSamples, now: float, by: Caller = THE_SERVICE, why: str | None = SENT
    ) -> None:
        """`lab` is those that it had, and then the new ones."""
        for at in range(len(batch.record.lab_samples or ()), len(lab)):
            old, new = corrected_by(lab[at], lab[:at]), {"time": lab[at]["time"], "values": lab[at]["values"]}
            self.audit(by, "lab sample added", now, old, new, why, batch.name)
        self._amend(batch, replace(batch.record, lab_samples=lab or None))

    def judge(self, batch: Batch, fresh: list[tuple[Sample, str]], now: float) -> list[Judged]:
        """Take samples that the running batch has screened."""
        assert batch.edition
        if batch.record.stamped is None:
            self._change(batch, batch.begun(fresh[0][0]))
        if (lab := batch.record.lab_samples) and not lab[-1]["joined"]:
            self.take_lab_samples(batch, joined_to(lab, fresh[0][0][:2]), now)
        tags, samples, verdicts = self._watches[batch.name], [], []
        for (given, _), (sample, verdict, symptoms) in zip(fresh, batch.judge(fresh, now), strict=True):
            samples.append(sample)
            verdicts.append(verdict)
            late_from = given.position if given.late else None
            annunciate(batch, verdict, symptoms, self.alarms, now, late_from)
            if batch.edition.forecasts_specs:
                annunciate_off_spec(batch, verdict, self.alarms, now, late_from)
            if tags.step(verdict.status, batch.edition):
                self._tell_of_lost_tags(now, late_from)
        self.events.append(SamplesJudged(batch, samples, verdicts))
        return samples

    def end(self, batch: Batch, by: Ending, now: float) -> None:
        if self.running.pop(batch.name, None):
            batch.record = batch.ended(by, now)
            self._change(batch, replace(batch.record, place=self.ledger.enter(batch)))
            for kind in (Kind.PROCESS, Kind.OFF_SPEC):
                self.alarms.clear(kind, batch.name, now, "the batch ended")
            if self._watches.pop(batch.name).lost and self.running:
                self._tell_of_lost_tags(now)
        elif by != batch.record.ended_by:
            self._change(batch, replace(batch.record, ended_by=by))

    def label(
        self, batch: Batch, label: str | None, onset: GivenTime | None, operator: str, first: float | None
    ) -> None:
        """Record an ended batch's true cause. `first` is the position of its first sample."""
        if not batch.record.ended:
            raise Conflict(f"batch {batch.name} is still running")
        if onset is not None and not (
            first is not None and batch.latest and first <= as_number(onset)[0] <= batch.latest.position
        ):
            raise InputError(f"onset {onset} is not within the times of batch {batch.name}")
        self._change(batch, replace(batch.record, label=label, onset=onset, labelled_by=operator))
        self.ledger.reconsider(batch.record)

    def purge(self, batch: Batch, ended_before: float, now: float) -> None:
        """Give up an old batch's samples, unless it has a label to teach."""
        record = batch.record
        if not record.purged and not record.label and record.ended and record.ended < ended_before:
            self._change(batch, replace(record, purged=now))
            self.audit(THE_SERVICE, "samples deleted", now, record.samples, 0, "keep_days", batch.name)

    def acknowledge(self, alarm: Alarm, now: float, operator: str, comment: str | None) -> Alarm:
        batch = self.running.get(alarm.batch or "") if alarm.kind == Kind.PROCESS and alarm.level else None
        level = max(filter(None, batch.scores), default=None) if batch else None
        return self.alarms.acknowledge(alarm, now, operator, comment, level)

    def retire(self, now: float) -> None:
        """The unit has left plant.toml. What was under way ends in the journal, and stays on the list."""
        self.ledger.retired = True
        for alarm in list(self.alarms.listed.values()):
            self.alarms.clear(alarm.kind, alarm.batch, now, "the unit is no longer in plant.toml")
        if names := list(self.running):
            for name in names:
                self.end(self.running[name], Ending.REMOVAL, now)
            self.alarms.flash(
                Kind.SILENCE,
                f"The unit left plant.toml while it ran {listing(names)}. If it has a new name, "
                f'give it formerly = "{self.name}".',
                now,
            )

    def audit(
        self,
        by: Caller,
        action: str,
        now: float,
        old: Any = None,
        new: Any = None,
        why: str | None = None,
        batch: str | None = None,
        subject: str | None = None,
    ) -> None:
        """Enter a change in the audit trail, in the same commit as the change's own events."""
        self.events.append(Audited(now, by, action, old, new, why, self.name, batch, subject))

    def reject(self, reason: str, now: float) -> None:
        self.events.append(Rejected(now, self.name, reason[:LONGEST_REASON]))

    def remember(self, name: str, value: str) -> None:
        if self.memos.get(name) != value:
            self.memos[name] = value
            self.events.append(Remembered(self.name, name, value))

    def _change(self, batch: Batch, record: BatchRecord) -> None:
        batch.record = record
        self.events.append(BatchChanged(batch, record))

    def _amend(self, batch: Batch, record: BatchRecord) -> None:
        if record != batch.record:
            self._change(batch, record)
            self.ledger.reconsider(record)
            if batch.follower and not batch.follower.fits(record):
                batch.follower = None

    def _tag_watch(self) -> TagWatch:
        alarm = self.alarms.active(Kind.TAGS)
        return TagWatch(frozenset(alarm.causes if alarm else ()))

    def _tell_of_lost_tags(self, now: float, late_from: float | None = None) -> None:
        if lost := sorted({*tags.lost for tags in self._watches.values()}):
            self.alarms.appear(
                Kind.TAGS,
                None,
                f"Not judged, for lack of readings: {listing(lost)}.",
                now,
                lost,
                late_from=late_from,
            )
        else:
            self.alarms.clear(Kind.TAGS, None, now)
