"""An OPC UA server, by subscription. Nothing is ever written to it."""

import asyncio
import logging
from contextlib import closing, suppress
from typing import NoReturn

from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from asyncua.crypto.validator import CertificateValidator, CertificateValidatorOptions
from cryptography import x509

from phasewatch.errors import InputError
from phasewatch.live.config import OpcUaConfig
from phasewatch.live.sources.inlet import Inlet
from phasewatch.live.sources.opcua_session import TIMEOUT, Session, Wanted
from phasewatch.live.sources.sampler import LAG, Sampler

LONGEST_WAIT = 5.0  # seconds between attempts to connect

log = logging.getLogger(__name__)
logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # each failure is reported here, once


class OpcUaSource:
    def __init__(self, name: str, config: OpcUaConfig, inlets: list[Inlet]) -> None:
        self._name = name
        self._config = config
        self._samplers = [Sampler(inlet) for inlet in inlets]
        self._wanted = [
            Wanted(sampler, address, _node_id(sampler.inlet, address))
            for sampler in self._samplers
            for address in sorted(sampler.inlet.addresses)
        ]

    async def check(self) -> None:
        try:
            await self._client()
        except (OSError, ValueError, TypeError, x509.ExtensionNotFound, IndexError) as error:
            raise InputError(
                f"opcua.{self._name}: the certificates or the key cannot be used: {error}"
            ) from error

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


def _node_id(inlet: Inlet, address: str) -> ua.NodeId:
    try:
        return ua.NodeId.from_string(address)
    except ua.UaError as error:
        raise InputError(
            f"unit {inlet.name}: {address!r} is not a node id, such as ns=2;s=Reactor.pH"
        ) from error
