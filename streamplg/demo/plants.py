"""The demo's simulated plants."""

import itertools
import math
from collections import deque
from collections.abc import Iterator

import numpy as np

ROOM = 21.0  # °C
# Of each round of the pump, in ticks: when its pressure gauge sticks, and when its link is down.
_ROUND, _STUCK, _LINK_DOWN = 600, range(100, 175), range(405, 417)


class Heater:
    """0.8 °C for each % of power, with a time constant of 120 ticks and 4 ticks of dead time."""

    def __init__(self, seed: int) -> None:
        self.ambient = self._temperature = ROOM
        self._on_the_way = deque([0.0] * 4)
        self._rng = np.random.default_rng(seed)

    def measure(self) -> float:
        return self._temperature + 0.1 * self._rng.standard_normal()

    def apply(self, power: float) -> None:
        self._on_the_way.append(power)
        rest = self.ambient + 0.8 * self._on_the_way.popleft()
        self._temperature += (rest - self._temperature) / 120


def pump_samples(seed: int) -> Iterator[tuple[list[float], float] | None]:
    """Yield a pump's pressure in bar and temperature in °C, and its speed in %; None if lost."""
    rng = np.random.default_rng(seed)
    pressure, temperature, speed, gauge = 3.0, 48.0, 60.0, 3.0
    for tick in itertools.count():
        if tick % 25 == 0:
            speed = float(rng.integers(45, 76))
        if tick % _ROUND not in _STUCK:
            gauge = pressure + 0.25 * math.sin(tick / 2.5) + 0.03 * rng.standard_normal()
        y = [gauge, temperature + 0.05 * rng.standard_normal()]
        yield None if tick % _ROUND in _LINK_DOWN else (y, speed)
        pressure += (0.05 * speed - pressure) / 6 + 0.02 * rng.standard_normal()
        temperature += (30 + 0.3 * speed - temperature) / 30
