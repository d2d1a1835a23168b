"""One command from one state."""

from streamplg.kernels.control.layout import ACTION, COLUMN, LOWER, RATE, UPPER, Loop
from streamplg.kernels.jit import inline, routine
from streamplg.kernels.memory import Pointer

SWEEPS = 30


@inline
def limited(action: Pointer, last: float, wanted: float) -> float:
    """Keep an action within its rate, and above all within its limits."""
    wanted = min(max(wanted, last - action[RATE]), last + action[RATE])
    return float(min(max(wanted, action[LOWER]), action[UPPER]))


@routine
def decide(m: Loop, s: Pointer, reference: Pointer, last: Pointer, command: Pointer) -> None:
    """Write the commanded entries of `command`, which must not be `last`."""
    n, wanted, clipped = m.plant.n, m.scratch + 2 * (m.p + m.l), False
    for k in range(m.c):
        row, action = m.gain + k * (n + m.p + m.l + 1), m.actions + k * ACTION
        move, column = row[n + m.p + m.l], int(action[COLUMN])
        for j in range(n):
            move += row[j] * s[j]
        for i in range(m.p):
            move += row[n + i] * reference[i]
        for j in range(m.l):
            move += row[n + m.p + j] * last[j]
        wanted[k] = last[column] + move
        command[column] = limited(action, last[column], wanted[k])
        clipped |= command[column] != wanted[k]
    # The free actions make up for the limited ones: coordinate descent on the cost-to-go.
    for _ in range(SWEEPS if clipped and m.c > 1 else 0):
        for k in range(m.c):
            action, slope = m.actions + k * ACTION, 0.0
            for j in range(m.c):
                shortfall = command[int(m.actions[j * ACTION + COLUMN])] - wanted[j]
                slope += m.coupling[k * m.c + j] * shortfall
            column = int(action[COLUMN])
            best = command[column] - slope / m.coupling[k * m.c + k]
            command[column] = limited(action, last[column], best)
