"""The outlier guard, shared by every kind of filter.

A value far outside its forecast is treated as missing, for `PATIENCE` ticks. If it lasts
longer, it is believed, so a true step is followed and the guard cannot lock a channel out. The gate
widens while a channel's errors run larger than its model says, and for a while after two jumps
have proved true, to their size. It never narrows below `GATE`.
"""

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import Pointer

GATE = 6.0  # standard deviations
PATIENCE = 1  # ticks
RATE = 0.02  # the errors' level is an average over about 50 ticks
KEEP = 0.998  # a true jump's square halves in about 350 ticks

# A channel's memory, which starts at zero.
_EXCESS, _STREAK, _LAST_JUMP, _PROVEN, GUARD_SIZE = range(5)


@inline
def error_level(memory: Pointer) -> float:
    """Return a channel's recent squared errors in forecast variances, and at least 1."""
    return float(1.0 + max(memory[_EXCESS], 0.0))


@inline
def admits(memory: Pointer, squared_error: float) -> bool:
    """Decide on one value, given its squared error in forecast variances."""
    gate = GATE**2 * error_level(memory)
    memory[_EXCESS] += RATE * (min(squared_error, gate) - 1.0 - memory[_EXCESS])
    if memory[_LAST_JUMP] > GATE:
        memory[_LAST_JUMP] *= KEEP
        memory[_PROVEN] *= KEEP
    if squared_error <= max(gate, 4.0 * memory[_PROVEN]):
        memory[_STREAK] = 0.0
        return True
    memory[_STREAK] += 1.0
    if memory[_STREAK] == PATIENCE + 1:
        memory[_PROVEN], memory[_LAST_JUMP] = min(memory[_LAST_JUMP], squared_error), squared_error
    return bool(memory[_STREAK] > PATIENCE)
