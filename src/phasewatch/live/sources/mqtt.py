"""JSON over MQTT: whole samples, or changes. A message is acknowledged once it is committed."""

import asyncio
import re
import time
from collections import defaultdict
from functools import partial
from typing import NoReturn

from paho.mqtt.client import MQTTMessage
from paho.mqtt.subscribeoptions import SubscribeOptions

from phasewatch.errors import InputError
from phasewatch.live import metrics
from phasewatch.live.plant.batch import RunningBatch, Sample
from phasewatch.live.plant.unit import Unit
from phasewatch.live.refusals import CannotStore
from phasewatch.live.sources.broker import IN_FLIGHT, Broker
from phasewatch.live.sources.feed import Update, batch_name, feed, namesakes
from phasewatch.live.sources.messages import MESSAGES, MOST_BYTES, Message, parse
from phasewatch.live.store.database import REST
from phasewatch.model.clock import as_number

MOST_WAITING = 20 * IN_FLIGHT  # only messages of QoS 0 can pile up this far
GROUP = 200
MOST_AHEAD = 300  # seconds; a change from the future would make all the others late


class JsonSource:
    def __init__(self, broker: Broker, units: list[Unit]) -> None:
        self._broker = broker
        self._units: dict[str, list[Unit]] = defaultdict(list)
        self._inbox: asyncio.Queue[tuple[MQTTMessage, int]] = asyncio.Queue()
        for unit in units:
            self._units[unit.config.topic or ""].append(unit)
        # A retained message may be of a batch long past.
        fresh = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        broker.topics = dict.fromkeys(self._units, fresh)
        broker.on_message, broker.on_trouble = self._receive, self._set_trouble
        self._set_trouble("Not yet connected to the source.")

    async def run(self) -> None:
        await asyncio.gather(self._broker.run(), self._consume())

    def _set_trouble(self, trouble: str | None) -> None:
        for units in self._units.values():
            for unit in units:
                unit.trouble = trouble

    def _receive(self, message: MQTTMessage) -> None:
        if message.qos or self._inbox.qsize() < MOST_WAITING:
            self._inbox.put_nowait((message, self._broker.connections))
            return
        for unit in self._units.get(message.topic, ()):
            metrics.REJECTS.labels(unit.name).inc()

    async def _consume(self) -> NoReturn:
        while True:
            group = [await self._inbox.get()]
            group += [self._inbox.get_nowait() for _ in range(min(GROUP, self._inbox.qsize()))]
            await _store(
                [(unit, bytes(each.payload)) for each, _ in group for unit in self._units.get(each.topic, ())]
            )
            for message, connection in group:
                self._broker.acknowledge(message, connection)


async def _store(deliveries: list[tuple[Unit, bytes]]) -> None:
    """Commit each payload, or else the reason for refusing it, however long the disk takes to recover."""
    changes = [(unit, partial(_take, unit, payload)) for unit, payload in deliveries]
    while changes:
        outcomes = await asyncio.gather(
            *(unit.write(change) for unit, change in changes), return_exceptions=True
        )
        changes = [
            (unit, change if isinstance(outcome, CannotStore) else partial(unit.reject, str(outcome)))
            for (unit, change), outcome in zip(changes, outcomes, strict=True)
            if outcome is not None
        ]
        if any(isinstance(outcome, CannotStore) for outcome in outcomes):
            await asyncio.sleep(REST)


def _take(unit: Unit, payload: bytes) -> None:
    unit.refusing = True  # until a message is taken
    if len(payload) > MOST_BYTES:
        raise InputError(f"a message has more than {MOST_BYTES} bytes")
    messages = parse(payload if payload.lstrip().startswith(b"[") else b"[%b]" % payload, MESSAGES)
    take = _take_change if unit.config.format == "changes" else _take_sample
    for message in messages:
        try:
            take(unit, message)
            unit.refusing = False
        except InputError as error:  # the sender hears of no refusal, and would never send the others again
            unit.reject(str(error))


def _take_sample(unit: Unit, message: Message) -> None:
    name, current = _batch(unit, message), unit.current
    at, stamped = as_number(message["time"])
    sample = Sample(message["time"], message["values"])
    if name:
        unit.add(_namesake_at(unit, name, at) if stamped else name, [sample])
    elif current and name is None:
        unit.add(current.name, [sample])
    elif current and not (stamped and at < current.position):  # else an earlier end, delivered again
        unit.end_all()


def _namesake_at(unit: Unit, name: str, at: float) -> str:
    """A name that comes back later than its batch's end is a new batch. Only a timestamp can tell."""
    if unit.current and re.fullmatch(rf"{re.escape(name)}(~\d+)?", unit.current.name):
        return unit.current.name
    latest, free = namesakes(unit, name)
    if not latest or (latest["ended_by"] == "tag" and at > RunningBatch(unit.sql, latest).position):
        return free
    return latest["batch"]


def _batch(unit: Unit, message: Message) -> str | None:
    if unit.config.batch_tag:
        return batch_name(unit, message["values"].get(unit.config.batch_tag))
    return batch_name(unit, message.get("batch"))


def _take_change(unit: Unit, message: Message) -> None:
    at, stamped = as_number(message["time"])
    if not stamped or not 0 < at < time.time() + MOST_AHEAD:
        raise InputError(
            f"time is {message['time']!r}, but a change needs an ISO 8601 timestamp that is not in the future"
        )
    values = {address: message["values"][address] for address in unit.addresses & message["values"].keys()}
    feed(unit, [Update(at, values, _batch(unit, message))])
