"""From a line or a message, as devices write them, to a sample."""

import json
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from time import time as now
from typing import Any, TypeAlias

import msgspec
import structlog

from streamplg import wire
from streamplg.errors import ConfigError, DataError

MAX_PAYLOAD = 2**20  # bytes
# What the outgoing bridge's payloads begin with, so that no incoming one takes them for readings.
OWN_MARK = b'{"source":"streamplg",'

# stream, y, u, seq, t, boot. Where y is ABSENT, it reports only an action.
Reading: TypeAlias = tuple[str, Any, wire.Values, int | None, float | None, int | None]
ABSENT: Any = object()

_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}  # in a second
_WORDS = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0} | dict.fromkeys(
    ("", "null", "none", "n/a", "unknown", "unavailable")
)
_decode = msgspec.json.Decoder().decode
_log = structlog.get_logger()


@dataclass(frozen=True)
class Fields:
    """Where a JSON object holds each part of a sample. By default, under the wire's own keys."""

    observations: Sequence[str] = ()
    actions: Sequence[str] = ()
    time: str | None = None
    time_format: str | None = None
    stamp: bool = False  # use the time of arrival
    seq: str | None = None
    boot: str | None = None
    stream: str | None = None


class Reader:
    """Reads payloads. One that is no sample raises a `DataError` that says why."""

    def __init__(self, fields: Fields) -> None:
        pattern = fields.time_format
        if pattern and pattern not in _UNITS and "%" not in pattern:
            raise ConfigError(
                "--time-format is one of s, ms, us and ns, or a pattern such as "
                f"'%d/%m/%Y %H:%M:%S', not {pattern!r}"
            )
        if fields.stamp and fields.time:
            raise ConfigError("give --time or --stamp, not both")
        self._fields, self._noted = fields, set[str]()
        self._y = self._channels(fields.observations or ["y"])
        self._stream = _getter(fields.stream) if fields.stream else None
        # A device's own `t` or `u` may mean anything, so the wire's keys count only beside its `y`.
        wire_keys = not fields.observations
        self._u = self._channels(fields.actions or ["u"]) if fields.actions or wire_keys else None
        self._seq, self._t, self._boot = (
            _getter(path or key, required=bool(path)) if path or wire_keys else None
            for path, key in ((fields.seq, "seq"), (fields.time, "t"), (fields.boot, "boot"))
        )
        self._needs_object = any((fields.observations, fields.actions, fields.time, fields.seq))

    def read(self, payload: bytes, stream: str | None) -> Reading:
        """Return a payload's sample. It is for `stream`, unless a field names another."""
        if len(payload) > MAX_PAYLOAD:
            raise DataError(f"is longer than {MAX_PAYLOAD:,} bytes")
        try:
            document = _decode(payload)
        except (ValueError, RecursionError):
            document = _loosely(payload)
        u = seq = t = boot = None
        if type(document) is dict or self._needs_object:
            y = self._y(document)
            if self._u and (u := self._u(document)) is ABSENT:
                u = None
            if y is ABSENT and u is None:
                wanted = " or ".join(map(repr, self._fields.observations))
                raise DataError(f"has no field {wanted or 'y; pick its fields with -y'}")
            if self._seq and (seq := self._seq(document)) is not None:
                seq = _count(seq)
            if self._t and (t := self._t(document)) is not None:
                t = _seconds(t, self._fields.time_format)
            if self._boot and (boot := self._boot(document)) is not None:
                boot = _identity(boot)
            if self._stream and (named := self._stream(document)) is not None:
                stream = str(named) if type(named) is int else named
        else:
            y = document if type(document) is float else _values(document)
        if stream is None:
            raise DataError("names no stream; give --stream or --stream-field")
        if type(stream) is not str or not wire.is_name(stream):
            raise DataError(f"a stream's name is 1 to {wire.MAX_NAME} printable bytes")
        return stream, y, u, seq, now() if self._fields.stamp else t, boot

    def _channels(self, paths: Sequence[str]) -> Callable[[Any], Any]:
        getters = [(path, _getter(path, ABSENT)) for path in paths]
        first = getters[0][1]

        def one(document: Any) -> Any:
            value = first(document)
            return value if type(value) is float or value is ABSENT else _values(value)

        def several(document: Any) -> Any:
            values: list[float | None] = []
            absent = []
            for path, get in getters:
                value = get(document)
                if type(value) is float:
                    values.append(value)
                elif type(value) is list:
                    values += map(_number, value)
                elif value is ABSENT:
                    values.append(None)
                    absent.append(path)
                else:
                    values.append(_number(value))
            if len(absent) == len(getters):
                return ABSENT
            if absent and not self._noted.issuperset(absent):  # it may be a slip of the pen
                self._noted.update(absent)
                _log.warning("absent fields count as missing values", fields=absent)
            return values

        return one if len(paths) == 1 else several


def _getter(path: str, absent: Any = None, *, required: bool = False) -> Callable[[Any], Any]:
    """Return what finds `a.b.0` in a document, where a key may itself hold dots."""
    steps = path.split(".")
    plain = len(steps) == 1 and not path.isdecimal()

    def get(document: Any) -> Any:
        if plain:
            value = document.get(path, ABSENT) if type(document) is dict else ABSENT
        else:
            value = _find(document, steps)
            if value is ABSENT and type(document) is dict:  # as in {"a": 1, "a.b": 2}
                value = document.get(path, ABSENT)
        if required and (value is ABSENT or value is None):
            raise DataError(f"has no field {path!r}")
        return absent if value is ABSENT else value

    return get


def _find(value: Any, steps: list[str]) -> Any:
    key = ""
    for step in steps:
        key += step
        if type(value) is dict and key in value:
            value, key = value[key], ""
        elif type(value) is list and key.isdecimal() and int(key) < len(value):
            value, key = value[int(key)], ""
        else:
            key += "."
    return ABSENT if key else value


def _loosely(payload: bytes) -> Any:
    """Read what is nearly JSON: Python's NaN within it, or bare text such as `.5` and `ON`."""
    try:
        text = payload.decode("utf-8-sig").strip("\0 \t\r\n")
        return json.loads(text) if text.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        raise DataError("is not JSON") from None


def _values(value: Any) -> wire.Values:
    return [_number(each) for each in value] if type(value) is list else _number(value)


def _number(value: Any) -> float | None:
    if value is None:
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        if type(value) is str and (word := value.strip().lower()) in _WORDS:
            return _WORDS[word]
        raise DataError(f"{_shown(value)} is not a number") from None


def _count(value: Any) -> int:
    number = _number(value)
    if number is None or not (abs(number) <= 2**52 and number.is_integer()):
        raise DataError(f"{_shown(value)} is not a count of ticks")
    return int(number)


def _identity(value: Any) -> int:
    """Return a boot as an integer. Only its changes matter, so any text will do."""
    if type(value) is int and abs(value) <= 2**52:
        return value
    return zlib.crc32(_shown(value, 200).encode())


def _seconds(value: Any, pattern: str | None) -> float:
    try:
        if pattern and "%" in pattern:
            moment = datetime.strptime(str(value), pattern)
        elif type(value) is str and (":" in value or value[4:5] == "-"):
            moment = datetime.fromisoformat(value.strip())
        elif math.isfinite(number := float(value)):
            return number / _UNITS[pattern] if pattern else _in_seconds(number)
        else:
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        raise DataError(f"{_shown(value)} is not a time; see --time-format") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _in_seconds(number: float) -> float:
    """Read a time too large for seconds in the unit that puts it in this century."""
    if abs(number) < 1e11:
        return number
    for size in _UNITS.values():
        if 9.4e8 < number / size < 4.1e9:
            return number / size
    raise ValueError


def _shown(value: Any, length: int = 40) -> str:
    kind = {"dict": "an object", "list": "a list"}.get(type(value).__name__)
    return kind or repr(value)[:length]
