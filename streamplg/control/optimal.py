"""PLQG as Rudary and Singh state it: the policy with the least expected quadratic cost.

    cost = Σ over ticks of (μ' W_μ μ + 2 u' W_μu μ + u' W_u u) + μ' W_final μ at the end
    u[t] = Π[t] μ        Π[t] = −(W_u + L' V[t+1] L)⁻¹ (W_μu + L' V[t+1] G)
    V[t] = W_μ + G' V[t+1] G + (W_μu' + G' V[t+1] L) Π[t]

μ and u are deviations from the model's offsets. The sums run on the orthonormalised state s, with
μ = M s, so that they hold on fast-sampled plants too. `weights` and `gain` give the paper's view.
"""

import copy
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamplg.control.riccati import best_action, riccati, settled_covariance
from streamplg.control.settings import square
from streamplg.cplg import CPLG
from streamplg.cplg.lds import shaped
from streamplg.cplg.paper import window
from streamplg.errors import ControlError
from streamplg.filtering import Filter
from streamplg.kernels.cplg.views import read_state
from streamplg.records import Array

_MAX_NUMBERS = 2**27  # in the values of all ticks


class Policy:
    """The optimal actions for a quadratic cost over `horizon` ticks, or for ever."""

    def __init__(
        self,
        model: CPLG,
        W_mu: ArrayLike,
        W_u: ArrayLike,
        W_mu_u: ArrayLike | None = None,
        W_final: ArrayLike = 0.0,
        horizon: int | None = None,
    ) -> None:
        self._solve(model, window(model.form, model.order)[0], W_mu, W_u, W_mu_u, W_final, horizon)
        self._charges_doubt = False

    @classmethod
    def from_lqg(
        cls,
        model: CPLG,
        W_x: ArrayLike,
        W_u: ArrayLike,
        W_x_u: ArrayLike | None = None,
        W_final: ArrayLike = 0.0,
        horizon: int | None = None,
    ) -> Self:
        """Return the policy for a cost on the latent state of `model.lds` (Theorem 3)."""
        policy = cls.__new__(cls)
        policy._solve(model, model.form.to_latent, W_x, W_u, W_x_u, W_final, horizon)
        policy._charges_doubt = True
        return policy

    def _solve(
        self,
        model: CPLG,
        view: Array,
        W: ArrayLike,
        W_u: ArrayLike,
        cross: ArrayLike | None,
        W_final: ArrayLike,
        horizon: int | None,
    ) -> None:
        """Solve for a cost on `view` @ s."""
        A, B, size = model.form.A, model.form.B, len(view)
        most = _MAX_NUMBERS // A.size
        if horizon is not None and not (isinstance(horizon, Integral) and 1 <= horizon <= most):
            raise ControlError(f"horizon must be None, or a whole number from 1 to {most:,}")
        W, final = square(W, size, "the state's weight"), square(W_final, size, "W_final")
        effort, cross = (
            square(W_u, B.shape[1], "W_u"),
            shaped(cross, "the cross term", (B.shape[1], size)),
        )
        if not B.size or np.linalg.eigvalsh(effort)[0] <= 0:
            raise ControlError("the model needs actions, and W_u must be positive definite")
        for matrix in (W - cross.T @ np.linalg.solve(effort, cross), final):
            if np.linalg.eigvalsh(matrix)[0] < -1e-9 * max(W.max(), matrix.max()):
                raise ControlError("the cost of a tick and W_final must be positive semidefinite")
        self.model, self.horizon, self._effort = model, horizon, effort
        self._params, self._state_size = model.engine().params, len(model.filter().snapshot())
        self._W, self._cross, self._final = view.T @ W @ view, cross @ view, view.T @ final @ view
        V = self._final if horizon else riccati(A, B, self._W, self._cross, effort)
        if not np.isfinite(V).all():
            raise ControlError("the cost has no bound: the actions do not reach a mode that grows")
        self._values, self._gains = [V], []
        for _ in range(horizon or 1):
            gain, _ = best_action(A, B, self._cross, effort, V)
            V = self._W + A.T @ V @ A + (self._cross.T + A.T @ V @ B) @ gain
            self._values.append(V := (V + V.T) / 2)
            self._gains.append(gain)
        self._values.reverse()
        self._gains.reverse()

    def action(self, f: Filter, t: int = 0) -> Array:
        """Return the action for tick `t`, given a filter that has taken the ticks before it."""
        return self.model.lds.u_offset + self._gains[self._index(t)] @ self._state(f)[0]

    def gain(self, t: int = 0) -> Array:
        """Return Π[t], which acts on μ."""
        return self._gains[self._index(t)] @ self._from_mu()

    @property
    def weights(self) -> tuple[Array, Array, Array, Array]:
        """W_μ, W_u, W_μu and W_final."""
        back = self._from_mu()
        return (
            back.T @ self._W @ back,
            self._effort,
            self._cross @ back,
            back.T @ self._final @ back,
        )

    def cost_to_go(self, f: Filter, t: int = 0) -> float:
        """Return the expected cost from tick `t` to the end, if no observation goes missing."""
        if self.horizon is None:
            raise ControlError("an endless cost is infinite; see average_cost")
        (mean, P), f = self._state(f), copy.deepcopy(f)
        cost = mean @ self._values[self._index(t)] @ mean
        for V in self._values[t + 1 :]:
            f.step(f.forecast(1).mean[0])  # the covariance does not depend on the value
            before, P = P, self._state(f)[1]
            cost += self._tick_cost(before, P, V)
        return float(cost + self._charges_doubt * np.trace(self._final @ P))

    def average_cost(self) -> float:
        """Return the expected cost of a tick in the long run."""
        if self.horizon is not None:
            raise ControlError("a finite horizon has no long run; see cost_to_go")
        form, p = self.model.form, self.model.form.p
        noise = form.noise @ form.noise.T
        P = settled_covariance(form.A, form.H, noise[p:, p:], noise[:p, :p], noise[p:, :p])
        return self._tick_cost(P, P, self._values[0])

    def _state(self, f: Filter) -> tuple[Array, Array]:
        """Return the mean and covariance of s."""
        n, state = self.model.order, f.snapshot()
        if len(state) != self._state_size:
            raise ControlError("the filter must be one of this policy's model")
        mean, columns = np.empty(n), np.zeros((n, n))
        read_state(self._params, state, mean, columns)
        return mean, columns.T @ columns

    def _index(self, t: int) -> int:
        if self.horizon is not None and not 0 <= t < self.horizon:
            raise ControlError(f"t must be from 0 to {self.horizon - 1}, not {t}")
        return t if self.horizon else 0

    def _from_mu(self) -> Array:
        M = window(self.model.form, self.model.order)[0]
        if np.linalg.matrix_rank(M) < self.model.order:
            raise ControlError("μ does not determine this model's state, so there is no such view")
        return np.asarray(np.linalg.pinv(M))

    def _tick_cost(self, before: Array, after: Array, V: Array) -> float:
        """Return what a tick's noise adds, given the covariances of s before and after it."""
        form = self.model.form
        noise = form.noise[form.p :]
        news = form.A @ before @ form.A.T + noise @ noise.T - after  # how far the mean will move
        return float(np.trace(V @ news) + self._charges_doubt * np.trace(self._W @ before))
