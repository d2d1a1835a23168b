"""The outlier guard, shared by every kind of filter.

A value far outside its forecast is treated as missing, at most `PATIENCE` times in a row. After
that it is believed, so a true step is followed and the guard cannot lock a channel out. The gate
widens while a channel's errors run larger than its model says, and never narrows below `GATE`.
"""

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import Pointer

GATE = 6.0  # standard deviations
PATIENCE = 2  # ticks
_RATE = 0.02  # the errors' level is an average over about 50 ticks

# A channel's memory, which starts at zero.
_EXCESS, _STREAK = range(2)
GUARD_SIZE = 2


@inline
def admits(memory: Pointer, squared_error: float) -> bool:
    """Decide on one value, given its squared error in forecast variances."""
    gate = GATE**2 * (1.0 + max(memory[_EXCESS], 0.0))
    memory[_EXCESS] += _RATE * (min(squared_error, gate) - 1.0 - memory[_EXCESS])
    if squared_error <= gate:
        memory[_STREAK] = 0.0
        return True
    memory[_STREAK] += 1.0
    return bool(memory[_STREAK] > PATIENCE)
