"""From plant.toml to the sources and outlets that run. An extra is imported only if it is used."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, NoReturn

from phasewatch.data.connectors.config import POLLED, Polling, Section
from phasewatch.errors import InputError
from phasewatch.extras import require
from phasewatch.live.app.notices import Notices, Outlet
from phasewatch.live.app.plant import Plant
from phasewatch.live.app.results import ResultTables
from phasewatch.live.app.webhooks import webhook
from phasewatch.live.config import MqttConfig
from phasewatch.live.domain.samples import Record
from phasewatch.live.sources.back_fill import BackFill
from phasewatch.live.sources.inlet import Inlet
from phasewatch.live.sources.past import Past
from phasewatch.live.sources.polling import Poller
from phasewatch.live.sources.sampler import Sampler
lazy from phasewatch.live.app.result_messages import ResultMessages, status_topic
lazy from phasewatch.live.sources.broker import Broker
lazy from phasewatch.live.sources.mqtt import JsonSource
lazy from phasewatch.live.sources.opcua import OpcUaSource
lazy from phasewatch.live.sources.sparkplug import SparkplugSource

Worker = Callable[[], Coroutine[Any, Any, Any]]


@dataclass
class Wiring:
    sources: dict[str, Worker] = field(default_factory=dict)  # by connection
    fed: dict[str, str] = field(default_factory=dict)  # each unit's connection
    workers: list[Worker] = field(default_factory=list)
    outlets: list[Outlet] = field(default_factory=list)

    def add_source(self, connection: str, units: list[Inlet], worker: Worker) -> None:
        self.sources[connection] = worker
        self.fed |= {unit.name: connection for unit in units}


async def run_sources(plant: Plant, wiring: Wiring) -> NoReturn:
    """When a unit gets its first model, the one connection that it shares is made anew."""
    async with asyncio.TaskGroup() as tasks:
        running = {connection: tasks.create_task(run()) for connection, run in wiring.sources.items()}
        while True:
            if (unit := await plant.joined.get()) not in plant.config.units:
                continue
            wiring = await wire(plant)
            if connection := wiring.fed.get(unit):
                if old := running.get(connection):
                    old.cancel()
                    await asyncio.wait([old])
                running[connection] = tasks.create_task(wiring.sources[connection]())


async def wire(plant: Plant) -> Wiring:
    """It checks what it can, and connects to nothing."""

    def units_on(source: str) -> list[Inlet]:
        return [unit for unit in plant.units.values() if unit.config.source == source]

    config, wiring, histories = plant.config, Wiring(), _Histories(plant.config.systems)
    for name, server in config.opcua.items():
        if units := units_on(f"opcua.{name}"):
            require("opcua")
            source = OpcUaSource(name, server, list(map(histories.sampler, units)))
            await source.check()
            wiring.add_source(f"opcua.{name}", units, source.run)
    for unit in plant.units.values():
        if unit.config.protocol in POLLED:
            wiring.add_source(f"units.{unit.name}", [unit], histories.poller(unit).run)
    for name, broker in config.mqtt.items():
        _wire_broker(name, broker, units_on(f"mqtt.{name}"), plant, wiring, histories.sampler)
    for name, hook in config.webhooks.items():
        wiring.outlets.append(Notices(f"webhooks.{name}", webhook(hook), plant.database, plant.committer))
    for name, sql in config.sql.items():
        if sql.result_tables:
            wiring.outlets.append(ResultTables(f"sql.{name}", sql, plant.database, plant.committer))
    wiring.workers += [outlet.run for outlet in wiring.outlets]
    return wiring


class _Histories:
    def __init__(self, systems: dict[str, Section]) -> None:
        self._systems = systems
        # An OPC UA server has few sessions, and each unit that reads its history takes one.
        self._turns = {name: asyncio.Semaphore(2 if name.startswith("opcua") else 4) for name in systems}

    def poller(self, inlet: Inlet) -> Poller:
        system = self._systems[inlet.config.source]
        assert isinstance(system, Polling)
        return Poller(self._past(inlet, system), system, self._turns[inlet.config.source])

    def sampler(self, inlet: Inlet) -> Sampler:
        if not (inlet.config.back_fill and (signals := inlet.config.past)):
            return Sampler(inlet)
        system = self._systems[signals.source]
        delay = system.delay if isinstance(system, Polling) else 0.0
        return Sampler(inlet, BackFill(self._past(inlet, system), self._turns[signals.source], delay))

    @staticmethod
    def _past(inlet: Inlet, system: Section) -> Past:
        try:
            return Past(inlet, system)
        except InputError as error:
            raise InputError(f"unit {inlet.name}: {error}") from None


def _wire_broker(
    name: str,
    config: MqttConfig,
    units: list[Inlet],
    plant: Plant,
    wiring: Wiring,
    sampler: Callable[[Inlet], Sampler],
) -> None:
    """A connection for each use: JSON needs a session that lasts, and Sparkplug forbids one."""
    require("mqtt")

    def connection(use: str, will: tuple[str, bytes] | None = None) -> Broker:
        # A client evicts any other of its id, so it connects only once a commit has shown it to be active.
        client_id = f"phasewatch-{plant.database.id}-{name}-{use}"
        return Broker(name, config, client_id, lambda: plant.committer.submit([]), use == "json", will)

    if plain := [unit for unit in units if unit.config.format != "sparkplug"]:
        wiring.add_source(f"mqtt.{name}/json", plain, JsonSource(connection("json"), plain).run)
    if sparkplug := [unit for unit in units if unit.config.format == "sparkplug"]:
        source = SparkplugSource(connection("sparkplug"), list(map(sampler, sparkplug)), config.rebirth)
        wiring.add_source(f"mqtt.{name}/sparkplug", sparkplug, source.run)
    if topic := config.result_topic:
        results = connection("results", (status_topic(topic), b"false"))
        wiring.outlets.append(ResultMessages(f"mqtt.{name} results", topic, results, plant))
    if config.alarm_topic:
        broker = connection("alarms")

        async def publish(notice: Record) -> None:
            await broker.deliver(f"{config.alarm_topic}/{notice['unit']}", json.dumps(notice).encode())

        wiring.workers.append(broker.run)
        wiring.outlets.append(Notices(f"mqtt.{name}", publish, plant.database, plant.committer))
