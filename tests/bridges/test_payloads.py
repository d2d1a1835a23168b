import contextlib
import json
import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from streamplg import wire
from streamplg.bridges.payloads import ABSENT, Fields, Reader
from streamplg.errors import ConfigError, DataError

NOON = 1_709_294_400.0  # 2024-03-01 12:00 UTC


def read(payload, stream="s", **fields):
    text = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return Reader(Fields(**fields)).read(text, stream)


@pytest.mark.parametrize(
    ("payload", "y"),
    [
        (b"21.5", 21.5),
        (b" 21\r", 21.0),
        (b'"21.5"', 21.5),
        (b"+.5", 0.5),
        (b"21.5\0", 21.5),
        (b"\xef\xbb\xbf21.5", 21.5),
        (b"ON", 1.0),
        (b"false", 0.0),
        (b"null", None),
        (b"unavailable", None),
        (b'[1, null, "3"]', [1.0, None, 3.0]),
        (b'\xef\xbb\xbf{"y": 2}', 2.0),
    ],
)
def test_values_as_devices_write_them(payload, y):
    assert read(payload) == ("s", y, None, None, None, None)


def test_the_nan_that_python_writes_is_a_missing_channel():
    first, second = read({"y": [1.0, math.nan]})[1]
    assert first == 1.0
    assert math.isnan(second)


def test_the_wires_keys_need_no_options():
    sample = {"stream": "a", "y": [1, 2], "u": 3, "seq": 4, "t": 5, "boot": 6}
    reading = Reader(Fields(stream="stream")).read(json.dumps(sample).encode(), None)
    assert reading == ("a", [1, 2], 3, 4, 5, 6)
    assert read({"u": 3})[1:3] == (ABSENT, 3)


def test_fields_are_picked_through_objects_lists_and_dotted_keys():
    payload = {"env": {"pm2.5": 7, "xyz": [1, 2, 3]}, "a.b": "4", "relay": "OFF", "t": "warm"}
    paths = ["env.pm2.5", "env.xyz.1", "a.b", "env.xyz"]
    reading = read(payload, observations=paths, actions=["relay"])
    assert reading == ("s", [7, 2, 4, 1, 2, 3], 0, None, None, None)
    assert read([NOON, 8], observations=["1"], time="0") == ("s", 8, None, None, NOON, None)


def test_an_absent_field_is_missing_and_is_pointed_out_once():
    reader = Reader(Fields(["a", "typo"]))
    with capture_logs() as log:
        assert [reader.read(b'{"a": 1}', "s")[1] for _ in range(3)] == [[1, None]] * 3
    assert [entry["fields"] for entry in log] == [["typo"]]


@pytest.mark.parametrize(
    ("value", "time_format", "seconds"),
    [
        ("2024-03-01T12:00:00Z", None, NOON),
        ("2024-03-01 13:00:00.25+01:00", None, NOON + 0.25),
        ("2024-03-01T12:00:00.123456789", None, NOON + 0.123456),
        ("01/03/2024 12:00", "%d/%m/%Y %H:%M", NOON),
        (NOON, None, NOON),
        (str(NOON), None, NOON),
        (int(NOON) * 10**3 + 500, None, NOON + 0.5),
        (int(NOON) * 10**9, None, NOON),
        (1500, "ms", 1.5),
    ],
)
def test_times(value, time_format, seconds):
    t = read({"y": 1, "at": value}, time="at", time_format=time_format)[4]
    assert t == pytest.approx(seconds, rel=0, abs=1e-6)


def test_stamps_and_boots():
    assert time.time() <= read(1, stamp=True)[4] <= time.time()
    a, again, b = (read({"y": 1, "boot": name})[5] for name in ("a", "a", "b"))
    assert a == again != b


@pytest.mark.parametrize(
    ("payload", "fields", "cause"),
    [
        (b'{"y": 1', {}, "not JSON"),
        (b"\xff\xfe", {}, "not JSON"),
        (b"[" * 100_000, {}, "not JSON"),
        (b"21,5", {}, "'21,5' is not a number"),
        (b"1" * 2**21, {}, "longer than"),
        ({"temp": 1}, {}, "pick its fields with -y"),
        ({"y": {"a": 1}}, {}, "an object is not a number"),
        (5, {"observations": ["a", "b"]}, "no field 'a' or 'b'"),
        ({"y": 1}, {"time": "at"}, "no field 'at'"),
        ({"y": 1, "t": "03/04/2024 10:00"}, {}, "see --time-format"),
        ({"y": 1, "t": 20240301120000}, {}, "see --time-format"),
        ({"y": 1, "seq": 1.5}, {}, "not a count"),
        ({"y": 1}, {"stream": None}, "names no stream"),
        ({"y": 1}, {"stream": "a\nb"}, "printable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_sample_gets_its_cause(payload, fields, cause):
    with pytest.raises(DataError, match=cause):
        read(payload, **fields)


def test_an_unknown_time_format_is_refused_at_once():
    with pytest.raises(ConfigError, match="--time-format"):
        Reader(Fields(time_format="weeks"))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5), st.lists
)
KEYS = st.sampled_from(["y", "u", "t", "seq", "boot", "stream"])


@given(st.binary() | st.dictionaries(KEYS, VALUES).map(lambda each: json.dumps(each).encode()))
def test_any_payload_is_refused_or_can_be_sent(payload):
    with contextlib.suppress(DataError):
        stream, y, *rest = Reader(Fields(stream="stream")).read(payload, "s")
        assert wire.is_name(stream)
        assert wire.encode([None if y is ABSENT else y, *rest])
