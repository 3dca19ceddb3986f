"""The sink `mqtt`: each event as a message at QoS 1, with an availability topic and Home Assistant's discovery."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from nasion.daemon.protocol.events import Event
from nasion.daemon.protocol.wire import doc
from nasion.daemon.settings.sinks import Secret
from nasion.daemon.sinks import home_assistant
from nasion.daemon.sinks.network import NetworkSettings
from nasion.daemon.sinks.sink import LIVE_WITHIN_S, RefusedEventError, Sink, SinkContext
from nasion.pipeline.errors import NasionError

_KEEP_ALIVE_S = 30
_PERMANENT_REFUSALS = {"Topic name invalid", "Payload format invalid", "Packet too large"}
_LEVELS = r"[^#+/$\x00-\x1f]+(/[^#+/\x00-\x1f]+)*"


class MqttSettings(NetworkSettings, frozen=True, kw_only=True):
    """The settings of a sink of the kind `mqtt`."""

    scheme = "mqtt"

    username: Annotated[str | None, doc("The name to sign in with")] = None
    password: Annotated[Secret | None, doc("The password to sign in with")] = None
    topic: Annotated[str, Meta(pattern=f"^{_LEVELS}$", description="The start of every topic")] = "nasion"
    discovery_prefix: Annotated[
        str, Meta(pattern=f"^({_LEVELS})?$", description="Home Assistant's discovery prefix; empty turns it off")
    ] = "homeassistant"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.password and not self.username:
            raise ValueError("a `password` needs a `username`")


class Mqtt(Sink):
    """One MQTT 5 connection. It never reconnects by itself, since it would then resend old events as live ones."""

    Settings = MqttSettings

    def __init__(self, settings: MqttSettings, context: SinkContext) -> None:
        super().__init__(settings, context)
        self._settings = settings
        self._address = settings.address()
        self._status_topic = f"{settings.topic}/status"
        self._status: str | None = None
        self._announced: set[str] = set()
        self._reply: ReasonCode | None = None
        self._client = paho.Client(CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5, reconnect_on_failure=False)
        self._connect()
        for source_id in settings.sources or context.source_ids:
            self._announce(source_id)

    def send(self, event: Event, event_id: str) -> None:
        self._publish_event(event, "live")
        for payload in home_assistant.entity_events(event):
            self._publish(self._now_topic(getattr(event, "source_id", "")), payload, expires=True)

    def send_past(self, event: Event, event_id: str) -> None:
        self._publish_event(event, "past")

    def keep_alive(self, station_answers: bool) -> None:
        self._read_network(0)
        status = "online" if station_answers else "offline"
        if status != self._status:
            self._publish(self._status_topic, status, retain=True)
            self._status = status

    def close(self) -> None:
        # With this reason the broker publishes our last will, which says that the station is offline.
        with suppress(OSError):
            self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))

    def _connect(self) -> None:
        settings, client = self._settings, self._client
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._note_reply(reason)
        client.on_publish = lambda _client, _data, _id, reason, _properties: self._note_reply(reason)
        client.connect_timeout = settings.timeout_s
        client.will_set(self._status_topic, "offline", qos=1, retain=True)
        if settings.username:
            client.username_pw_set(settings.username, settings.password.read() if settings.password else None)
        if tls := settings.tls_context():
            client.tls_set_context(tls)
        port = self._address.port or (8883 if tls else 1883)
        reason = self._exchange(lambda: client.connect(self._address.hostname or "", port, _KEEP_ALIVE_S))
        if reason.is_failure:
            raise NasionError(f"the broker at {self._address.hostname} refused the connection: {reason}")

    def _publish_event(self, event: Event, tense: str) -> None:
        source_id = getattr(event, "source_id", None)
        if source_id:
            self._announce(source_id)
        place = f"{tense}/{source_id}" if source_id else "station"
        self._publish(f"{self._settings.topic}/{place}/{event.__struct_config__.tag}", event)

    def _announce(self, source_id: str) -> None:
        prefix = self._settings.discovery_prefix
        if prefix and source_id not in self._announced:
            topic, entity = home_assistant.discovery(prefix, source_id, self._now_topic(source_id), self._status_topic)
            self._publish(topic, entity, retain=True)
            self._announced.add(source_id)

    def _now_topic(self, source_id: str) -> str:
        return f"{self._settings.topic}/now/{source_id}"

    def _publish(self, topic: str, payload: Any, retain: bool = False, expires: bool = False) -> None:
        """Send one message and wait for the broker to acknowledge it."""
        properties = Properties(PacketTypes.PUBLISH)
        if expires:
            properties.MessageExpiryInterval = LIVE_WITHIN_S
        data = payload if isinstance(payload, str) else msgspec.json.encode(payload)
        reason = self._exchange(lambda: self._client.publish(topic, data, 1, retain, properties))
        if reason.is_failure:
            error = RefusedEventError if str(reason) in _PERMANENT_REFUSALS else NasionError
            raise error(f"the broker at {self._address.hostname} refused a message to {topic}: {reason}")

    def _exchange(self, send: Callable[[], object]) -> ReasonCode:
        """Send a packet, and wait for the broker's reply to it."""
        self._reply = None
        deadline = time.monotonic() + self._settings.timeout_s
        try:
            send()
        except OSError as error:
            cause = error.strerror or error
            raise NasionError(f"the broker at {self._address.hostname} cannot be reached: {cause}") from error
        while self._reply is None:
            if time.monotonic() > deadline:
                raise NasionError(f"the broker at {self._address.hostname} did not answer in time")
            self._read_network(0.1)
        return self._reply

    def _read_network(self, timeout_s: float) -> None:
        status = self._client.loop(timeout_s)
        is_refusal = self._reply is not None and self._reply.is_failure
        if status != paho.MQTT_ERR_SUCCESS and not is_refusal:
            raise NasionError(f"the connection to the broker at {self._address.hostname} was lost")

    def _note_reply(self, reason: ReasonCode) -> None:
        self._reply = reason
