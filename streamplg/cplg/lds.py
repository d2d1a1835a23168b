"""A linear dynamical system, checked.

x[t+1] = A x[t] + B (u[t] - u_offset) + w[t]                Cov(w) = Q, Cov(w, v) = S
y[t] = y_offset + H x[t] + D (u[t] - u_offset) + v[t]       Cov(v) = R
x at the first sample has mean x0 and covariance P0
"""

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamplg.errors import DataError, ModelError
from streamplg.records import LARGEST, Array, as_floats

MAX_SIZE = 512  # of the state, the observation and the action
_ROUNDING = 1e-7  # asymmetry or negativity that a computed or single-precision covariance may have


class LDS(msgspec.Struct, frozen=True, eq=False):
    """The matrices of the equations above, read-only and of consistent shapes."""

    A: Array
    B: Array
    H: Array
    Q: Array
    R: Array
    x0: Array
    P0: Array
    S: Array
    D: Array
    y_offset: Array
    u_offset: Array

    @property
    def noise(self) -> Array:
        """The covariance of [v; w]."""
        return np.block([[self.R, self.S.T], [self.S, self.Q]])


def checked_lds(**given: ArrayLike | None) -> LDS:
    """Build an LDS from the names of its fields. Each error names the matrix at fault."""
    A, H = (np.atleast_2d(finite(given[name], name)) for name in "AH")
    n, p = len(A), len(H)
    B = np.empty((n, 0)) if given["B"] is None else finite(given["B"], "B")
    l = B.shape[1] if B.ndim > 1 else B.size if n == 1 else 1
    if not 0 < min(n, p) <= max(n, p, l) <= MAX_SIZE:
        raise ModelError(
            f"A, H and B give {n} states, {p} observations and {l} actions; a model has "
            f"1 to {MAX_SIZE} states and observations, and at most {MAX_SIZE} actions"
        )
    shapes = {"A": (n, n), "B": (n, l), "H": (p, n), "Q": (n, n), "R": (p, p), "x0": (n,)}
    shapes |= {"P0": (n, n), "S": (n, p), "D": (p, l), "y_offset": (p,), "u_offset": (l,)}
    fields = {name: shaped(given.get(name), name, shape) for name, shape in shapes.items()}
    for name in ("Q", "R", "P0"):
        fields[name] = checked_covariance(fields[name], name)
    if given.get("P0") is None:
        fields["P0"] = _broad_prior(fields["H"], fields["Q"], fields["R"])
    for matrix in fields.values():
        matrix.flags.writeable = False
    lds = LDS(**fields)
    checked_covariance(lds.noise, "S is too large for Q and R: the noises' joint covariance")
    return lds


def finite(values: ArrayLike | None, name: str) -> Array:
    try:
        array = as_floats(np.nan if values is None else values, name)
    except DataError as error:
        raise ModelError(str(error)) from None
    if not np.all(np.abs(array) <= LARGEST):
        raise ModelError(f"{name} must hold finite numbers within ±{LARGEST:g}")
    return array


def shaped(values: ArrayLike | None, name: str, shape: tuple[int, ...]) -> Array:
    """Return a copy of this shape, or zeros for None. A row or a column may come flat."""
    array = np.zeros(shape) if values is None else finite(values, name)
    flat = array.ndim < 2 or len(shape) < 2
    if array.shape != shape and not (flat and np.squeeze(array).shape == _squeezed(shape)):
        raise ModelError(f"{name} must have shape {shape}, not {array.shape}")
    return array.reshape(shape).copy()


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def checked_covariance(matrix: Array, name: str) -> Array:
    correlation, _ = _correlation(matrix)
    if np.abs(correlation - correlation.T).max() > _ROUNDING:
        raise ModelError(f"{name} must be symmetric")
    if np.linalg.eigvalsh(correlation)[0] < -_ROUNDING * len(matrix):
        raise ModelError(f"{name} must be positive semidefinite")
    return (matrix + matrix.T) / 2


def _correlation(covariance: Array) -> tuple[Array, Array]:
    """Scale to a unit diagonal, so that no channel's units hide another's."""
    std = np.sqrt(np.abs(np.diag(covariance)))
    unit = np.where(std > 0, std, std.max() or 1.0)
    return covariance / np.outer(unit, unit), std


def square_root(covariance: Array) -> Array:
    """Return a matrix whose product with its transpose is `covariance`, which may be singular."""
    correlation, std = _correlation(covariance)
    values, vectors = np.linalg.eigh(correlation)
    # The root of a rounding error would be a false source of noise, eight digits larger.
    values[values < len(values) * np.finfo(float).eps * values[-1]] = 0.0
    return np.asarray(std[:, None] * vectors * np.sqrt(values))


def _broad_prior(H: Array, Q: Array, R: Array) -> Array:
    """Return a P0 that lets the first samples, not x0, decide the state."""
    gains = np.sum(H**2, axis=1)
    seen = np.diag(R)[gains > 0] / gains[gains > 0]
    return np.asarray(1e8 * (max([*np.diag(Q), *seen]) or 1.0) * np.eye(len(Q)))
