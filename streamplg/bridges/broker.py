"""A connection to an MQTT broker that comes back by itself, driven from one thread."""

import select
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote, urlsplit

import structlog

from streamplg.bridges import packets
from streamplg.bridges.buffering import BufferedSocket
from streamplg.errors import ConfigError, LinkError
from streamplg.service.sockets import is_local

try:
    from paho.mqtt import client as paho
    from paho.mqtt.enums import CallbackAPIVersion
    from paho.mqtt.packettypes import PacketTypes
    from paho.mqtt.properties import Properties
    from paho.mqtt.subscribeoptions import SubscribeOptions
except ModuleNotFoundError:
    raise ConfigError(
        'MQTT needs paho-mqtt: run pip install ".[mqtt]" in streamplg\'s folder'
    ) from None

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE = 15  # seconds
_UNANSWERED = 500  # QoS 1 messages that paho holds until the broker has them
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0  # seconds between attempts
_PASSING = ("Server unavailable", "Server busy", "Connection rate exceeded", "Quota exceeded")
_log = structlog.get_logger()


@dataclass(frozen=True)
class Broker:
    url: str
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    cert: Path | None = None
    cert_key: Path | None = None
    version5: bool = True
    insecure: bool = False

    def address(self) -> tuple[str, int, bool, str | None]:
        """Return host, port, whether to use TLS, and the user."""
        try:
            url = urlsplit(self.url if "://" in self.url else f"mqtt://{self.url}")
            port = url.port or _PORTS[url.scheme]
            if not url.hostname or url.scheme not in _PORTS or url.path.strip("/"):
                raise ValueError
            url.hostname.encode("idna")
        except (ValueError, KeyError):
            raise ConfigError("--broker looks like mqtt://HOST:1883 or mqtts://HOST:8883") from None
        tls, user = url.scheme == "mqtts", self.user or unquote(url.username or "") or None
        if url.password is not None:
            raise ConfigError(
                "others can read a command line; give the password in STREAMPLG_MQTT_PASSWORD "
                "or with --password-file"
            )
        if self.password is not None and user is None:
            raise ConfigError("a password needs --user")
        if (self.ca_file or self.cert) and not tls:
            raise ConfigError("certificates need a broker that begins mqtts://")
        local = url.hostname == "localhost" or is_local(f"tcp://{url.hostname}:{port}")
        if self.password is not None and not (tls or local or self.insecure):
            raise ConfigError("mqtt:// would show the password; use mqtts://, or --insecure")
        return url.hostname, port, tls, user

    def tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert:
                context.load_cert_chain(self.cert, self.cert_key)
        except OSError as error:
            files = ", ".join(str(p) for p in (self.ca_file, self.cert, self.cert_key) if p)
            raise ConfigError(f"cannot use {files}: {error.strerror}") from None
        return context


class _Client(paho.Client):
    def _create_socket(self) -> Any:
        return BufferedSocket(cast(Any, super()._create_socket()))


class Connection:
    """Call `serve` often. `session` is MQTT 5's terms for one that outlasts the connection.

    A refusal before the first success is a mistake in the settings, and raises. Later ones are
    tried again, since a broker that is being set up anew may refuse for a while.
    """

    def __init__(
        self, broker: Broker, client_id: str, session: dict[str, int] | None = None
    ) -> None:
        host, port, tls, user = broker.address()
        self._version5, self.ready = broker.version5, False
        self.on_ready: Callable[[bool], None] = lambda resumed: None
        # It gets the flags of the packet's first byte, the topic, the identifier and the payload.
        self.on_message: Callable[[int, str, int, bytes], None] = lambda *_: None
        self.client = client = _Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if broker.version5 else not session,
            protocol=paho.MQTTv5 if broker.version5 else paho.MQTTv311,
            reconnect_on_failure=False,
        )
        client.username_pw_set(user, broker.password)
        client.max_queued_messages_set(_UNANSWERED)
        if tls:
            client.tls_set_context(broker.tls())
        if broker.version5:
            terms = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            for name, value in (session or {}).items():
                setattr(terms, name, value)
            client.connect_async(host, port, _KEEPALIVE, clean_start=not session, properties=terms)
        else:
            client.connect_async(host, port, _KEEPALIVE)
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_socket_register_write = lambda *_: None  # so that only `serve` writes
        self._name, self._worked = f"{host}:{port}", False
        self._ready_at, self._retry_at, self._pause, self._cause = 0.0, 0.0, _FIRST_PAUSE, ""

    def serve(self, timeout: float) -> None:
        """Write what is queued, and read what comes within `timeout` seconds."""
        client = self.client
        client.loop_misc()
        client.loop_write()
        if (link := self._link) is None:
            self._connect(timeout)
            return
        link.flush()
        if select.select([link], [link] * bool(link.unsent), [], timeout)[0]:
            try:
                lasts = link.fill()
                self._read(link)
            except (IndexError, ValueError):
                self.abort("what it sends is not MQTT")
                return
            if not lasts:
                self._tell_paho(b"")

    def subscribe(self, topics: Sequence[str]) -> None:
        """Subscribe at QoS 1, and in MQTT 5 ask not to be sent retained messages."""
        terms: Any = 1
        if self._version5:
            terms = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        self.client.subscribe([(topic, terms) for topic in topics])

    def acknowledge(self, identifier: int) -> None:
        if link := self._link:
            link.send(packets.puback(identifier))

    def publish(self, topic: str, payload: bytes, qos: int, expiry: int | None = None) -> bool:
        """Return whether there was room. Only a message at QoS 0 can have an `expiry`."""
        if qos:
            return self.client.publish(topic, payload, qos).rc != paho.MQTT_ERR_QUEUE_SIZE
        if link := self._link:
            link.send(packets.publish(topic, payload, self._version5, expiry))
        return link is not None

    def abort(self, cause: str) -> None:
        """End the connection, so that nothing still on its way arrives."""
        if link := self._link:
            link.forget_unsent()
            self._failed(cause)
            self._tell_paho(b"")

    def close(self) -> None:
        if link := self._link:
            link.parting, self.client.on_disconnect = 1.0, None
            self.client.disconnect()
            self.client.loop_write()

    @property
    def _link(self) -> BufferedSocket | None:
        return cast(BufferedSocket | None, self.client.socket())

    def _read(self, link: BufferedSocket) -> None:
        for packet, start in packets.whole_packets(link.unread):
            if packet[0] & 0xF0 == packets.PUBLISH:
                self.on_message(packet[0], *packets.read_publish(packet, start, self._version5))
            elif not self._tell_paho(packet):
                return

    def _tell_paho(self, packet: bytes) -> bool:
        """Return whether the connection lasts. An empty packet ends it."""
        if link := self._link:
            link.show(packet)
            self.client.loop_read()
        return self._link is not None

    def _connect(self, timeout: float) -> None:
        if time.monotonic() < self._retry_at:
            time.sleep(timeout)
            return
        try:
            self.client.reconnect()
        except ssl.SSLCertVerificationError as error:
            self._refused(f"its certificate is not trusted ({error.verify_message}); see --ca-file")
        except OSError as error:
            self._failed(error.strerror or str(error))

    def _connected(self, _: Any, __: Any, flags: paho.ConnectFlags, reason: Any, ___: Any) -> None:
        if not reason.is_failure:
            self.ready = self._worked = True
            self._cause, self._ready_at = "", time.monotonic()
            _log.info("connected", broker=self._name)
            self.on_ready(flags.session_present)
        elif str(reason) in _PASSING:
            self._failed(str(reason))
        else:
            hint = "; try --protocol 3.1.1" if "protocol version" in str(reason) else ""
            self._refused(f"it refuses the connection: {str(reason).lower()}{hint}")

    def _disconnected(self, _: Any, __: Any, ___: Any, reason: Any, ____: Any) -> None:
        if self.ready and time.monotonic() - self._ready_at > _LONGEST_PAUSE:
            self._pause = _FIRST_PAUSE
        if self.ready:
            self._failed("the connection ended" if reason == "Unspecified error" else str(reason))
        elif time.monotonic() >= self._retry_at:
            self._failed("it hung up; does it need mqtts://, --cert or --protocol 3.1.1?")

    def _refused(self, cause: str) -> None:
        if not self._worked:
            raise LinkError(f"the broker at {self._name}: {cause}")
        self._failed(cause)

    def _failed(self, cause: str) -> None:
        if cause != self._cause:
            _log.warning("no broker; trying again", broker=self._name, cause=cause)
        self.ready, self._cause = False, cause
        self._retry_at = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
