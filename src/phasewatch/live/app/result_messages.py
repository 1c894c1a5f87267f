"""Verdicts and each unit's state as MQTT messages, for a plant's own screens and historian.

Verdicts wait in memory with their forecasts. Those that a restart or an overflow has taken from there are
read from the database again, without forecasts, before any later one is sent.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import batched, islice
from typing import NamedTuple, NoReturn, Self

from pydantic_core import to_json

from phasewatch.live.app.overview import Condition, overview, with_outlook
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.batch import BatchRecord
from phasewatch.live.domain.events import Event, SamplesJudged
from phasewatch.live.domain.outlook import outlook
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.domain.samples import Judged, Key, Record
from phasewatch.live.domain.symptoms import second_fault
from phasewatch.live.sources.broker import Broker, Subscriber
from phasewatch.live.store import history, published
from phasewatch.model.schema import Schema
from phasewatch.model.verdicts import Verdict

LOOK_EVERY = 0.2  # seconds, as is the next
RETRY_EVERY = 2.0
MOST_WAITING = 100_000  # verdicts in memory, while the broker is away
AT_ONCE = 20  # that await the broker's answer
BLOCK = 500  # stored verdicts that are read at once

log = logging.getLogger(__name__)


def status_topic(topic: str) -> str:
    return f"{topic}/online"


class _Message(NamedTuple):
    batch_id: int
    key: Key
    body: Record

    @classmethod
    def of(
        cls, record: BatchRecord, sample: Judged, verdict: Verdict | None = None, schema: Schema | None = None
    ) -> Self:
        body = {"unit": record.unit, **sample.verdict(record.batch), "second_fault": second_fault(verdict)}
        return cls(record.id, sample[:2], body | outlook(verdict, schema))


class ResultMessages(Subscriber):
    """A state is retained, so that a screen has it at once. The broker says when the service is gone."""

    def __init__(self, name: str, topic: str, broker: Broker, plant: Plant) -> None:
        self.name = name
        self._topic, self._broker, self._plant, self._database = topic, broker, plant, plant.database
        self._waiting = deque[_Message]()
        self._is_behind = True  # the database may have unsent verdicts from before those that wait
        self._sent: dict[int, Key] = {}  # each batch's last, until that is stored
        self._retained: dict[str, object] = {}  # what the broker has, by topic
        self._failure: str | None = None

    @property
    def unsent(self) -> int:
        return len(self._waiting)

    @property
    def trouble(self) -> str | None:
        return self._failure and f"Results are not reaching {self.name}: {self._failure}."

    async def open(self) -> None:
        await self._database.write(published.open_outlet, self._database.backend, self.name)
        self._plant.committer.listeners.append(self._note)

    async def connected(self, resumed: bool) -> None:
        self._retained = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._broker.run(self))
            await self._publish()

    def _note(self, events: Iterable[Event]) -> None:
        if len(self._waiting) > MOST_WAITING:
            self._waiting, self._is_behind = deque(), True
        for batch, samples, verdicts in (each for each in events if isinstance(each, SamplesJudged)):
            schema = batch.edition.model.schema if batch.edition else None
            self._waiting.extend(
                _Message.of(batch.record, *each, schema) for each in zip(samples, verdicts, strict=True)
            )

    async def _publish(self) -> NoReturn:
        while True:
            wait = RETRY_EVERY
            try:
                await self._send_states()
                deadline = time.monotonic() + 1  # states do not wait behind a backlog
                await (self._send_stored if self._is_behind else self._send_waiting)(deadline)
                await self._store_progress()
                self._failure, wait = None, 0 if self._is_behind or self._waiting else LOOK_EVERY
            except Unavailable:
                pass
            except ConnectionError as error:
                if self._failure != str(error):
                    log.warning("%s: not delivered, and will be tried again: %s", self.name, error)
                self._failure = str(error)
            await asyncio.sleep(wait)

    async def _send_waiting(self, deadline: float) -> None:
        waiting = self._waiting  # an overflow replaces it
        while waiting and waiting is self._waiting and time.monotonic() < deadline:
            await self._send_verdicts(some := list(islice(waiting, AT_ONCE)))
            for _ in some:
                waiting.popleft()

    async def _send_stored(self, deadline: float) -> None:
        """Those that come before the ones in memory."""
        waiting = self._waiting
        await self._store_progress()
        for record, last in await self._database.read(published.behind, self.name):
            while block := await self._stored_after(record, last):
                for some in batched(block, AT_ONCE, strict=False):
                    await self._send_verdicts([_Message.of(record, sample) for sample in some])
                if time.monotonic() > deadline:
                    return
                last = block[-1][:2]
        self._is_behind = waiting is not self._waiting

    async def _stored_after(self, record: BatchRecord, last: Key) -> list[Judged]:
        block = await self._database.read(history.samples_after, record.id, last, BLOCK)
        await self._plant.committer.submit([])  # by then, all that was read has been noted
        first = next((each.key for each in self._waiting if each.batch_id == record.id), None)
        return [sample for sample in block if not first or sample[:2] < first]

    async def _store_progress(self) -> None:
        if self._sent and not self._plant.committer.trouble:  # what is in memory goes out meanwhile
            await self._database.write(published.note, self._database.backend, self.name, self._sent)
            self._sent = {}

    async def _send_verdicts(self, messages: Sequence[_Message]) -> None:
        topics = ((f"{self._topic}/{each.body['unit']}/verdict", each.body) for each in messages)
        await self._send(topics, retain=False)
        self._sent |= {each.batch_id: each.key for each in messages}

    async def _send_states(self) -> None:
        plant, states = self._plant, dict[str, Record | None]()
        for entry in overview(plant):  # the worst first, should a unit run several batches
            if entry["unit"] not in states:
                states[entry["unit"]] = _state(with_outlook(plant, entry))
        # The broker would keep the last state of a unit that has gone, or been renamed, for ever.
        formers = filter(None, (unit.formerly for unit in plant.config.units.values()))
        states = dict.fromkeys([*plant.keepers, *formers]) | states
        wanted = {f"{self._topic}/{unit}/state": state for unit, state in states.items()}
        retained = self._retained  # a new connection has a new one
        changed = [
            (topic, state)
            for topic, state in (*wanted.items(), (status_topic(self._topic), True))
            if topic not in retained or retained[topic] != state
        ]
        for some in batched(changed, AT_ONCE, strict=False):
            await self._send(some, retain=True)
            retained.update(some)

    async def _send(self, messages: Iterable[tuple[str, object]], retain: bool) -> None:
        """A body of None withdraws what is retained."""
        sending = (
            self._broker.deliver(topic, b"" if body is None else to_json(body, inf_nan_mode="null"), retain)
            for topic, body in messages
        )
        for outcome in await asyncio.gather(*sending, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome


def _state(entry: Record) -> Record:
    """While nothing is judged, the last score must not pass for the present one."""
    verdict = entry["verdict"] or {}
    if entry["silence"] or entry["condition"] == Condition.SILENT:
        verdict = verdict | {"score": None, "status": entry["silence"] or verdict.get("status")}
    known = dict.fromkeys(("time", "score", "alarm", "fault")) | verdict
    own = ("unit", "condition", "batch", "second_fault", "forecasts", "time_left", "drift", "drift_tag")
    return known | {name: entry[name] for name in own}
