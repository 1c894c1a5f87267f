"""One connection to an MQTT broker. paho works in a thread; everything here happens in the event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import batched
from typing import Any, NamedTuple, NoReturn

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from phasewatch.live.config import MqttConfig
from phasewatch.live.domain.refusals import Unavailable

KEEP_ALIVE = 5  # seconds, as are the next three
SESSION_LIFE = 7 * 86400
TIMEOUT = 10.0
LONGEST_WAIT = 5.0  # between attempts to connect
IN_FLIGHT = 1000
TOPICS_AT_ONCE = 8  # AWS IoT disconnects a client that subscribes to more in one request
UNSUPPORTED_VERSION = 0x84

log = logging.getLogger(__name__)


class Delivery(NamedTuple):
    message: MQTTMessage
    acknowledge: Callable[[], object]  # it does nothing once the message's own connection has closed


class Subscriber:
    """What a source overrides. Topics are subscribed to with QoS 1."""

    @property
    def topics(self) -> list[str]:
        return []

    def receive(self, delivery: Delivery) -> None:
        pass

    def set_trouble(self, topic: str, trouble: str | None) -> None:
        """None once the topic is subscribed to."""

    async def connected(self, resumed: bool) -> None:
        """`resumed` tells whether the broker had kept the session."""

    def downgraded(self, topic: str) -> None:
        """The broker grants this topic only QoS 0."""


class Broker:
    """With `durable`, the broker keeps what is not acknowledged, even while the service is down."""

    def __init__(
        self,
        name: str,
        config: MqttConfig,
        client_id: str,
        may_connect: Callable[[], Awaitable[object]],
        durable: bool = False,
        will: tuple[str, bytes] | None = None,
    ) -> None:
        """A `will` is a topic and what is retained there once this connection is gone."""
        self._will = will
        self.name = name
        self.client_id = client_id
        self._config = config
        self._may_connect = may_connect
        self._durable = durable
        self._tls = config.tls_context(f"mqtt.{name}") if config.tls else None
        self._versions = {"auto": [MQTTv5, MQTTv311], "5": [MQTTv5], "3.1.1": [MQTTv311]}[config.version]
        self._link: _Link | None = None
        self._linked = asyncio.Event()
        self._cut_off = 0  # publications in a row that ended in a disconnection
        self._cause: str | None = None

    async def run(self, subscriber: Subscriber | None = None) -> NoReturn:
        """Each attempt has a new client: an old one would resend the message that got it disconnected."""
        subscriber, wait = subscriber or Subscriber(), 0.0
        while True:
            await asyncio.sleep(wait)
            link = _Link(self._client(), subscriber)
            try:
                await self._may_connect()
                await self._connect(link, subscriber)
                wait, self._cause, self._link = 0.0, None, link
                self._linked.set()
                raise ConnectionError(await asyncio.shield(link.closed))
            except (OSError, ValueError, Unavailable) as error:
                self._lost(str(error) or "the broker does not answer", subscriber)
            finally:
                self._link = None
                self._linked.clear()
                if self._will:  # a broker drops the will of a client that takes its leave
                    link.client.publish(*self._will, retain=True)
                await link.close()
            wait = min(2 * wait + 0.25, LONGEST_WAIT)

    def tell(self, topic: str, payload: bytes) -> None:
        """Publish at most once."""
        if self._link:
            self._link.client.publish(topic, payload)

    async def deliver(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Publish, and return once the broker has accepted it."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._linked.wait(), 1)
        if not (link := self._link):
            raise ConnectionError("no connection to the broker")
        try:
            reason = await link.answer(link.client.publish(topic, payload, link.highest_qos, retain).mid)
        except (ConnectionError, TimeoutError) as error:  # MQTT 3.1.1 has no other way to refuse
            self._cut_off += 1
            self._linked.clear()
            link.end("the broker does not answer")
            kind = ConnectionRefusedError if self._cut_off > 1 else ConnectionError
            raise kind(f"the broker did not take it: {error or 'no answer'}") from None
        self._cut_off = 0
        if reason.is_failure:
            raise ConnectionRefusedError(f"the broker answered: {reason}")

    def _client(self) -> Client:
        config, version = self._config, self._versions[0]
        client = Client(
            CallbackAPIVersion.VERSION2,
            self.client_id,
            clean_session=None if version == MQTTv5 else not self._durable,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        if config.username:
            client.username_pw_set(
                config.username, config.password.get_secret_value() if config.password else None
            )
        if self._will:
            client.will_set(*self._will, retain=True)
        if self._tls:
            client.tls_set_context(self._tls)
        return client

    async def _connect(self, link: _Link, subscriber: Subscriber) -> None:
        config, options = self._config, {}
        if self._versions[0] == MQTTv5:
            properties = Properties(PacketTypes.CONNECT)
            properties.ReceiveMaximum = IN_FLIGHT
            properties.SessionExpiryInterval = SESSION_LIFE if self._durable else 0
            options = {"clean_start": not self._durable, "properties": properties}
        port = config.port or (8883 if config.tls else 1883)
        await asyncio.to_thread(link.client.connect, config.host, port, KEEP_ALIVE, **options)  # type: ignore[arg-type]
        link.client.loop_start()
        try:
            flags, reason = await link.answer(0)
        except ConnectionError, TimeoutError:  # some brokers only hang up on a version that they lack
            self._versions.reverse()
            raise
        if reason.is_failure:
            if reason.value == UNSUPPORTED_VERSION:
                self._versions.reverse()
            raise ConnectionError(str(reason))
        del self._versions[1:]
        log.info("mqtt.%s: connected", self.name)
        await subscriber.connected(flags.session_present)
        await self._subscribe(link, subscriber)

    async def _subscribe(self, link: _Link, subscriber: Subscriber) -> None:
        def granted(topics: tuple[str, ...], reasons: list[ReasonCode]) -> None:
            for topic, reason in zip(topics, reasons, strict=False):
                refusal = f"The MQTT broker {self.name} refuses the topic {topic}."
                subscriber.set_trouble(topic, refusal if reason.is_failure else None)
                if reason.value == 0:
                    subscriber.downgraded(topic)

        for some in batched(subscriber.topics, TOPICS_AT_ONCE, strict=False):
            await link.answer(
                link.client.subscribe([(topic, 1) for topic in some])[1], partial(granted, some)
            )

    def _lost(self, cause: str, subscriber: Subscriber) -> None:
        if cause != self._cause:
            log.warning("mqtt.%s: no connection: %s", self.name, cause)
        self._cause = cause
        for topic in subscriber.topics:
            subscriber.set_trouble(topic, f"No connection to the MQTT broker {self.name}.")


class _Link:
    """One client, from its connection until it is closed. A request is known by its id; connecting has 0."""

    def __init__(self, client: Client, subscriber: Subscriber) -> None:
        loop = asyncio.get_running_loop()
        self.client = client
        self.closed: asyncio.Future[str] = loop.create_future()  # with the cause
        self.highest_qos = 1
        self._subscriber = subscriber
        self._requests: dict[int | None, Callable[[Any], None]] = {}

        def relay(handle: Callable[..., None]) -> Callable[..., Any]:
            return lambda _client, _userdata, *arguments: loop.call_soon_threadsafe(handle, *arguments)

        client.on_connect, client.on_message = relay(self._connected), relay(self._received)
        client.on_subscribe = client.on_publish = relay(lambda mid, reason, _: self._answered(mid, reason))
        client.on_disconnect = relay(lambda _flags, reason, _: self.end(str(reason)))

    async def answer(self, request: int | None, first: Callable[[Any], None] = lambda _: None) -> Any:
        """`first` gets the answer before any message that follows it is received."""
        answered = asyncio.get_running_loop().create_future()

        def take(answer: Any) -> None:
            first(answer)
            answered.set_result(answer)

        self._requests[request] = take
        await asyncio.wait([answered, self.closed], timeout=TIMEOUT, return_when=asyncio.FIRST_COMPLETED)
        if answered.done():
            return answered.result()
        raise ConnectionError(self.closed.result()) if self.closed.done() else TimeoutError

    def end(self, cause: str) -> None:
        if not self.closed.done():
            self.closed.set_result(cause)

    async def close(self) -> None:
        self.end("closed")
        self.client.disconnect()
        await asyncio.to_thread(self.client.loop_stop)

    def _connected(self, flags: ConnectFlags, reason: ReasonCode, properties: Properties) -> None:
        self.highest_qos = min(1, getattr(properties, "MaximumQoS", 1))
        self._answered(0, (flags, reason))

    def _answered(self, request: int, answer: Any) -> None:
        if take := self._requests.pop(request, None):
            take(answer)

    def _received(self, message: MQTTMessage) -> None:
        if not self.closed.done():
            self._subscriber.receive(Delivery(message, partial(self._acknowledge, message)))

    def _acknowledge(self, message: MQTTMessage) -> None:
        if not self.closed.done():
            self.client.ack(message.mid, message.qos)
