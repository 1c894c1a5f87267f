"""A unit of plant.toml: what its source sends becomes batches and verdicts."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple
from weakref import WeakValueDictionary

from phasewatch.data.connectors.config import UnitConfig
from phasewatch.errors import InputError
from phasewatch.live.app.keeper import Keeper, Shared
from phasewatch.live.app.models import ModelSource
from phasewatch.live.app.replays import SLICE
from phasewatch.live.domain.alarms import Kind
from phasewatch.live.domain.attributes import Attributes, Sheet
from phasewatch.live.domain.batch import Batch, BatchRecord, check_name
from phasewatch.live.domain.callers import Caller
from phasewatch.live.domain.editions import Edition, listing, unsupplied
from phasewatch.live.domain.events import SamplesJudged
from phasewatch.live.domain.lab_samples import answer
from phasewatch.live.domain.refusals import Conflict, Unavailable
from phasewatch.live.domain.samples import Judged, Record, Sample
from phasewatch.live.domain.unit import Unit
from phasewatch.live.store import history
from phasewatch.model.run import Values

MOST_REPORTS = 100  # waiting to be recorded

log = logging.getLogger(__name__)

_Start = tuple[float | None, Attributes | None]  # the elapsed time and the conditions


class _Fetched(NamedTuple):
    """What a batch's samples need of the database, read before their turn."""

    unit: Unit
    batch: Batch | None  # None if the unit has never had one of this name
    samples: int = 0  # that it had
    stored: Sequence[Judged] = ()

    def holds(self, unit: Unit, batch: Batch | None) -> bool:
        return (
            unit is self.unit and batch is self.batch and (not batch or batch.totals.samples == self.samples)
        )


class Intake(Keeper):
    """The `Inlet` that sources talk to."""

    def __init__(
        self,
        name: str,
        shared: Shared,
        config: UnitConfig,
        file: ModelSource,
        edition: Edition,
        check_room: Callable[[], None],
    ) -> None:
        super().__init__(name, shared)
        self.config = config
        self.frozen = config.frozen or shared.frozen
        self.liveness.silent_after = config.silent_after
        self._file = file
        self._check_room = check_room
        self._supplied: Collection[str] = ()  # the names in the latest sample
        self._reports: dict[str, bool] = {}  # reasons, and whether samples were lost
        self._lanes: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._use(self._fitting(edition))
        if unknown := [tag for tag in config.tags if tag not in edition.columns]:
            raise InputError(f"tags: the model has no {unknown[0]!r}; it has {', '.join(edition.columns)}")

    @property
    def addresses(self) -> set[str]:
        mapped = {*self.config.tags.values(), *filter(None, [self.config.batch_tag])}
        if self.config.protocol == "opcua":  # a tag's name is no address there
            return mapped
        names = {*self.edition.columns, *(self.unit.columns or ())}
        return mapped | (names - self.config.tags.keys())

    def check_model(self, edition: Edition) -> None:
        """Refuse a model that this unit's source could not feed."""
        if (lacking := unsupplied(self._fitting(edition), self.edition, self._supplied)) and self._supplied:
            raise InputError(f"the model needs {listing(lacking)}, which this unit's latest sample lacks")

    def take_models_from(self, source: ModelSource, edition: Edition) -> None:
        """From the next batch on. If `edition` does not fit, that batch raises the model alarm."""
        self._file = source
        with suppress(InputError):
            self._use(self._fitting(edition))

    def report(self, reason: str, lost: bool = False) -> None:
        if reason not in self._reports and len(self._reports) < (2 if lost else 1) * MOST_REPORTS:
            self._reports[reason] = lost

    def is_due(self, now: float) -> bool:
        return super().is_due(now) or bool(self._reports)

    async def attend(self) -> None:
        await super().attend()
        if reports := dict(self._reports):
            await self.change(self._record, reports)
            self._reports = {reason: lost for reason, lost in self._reports.items() if reason not in reports}

    async def submit_samples(self, name: str, samples: list[Sample]) -> asyncio.Future[list[Record]]:
        """A batch that must wait for the database waits in a lane of its own, and not in the unit's turn."""
        batch = self.unit.running.get(name)
        if batch and batch.follower and name not in self._lanes and not batch.passed(samples):
            return await self.submit(self.add, name, samples)
        async with self._lanes.setdefault(name, asyncio.Lock()):
            fetched = None
            with suppress(InputError, Unavailable):  # the turn meets it again, and answers it in order
                fetched = None if self._committer.trouble else await self._fetch(name, samples)
            return await self.submit(self.add, name, samples, fetched)

    async def start_by_call(self, by: Caller, name: str, elapsed: float | None = None) -> BatchRecord:
        async with self._lanes.setdefault(name, asyncio.Lock()):
            await self.following.before_a_batch()
            started = await self.submit(self.by_hand, by, "batch started", self.start, name, False, elapsed)
        return await started

    async def resume(self, name: str) -> None:
        """Bring a running batch's run back before its next sample does, so that its forecasts show."""
        async with self._lanes.setdefault(name, asyncio.Lock()):
            if batch := self.unit.running.get(name):
                await self._resume(batch)

    async def _fetch(self, name: str, samples: list[Sample]) -> _Fetched | None:
        unit = self.unit
        if batch := unit.running.get(name):
            await self._edition(batch)
            if batch.latest and not batch.follower:
                await self._catch_up(batch)
            return _Fetched(unit, batch, batch.totals.samples, await self._stored(batch, samples))
        if (
            name in unit.known
            or (await self._database.recall(history.find_batch, self.name, name)) is not None
        ):
            return None
        await self._file.latest()
        await self.following.before_a_batch()
        return _Fetched(unit, None)

    # The methods from here on are the work of a turn.

    async def _record(self, reports: dict[str, bool]) -> None:
        for reason, lost in reports.items():
            self.unit.reject(reason, time.time())
            if lost:
                self.unit.alarms.flash(Kind.LOSS, reason, time.time())

    async def add(self, name: str, samples: list[Sample], fetched: _Fetched | None = None) -> list[Record]:
        if not samples:
            return []
        if self.config.tags:
            samples = [sample._replace(values=self._renamed(sample.values)) for sample in samples]
        self._supplied, complaint = samples[-1].values, None
        batch = self.unit.running.get(name) or self.unit.known.get(name)
        if not (fetched and fetched.holds(self.unit, batch)):
            batch, fetched = batch or await self.find(name), None
        if is_new := not batch:
            batch, complaint = await self._create(name)
        assert batch
        await self._edition(batch)
        stored = list(fetched.stored) if fetched else await self._stored(batch, samples)
        start = self._stated(batch, min(samples, key=itemgetter(0, 1))) if not batch.latest else None
        late = {id(each): each for each in batch.late_from_the_lab(samples, stored)}
        lab = batch.with_lab_samples(late.values()) if late else ()
        timely = [each for each in samples if id(each) not in late] if late else samples
        keys, fresh = batch.screen(timely, stored, time.time()) if timely else ([], [])
        if fresh:
            stored += await self._judge(batch, fresh, start, is_new, complaint)
        answers = {sample[:2]: sample for sample in stored}
        verdicts = (answers[key].verdict(name) for key in keys)
        if not (late and batch.latest):
            return list(verdicts)
        own = batch.record.lab_samples or ()  # those that were waiting have joined a sample by now
        self.unit.take_lab_samples(batch, own + lab[len(own) :], time.time())
        return [answer(name, each, batch.latest) if id(each) in late else next(verdicts) for each in samples]

    async def _judge(
        self,
        batch: Batch,
        fresh: list[tuple[Sample, str]],
        start: _Start | None,
        is_new: bool,
        complaint: str | None,
    ) -> list[Judged]:
        if batch.latest and not batch.follower:
            await self._catch_up(batch)
        if batch.name not in self.unit.running:
            await self._open(batch, is_new, complaint)
        if start:
            self.unit.state_start(batch, *start, time.time())
            await self._catch_up(batch)
        judged, now = [], time.time()
        for first in range(0, len(fresh), SLICE):
            if first:
                await asyncio.sleep(0)
            judged += self.unit.judge(batch, fresh[first : first + SLICE], now)
        return judged

    @staticmethod
    def _stated(batch: Batch, first: Sample) -> _Start:
        assert batch.edition
        return first.elapsed, Sheet.CONDITIONS.amended(batch.edition.model, None, first.conditions or {})

    async def start(self, name: str, joined: bool = False, elapsed: float | None = None) -> BatchRecord:
        if not (batch := await self.find(name)):
            batch, complaint = await self._create(name, joined)
            await self._open(batch, True, complaint)
        if batch.record.ended:
            raise Conflict(f"batch {name} has already ended")
        self.unit.state_start(batch, elapsed, None, time.time())
        return batch.record

    async def fill_in(self, name: str, sheet: Sheet, given: Values, by: Caller, why: str | None) -> Record:
        """Conditions may come before their batch."""
        if sheet == Sheet.QUALITY or await self.find(name):
            return await super().fill_in(name, sheet, given, by, why)
        check_name(name)
        new = sheet.amended(self.edition.model, old := self.unit.announced(name), given)
        if new != old:
            self.unit.announce(name, new)
            self.unit.audit(by, f"{sheet} changed", time.time(), old, new, why, name)
        return sheet.told(self.edition.model, new) | {"started": False, "counts": True}

    async def namesakes(self, name: str) -> tuple[Batch | None, str]:
        if not (latest := await self.find(name)):
            return None, name
        last = await self._database.recall(history.last_namesake, self.name, name)
        suffix = last.removeprefix(f"{name}~") if last else ""
        count = int(suffix) if suffix.isdecimal() else 2
        while batch := await self.find(f"{name}~{count}"):
            latest, count = batch, count + 1
        return latest, f"{name}~{count}"

    def _renamed(self, values: Values) -> Values:
        return {**values, **{tag: values.get(address) for tag, address in self.config.tags.items()}}

    async def _stored(self, batch: Batch, samples: list[Sample]) -> list[Judged]:
        """What is on its way to the database is taken first, or it could slip in between."""
        if not (positions := batch.passed(samples)):
            return []
        own = (each.samples for each in self._replays.unsaved(SamplesJudged) if each.batch is batch)
        unsaved = [sample for some in own for sample in some if sample.position in positions]
        return unsaved + await self._database.recall(history.samples_at, batch.record.id, positions)

    async def _create(self, name: str, joined: bool = False) -> tuple[Batch, str | None]:
        """A batch that counts only once it is opened, and why it cannot have the file's model, if so."""
        check_name(name)
        if self.config.protocol == "http":
            self._check_room()
        try:
            edition, complaint = self._supplied_for(self._fitting(await self._file.latest())), None
        except InputError as error:
            edition, complaint = self.edition, str(error)
        number, frozen = self._shared.batch_ids(), self.frozen
        batch = Batch(
            BatchRecord(number, self.name, name, edition.digest, time.time(), joined, frozen=frozen)
        )
        batch.edition = edition
        return batch, complaint

    async def _open(self, batch: Batch, is_new: bool, complaint: str | None) -> None:
        assert batch.edition
        if self.config.protocol != "http":  # a unit on a plant source runs one batch at a time
            await self.end_all()
            await self.following.within_the_turn()
        if not is_new:
            return self.unit.open(batch)
        if batch.edition is not self.edition:
            log.info("%s: took the new model %s from %s", self.name, batch.edition.digest[:12], self._file)
            self._use(batch.edition)
        return self.unit.begin(batch, time.time(), complaint)

    def _use(self, edition: Edition) -> None:
        self.edition = edition
        self.liveness.period = self.config.period or edition.period

    def _fitting(self, edition: Edition) -> Edition:
        config = self.config
        for key, own in (("tags", config), ("history.tags", config.history)):
            needs_all = own and (own.protocol in ("opcua", "pi") or (own.protocol == "sql" and own.tags))
            if own and needs_all and (unmapped := [tag for tag in edition.columns if tag not in own.tags]):
                what = "node" if own.protocol == "opcua" else "address"
                raise InputError(f"{key}: no {what} is given for {', '.join(unmapped)}")
        if config.by_exception and not (config.period or edition.period):
            raise InputError("period: is needed, in seconds, as the model does not know its unit of time")
        return edition

    def _supplied_for(self, edition: Edition) -> Edition:
        if lacking := unsupplied(edition, self.edition, self._supplied):
            raise InputError(
                f"{self._file}: the new model needs {listing(lacking)}, which this unit's samples lack. "
                "Restart the service to use it all the same."
            )
        return edition
