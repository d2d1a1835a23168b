"""A cPLG's filter: the common interface, with the views that a Kalman user expects."""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamplg.cplg.paper import window
from streamplg.cplg.reduction import PredictiveForm, triangular
from streamplg.filtering import Engine, Filter
from streamplg.filtering.samples import checked_series
from streamplg.kernels.cplg import views
from streamplg.kernels.cplg.filter import ARITHMETIC
from streamplg.kernels.cplg.layout import pack
from streamplg.kernels.drivers import HELD, drivers
from streamplg.records import Array, refuse_huge


class Estimate(msgspec.Struct, frozen=True, eq=False):
    """The latent state and the noise-free observation at a sample, filtered or smoothed."""

    state: Array
    covariance: Array
    observation: Array
    observation_std: Array


def build_engine(form: PredictiveForm, action: Array, *, robust: bool, remembers: bool) -> Engine:
    params, start = pack(*form[:4], robust=robust, remembers=remembers)
    start[HELD : HELD + len(action)] = action
    drivers(ARITHMETIC).restart(params, start)
    return Engine(ARITHMETIC, params, start, form.p, len(action))


class CPLGFilter(Filter):
    """The exact Kalman answer, unless it is `robust`."""

    def __init__(self, form: PredictiveForm, action: Array, robust: bool) -> None:
        super().__init__(build_engine(form, action, robust=robust, remembers=True))
        self._form, self._robust = form, robust

    @property
    def mu(self) -> Array:
        """The mean of the next n observations, tick after tick, if actions stay at their offset."""
        plan = self._engine.operating_action[None]
        return self.forecast(self._form.n, plan).mean.ravel()

    @property
    def Sigma(self) -> Array:
        """The covariance that goes with `mu`."""
        M, noise = window(self._form, self._form.n)
        factor = np.zeros((self._form.n, self._form.n))
        views.read_state(self._params, self._memory, np.empty(self._form.n), factor)
        root = np.hstack([M @ factor.T, noise])
        return np.asarray(root @ root.T)

    def estimate(self) -> Estimate:
        """Return the filtered latent state and the denoised observation at the last sample."""
        y, u = np.empty((0, self._engine.p)), np.empty((0, self._engine.l))
        return Estimate(*(field[0] for field in self._estimates(y, u, 1)))

    def track(self, y: ArrayLike, u: ArrayLike | None = None) -> Estimate:
        """Step through a series, and return `estimate()` after each sample, with time on axis 0."""
        y, u = checked_series(y, u, self._engine.p, self._engine.l)
        refuse_huge(y, "y")
        refuse_huge(u, "u")
        if len(u) != len(y):
            u = np.full((len(y), self._engine.l), np.nan)
        return Estimate(*self._estimates(y, u, len(y)))

    def _estimates(self, y: Array, u: Array, count: int) -> tuple[Array, ...]:
        n, p, frozen = self._form.n, self._engine.p, self._frozen
        out = (count, n), (count, n, n), (count, p), (count, p)
        results = tuple(map(np.empty, out))
        views.estimate(
            (self._params, self._memory),
            (frozen.params, frozen.start),
            self._form.to_latent,
            y,
            u,
            results,
        )
        return results

    @cached_property
    def _frozen(self) -> Engine:
        """The same sensors on a plant that stands still."""
        form, p = self._form, self._form.p
        system = np.vstack([form.system[:p], np.eye(form.n, form.system.shape[1])])
        noise = triangular(np.vstack([form.noise[:p], np.zeros_like(form.noise[p:])]))
        still = form._replace(system=system, noise=noise)
        return build_engine(still, self._engine.operating_action, robust=False, remembers=False)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._form, self._engine.operating_action, self._robust
        return type(self), arguments, self.snapshot()
