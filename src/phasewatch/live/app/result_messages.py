"""Verdicts and each unit's state as MQTT messages, for a plant's own screens and historian."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import NoReturn

from pydantic_core import to_json

from phasewatch.live.app.overview import Condition, overview, with_outlook
from phasewatch.live.app.plant import Plant
from phasewatch.live.domain.events import Event, SamplesJudged
from phasewatch.live.domain.outlook import outlook
from phasewatch.live.domain.samples import Record
from phasewatch.live.sources.broker import Broker, Subscriber

LOOK_EVERY = 0.2  # seconds, as are the next two
RETRY_EVERY = 2.0
BANNER_LIFE = 3600.0
MOST_WAITING = 100_000  # verdicts, while the broker is away
AT_ONCE = 20  # that await the broker's answer

log = logging.getLogger(__name__)


def status_topic(topic: str) -> str:
    return f"{topic}/online"


class ResultMessages(Subscriber):
    """A state is retained, so that a screen has it at once. The broker says when the service is gone."""

    def __init__(self, name: str, topic: str, broker: Broker, plant: Plant) -> None:
        self.name = name
        self._topic, self._broker, self._plant = topic, broker, plant
        self._waiting = deque[tuple[str, Record]](maxlen=MOST_WAITING)
        self._retained: dict[str, object] = {}  # what the broker has, by topic
        self._failure: str | None = None
        self._dropped = -BANNER_LIFE

    @property
    def unsent(self) -> int:
        return len(self._waiting)

    @property
    def trouble(self) -> str | None:
        if self._failure:
            return f"Results are not reaching {self.name}: {self._failure}."
        recent = self._dropped > 0 and time.monotonic() - self._dropped < BANNER_LIFE
        return f"Verdicts for {self.name} were dropped, as too many were waiting." if recent else None

    async def open(self) -> None:
        self._plant.committer.listeners.append(self._note)

    async def connected(self, resumed: bool) -> None:
        self._retained = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._broker.run(self))
            await self._publish()

    def _note(self, events: Iterable[Event]) -> None:
        for batch, samples, verdicts in (each for each in events if isinstance(each, SamplesJudged)):
            unit, schema = batch.record.unit, batch.edition.model.schema if batch.edition else None
            if len(self._waiting) + len(samples) > MOST_WAITING:
                self._dropped = time.monotonic()
            self._waiting.extend(
                (
                    f"{self._topic}/{unit}/verdict",
                    {"unit": unit} | each.verdict(batch.name) | outlook(verdict, schema),
                )
                for each, verdict in zip(samples, verdicts, strict=True)
            )

    async def _publish(self) -> NoReturn:
        while True:
            try:
                await self._send_states()
                deadline = time.monotonic() + 1  # states do not wait behind a backlog
                while self._waiting and time.monotonic() < deadline:
                    await self._send_verdicts()
                self._failure = None
            except ConnectionError as error:
                if self._failure != str(error):
                    log.warning("%s: not delivered, and will be tried again: %s", self.name, error)
                self._failure = str(error)
            await asyncio.sleep(RETRY_EVERY if self._failure else 0 if self._waiting else LOOK_EVERY)

    async def _send_verdicts(self) -> None:
        some = list(islice(self._waiting, AT_ONCE))
        await self._send(some, retain=False)
        for sent in some:
            if self._waiting and self._waiting[0] is sent:  # or else it was pushed out meanwhile
                self._waiting.popleft()

    async def _send_states(self) -> None:
        states: dict[str, object] = {}
        for entry in overview(self._plant):  # the worst first, should a unit run several batches
            if (topic := f"{self._topic}/{entry['unit']}/state") not in states:
                states[topic] = _state(with_outlook(self._plant, entry))
        states[status_topic(self._topic)] = True
        changed = [(topic, state) for topic, state in states.items() if self._retained.get(topic) != state]
        for first in range(0, len(changed), AT_ONCE):
            retained = self._retained  # a new connection has a new one
            await self._send(changed[first : first + AT_ONCE], retain=True)
            retained.update(changed[first : first + AT_ONCE])

    async def _send(self, messages: Iterable[tuple[str, object]], retain: bool) -> None:
        sending = (
            self._broker.deliver(topic, to_json(body, inf_nan_mode="null"), retain)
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
    own = {name: entry[name] for name in ("batch", "forecasts", "time_left", "drift", "drift_tag")}
    return {"unit": entry["unit"], "condition": entry["condition"], **known, **own}
