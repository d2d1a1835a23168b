"""The two MQTT packets that come with every sample: PUBLISH and PUBACK.

paho takes 37 µs to read and acknowledge a message, five times all else that a bridge does with it.
So these two are read and written here, and paho has all the others.
"""

import struct
from collections.abc import Iterator

PUBLISH, RETAIN, QOS, REPEAT = 0x30, 0x01, 0x06, 0x08  # in a packet's first byte
_PUBACK, _EXPIRY = 0x40, 0x02


def whole_packets(data: bytearray) -> Iterator[tuple[bytes, int]]:
    """Take each complete packet from `data`, and yield it with the place where its body starts."""
    while True:
        try:
            length, start = _length_at(data, 1)
        except IndexError:
            return
        if len(data) < (end := start + length):
            return
        packet = bytes(data[:end])
        del data[:end]
        yield packet, start


def read_publish(packet: bytes, at: int, version5: bool) -> tuple[str, int, bytes]:
    """Return the topic, the identifier (0 at QoS 0) and the payload."""
    end = at + 2 + (packet[at] << 8 | packet[at + 1])
    topic, identifier = packet[at + 2 : end].decode(errors="replace"), 0
    if packet[0] & QOS:
        identifier, end = packet[end] << 8 | packet[end + 1], end + 2
    if version5:
        length, end = _length_at(packet, end)
        end += length  # past the properties
    return topic, identifier, packet[end:]


def puback(identifier: int) -> bytes:
    return struct.pack("!BBH", _PUBACK, 2, identifier)


def publish(topic: str, payload: bytes, version5: bool, expiry: int | None = None) -> bytes:
    """Return a message at QoS 0, not retained. In MQTT 5, it expires after `expiry` seconds."""
    name, properties = topic.encode(), b""
    if version5:
        properties = b"\0" if expiry is None else struct.pack("!BBI", 5, _EXPIRY, expiry)
    head, length = bytearray([PUBLISH]), 2 + len(name) + len(properties) + len(payload)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return b"".join((head, struct.pack("!BH", length, len(name)), name, properties, payload))


def _length_at(data: bytes | bytearray, at: int) -> tuple[int, int]:
    """Return a length, which has seven bits in each byte, and the place after it."""
    length = 0
    for shift in (0, 7, 14, 21):
        byte, at = data[at], at + 1
        length |= (byte & 0x7F) << shift
        if byte < 0x80:
            return length, at
    raise ValueError("a length of over four bytes")
