"""One connection to an MQTT 5 broker. paho works in a thread; everything here happens in the event loop."""

import asyncio
import logging
import ssl
import sys
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from phasewatch.errors import InputError
from phasewatch.live.config import MqttConfig

KEEP_ALIVE = 5  # seconds, as is the next
SESSION_LIFE = 7 * 86400
IN_FLIGHT = 1000

log = logging.getLogger(__name__)


class Broker:
    """With `durable`, the broker keeps what is not acknowledged, even while the service is down."""

    def __init__(self, name: str, config: MqttConfig, client_id: str, durable: bool = False) -> None:
        self.topics: dict[str, SubscribeOptions] = {}
        self.on_message: Callable[[MQTTMessage], None] = lambda message: None
        self.on_trouble: Callable[[str | None], None] = lambda trouble: None  # None once subscribed
        self.connections = 0  # a message's id means something only within its own connection
        self._name = name
        self._config = config
        self._durable = durable
        self._cause: str | None = None
        self._receipts: dict[int, asyncio.Future[ReasonCode]] = {}
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5, manual_ack=True
        )
        client.reconnect_delay_set(1, 5)
        if config.username:
            client.username_pw_set(
                config.username, config.password.get_secret_value() if config.password else None
            )
        if config.tls:
            client.tls_set_context(self._tls())

    async def run(self) -> None:
        soon, client, config = asyncio.get_running_loop().call_soon_threadsafe, self._client, self._config

        def relay(handle: Callable[..., None]) -> Callable[..., Any]:
            return lambda _client, _userdata, *arguments: soon(handle, *arguments)

        client.on_connect, client.on_subscribe = relay(self._connected), relay(self._subscribed)
        client.on_message, client.on_publish = relay(self.on_message), relay(self._published)
        client.on_disconnect = relay(
            lambda _flags, reason, _properties: self._lost(self._cause or str(reason))
        )
        client.on_connect_fail = lambda *_: soon(self._lost, str(sys.exception()))  # type: ignore[assignment]
        properties = Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum = IN_FLIGHT
        properties.SessionExpiryInterval = SESSION_LIFE if self._durable else 0
        port = config.port or (8883 if config.tls else 1883)
        client.connect_async(
            config.host, port, KEEP_ALIVE, clean_start=not self._durable, properties=properties
        )
        client.loop_start()
        try:
            await asyncio.Future()
        finally:
            client.on_disconnect = client.on_connect_fail = None
            client.disconnect()
            await asyncio.to_thread(client.loop_stop)

    def acknowledge(self, message: MQTTMessage, connection: int) -> None:
        if connection == self.connections:
            self._client.ack(message.mid, message.qos)

    def tell(self, topic: str, payload: bytes) -> None:
        """Publish at most once."""
        self._client.publish(topic, payload)

    async def deliver(self, topic: str, payload: bytes) -> None:
        """Publish, and return once the broker has accepted it. paho sends it again after a reconnection."""
        if not self._client.is_connected():
            raise ConnectionError("no connection to the broker")
        receipt = asyncio.get_running_loop().create_future()
        self._receipts[self._client.publish(topic, payload, qos=1).mid] = receipt
        if (reason := await receipt).is_failure:
            raise ConnectionError(f"the broker answered: {reason}")

    def _connected(self, _flags: object, reason: ReasonCode, _properties: object) -> None:
        if reason.is_failure:
            self._lost(str(reason))
            return
        self._cause = None
        log.info("mqtt.%s: connected", self._name)
        if self.topics:
            self._client.subscribe(list(self.topics.items()))

    def _subscribed(self, _mid: int, reasons: list[ReasonCode], _properties: object) -> None:
        refused = [topic for topic, reason in zip(self.topics, reasons, strict=False) if reason.is_failure]
        self.on_trouble(f"The MQTT broker {self._name} refuses the topic {refused[0]}." if refused else None)

    def _published(self, mid: int, reason: ReasonCode, _properties: object) -> None:
        if (receipt := self._receipts.pop(mid, None)) and not receipt.done():
            receipt.set_result(reason)

    def _lost(self, cause: str) -> None:
        self.connections += 1
        if cause != self._cause:
            log.warning("mqtt.%s: no connection: %s", self._name, cause)
        self._cause = cause
        self.on_trouble(f"No connection to the MQTT broker {self._name}.")

    def _tls(self) -> ssl.SSLContext:
        config = self._config
        try:
            context = ssl.create_default_context(cafile=config.ca_certificate)
            if config.certificate:
                context.load_cert_chain(config.certificate, config.private_key, password="")
        except OSError as error:
            raise InputError(
                f"mqtt.{self._name}: the certificates or the key cannot be used: {error}"
            ) from error
        return context
