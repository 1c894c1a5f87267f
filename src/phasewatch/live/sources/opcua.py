"""An OPC UA server, by subscription. Nothing is ever written to it."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, NoReturn

from asyncua import Client, Node, ua
from asyncua.crypto import security_policies, uacrypto
from asyncua.crypto.validator import CertificateValidator, CertificateValidatorOptions
from cryptography import x509

from phasewatch.errors import InputError
from phasewatch.live.config import OpcUaConfig
from phasewatch.live.plant.unit import Unit
from phasewatch.live.sources.sampler import LAG, Sampler

TIMEOUT = 5.0  # seconds, as are the next two
PUBLISH_EVERY = LAG / 4
LONGEST_WAIT = 5.0  # between attempts to connect
QUEUE = 100
NODES_PER_REQUEST = 500

log = logging.getLogger(__name__)
logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # each failure is reported here, once


class OpcUaSource:
    def __init__(self, name: str, config: OpcUaConfig, units: list[Unit]) -> None:
        self._name = name
        self._config = config
        self._samplers = [Sampler(unit) for unit in units]
        self._wanted = [
            (each, address, _node_id(each.unit, address))
            for each in self._samplers
            for address in each.unit.addresses
        ]
        self._readers: dict[ua.NodeId, list[tuple[Sampler, str]]] = {}
        self._ended: str | None = None  # why the server ended the subscription

    async def check(self) -> None:
        try:
            await self._client()
        except (OSError, ValueError, TypeError, x509.ExtensionNotFound, IndexError) as error:
            raise InputError(
                f"opcua.{self._name}: the certificates or the key cannot be used: {error}"
            ) from error

    async def run(self) -> None:
        await asyncio.gather(self._stay_connected(), *(sampler.run() for sampler in self._samplers))

    def datachange_notification(self, node: Node, value: Any, data: Any) -> None:
        reading = data.monitored_item.Value
        good = reading.StatusCode is None or reading.StatusCode.value >> 30 == 0
        stamp = reading.SourceTimestamp or reading.ServerTimestamp
        cell = "" if value is None else getattr(value, "Text", value)
        for sampler, address in self._readers.get(node.nodeid, ()):
            sampler.put(address, cell if good else None, stamp.timestamp() if stamp else None)

    def status_change_notification(self, change: ua.StatusChangeNotification) -> None:
        self._ended = change.Status.name

    async def _stay_connected(self) -> NoReturn:
        """Each attempt is a new session, checked against the same certificate."""
        wait, reported = 0.0, None
        while True:
            await asyncio.sleep(wait)
            wait, client = min(2 * wait + 0.25, LONGEST_WAIT), None
            try:
                client = await self._client()
                await client.connect()
                await self._subscribe(client)
                log.info("opcua.%s: connected", self._name)
                wait, reported = 0.25, None
                await self._keep_alive(client)
            except Exception as error:  # asyncua's have no common base
                for sampler in self._samplers:
                    sampler.lose(f"No connection to the OPC UA server {self._name}.")
                if reported != (cause := str(error) or type(error).__name__):
                    log.warning("opcua.%s: no connection: %s", self._name, reported := cause)
            finally:
                self._readers = {}
                if client:
                    with suppress(Exception):
                        await asyncio.wait_for(client.disconnect(), LAG)
                    client.disconnect_socket()

    async def _client(self) -> Client:
        config = self._config
        client = Client(config.url, timeout=TIMEOUT, watchdog_intervall=TIMEOUT)
        client.name = client.description = "phasewatch"
        client.session_timeout = 60_000  # servers have few sessions, so a killed service's must not linger
        if config.username:
            client.set_user(config.username)
        if config.password:
            client.set_password(config.password.get_secret_value())
        if config.security != "none" and config.certificate and config.private_key:
            own = await uacrypto.load_certificate(config.certificate)
            names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            client.application_uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
            client.certificate_validator = CertificateValidator(CertificateValidatorOptions.TIME_RANGE)
            policy = getattr(security_policies, f"SecurityPolicy{config.security}")
            await client.set_security(
                policy, config.certificate, config.private_key, None, str(config.server_certificate)
            )
        return client

    async def _subscribe(self, client: Client) -> None:
        namespaces = await client.get_namespace_array()
        self._readers, self._ended = defaultdict(list), None
        refused: list[tuple[Unit, str, str]] = []
        for sampler, address, node_id in self._wanted:
            if uri := getattr(node_id, "NamespaceUri", None):
                if uri not in namespaces:
                    refused.append((sampler.unit, address, "it has no such namespace"))
                    continue
                node_id = ua.NodeId(node_id.Identifier, ua.Int16(namespaces.index(uri)))
            self._readers[node_id].append((sampler, address))
        parameters = ua.CreateSubscriptionParameters(1000 * PUBLISH_EVERY, 240, 20, 0, True, 0)
        subscription = await client.create_subscription(parameters, self)
        shortest = min(sampler.unit.period or LAG for sampler in self._samplers)
        nodes = [client.get_node(node_id) for node_id in self._readers]
        for start in range(0, len(nodes), NODES_PER_REQUEST):
            some = nodes[start : start + NODES_PER_REQUEST]
            handles = await subscription.subscribe_data_change(
                some, queuesize=QUEUE, sampling_interval=ua.Double(500 * min(shortest, LAG))
            )
            for node, handle in zip(some, handles, strict=True):
                if isinstance(handle, ua.StatusCode):
                    readers = self._readers[node.nodeid]
                    refused += [(each.unit, address, handle.name) for each, address in readers]
        for sampler in self._samplers:
            sampler.unit.trouble = None
        for unit, address, why in refused:
            reason = f"The OPC UA server refuses the node {address}: {why}."
            log.warning("%s: %s", unit.name, reason)
            unit.report(reason)
            if address == unit.config.batch_tag:
                unit.trouble = reason

    async def _keep_alive(self, client: Client) -> NoReturn:
        """Values are held only up to the last answer, so a dead link yields no sample that looks healthy."""
        while not self._ended:
            asked = time.time()
            if (state := await client.nodes.server_state.read_value()) != ua.ServerState.Running:
                raise ConnectionError(f"the server's state is {ua.ServerState(state).name}")
            for sampler in self._samplers:
                sampler.confirmed = asked
            await asyncio.sleep(PUBLISH_EVERY)
        raise ConnectionError(f"the subscription ended: {self._ended}")


def _node_id(unit: Unit, address: str) -> ua.NodeId:
    try:
        return ua.NodeId.from_string(address)
    except ua.UaError as error:
        raise InputError(
            f"unit {unit.name}: {address!r} is not a node id, such as ns=2;s=Reactor.pH"
        ) from error
