"""From an LDS's latent state x to the orthonormalised predictive state s.

Entry i of s is what the i-th future observation adds to the earlier ones. In that basis the stack
[H; A] is zero above its diagonal, so one sweep of reflections finds it. The powers of A, whose
rows are nearly equal on a fast-sampled plant, are never formed.
"""

from typing import NamedTuple

import numpy as np

from streamplg.cplg.lds import LDS, square_root
from streamplg.kernels.cplg.layout import visible_states
from streamplg.records import Array


class PredictiveForm(NamedTuple):
    """[y; s'] = system @ [s; u; 1] + noise @ w, with w standard normal."""

    system: Array
    noise: Array
    mean: Array  # of s at the first sample
    factor: Array  # of its covariance
    to_latent: Array  # x = to_latent @ s

    @property
    def n(self) -> int:
        return len(self.mean)

    @property
    def p(self) -> int:
        return len(self.system) - self.n

    @property
    def H(self) -> Array:
        return self.system[: self.p, : self.n]

    @property
    def A(self) -> Array:
        return self.system[self.p :, : self.n]

    @property
    def B(self) -> Array:
        return self.system[self.p :, self.n : -1]

    @property
    def visible(self) -> int:
        """The states from this one on never reach an observation."""
        return visible_states(self.system, self.n)


def reduce(lds: LDS) -> PredictiveForm:
    """Return the same system in the orthonormalised predictive state (Theorem 1)."""
    p = len(lds.H)
    scale = _visibility(lds)
    stack, rotation = _staircase(lds.H / scale, scale[:, None] * lds.A / scale)
    from_latent = rotation.T * scale

    def transformed(rows: Array) -> Array:
        return np.vstack([rows[:p], from_latent @ rows[p:]])

    drive = transformed(np.vstack([lds.D, lds.B]))
    bias = np.pad(lds.y_offset, (0, len(scale))) - drive @ lds.u_offset
    return PredictiveForm(
        system=np.column_stack([stack, drive, bias]),
        noise=triangular(transformed(square_root(lds.noise))),
        mean=from_latent @ lds.x0,
        factor=triangular(from_latent @ square_root(lds.P0)),
        to_latent=np.ascontiguousarray(rotation / scale[:, None]),
    )


def triangular(root: Array) -> Array:
    """Return the lower triangular factor, with no negative pivot, of root @ root.T."""
    factor = np.transpose(np.linalg.qr(root.T, mode="r"))
    return np.asarray(factor * np.where(np.diag(factor) < 0, -1.0, 1.0))


def _visibility(lds: LDS) -> Array:
    """Return each latent state's effect on future observations, as a power of two.

    A rotation mixes the states, so they must first be brought to comparable units.
    """
    n = len(lds.A)
    A = lds.A / max(1.0, np.abs(np.linalg.eigvals(lds.A)).max())
    rows = [lds.H]
    for _ in range(2 * n):
        rows.append(rows[-1] @ A)
    effects = np.linalg.norm(rows, axis=0)
    # Each channel counts in its own noise, or in its own size where it has none.
    unit = np.sqrt(np.diag(lds.R + lds.H @ lds.Q @ lds.H.T))
    unit = np.where(unit > 0, unit, effects.max(axis=1))
    effect = np.linalg.norm(effects[unit > 0] / unit[unit > 0, None], axis=0)
    return np.asarray(np.exp2(np.round(np.log2(np.where(effect > 0, effect, 1.0)))))


def _staircase(H: Array, A: Array) -> tuple[Array, Array]:
    """Return [H T; T' A T], zero above its diagonal, and the orthogonal T."""
    p, n = H.shape
    # Rounding here perturbs A for good, and a plant far from zero magnifies that.
    stack = np.vstack([H, A, np.eye(n)], dtype=np.longdouble)
    for i in range(n):
        # With its largest entry first, a reflection leaves out the states that this row cannot see.
        j = i + int(np.argmax(np.abs(stack[i, i:])))
        stack[:, [i, j]] = stack[:, [j, i]]
        stack[[p + i, p + j]] = stack[[p + j, p + i]]
        if stack[i, i] != 0:
            v = stack[i, i:] / stack[i, i]
            v[0] += np.linalg.norm(v)
            v /= np.sqrt(v @ v / 2)
            stack[:, i:] -= np.outer(stack[:, i:] @ v, v)
            stack[p + i : p + n] -= np.outer(v, v @ stack[p + i : p + n])
        if stack[i, i] < 0:
            stack[:, i] *= -1
            stack[p + i] *= -1
    return np.tril(stack[: p + n]).astype(float), stack[p + n :].astype(float)
