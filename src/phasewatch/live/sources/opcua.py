"""An OPC UA server, by subscription. Nothing is ever written to it."""

import asyncio
import logging
from contextlib import closing
from typing import NoReturn

from asyncua import Client, ua

from phasewatch.data.connectors.config import OpcUaConfig
from phasewatch.data.connectors.opcua import disconnect, new_client, node_id
from phasewatch.errors import InputError
from phasewatch.live.sources.inlet import Inlet
from phasewatch.live.sources.opcua_session import TIMEOUT, Session, Wanted
from phasewatch.live.sources.sampler import Sampler

LONGEST_WAIT = 5.0  # seconds between attempts to connect

log = logging.getLogger(__name__)


class OpcUaSource:
    def __init__(self, name: str, config: OpcUaConfig, samplers: list[Sampler]) -> None:
        self._name = name
        self._config = config
        self._samplers = samplers
        self._wanted = [
            Wanted(sampler, address, _node_id(sampler.inlet, address))
            for sampler in self._samplers
            for address in sorted(sampler.inlet.addresses)
        ]

    async def check(self) -> None:
        await self._client()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for sampler in self._samplers:
                tasks.create_task(sampler.run())
            await self._stay_connected()

    async def _stay_connected(self) -> NoReturn:
        """Each attempt is a new session, checked against the same certificate."""
        wait, reported = 0.0, None
        while True:
            await asyncio.sleep(wait)
            wait, client = min(2 * wait + 0.25, LONGEST_WAIT), None
            try:
                client = await self._client()
                await client.connect()
                with closing(Session(client, self._wanted)) as session:
                    await session.open()
                    log.info("opcua.%s: connected", self._name)
                    wait, reported = 0.25, None
                    await session.keep_alive()
            except Exception as error:  # asyncua's have no common base
                for sampler in self._samplers:
                    sampler.lose(f"No connection to the OPC UA server {self._name}.")
                if reported != (cause := str(error) or type(error).__name__):
                    log.warning("opcua.%s: no connection: %s", self._name, reported := cause)
            finally:
                if client:
                    await disconnect(client)

    async def _client(self) -> Client:
        return await new_client(f"opcua.{self._name}", self._config, TIMEOUT)


def _node_id(inlet: Inlet, address: str) -> ua.ExpandedNodeId:
    try:
        return node_id(address)
    except InputError as error:
        raise InputError(f"unit {inlet.name}: {error}") from None
