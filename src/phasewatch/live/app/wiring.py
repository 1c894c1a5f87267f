"""From plant.toml to the sources and outlets that run. An extra is imported only if it is used."""

import json
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from phasewatch.extras import require
from phasewatch.live.app.notices import Outlet
from phasewatch.live.app.plant import Plant
from phasewatch.live.app.webhooks import webhook
from phasewatch.live.config import MqttConfig
from phasewatch.live.domain.samples import Record
from phasewatch.live.sources.inlet import Inlet

Worker = Callable[[], Coroutine[Any, Any, Any]]


@dataclass
class Wiring:
    workers: list[Worker] = field(default_factory=list)
    outlets: list[Outlet] = field(default_factory=list)


async def wire(plant: Plant) -> Wiring:
    """It checks what it can, and connects to nothing."""

    def units_on(source: str) -> list[Inlet]:
        return [unit for unit in plant.units.values() if unit.config.source == source]

    config, wiring = plant.config, Wiring()
    for name, server in config.opcua.items():
        if units := units_on(f"opcua.{name}"):
            require("opcua")
            from phasewatch.live.sources.opcua import OpcUaSource

            source = OpcUaSource(name, server, units)
            await source.check()
            wiring.workers.append(source.run)
    for name, broker in config.mqtt.items():
        _wire_broker(name, broker, units_on(f"mqtt.{name}"), plant, wiring)
    for name, hook in config.webhooks.items():
        wiring.outlets.append(Outlet(f"webhooks.{name}", webhook(hook), plant.database, plant.committer))
    wiring.workers += [outlet.run for outlet in wiring.outlets]
    return wiring


def _wire_broker(name: str, config: MqttConfig, units: list[Inlet], plant: Plant, wiring: Wiring) -> None:
    """A connection for each use: JSON needs a session that lasts, and Sparkplug forbids one."""
    require("mqtt")
    from phasewatch.live.sources.broker import Broker
    from phasewatch.live.sources.mqtt import JsonSource
    from phasewatch.live.sources.sparkplug import SparkplugSource

    def connection(use: str) -> Broker:
        # A client evicts any other of its id, so it connects only once a commit has shown it to be active.
        client_id = f"phasewatch-{plant.database.id}-{name}-{use}"
        return Broker(name, config, client_id, lambda: plant.committer.submit([]), durable=use == "json")

    if plain := [unit for unit in units if unit.config.format != "sparkplug"]:
        wiring.workers.append(JsonSource(connection("json"), plain).run)
    if sparkplug := [unit for unit in units if unit.config.format == "sparkplug"]:
        wiring.workers.append(SparkplugSource(connection("sparkplug"), sparkplug, config.rebirth).run)
    if config.alarm_topic:
        broker = connection("alarms")

        async def publish(notice: Record) -> None:
            await broker.deliver(f"{config.alarm_topic}/{notice['unit']}", json.dumps(notice).encode())

        wiring.workers.append(broker.run)
        wiring.outlets.append(Outlet(f"mqtt.{name}", publish, plant.database, plant.committer))
