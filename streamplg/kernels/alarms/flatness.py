"""Whether a channel has repeated one value for far longer than it ever did while healthy.

A coarse sensor, which moves a digit at a time, can rest for long between flickers. It is given
more time, until enough of its rests have been seen.
"""

import math

from streamplg.kernels.jit import inline
from streamplg.kernels.memory import Pointer

# DIGIT is the smallest move so far, and FLICKERS counts the moves of about that size.
LAST, RUN, LONGEST, MOVES, DIGIT, FLICKERS, RESTED_AT, FLATNESS_SIZE = range(8)

SHORTEST = 10.0  # repeats
_MARGIN = 4.0  # times the longest healthy run
_COARSE = 4000.0  # repeats that a coarse sensor is allowed, over the number of its moves
_LEAP = 0.25  # of the value: a first move that is smaller may be one digit


@inline
def is_stuck(flat: Pointer, y: float) -> bool:
    move, run, moves = abs(y - flat[LAST]), flat[RUN], flat[MOVES]
    patience = max(SHORTEST, _MARGIN * flat[LONGEST])
    if run >= patience and 2.0 * flat[FLICKERS] > moves:
        patience = max(patience, _COARSE / moves)
    stuck = run >= patience and moves > 0.0
    if move == 0.0 or math.isnan(y):
        flat[RUN] += move == 0.0
        return bool(stuck)
    if move > 0.0:
        if stuck:
            # It teaches only if the channel has rested at this value before, as an idle pump does,
            # or in part if repeats are its habit.
            run = run if flat[LAST] == flat[RESTED_AT] else patience * (flat[LONGEST] > 2.0)
            flat[RESTED_AT] = flat[LAST]
        flat[LONGEST], flat[MOVES] = max(flat[LONGEST], run + 1.0), moves + 1.0
        if moves == 0.0:
            flat[DIGIT], flat[FLICKERS] = move, move < _LEAP * abs(y)
        elif move < 0.75 * flat[DIGIT]:
            flat[DIGIT], flat[FLICKERS] = move, 1.0
        else:
            flat[FLICKERS] += move < 1.5 * flat[DIGIT]
    flat[LAST], flat[RUN] = y, 0.0
    return False
