"""Sparkplug B, as a host that only listens. It asks a node for a new birth only if plant.toml allows."""

import asyncio
import math
import time
from collections import defaultdict
from typing import NoReturn

from google.protobuf.message import DecodeError

from phasewatch.live.sources.broker import Broker, Delivery, Subscriber
from phasewatch.live.sources.sampler import Sampler
from phasewatch.live.sources.sparkplug_node import NO_BIRTH, REORDER_TIMEOUT, EdgeNode
from phasewatch.live.sources.sparkplug_payload import decode, rebirth_request

NAMESPACE = "spBv1.0"
KINDS = ("NBIRTH", "DBIRTH", "NDATA", "DDATA", "NDEATH", "DDEATH")
REBIRTH_EVERY = 5.0  # seconds


class SparkplugSource(Subscriber):
    def __init__(self, broker: Broker, samplers: list[Sampler], rebirth: bool) -> None:
        self._broker = broker
        self._rebirth = rebirth
        self._samplers = samplers
        self._nodes: dict[tuple[str, str], EdgeNode] = defaultdict(EdgeNode)
        self._asked: dict[tuple[str, str], float] = {}  # when each subscribed node was asked for a birth
        for sampler in self._samplers:
            group, node, *device = (sampler.inlet.config.topic or "").split("/")
            self._nodes[group, node].samplers["".join(device)].append(sampler)
        # All of a node's devices, as they share its sequence numbers.
        self._places = {f"{NAMESPACE}/{group}/+/{node}/#": (group, node) for group, node in self._nodes}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._broker.run(self))
            for sampler in self._samplers:
                tasks.create_task(sampler.run())
            await self._watch()

    @property
    def topics(self) -> list[str]:
        return list(self._places)

    def set_trouble(self, topic: str, trouble: str | None) -> None:
        place = self._places[topic]
        self._nodes[place].lose(trouble or NO_BIRTH)
        self._nodes[place].needs_birth = True
        if trouble:
            self._asked.pop(place, None)
        else:
            self._asked[place] = -math.inf

    def receive(self, delivery: Delivery) -> None:
        message = delivery.message
        delivery.acknowledge()
        _, group, kind, name, *device = message.topic.split("/")
        node = self._nodes[group, name]
        if message.retain or kind not in KINDS:
            return
        try:
            node.receive(kind, "/".join(device), decode(bytes(message.payload)))
        except DecodeError as error:
            for sampler in node.samplers.get("/".join(device), ()):
                sampler.inlet.report(f"{message.topic}: not a Sparkplug B payload: {error}")
            if kind == "NDEATH":
                node.doubt()

    async def _watch(self) -> NoReturn:
        while True:
            await asyncio.sleep(REORDER_TIMEOUT / 2)
            for (group, name), asked in self._asked.items():
                (node := self._nodes[group, name]).check()
                if self._rebirth and node.wants_birth and time.monotonic() - asked > REBIRTH_EVERY:
                    self._asked[group, name] = time.monotonic()
                    self._broker.tell(f"{NAMESPACE}/{group}/NCMD/{name}", rebirth_request(time.time()))
