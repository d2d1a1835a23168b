"""The controlled predictive linear-Gaussian model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamplg.cplg.bank import Bank
from streamplg.cplg.filter import CPLGFilter, Estimate, build_engine
from streamplg.cplg.lds import LDS, checked_lds
from streamplg.cplg.paper import PaperParameters, from_paper, to_paper
from streamplg.cplg.reduction import reduce
from streamplg.cplg.smoother import Smoother
from streamplg.errors import DataError, ModelError
from streamplg.filtering import Engine, Model
from streamplg.filtering.samples import checked_series
from streamplg.kernels.cplg import views
from streamplg.kernels.drivers import fill_plan
from streamplg.records import Array, Record, Signals, as_series, refuse_huge

if TYPE_CHECKING:
    from control import StateSpace

Matrix = list[list[float]]


class _Stored(msgspec.Struct):
    """An LDS as JSON holds it."""

    A: Matrix
    B: Matrix
    H: Matrix
    Q: Matrix
    R: Matrix
    x0: list[float]
    P0: Matrix
    S: Matrix
    D: Matrix
    y_offset: list[float]
    u_offset: list[float]


class CPLG(Model):
    """A linear-Gaussian plant, filtered in its predictive state. The `from_` methods build one."""

    kind = "cplg"

    def __init__(
        self,
        lds: LDS,
        dt: float | None = None,
        observations: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
    ) -> None:
        self.lds = lds
        self.signals = Signals.of(len(lds.H), lds.B.shape[1], dt, observations, actions)
        self.form = reduce(lds)

    @classmethod
    def from_lds(
        cls,
        A: ArrayLike,
        B: ArrayLike | None,
        H: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        x0: ArrayLike | None = None,
        P0: ArrayLike | None = None,
        *,
        S: ArrayLike | None = None,
        D: ArrayLike | None = None,
        y_offset: ArrayLike | None = None,
        u_offset: ArrayLike | None = None,
        dt: float | None = None,
        observations: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
    ) -> Self:
        """Return the cPLG of a linear dynamical system.

            x[t+1] = A x[t] + B (u[t] - u_offset) + w           Cov(w) = Q, Cov(w, v) = S
            y[t] = y_offset + H x[t] + D (u[t] - u_offset) + v  Cov(v) = R

        `x0` and `P0` describe the state at the first sample. What is left out is zero, except
        `P0`, which is then broad. `observations` and `actions` name the columns.
        """
        lds = checked_lds(
            A=A, B=B, H=H, Q=Q, R=R, x0=x0, P0=P0, S=S, D=D, y_offset=y_offset, u_offset=u_offset
        )
        return cls(lds, dt, observations, actions)

    @classmethod
    def from_paper(
        cls,
        g: ArrayLike,
        Gamma: ArrayLike | None,
        C: ArrayLike,
        sigma2: float,
        mu0: ArrayLike,
        Sigma0: ArrayLike,
        *,
        dt: float | None = None,
    ) -> Self:
        """Return the cPLG with the parameters of Rudary and Singh; `Gamma` is (n, l) or None."""
        return cls(from_paper(g, Gamma, C, sigma2, mu0, Sigma0), dt)

    @classmethod
    def from_state_space(
        cls, system: "StateSpace", Q: ArrayLike, R: ArrayLike, **options: Any
    ) -> Self:
        """Add noise to a discrete-time python-control system. `options` go to `from_lds`."""
        if not system.isdtime(strict=True):
            raise ModelError("the system is not in discrete time; pass system.sample(dt)")
        given = {
            "D": system.D,
            "dt": None if system.dt is True else system.dt,
            "observations": system.output_labels,
            "actions": system.input_labels,
        }
        return cls.from_lds(system.A, system.B, system.C, Q, R, **(given | options))

    def to_paper(self) -> PaperParameters:
        """Return g, Gamma, C, sigma2, mu0 and Sigma0, for deviations from the offsets."""
        return to_paper(self.form)

    def to_state_space(self) -> "StateSpace":
        """Return the response to actions, about the offsets, as a python-control system."""
        import control

        lds, signals = self.lds, self.signals
        # python-control keeps the dot for its own use in signal names.
        inputs, outputs = (
            [name.replace(".", "_") for name in names]
            for names in (signals.actions, signals.observations)
        )
        return control.ss(
            lds.A, lds.B, lds.H, lds.D, signals.dt or True, inputs=inputs, outputs=outputs
        )

    @property
    def order(self) -> int:
        """The number of states."""
        return self.form.n

    def engine(self, *, robust: bool = True) -> Engine:
        return build_engine(self.form, self.lds.u_offset, robust=robust, remembers=False)

    def filter(self, *, robust: bool = False) -> CPLGFilter:
        """Return one stream's filter: the exact Kalman answer, or with `robust` a guarded one."""
        return CPLGFilter(self.form, self.lds.u_offset, robust)

    def bank(self, streams: int) -> Bank:
        """Return exact filters for many streams that tick together."""
        return Bank(self.engine(robust=False), self.order, streams)

    def log_likelihood(self, records: Record | Sequence[Record]) -> float:
        """Return the log density of the observed values, summed over the records."""
        engine = self.engine(robust=False)
        result = 0.0
        for record in [records] if isinstance(records, Record) else records:
            y, u = checked_series(record.y, record.u, engine.p, engine.l)
            result += views.log_likelihood(engine.params, engine.start.copy(), y, u)
        return result

    def smooth(self, record: Record, *, states: bool = True) -> Estimate:
        """Return the latent state and noise-free observation at each tick, given all the record.

        Without `states`, the fields `state` and `covariance` are left empty, which saves memory.
        """
        return Smoother(self.form, self.lds.u_offset, record).estimate(states)

    def fill(self, record: Record) -> Record:
        """Return a copy with each missing observation set to its mean, given all the record."""
        filled = record[:]
        filled.y[:] = Smoother(self.form, self.lds.u_offset, record).filled()
        return filled

    def simulate(self, u: ArrayLike | int, seed: int | np.random.Generator | None = None) -> Record:
        """Draw a trajectory under the actions `u`, or of that many ticks at the actions' offset."""
        engine, form, signals = self.engine(robust=False), self.form, self.signals
        if isinstance(u, int | np.integer):
            if u < 0:
                raise DataError(f"cannot simulate {u} ticks")
            u = np.full((u, engine.l), np.nan)
        plan = as_series(u, "u", engine.l).copy()
        refuse_huge(plan, "u")
        fill_plan(plan, engine.operating_action)
        rng = np.random.default_rng(seed)
        first = form.mean + form.factor @ rng.standard_normal(form.n)
        draws = rng.standard_normal((len(plan), len(form.noise))) @ form.noise.T
        y = np.empty((len(plan), engine.p))
        views.simulate(engine.params, first, plan, draws, y)
        return Record(
            y, plan, signals.dt, observations=signals.observations, actions=signals.actions
        )

    def linear_system(self) -> dict[str, Array]:
        return msgspec.structs.asdict(self.lds)

    def to_parameters(self) -> msgspec.Struct:
        return _Stored(**{name: matrix.tolist() for name, matrix in self.linear_system().items()})

    @classmethod
    def from_parameters(cls, parameters: msgspec.Raw, signals: Signals) -> Self:
        lds = checked_lds(**msgspec.structs.asdict(msgspec.json.decode(parameters, type=_Stored)))
        return cls(lds, signals.dt, signals.observations, signals.actions)

    @property
    def summary(self) -> str:
        return f"cPLG of order {self.order}"


def linear(model: Model) -> CPLG:
    """Return the cPLG of any model's linear system."""
    signals = model.signals
    lds = checked_lds(**model.linear_system())
    return CPLG(lds, signals.dt, signals.observations, signals.actions)
