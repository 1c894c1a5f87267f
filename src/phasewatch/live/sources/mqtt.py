"""JSON over MQTT: whole samples, or changes. A message is acknowledged once it is committed."""

import asyncio
import logging
import math
import re
import time
from collections import defaultdict
from contextlib import suppress
from itertools import groupby, pairwise
from typing import NoReturn

from phasewatch.data.cells import as_batch_id
from phasewatch.errors import InputError
from phasewatch.live.domain.batch import Ending
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.domain.samples import Sample
from phasewatch.live.domain.timing import CLOCK_SKEW
from phasewatch.live.sources.broker import IN_FLIGHT, Broker, Delivery, Subscriber
from phasewatch.live.sources.feed import Update, feed
from phasewatch.live.sources.inlet import NOT_YET_CONNECTED, Inlet
from phasewatch.live.sources.messages import MESSAGES, MOST_BYTES, Message, as_sample, parse

MOST_WAITING = 20 * IN_FLIGHT  # only messages of QoS 0 can pile up this far
GROUP = 200
RETRY_EVERY = 0.5  # seconds, as is the next
BACKLOG = 60.0  # after connecting, in which a gap between samples may be the broker's doing
SESSION = "mqtt session"  # the memo of the client id under which the broker keeps the unit's messages

log = logging.getLogger(__name__)


class JsonSource(Subscriber):
    def __init__(self, broker: Broker, inlets: list[Inlet]) -> None:
        self._broker = broker
        self._inlets = inlets
        self._readers: dict[str, list[Inlet]] = defaultdict(list)  # by the topic that messages carry
        self._inbox: asyncio.Queue[Delivery] = asyncio.Queue()
        self._connected_at = -math.inf
        for inlet in inlets:
            self._readers[re.sub(r"^\$share/[^/]+/", "", inlet.config.topic or "")].append(inlet)
            inlet.liveness.trouble = NOT_YET_CONNECTED

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._broker.run(self))
            await self._consume()

    @property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(inlet.config.topic or "" for inlet in self._inlets))

    def set_trouble(self, topic: str, trouble: str | None) -> None:
        for inlet in self._on(topic):
            inlet.liveness.trouble = trouble

    def downgraded(self, topic: str) -> None:
        for inlet in self._on(topic):
            inlet.report(f"The MQTT broker {self._broker.name} grants only QoS 0, which may lose samples.")

    async def connected(self, resumed: bool) -> None:
        self._connected_at, broker = time.monotonic(), self._broker
        known = [inlet for inlet in self._inlets if inlet.unit.memos.get(SESSION) == broker.client_id]
        for inlet in () if resumed else known:
            lost = f"The MQTT broker {broker.name} has lost the session, and any samples sent meanwhile."
            inlet.report(lost, lost=True)
        new = (inlet for inlet in self._inlets if inlet not in known)
        with suppress(Unavailable):
            await asyncio.gather(*(inlet.change(_remember_session, inlet, broker.client_id) for inlet in new))

    def receive(self, delivery: Delivery) -> None:
        if delivery.message.qos or self._inbox.qsize() < MOST_WAITING:
            self._inbox.put_nowait(delivery)
            return
        for inlet in self._readers.get(delivery.message.topic, ()):
            inlet.report(
                "Messages of QoS 0 came faster than they could be stored, and were dropped.", lost=True
            )

    def _on(self, topic: str) -> list[Inlet]:
        return [inlet for inlet in self._inlets if inlet.config.topic == topic]

    async def _consume(self) -> NoReturn:
        while True:
            group = [await self._inbox.get()]
            group += [self._inbox.get_nowait() for _ in range(min(GROUP, self._inbox.qsize()))]
            payloads: dict[Inlet, list[bytes]] = defaultdict(list)
            for message, _ in group:
                if not message.retain:  # it may be of a batch long past
                    for inlet in self._readers.get(message.topic, ()):
                        payloads[inlet].append(bytes(message.payload))
            await asyncio.gather(*(self._store(inlet, own) for inlet, own in payloads.items()))
            for delivery in group:
                delivery.acknowledge()

    async def _store(self, inlet: Inlet, payloads: list[bytes]) -> None:
        """Commit each payload, or else the reason for refusing it, however long the database is down."""
        backlog = time.monotonic() - self._connected_at < BACKLOG
        while True:
            try:
                return await inlet.change(_take, inlet, payloads, backlog)
            except Unavailable:
                await asyncio.sleep(RETRY_EVERY)
            except Exception as error:  # one that is never acknowledged would stop all that follow it
                if len(payloads) == 1:
                    log.exception("%s: a message could not be taken", inlet.name)
                    return inlet.report(f"A message could not be taken: {error!r}.", lost=True)
                for payload in payloads:
                    await self._store(inlet, [payload])
                return None


async def _remember_session(inlet: Inlet, client_id: str) -> None:
    inlet.unit.remember(SESSION, client_id)


async def _take(inlet: Inlet, payloads: list[bytes], backlog: bool) -> None:
    for payload in payloads:
        try:
            if len(payload) > MOST_BYTES:
                raise InputError(f"a message has more than {MOST_BYTES} bytes")
            messages = parse(payload if payload.lstrip().startswith(b"[") else b"[%b]" % payload, MESSAGES)
        except InputError as error:
            _refuse(inlet, error)
            continue
        if inlet.config.format == "changes":
            await _take_changes(inlet, messages)
            continue
        for name, run in groupby(messages, lambda message: _batch(inlet, message)):
            await _take_samples(inlet, name, list(map(as_sample, run)), backlog)


def _refuse(inlet: Inlet, error: InputError) -> None:
    inlet.liveness.refusing = True
    inlet.unit.reject(str(error), time.time())


def _batch(inlet: Inlet, message: Message) -> str | None:
    config = inlet.config
    return as_batch_id(
        message["values"].get(config.batch_tag) if config.batch_tag else message.get("batch"), config.idle
    )


async def _take_samples(inlet: Inlet, name: str | None, samples: list[Sample], backlog: bool) -> None:
    """The sender hears of no refusal, and would never send the others again, so each is refused alone."""
    current, first = inlet.unit.current, samples[0]
    if name:
        own_name = await _namesake_at(inlet, name, first) if first.stamped else name
    elif current and name is None:
        own_name = current.name
    else:
        latest = current.latest if current else None
        if not (latest and first.stamped and samples[-1].position < latest.position):  # else delivered again
            await inlet.end_all()
        inlet.liveness.refusing = False
        return
    before = current.latest if current and current.name == own_name else None
    try:
        await inlet.add(own_name, samples)
    except InputError as error:
        if len(samples) == 1:
            return _refuse(inlet, error)
        for half in (samples[: len(samples) // 2], samples[len(samples) // 2 :]):
            await _take_samples(inlet, name, half, backlog)
        return
    inlet.liveness.refusing = False
    if backlog and before and current and first.stamped and inlet.liveness.period:
        later = [(each.position, each.time) for each in samples if each.position > before.position]
        for (start, since), (end, until) in pairwise([(before.position, before.time), *later]):
            if end - start > inlet.liveness.patience(current):
                gap = f"No samples came for {since} to {until}; the broker's queue may have overflowed."
                inlet.report(gap, lost=True)


async def _namesake_at(inlet: Inlet, name: str, sample: Sample) -> str:
    """A name that comes back later than its batch's end is a new batch. Only a timestamp can tell."""
    if (current := inlet.unit.current) and re.fullmatch(rf"{re.escape(name)}(~\d+)?", current.name):
        return current.name
    latest, free = await inlet.namesakes(name)
    if not latest:
        return free
    is_over = latest.record.ended_by == Ending.TAG and (
        not latest.latest or sample.position > latest.latest.position
    )
    return free if is_over else latest.name


async def _take_changes(inlet: Inlet, messages: list[Message]) -> None:
    addresses, updates = inlet.addresses, []
    for message in messages:
        at, _, stamped, given, values, *_ = as_sample(message)
        if stamped and 0 < at < time.time() + CLOCK_SKEW:
            own = {address: values[address] for address in addresses & values.keys()}
            updates.append(Update(at, own, _batch(inlet, message)))
            inlet.liveness.refusing = False
        else:
            need = "a change needs an ISO 8601 timestamp that is not in the future"
            _refuse(inlet, InputError(f"time is {given!r}, but {need}"))
    await feed(inlet, updates)
