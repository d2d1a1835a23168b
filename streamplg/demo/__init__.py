"""The demo: a node, three sensors and a dashboard as processes of their own, and a watcher."""

from streamplg.demo.parts import HEATER_SETPOINT
from streamplg.demo.show import running

__all__ = ["HEATER_SETPOINT", "running"]
