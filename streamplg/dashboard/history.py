"""One stream's recent past, and the columns that plot it.

A tick's place is its `seq` plus an offset, which moves when the sensor starts anew, so that places
always rise. Plots count places from the latest sample.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from streamplg.records import Array
from streamplg.service.client import Message

TICKS = 1000  # that are kept
_NUMBERS = 2**20  # of forecasts that are kept, so that a wide stream keeps fewer ticks
_PROGRESS = 400  # points of a learning curve
_Z50, _Z95 = 0.6745, 1.96

Columns = dict[str, list[Any]]


class View(msgspec.Struct, frozen=True):
    """What a page asks to see of a stream."""

    name: str
    channel: Annotated[int, msgspec.Meta(ge=0)] = 0
    action: Annotated[int, msgspec.Meta(ge=0)] = 0
    ahead: Annotated[int, msgspec.Meta(ge=1, le=TICKS)] = 1  # the age of the past forecasts
    span: Annotated[int, msgspec.Meta(ge=1, le=TICKS)] = 100  # ticks


class _Tick(NamedTuple):
    place: int
    seq: int
    y: Array
    u: Array
    setpoint: Array
    mean: Array  # (horizon, p)
    std: Array


@dataclass
class _Alarm:
    kind: str
    start: int
    end: int | None = None


class History:
    def __init__(self) -> None:
        self.status: Message = {}  # the node's latest answer about the stream
        self.heard = 0  # forecasts
        self.events = 0
        self._ticks: deque[_Tick] = deque(maxlen=TICKS)
        self._commands: deque[tuple[int, Array]] = deque(maxlen=TICKS + 1)
        self._alarms: deque[_Alarm] = deque(maxlen=TICKS)
        self._raised: dict[str, _Alarm] = {}
        self._restarts: deque[int] = deque(maxlen=TICKS)
        self._progress: list[tuple[int, dict[str, float | None]]] = []
        self._offset, self._boot, self._restarting = 0, None, False

    def add(self, message: Message) -> None:
        """Take one of the node's outputs for this stream."""
        if message["type"] == "forecast":
            self._add_forecast(message)
        elif message["type"] != "event":
            place = message["seq"] + self._offset
            if self._commands and self._commands[-1][0] == place:
                self._commands.pop()
            self._commands.append((place, _numbers(message["u"])))
        elif message["kind"] == "restart":
            self._restarting = True
        elif message["kind"] != "model":
            self.events += 1
            place = max(message["seq"] + self._offset, self._latest - TICKS)
            self._set_alarm(message["kind"], message["active"], place)

    def update(self, status: Message) -> None:
        """Take the node's answer about this stream."""
        self.status, samples = status, status["samples"]
        if self._progress and samples < self._progress[-1][0]:
            self._progress.clear()
        # Points come further apart as the curve grows, so that it reaches back to its start.
        first, last = (self._progress[i][0] if self._progress else 0 for i in (0, -1))
        if status["error_ratio"] is not None and samples - last > (last - first) / _PROGRESS:
            self._progress.append((samples, status["learners"] or {"model": status["error_ratio"]}))
        if len(self._progress) > _PROGRESS:
            del self._progress[1:-1:2]

    def settle_alarms(self) -> None:
        """Go by the status for alarms whose events came too early, or were missed."""
        for kind in self._raised.keys() ^ set(self.status["alarms"]):
            self._set_alarm(kind, kind not in self._raised, self._latest)

    @property
    def horizon(self) -> int:
        return len(self._ticks[-1].mean) if self._ticks else 0

    def columns(self, view: View) -> dict[str, Columns]:
        """Return the data of each plot's sources, with NaN for whatever is missing."""
        latest = self._latest
        first = max(latest - view.span + 1, self._ticks[0].place if self._ticks else latest + 1)
        alarms = [
            (max(alarm.start, first), latest + 1 if alarm.end is None else alarm.end, alarm.kind)
            for alarm in self._alarms
            if self._ticks and (alarm.end is None or alarm.end > first)
        ]
        return {
            "past": self._past(view, first),
            "fan": self._fan(view.channel),
            "alarms": {
                "left": [start - latest - 0.5 for start, _, _ in alarms],
                "right": [end - latest - 0.5 for _, end, _ in alarms],
                "kind": [kind for _, _, kind in alarms],
            },
            "restarts": {"x": [place - latest - 0.5 for place in self._restarts if place > first]},
            "progress": self._curves(),
        }

    @property
    def _latest(self) -> int:
        return self._ticks[-1].place if self._ticks else self.status.get("next_seq", 0) - 1

    def _add_forecast(self, message: Message) -> None:
        self.heard += 1
        seq, y = message["seq"], _numbers(message["y"])
        if self._ticks and (message["boot"] != self._boot or seq <= self._ticks[-1].seq):
            if message["boot"] == self._boot and not self._restarting and self._holds(seq, y):
                return  # a node repeats some outputs after its own restart
            self._restarts.append(self._latest + 1)
            self._offset = self._latest + 1 - seq
        self._boot, self._restarting = message["boot"], False
        mean, std = _numbers(message["mean"]), _numbers(message["std"])
        u, setpoint = _numbers(message["u"]), _numbers(self.status.get("setpoint"))
        self._ticks.append(_Tick(seq + self._offset, seq, y, u, setpoint, mean, std))
        while len(self._ticks) > max(2, _NUMBERS // (2 * mean.size)):
            self._ticks.popleft()

    def _holds(self, seq: int, y: Array) -> bool:
        same = (tick for tick in self._ticks if tick.place - self._offset == tick.seq == seq)
        return any(np.array_equal(tick.y, y, equal_nan=True) for tick in same)

    def _set_alarm(self, kind: str, active: bool, place: int) -> None:
        if active and kind not in self._raised:
            self._raised[kind] = _Alarm(kind, place)
            self._alarms.append(self._raised[kind])
        elif not active and kind in self._raised:
            alarm = self._raised.pop(kind)
            # A sensor that has started anew clears its alarms with a seq that has gone back.
            alarm.end = place if place > alarm.start else max(alarm.start, self._latest) + 1

    def _past(self, view: View, first: int) -> Columns:
        """Return a row for each tick from `first` to the one that the latest command is for."""
        x = range(first - self._latest, 2)
        names = ("seq", "y", "u", "setpoint", "command", "mean", "low", "high")
        past: Columns = {name: [math.nan] * len(x) for name in names}

        def put(place: int, **values: float) -> None:
            if 0 <= place - first < len(x):
                for name, value in values.items():
                    past[name][place - first] = value

        for tick in reversed(self._ticks):
            if tick.place + view.ahead < first:
                break
            y, setpoint = _at(tick.y, view.channel), _at(tick.setpoint, view.channel)
            put(tick.place, seq=tick.seq, y=y, setpoint=setpoint, u=_at(tick.u, view.action))
            if view.ahead <= len(tick.mean) and tick.place + view.ahead <= self._latest:
                mean, std = (_at(a[view.ahead - 1], view.channel) for a in (tick.mean, tick.std))
                low, high = mean - _Z95 * std, mean + _Z95 * std
                put(tick.place + view.ahead, mean=mean, low=low, high=high)
        for place, command in self._commands:
            put(place, command=_at(command, view.action))
        return past | {"x": list(x)}

    def _fan(self, channel: int) -> Columns:
        mean = std = np.empty(0)
        if self._ticks and channel < self._ticks[-1].mean.shape[1]:
            mean, std = self._ticks[-1].mean[:, channel], self._ticks[-1].std[:, channel]
        fan = {"x": np.arange(1, len(mean) + 1), "mean": mean}
        for level, z in ((50, _Z50), (95, _Z95)):
            fan |= {f"low{level}": mean - z * std, f"high{level}": mean + z * std}
        return {name: column.tolist() for name, column in fan.items()}

    def _curves(self) -> Columns:
        names = list(self._progress[-1][1]) if self._progress else []
        return {
            "name": names,
            "samples": [[samples for samples, _ in self._progress]] * len(names),
            # A ratio of zero has no place on a logarithmic axis.
            "ratio": [
                [ratios.get(name) or math.nan for _, ratios in self._progress] for name in names
            ],
        }


def _numbers(values: Any) -> Array:
    return np.array(values, dtype=float, ndmin=1)


def _at(values: Array, index: int) -> float:
    return float(values[index]) if index < len(values) else math.nan
