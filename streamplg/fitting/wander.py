"""Models of a plant whose level wanders, as with a changing room temperature or load.

The same high-pass filter on y and u leaves the response to actions as it was, and takes the wander
out of the noise. The model of the filtered data then gets it back, as one slow state a channel:

    b[t+1] = SLOWEST b[t] + (SLOWEST - _POLE) e[t]          b + e takes the place of e
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_banded

from streamplg.fitting.subspace import SLOWEST, Innovations
from streamplg.records import Array

_POLE = 0.95


def high_pass(z: Array, age: NDArray[np.intp]) -> Array:
    """Return f[t] = _POLE f[t-1] + z[t] - z[t-1], from 0 at the start of each stretch."""
    goes_on = age > 0
    changes = np.diff(z, axis=0, prepend=z[:1]) * goes_on[:, None]
    recursion = np.array([np.ones(len(z)), -_POLE * np.roll(goes_on, -1)])
    return np.ascontiguousarray(solve_banded((1, 0), recursion, changes))


def with_wander(system: Innovations) -> Innovations:
    """Turn a model of high-passed data into one of the data."""
    A, B, H, K, R = system[:5]
    p, one = len(H), np.eye(len(H))
    return Innovations(
        A=np.block([[A, K], [np.zeros_like(H), SLOWEST * one]]),
        B=np.pad(B, [(0, p), (0, 0)]),
        H=np.hstack([H, one]),
        K=np.vstack([K, (SLOWEST - _POLE) * one]),
        R=R,
        drift=np.zeros(len(A) + p),
        level=np.zeros(p),
        D=system.D,
    )
