"""An actuator's loop: python actuator.py oven tcp://127.0.0.1:5556

It applies each of the node's commands, and switches off by itself whenever none is valid: before
the first, and when the node or the network fails.
"""

import signal
import sys

import streamplg as sp

SAFE = 0.0


def set_power(percent: float) -> None:
    print(f"power {percent:.1f}", flush=True)  # drive your hardware here


signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that `finally` runs then too
try:
    with sp.Actuator(sys.argv[1], SAFE, sys.argv[2]) as actions:
        for (power,) in actions:
            set_power(power)
finally:
    set_power(SAFE)
