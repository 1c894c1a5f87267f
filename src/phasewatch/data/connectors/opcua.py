"""An OPC UA server: its client and values, which subscriptions use too, and its history."""

import asyncio
import logging
import struct
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import polars as pl
from anyio.from_thread import BlockingPortal, start_blocking_portal
from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from asyncua.crypto.validator import CertificateValidator, CertificateValidatorOptions
from asyncua.ua.ua_binary import nodeid_to_binary
from cryptography import x509

from phasewatch.data.connectors.config import OpcUaConfig
from phasewatch.data.connectors.failures import Passing, Unreachable
from phasewatch.data.connectors.history import History, latest, readings_of, together
from phasewatch.data.connectors.moments import as_datetime
from phasewatch.data.quality import is_good
from phasewatch.errors import InputError

TIMEOUT = 60.0  # seconds for a page of history
TICK = 0.001  # some servers keep no finer time
_CODES = ua.StatusCodes
_TOO_MUCH = (_CODES.BadResponseTooLarge, _CODES.BadEncodingLimitsExceeded, _CODES.BadTcpMessageTooLarge)
_PASSING = (
    "Timeout", "Session", "SecureChannel", "Connection", "Communication", "NotConnected", "TooMany",
    "TooBusy", "Shutdown", "Halted", "ContinuationPoint", "OutOfMemory", "Unavailable", "OutOfService",
)  # fmt: skip

logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # each failure is reported by its caller, once


async def new_client(name: str, config: OpcUaConfig, timeout: float) -> Client:
    client = Client(config.url, timeout=timeout, watchdog_intervall=timeout)
    client.name = client.description = "phasewatch"
    client.session_timeout = 60_000  # servers have few sessions, so a killed program's must not linger
    if config.username:
        client.set_user(config.username)
    if config.password:
        client.set_password(config.password.get_secret_value())
    if config.security == "none" or not (config.certificate and config.private_key):
        return client
    try:
        own = await uacrypto.load_certificate(config.certificate)
        names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        client.application_uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
        client.certificate_validator = CertificateValidator(CertificateValidatorOptions.TIME_RANGE)
        policy = getattr(security_policies, f"SecurityPolicy{config.security}")
        await client.set_security(
            policy, config.certificate, config.private_key, None, str(config.server_certificate)
        )
    except (OSError, ValueError, TypeError, x509.ExtensionNotFound, IndexError) as error:
        raise InputError(f"{name}: the certificates or the key cannot be used: {error}") from error
    return client


async def disconnect(client: Client) -> None:
    """A server that has gone silent is not waited for."""
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(client.disconnect(), 1)
    finally:
        client.disconnect_socket()


def node_id(address: str) -> ua.ExpandedNodeId:
    """It may name its namespace by URI, so it must be `resolved`."""
    with suppress(ua.UaError, struct.error):
        node = ua.ExpandedNodeId.from_string(address)
        nodeid_to_binary(node)  # a number out of range would fail the request of every other node too
        if not node.ServerIndex:
            return node
    raise InputError(f"{address!r} is not a node id, such as ns=2;s=Reactor.pH")


def resolved(node: ua.ExpandedNodeId, namespaces: list[str]) -> ua.NodeId | None:
    """None if the server has no such namespace."""
    if not (uri := node.NamespaceUri):
        return ua.NodeId(node.Identifier, node.NamespaceIndex)
    return ua.NodeId(node.Identifier, ua.Int16(namespaces.index(uri))) if uri in namespaces else None


def cell_of(reading: ua.DataValue) -> object:
    """None if it is bad, or is no single number or text."""
    if reading.StatusCode and reading.StatusCode.value and not is_good(reading.StatusCode.value, "opc-ua"):
        return None
    value = reading.Value.Value if reading.Value else None
    cell = "" if value is None else getattr(value, "Text", value)
    return cell if isinstance(cell, int | float | str) else None


def time_of(reading: ua.DataValue) -> float | None:
    stamp = reading.SourceTimestamp or reading.ServerTimestamp
    return stamp.timestamp() if stamp else None


class Refused(InputError):
    """The server keeps no history of a node, or will not show it."""


class OpcUaHistory(History):
    def __init__(self, name: str, config: OpcUaConfig, persist: Callable[[Callable[[], Any]], Any]) -> None:
        """`persist` makes an attempt, as often as it sees fit."""
        self.name = name
        self._config, self._persist, self._page = config, persist, config.page
        self._stack = ExitStack()
        self._portal: BlockingPortal | None = None
        self._client: Client | None = None
        self._namespaces: list[str] = []
        self._has_answered = False

    def refusals(self, tags: Collection[str]) -> dict[str, str]:
        refusals = {}
        for tag in tags:
            try:
                self._ask(self._last_before, tag, 1e9)
            except Refused as refusal:
                refusals[tag] = str(refusal)
        return refusals

    def pages(self, tags: Collection[str] | None, start: float, end: float) -> Iterator[pl.DataFrame]:
        for tag in tags or ():
            place = _Place(start, end, self._page)
            while not place.is_done:
                yield _frame(tag, self._ask(self._next_page, tag, place)).filter(
                    pl.col("time").is_between(start, end, "left")
                )

    def before(self, tags: Collection[str], at: float) -> pl.DataFrame:
        found = together(_frame(tag, self._ask(self._last_before, tag, at)) for tag in tags)
        return latest(found.filter(pl.col("time") < at))

    def close(self) -> None:
        if self._portal:
            self._portal.call(self._disconnect)
        self._portal = None
        self._stack.close()

    def _ask[Result](self, work: Callable[..., Awaitable[Result]], *arguments: Any) -> Result:
        """asyncua gets its own thread, since this one may already run an event loop, as a notebook's does."""
        self._portal = self._portal or self._stack.enter_context(start_blocking_portal())
        return self._persist(partial(self._portal.call, self._connected, work, *arguments))

    async def _connected[Result](self, work: Callable[..., Awaitable[Result]], *arguments: Any) -> Result:
        try:
            if not self._client:
                self._client = client = await new_client(self.name, self._config, TIMEOUT)
                await client.connect()
                self._has_answered, self._namespaces = True, await client.get_namespace_array()
                with suppress(ua.UaStatusCodeError, AttributeError):
                    started = await client.get_node(ua.NodeIds.Server_ServerStatus_StartTime).read_value()
                    self.restarted = started.timestamp()
            return await work(*arguments)
        except InputError:
            raise
        except Exception as error:  # asyncua's have no common base
            await self._disconnect()
            cause = str(error) or type(error).__name__
            kind = Passing if self._has_answered or "TooMany" in cause else Unreachable
            raise kind(f"{self.name}: no connection to {self._config.url}: {cause}") from None

    async def _disconnect(self) -> None:
        if client := self._client:
            self._client = None
            await disconnect(client)

    async def _next_page(self, tag: str, place: _Place) -> list[ua.DataValue]:
        point, place.point = place.point, None  # one that has met a failure may be spent
        if not point:
            place.ask_afresh()
        try:
            values, point = await self._read(tag, place.details, point)
        except ua.UaStatusCodeError as error:
            if error.code in _TOO_MUCH:
                self._page = place.size = max(2, place.size // 4)
            raise
        return place.take(values, point)

    async def _last_before(self, tag: str, at: float) -> list[ua.DataValue]:
        """By reading backwards, since servers leave out the bounds that they are asked for."""
        details = ua.ReadRawModifiedDetails(False, as_datetime(at), as_datetime(86400), 4, False)
        values, point = await self._read(tag, details, None)
        if point:  # a session has only a few
            with suppress(Refused):
                await self._read(tag, details, point, release=True)
        return values[::-1]

    async def _read(
        self, tag: str, details: ua.ReadRawModifiedDetails, point: bytes | None, release: bool = False
    ) -> tuple[list[ua.DataValue], bytes | None]:
        assert self._client
        refusal = f"{self.name}: the server gives no history of {tag}"
        if not (node := resolved(node_id(tag), self._namespaces)):
            raise Refused(f"{refusal}: it has no such namespace")
        wanted = ua.HistoryReadValueId(node, None, ua.QualifiedName(), point)
        request = ua.HistoryReadParameters(details, ua.TimestampsToReturn.Source, release, [wanted])
        try:
            (result,) = await self._client.uaclient.history_read(request)
            if result.StatusCode.value == _CODES.BadNoData:
                return [], None
            result.StatusCode.check()
        except ua.UaStatusCodeError as error:
            status = ua.StatusCode(error.code).name
            if error.code in _TOO_MUCH or any(word in status for word in _PASSING):
                raise
            raise Refused(f"{refusal}: {status}") from None
        values = getattr(result.HistoryData, "DataValues", None) or []
        return [each for each in values if time_of(each) is not None], result.ContinuationPoint


class _Place:
    """How far one node has been read.

    Continuation points are followed. Where there is none after a full page, or it died with its session,
    reading goes on from the last value's time.
    """

    def __init__(self, start: float, end: float, size: int) -> None:
        self.size = size
        self.point: bytes | None = None
        self.is_done = False
        self._time, self._end = start - TICK, end + TICK
        self._taken = self._to_skip = 0  # values at `_time`

    def ask_afresh(self) -> None:
        self._to_skip, self._asked = self._taken, self.size + self._taken
        self.details = ua.ReadRawModifiedDetails(
            False, as_datetime(self._time), as_datetime(self._end), self._asked, False
        )

    def take(self, values: list[ua.DataValue], point: bytes | None) -> list[ua.DataValue]:
        self.point, self.is_done, new = point, not point and len(values) < self._asked, []
        for value in values:
            time = time_of(value) or 0.0
            if time == self._time and self._to_skip:
                self._to_skip -= 1
                continue
            if time >= self._time:
                self._time, self._taken = time, self._taken + 1 if time == self._time else 1
                self._to_skip = 0
            new.append(value)
        self.is_done |= not point and not new
        return new


def _frame(tag: str, values: list[ua.DataValue]) -> pl.DataFrame:
    return readings_of(tag, [time_of(each) or 0.0 for each in values], map(cell_of, values))
