"""Whether a channel has repeated one value for far longer than it ever did while healthy.

A coarse sensor, which moves a digit at a time, can rest for long between flickers. It is given
more time, until enough of its rests have been seen. A channel that keeps sticking at one value and
recovering, as an idle pump's flow does at 0, is taken to belong there.
"""

import math

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import Pointer

# DIGIT is the smallest move so far, and FLICKERS counts the moves of about that size. The channel
# was last stuck at REST, and has recovered from there RECOVERIES times running.
LAST, RUN, LONGEST, MOVES, DIGIT, FLICKERS, REST, RECOVERIES, FLATNESS_SIZE = range(9)

_SHORTEST = 10.0  # repeats
_MARGIN = 4.0  # times the longest healthy run
_COARSE = 4000.0  # repeats that a coarse sensor is allowed, over the number of its moves
_LEAP = 0.25  # of the value: a first move that is smaller may be one digit
_HABIT = 3.0  # recoveries


@inline
def is_stuck(flat: Pointer, y: float) -> bool:
    """Take a value, which changes nothing if it is missing."""
    last, run, moves = flat[LAST], flat[RUN], flat[MOVES]
    move, patience, stuck = abs(y - last), max(_SHORTEST, _MARGIN * flat[LONGEST]), False
    if run >= patience and moves > 0.0:
        if 2.0 * flat[FLICKERS] > moves:
            patience = max(patience, _COARSE / moves)
        if last == flat[REST] and flat[RECOVERIES] >= _HABIT:
            run = 0.0
        stuck = run >= patience
    if move == 0.0 or math.isnan(y):
        flat[RUN] += move == 0.0
        return bool(stuck)
    if stuck:
        flat[RECOVERIES] = flat[RECOVERIES] * (last == flat[REST]) + 1.0
        # If repeats are the channel's habit, this may have been just a long one.
        flat[REST], run = last, patience * (flat[LONGEST] > 2.0)
    if move > 0.0:
        flat[LONGEST], flat[MOVES] = max(flat[LONGEST], run + 1.0), moves + 1.0
        if moves == 0.0 or move < 0.75 * flat[DIGIT]:
            flat[DIGIT], flat[FLICKERS] = move, moves > 0.0 or move < _LEAP * abs(y)
        else:
            flat[FLICKERS] += move < 1.5 * flat[DIGIT]
    flat[LAST], flat[RUN] = y, 0.0
    return False
