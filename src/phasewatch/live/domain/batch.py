"""One batch: its samples are judged once, and in time order."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from operator import itemgetter
from typing import NamedTuple

from pydantic_core import from_json, to_json

from phasewatch.errors import InputError
from phasewatch.live.domain.attributes import Attributes, Sheet
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.lab_samples import LabSamples, added, readings_of, with_readings
from phasewatch.live.domain.refusals import Conflict
from phasewatch.live.domain.samples import GivenTime, Judged, Key, Sample, has_zone
from phasewatch.live.domain.symptoms import Symptoms, SymptomWatch, second_fault
from phasewatch.live.domain.timing import DAY, LeapGuard
from phasewatch.model.baseline import Baseline
from phasewatch.model.clock import Time
from phasewatch.model.model import Model
from phasewatch.model.run import Run, Values
from phasewatch.model.status import OK
from phasewatch.model.summary import Unseen
from phasewatch.model.verdicts import Verdict

RECENT = 60  # scores kept for the overview
LONGEST_NAME = 200

_key = itemgetter(0, 1)


class Ending(StrEnum):
    """Only an end by call is final. After any other, a new sample opens the batch again."""

    CALL = "call"
    TAG = "tag"
    SILENCE = "silence"
    REMOVAL = "removal"  # of its unit from plant.toml


@dataclass(frozen=True)
class BatchRecord:
    id: int
    unit: str
    batch: str
    model: str  # its digest
    started: float
    joined: bool = False  # it was already running when the service first heard of it
    stamped: bool | None = None  # whether its times are timestamps; None before the first
    ended: float | None = None
    ended_by: Ending | None = None
    samples: int | None = None  # these seven are filled in at the end
    scored: int | None = None
    held: int | None = None
    alarmed: int | None = None
    peak_score: float | None = None
    fault: str | None = None
    second_fault: str | None = None
    label: str | None = None  # the true cause
    onset: GivenTime | None = None
    labelled_by: str | None = None
    purged: float | None = None  # when its samples were deleted
    elapsed: float | None = None  # how long it had run at its first sample, if that was stated
    frozen: bool = False  # it is judged against the fitted model alone
    baseline: str | None = None  # the digest of the one that it started from; None is its model's own
    follows: int | None = None  # the last place in its unit's ledger by then; None before there were ledgers
    place: int | None = None  # its own, once it has ended
    first_at: float | None = None  # its own timestamps, if any; `started` and `ended` are times of arrival
    last_at: float | None = None
    zoned: bool | None = None  # whether those came with a zone
    unseen: float | None = None  # the share of its time, once it has ended
    conditions: Attributes | None = field(default=None, hash=False)
    quality: Attributes | None = field(default=None, hash=False)
    lab_samples: LabSamples | None = field(default=None, hash=False)  # those that came late


@dataclass
class Totals:
    samples: int = 0
    scored: int = 0
    alarmed: int = 0
    peak_score: float | None = None
    fault: str | None = None  # of the latest alarmed sample
    held: int = 0  # that were not scored, because of a hold

    def count(self, sample: Judged) -> None:
        self.samples += 1
        if sample.score is not None:
            self.scored += 1
            self.peak_score = max(sample.score, self.peak_score or 0.0)
        else:
            self.held += sample.held
        if sample.alarm:
            self.alarmed += 1
            self.fault = sample.fault


class Screened(NamedTuple):
    keys: list[Key]  # for each sample, the one whose verdict answers it
    fresh: list[tuple[Sample, str]]  # the new ones in order, each with its readings


def start_run(model: Model, record: BatchRecord, baseline: Baseline | None) -> Run:
    """Live judging, replays and charts all begin here, so that they agree."""
    return model.start(
        record.batch,
        elapsed=record.elapsed,
        baseline=baseline if record.follows else None,
        frozen=record.frozen,
        conditions=Sheet.CONDITIONS.used_by(model, record.conditions),
    )


def start_of(model: Model, record: BatchRecord) -> object:
    """What `start_run` depends on, and may change while the batch runs or after it."""
    return record.baseline, record.elapsed, Sheet.CONDITIONS.used_by(model, record.conditions)


class Follower:
    """A batch's state that is not stored, as a replay of its samples brings it back."""

    def __init__(self, edition: Edition, record: BatchRecord, baseline: Baseline | None) -> None:
        self.edition, self.baseline = edition, baseline
        self.run = start_run(edition.model, record, baseline)
        self.last: Key | None = None
        self.verdict: Verdict | None = None
        self.second_fault: str | None = None  # of the latest alarmed sample
        self.unseen = Unseen(edition.model.schema)
        self._start = start_of(edition.model, record)
        self._watch = SymptomWatch()

    def fits(self, record: BatchRecord) -> bool:
        """Whether a run that began now would begin as this one did."""
        return self._start == start_of(self.edition.model, record)

    def step(self, rows: list[Values], times: list[Time]) -> list[tuple[Verdict, Symptoms | None]]:
        if verdicts := self.run.extend(rows, times):
            self.verdict = verdicts[-1]
            self.unseen.add(self.verdict.trace)
        if alarmed := [verdict for verdict in verdicts if verdict.alarm]:
            self.second_fault = second_fault(alarmed[-1])
        return [(verdict, self._watch.step(verdict)) for verdict in verdicts]

    def replay(self, samples: Sequence[Judged]) -> None:
        columns = self.edition.columns
        rows: list[Values] = [dict(zip(columns, from_json(each.readings), strict=True)) for each in samples]
        self.step(rows, [each.time for each in samples])
        self.last = _key(samples[-1]) if samples else self.last


def check_name(name: str) -> None:
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable() and name == name.strip()):
        raise InputError(
            f"a batch's name has 1 to {LONGEST_NAME} printable characters, and no space at either end"
        )


class Batch:
    """It can screen samples once it has its `edition`, and judge them once its `follower` has caught up."""

    def __init__(
        self, record: BatchRecord, totals: Totals | None = None, recent: Sequence[Judged] = ()
    ) -> None:
        self.record = record
        self.name = record.batch
        self.totals = totals or Totals()
        self.edition: Edition | None = None
        self.follower: Follower | None = None
        self.rehearsal: Follower | None = None  # from the baseline that it would begin with now
        self.latest: Judged | None = None
        self.scores: deque[float | None] = deque(maxlen=RECENT)
        self.arrived = self.scored = record.started  # when the latest sample came, and the latest usable one
        self.interval = 0.0  # seconds between the last two arrivals
        self._step = 0.0  # between the last two times
        self._leaps = LeapGuard(self.name)
        for sample in recent:
            self._follow(sample)

    @property
    def caution(self) -> str | None:
        joined = self.record.joined and self.record.elapsed is None
        return "The service did not see this batch begin, so its timing may be wrong." if joined else None

    @property
    def fully_judged(self) -> bool:
        return bool(self.latest and self.latest.status == OK)

    def passed(self, samples: Iterable[Sample]) -> set[float]:
        """The positions at which `screen` must be shown what is stored."""
        latest = self.latest
        return {each.position for each in samples if each.position <= latest.position} if latest else set()

    def late_from_the_lab(self, samples: list[Sample], stored: Iterable[Judged]) -> list[Sample]:
        """Those that have only seldom-read tags, are no repeats, and come after later ones were judged."""
        edition, latest = self.edition, self.latest
        if not (edition and edition.lab_tags and latest) or self.record.ended:
            return []
        self._check_kind(samples)
        taken = {(each.position, to_json(from_json(each.readings)).decode()) for each in stored}
        return [
            each
            for each in samples
            if _key(each) <= _key(latest)
            and set() < readings_of(each.values, edition.model.tags).keys() <= edition.lab_tags
            and (each.position, edition.readings(each.values)) not in taken
        ]

    def with_lab_samples(self, late: Iterable[Sample]) -> LabSamples:
        assert self.edition
        lab = self.record.lab_samples or ()
        for sample in late:
            self._check_kind([sample])
            lab = added(lab, sample.time, readings_of(sample.values, self.edition.model.tags))
        return lab

    def screen(self, samples: list[Sample], stored: Iterable[Judged], now: float) -> Screened:
        """Tell repeats from new samples, or refuse them all. As in a file, an exact duplicate counts once."""
        assert self.edition
        self._check_kind(samples)
        if self.record.lab_samples:
            samples = with_readings(samples, self.record.lab_samples, self.latest)
        taken = {_key(each): to_json(from_json(each.readings)).decode() for each in stored}
        twins = {(key[0], readings): key for key, readings in taken.items()}
        keys, fresh = {}, []
        for sample in sorted(samples, key=_key):
            key, readings = _key(sample), self.edition.readings(sample.values)
            if taken.setdefault(key, readings) != readings:
                raise self._conflict(sample)
            if (twin := twins.get((sample.position, readings))) is None:
                twin = twins[sample.position, readings] = key
                fresh.append((sample, readings))
            keys[key] = twin
        if fresh:
            self._check_new([sample for sample, _ in fresh], now)
        return Screened([keys[_key(sample)] for sample in samples], fresh)

    def judge(
        self, fresh: list[tuple[Sample, str]], now: float
    ) -> list[tuple[Judged, Verdict, Symptoms | None]]:
        assert self.follower
        follower, self.follower = self.follower, None  # one that fails halfway must be replayed
        steps = follower.step([each.values for each, _ in fresh], [each.time for each, _ in fresh])
        self.follower, follower.last = follower, _key(fresh[-1][0])
        results = []
        for (sample, readings), (verdict, symptoms) in zip(fresh, steps, strict=True):
            judged = Judged(
                sample.position,
                sample.seq,
                now,
                readings,
                verdict.status.facts.pause > 0,
                sample.time,
                verdict.phase,
                verdict.score,
                verdict.alarm,
                verdict.tag,
                verdict.fault,
                verdict.confidence,
                str(verdict.status),
            )
            self._follow(judged)
            self.totals.count(judged)
            results.append((judged, verdict, symptoms))
        return results

    def begun(self, first: Sample) -> BatchRecord:
        if not first.stamped:
            return replace(self.record, stamped=False)
        return replace(self.record, stamped=True, zoned=has_zone(first.time), first_at=first.position)

    def ended(self, by: Ending, now: float) -> BatchRecord:
        last_at = self.latest.position if self.latest and self.record.stamped else None
        record = replace(self.record, ended=now, ended_by=by, last_at=last_at, **vars(self.totals))
        if not (self.follower and self.latest):
            return replace(record, unseen=None, second_fault=None)
        return replace(record, unseen=self.follower.unseen.share, second_fault=self.follower.second_fault)

    def _follow(self, sample: Judged) -> None:
        if self.latest and sample.position > self.latest.position:
            self._step = sample.position - self.latest.position
        if sample.arrived > self.arrived:
            self.interval, self.arrived = sample.arrived - self.arrived, sample.arrived
        if sample.score is not None or sample.held:
            self.scored = sample.arrived
        self.latest = sample
        self.scores.append(sample.score)

    def _check_kind(self, samples: list[Sample]) -> None:
        stamped = samples[0].stamped if self.record.stamped is None else self.record.stamped
        for sample in samples:
            if sample.stamped != stamped:
                raise InputError(f"batch {self.name}: time {sample.time} mixes numbers and timestamps")

    def _conflict(self, sample: Sample) -> Conflict:
        stored = self.latest and _key(sample) <= _key(self.latest)
        return Conflict(
            f"batch {self.name}: time {sample.time} {'is already stored' if stored else 'comes twice'}, "
            "with different values; give each sample of one time its own seq"
        )

    def _check_new(self, samples: list[Sample], now: float) -> None:
        assert self.edition
        first, latest, schema = samples[0], self.latest, self.edition.model.schema
        if self.record.purged:
            raise Conflict(f"batch {self.name} has ended, and its samples are no longer kept")
        if latest and _key(first) <= _key(latest):
            raise Conflict(f"batch {self.name}: time {first.time} is late: a later sample is already judged")
        if self.record.ended_by == Ending.CALL:
            raise Conflict(f"batch {self.name} has ended, and takes no new sample")
        if first.stamped:
            unit, period = 1.0, self.edition.period
        elif schema.timestamps:  # bare numbers could then be in any unit
            unit, period = 0.0, None
        else:
            unit, period = self.edition.time_unit or 0.0, schema.period
        since = latest.position + (max(now - self.arrived, 0) / unit if unit else 0) if latest else None
        step = max(period or 0.0, self._step) or None
        self._leaps.check(samples, since, step, DAY / unit if unit else None, now)
