"""Sparkplug B, as a host that only listens. It asks a node for a new birth only if plant.toml allows."""

import asyncio
import math
import time
from collections import defaultdict
from typing import Any, NoReturn

from google.protobuf.message import DecodeError
from paho.mqtt.client import MQTTMessage
from paho.mqtt.subscribeoptions import SubscribeOptions

from phasewatch.live.plant.unit import Unit
from phasewatch.live.sources.broker import Broker
from phasewatch.live.sources.sampler import LAG, Sampler
from phasewatch.live.sources.sparkplug_payload import Payload, metric_value, rebirth_request

NAMESPACE = "spBv1.0"
REORDER_TIMEOUT = LAG / 2  # seconds, as is the next
REBIRTH_EVERY = 5.0
NO_BIRTH = "Waiting for the Sparkplug node's birth message."


class EdgeNode:
    """What is known of one node and its devices. The node's own metrics are those of the device ""."""

    def __init__(self) -> None:
        self.samplers: dict[str, list[Sampler]] = defaultdict(list)
        self.needs_birth = True
        self.asked = -math.inf  # when a birth was last requested
        self._datatypes: dict[str, dict[str, int]] = {}  # of each living device's metrics
        self._aliases: dict[int, str] = {}
        self._session: object = None  # bdSeq
        self._next = 0
        self._skipped: dict[int, float] = {}  # when each missing seq was passed over

    def receive(self, kind: str, device: str, payload: Any) -> None:
        if kind == "NDEATH":
            if _session(payload) == self._session:  # an earlier session's will may come late
                self.lose("The Sparkplug node is offline.")
            return
        if kind == "NBIRTH":
            self.lose(NO_BIRTH)
            self._session, self._next, self.needs_birth = _session(payload), payload.seq, False
        elif "" not in self._datatypes:
            self.needs_birth = True
            return
        self._count(payload.seq)
        if kind == "DDEATH":
            self._datatypes.pop(device, None)
            for sampler in self.samplers.get(device, ()):
                sampler.lose("The Sparkplug device is offline.")
        elif kind.endswith("BIRTH"):
            self._birth(device, payload)
        elif device in self._datatypes:
            self._data(device, payload)
        else:
            self.needs_birth = True

    def lose(self, trouble: str) -> None:
        self._datatypes, self._aliases, self._skipped = {}, {}, {}
        for samplers in self.samplers.values():
            for sampler in samplers:
                sampler.lose(trouble)

    def check_sequence(self) -> None:
        """A lost message may have changed any metric, so none is held past it."""
        if any(time.monotonic() - since > REORDER_TIMEOUT for since in self._skipped.values()):
            self._skipped, self.needs_birth = {}, True
            for samplers in self.samplers.values():
                for sampler in samplers:
                    sampler.lose(sampler.unit.trouble)

    def _count(self, seq: int) -> None:
        if self._skipped.pop(seq, None) is None and seq != (self._next - 1) % 256:
            for step in range((seq - self._next) % 256):
                self._skipped[(self._next + step) % 256] = time.monotonic()
            self._next = (seq + 1) % 256

    def _birth(self, device: str, payload: Any) -> None:
        self._datatypes[device] = {metric.name: metric.datatype for metric in payload.metrics}
        self._aliases |= {metric.alias: metric.name for metric in payload.metrics if metric.HasField("alias")}
        for sampler in self.samplers.get(device, ()):
            sampler.lose(NO_BIRTH)
        self._data(device, payload)
        for sampler in self.samplers.get(device, ()):
            tag = sampler.unit.config.batch_tag
            lacking = tag and tag not in self._datatypes[device]
            sampler.unit.trouble = f"The Sparkplug birth has no metric {tag}." if lacking else None

    def _data(self, device: str, payload: Any) -> None:
        datatypes = self._datatypes[device]
        readers = [(sampler, sampler.unit.addresses) for sampler in self.samplers.get(device, ())]
        for metric in payload.metrics:
            name = metric.name or self._aliases.get(metric.alias)
            if name not in datatypes:
                self.needs_birth = True
            elif not metric.is_historical:
                stamp = (metric.timestamp or payload.timestamp) / 1000
                for sampler, addresses in readers:
                    if name in addresses:
                        sampler.put(name, metric_value(metric, datatypes[name]), stamp or None)


class SparkplugSource:
    def __init__(self, broker: Broker, units: list[Unit], rebirth: bool) -> None:
        self._broker = broker
        self._rebirth = rebirth
        self._connected = False
        self._samplers = [Sampler(unit) for unit in units]
        self._nodes: dict[tuple[str, str], EdgeNode] = defaultdict(EdgeNode)
        for sampler in self._samplers:
            group, node, *device = (sampler.unit.config.topic or "").split("/")
            self._nodes[group, node].samplers["".join(device)].append(sampler)
        # All of a node's devices, as they share its sequence numbers.
        broker.topics = {
            f"{NAMESPACE}/{group}/+/{node}/#": SubscribeOptions(qos=0) for group, node in self._nodes
        }
        broker.on_message, broker.on_trouble = self._receive, self._set_trouble

    async def run(self) -> None:
        await asyncio.gather(
            self._broker.run(), self._watch(), *(sampler.run() for sampler in self._samplers)
        )

    def _set_trouble(self, trouble: str | None) -> None:
        self._connected = trouble is None
        for node in self._nodes.values():
            node.lose(trouble or NO_BIRTH)
            node.needs_birth, node.asked = True, -math.inf

    def _receive(self, message: MQTTMessage) -> None:
        _, group, kind, name, *device = message.topic.split("/")
        node = self._nodes[group, name]
        if message.retain or kind not in ("NBIRTH", "DBIRTH", "NDATA", "DDATA", "NDEATH", "DDEATH"):
            return
        try:
            node.receive(kind, "/".join(device), Payload.FromString(message.payload))
        except DecodeError:
            for sampler in node.samplers.get("/".join(device), ()):
                sampler.unit.report(f"{message.topic}: not a Sparkplug B payload")

    async def _watch(self) -> NoReturn:
        while True:
            await asyncio.sleep(REORDER_TIMEOUT / 2)
            for (group, name), node in self._nodes.items():
                node.check_sequence()
                if (
                    self._rebirth
                    and self._connected
                    and node.needs_birth
                    and time.monotonic() - node.asked > REBIRTH_EVERY
                ):
                    node.asked = time.monotonic()
                    self._broker.tell(f"{NAMESPACE}/{group}/NCMD/{name}", rebirth_request(time.time()))


def _session(payload: Any) -> object:
    return next((metric_value(metric, 0) for metric in payload.metrics if metric.name == "bdSeq"), None)
