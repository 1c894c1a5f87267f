"""What a Sparkplug host knows of one edge node and its devices."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from phasewatch.live.domain.editions import listing
from phasewatch.live.sources.sampler import LAG, Sampler
from phasewatch.live.sources.sparkplug_payload import members, metric_value

REORDER_TIMEOUT = LAG / 2  # seconds, as is the next
DOUBT = 3.0  # for which a node may stay quiet after a death that does not match its birth
NO_BIRTH = "Waiting for the Sparkplug node's birth message."
OFFLINE = "The Sparkplug node is offline."
QUIET = "The Sparkplug node has been quiet since a death message."
GAP = "A Sparkplug message was lost, so steady tags are unknown until a rebirth."


@dataclass
class _Device:
    datatypes: dict[str, int]
    values: dict[str, object] = field(default_factory=dict)  # those that are known, of what the units take


class EdgeNode:
    """The node's own metrics are those of the device ""."""

    def __init__(self) -> None:
        self.samplers: dict[str, list[Sampler]] = defaultdict(list)
        self.needs_birth = True
        self._devices: dict[str, _Device] = {}  # the living ones
        self._aliases: dict[int, str] = {}
        self._session: object = None  # bdSeq
        self._next = 0
        self._skipped: dict[int, float] = {}  # when each missing seq was passed over
        self._doubted: float | None = None  # since when it may be dead
        self._presumed_dead = False

    @property
    def wants_birth(self) -> bool:
        return self.needs_birth or self._doubted is not None

    def receive(self, kind: str, device: str, payload: Any) -> None:
        if kind == "NDEATH":
            return self.lose(OFFLINE) if _session(payload) == self._session else self.doubt()
        if kind == "NBIRTH":
            self.lose(NO_BIRTH)
            self._session, self._next, self.needs_birth = _session(payload), payload.seq, False
        elif "" not in self._devices:
            self.needs_birth = True
            return None
        elif self._doubted is not None and kind != "DDEATH":
            self._revive(intact=payload.seq == self._next)
        self._count(payload.seq)
        if kind == "DDEATH":
            self._devices.pop(device, None)
            for sampler in self.samplers.get(device, ()):
                sampler.lose("The Sparkplug device is offline.")
        elif kind.endswith("BIRTH"):
            self._birth(device, payload)
        elif device in self._devices:
            self._data(device, payload)
        else:
            self.needs_birth = True
        return None

    def lose(self, trouble: str) -> None:
        self._devices, self._aliases, self._skipped = {}, {}, {}
        self._doubted, self._presumed_dead = None, False
        for samplers in self.samplers.values():
            for sampler in samplers:
                sampler.lose(trouble)

    def doubt(self) -> None:
        """An earlier session's will may come late, but some nodes miscount. Samples wait for a word."""
        if self._devices and self._doubted is None:
            self._doubted = time.monotonic()
            for _, sampler in self._living():
                sampler.confirmed = time.time()

    def check(self) -> None:
        now = time.monotonic()
        if self._doubted is not None and now - self._doubted > DOUBT and not self._presumed_dead:
            self._presumed_dead = True
            for _, sampler in self._living():
                sampler.lose(QUIET)
        if any(now - since > REORDER_TIMEOUT for since in self._skipped.values()):
            self._forget_values()

    def _living(self) -> Iterator[tuple[_Device, Sampler]]:
        return (
            (known, each) for name, known in self._devices.items() for each in self.samplers.get(name, ())
        )

    def _revive(self, intact: bool) -> None:
        """If no message is missing, no value has changed."""
        presumed_dead, self._doubted, self._presumed_dead = self._presumed_dead, None, False
        if presumed_dead and not intact:
            return self._forget_values()
        for known, sampler in self._living():
            sampler.confirmed = math.inf
            if presumed_dead:
                for name in known.values.keys() & sampler.inlet.addresses:
                    sampler.put(name, known.values[name], None)
                sampler.inlet.liveness.trouble = _trouble(known, sampler)
        return None

    def _forget_values(self) -> None:
        """A lost message may have changed any metric, so none is held past it."""
        self._skipped, self.needs_birth = {}, True
        for known, sampler in self._living():
            known.values.clear()
            sampler.lose(_trouble(known, sampler))
            sampler.inlet.report(GAP)

    def _count(self, seq: int) -> None:
        if self._skipped.pop(seq, None) is None and seq != (self._next - 1) % 256:
            for step in range((seq - self._next) % 256):
                self._skipped[(self._next + step) % 256] = time.monotonic()
            self._next = (seq + 1) % 256

    def _birth(self, device: str, payload: Any) -> None:
        born = {name: metric for name, metric, *_ in members(payload.metrics, {}, 0) if name}
        known = self._devices[device] = _Device({name: metric.datatype for name, metric in born.items()})
        self._aliases |= {metric.alias: name for name, metric in born.items() if metric.HasField("alias")}
        for sampler in self.samplers.get(device, ()):
            sampler.lose(NO_BIRTH)
            if lacking := sorted(sampler.inlet.addresses - born.keys()):
                sampler.inlet.report(f"The Sparkplug birth has no metric {listing(lacking)}.")
        self._data(device, payload)
        for sampler in self.samplers.get(device, ()):
            sampler.inlet.liveness.trouble = _trouble(known, sampler)

    def _data(self, device: str, payload: Any) -> None:
        known = self._devices[device]
        readers = [(sampler, sampler.inlet.addresses) for sampler in self.samplers.get(device, ())]
        for name, metric, stamp, usable in members(payload.metrics, self._aliases, payload.timestamp):
            if name is None or name not in known.datatypes:
                self.needs_birth = True
                continue
            for sampler, addresses in readers:
                if name in addresses:
                    known.values[name] = metric_value(metric, known.datatypes[name]) if usable else None
                    sampler.put(name, known.values[name], stamp / 1000 or None)
                elif not usable:  # an instance of a template, which need not list its members then
                    for member in (each for each in addresses if each.startswith(f"{name}/")):
                        known.values[member] = None
                        sampler.put(member, None, stamp / 1000 or None)
        for sampler, _ in readers:
            if sampler.inlet.liveness.trouble == GAP:
                sampler.inlet.liveness.trouble = _trouble(known, sampler)


def _trouble(known: _Device, sampler: Sampler) -> str | None:
    tag = sampler.inlet.config.batch_tag
    if tag and tag not in known.datatypes:
        return f"The Sparkplug birth has no metric {tag}."
    return GAP if (sampler.inlet.addresses & known.datatypes.keys()) - known.values.keys() - {tag} else None


def _session(payload: Any) -> object:
    return next((metric_value(metric, 0) for metric in payload.metrics if metric.name == "bdSeq"), None)
