"""Our PUBLISH and PUBACK, against paho's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt import client as paho

from streamplg.bridges import packets

TOPICS = st.text("ab/é", min_size=1, max_size=200)
PAYLOADS = st.sampled_from([0, 1, 120, 127, 128, 16_380, 16_384, 2**21]).map(
    lambda size: b"x" * size
)


class Capture(bytearray):
    def send(self, data):
        self.extend(data)
        return len(data)

    def close(self):
        pass


def by_paho(version5, act):
    protocol = paho.MQTTv5 if version5 else paho.MQTTv311
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=protocol, manual_ack=True)
    client._sock = written = Capture()
    act(client)
    return bytes(written)


def terms(**values):
    properties = paho.Properties(paho.PacketTypes.PUBLISH)
    for name, value in values.items():
        setattr(properties, name, value)
    return properties


@given(TOPICS, PAYLOADS, st.booleans(), st.none() | st.integers(1, 2**31), st.integers(1, 65_535))
def test_we_write_what_paho_writes(topic, payload, version5, expiry, identifier):
    extra = expiry and terms(MessageExpiryInterval=expiry)
    expected = by_paho(version5, lambda client: client.publish(topic, payload, properties=extra))
    assert packets.publish(topic, payload, version5, expiry) == expected
    assert packets.puback(identifier) == by_paho(version5, lambda c: c.ack(identifier, 1))


@given(TOPICS, PAYLOADS, st.booleans(), st.integers(0, 1), st.integers(0, 400))
def test_we_read_what_paho_writes_wherever_it_is_cut(topic, payload, version5, qos, cut):
    extra = terms(UserProperty=("unit", "°C" * 100))
    data = 2 * by_paho(version5, lambda client: client.publish(topic, payload, qos, False, extra))
    unread, messages = bytearray(), []
    for part in (data[:cut], data[cut:]):
        unread += part
        messages += [
            packets.read_publish(*each, version5) for each in packets.whole_packets(unread)
        ]
    assert messages == [(topic, qos, payload)] * 2  # paho's first identifier is 1
    assert not unread


def test_an_endless_length_is_refused():
    with pytest.raises(ValueError, match="four bytes"):
        list(packets.whole_packets(bytearray(b"\x30" + b"\xff" * 9)))
