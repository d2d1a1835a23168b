"""A loop closed on a simulated plant, which may differ from the controller's model."""

import numpy as np

from streamplg.cplg import CPLG
from streamplg.filtering import Engine
from streamplg.kernels.control.loop import rehearse
from streamplg.kernels.cplg.layout import pack
from streamplg.records import Array


def simulate(
    loop: Engine,
    plant: CPLG,
    setpoints: Array,
    loads: Array,
    *,
    gain: float = 1.0,
    noise: Array | None = None,
    settled: bool = False,
) -> tuple[Array, Array]:
    """Return the noise-free y and the commanded u of a plant that starts at rest at its offsets.

    `loads` are added to the actions, `gain` scales their effect, and `noise` is the sensors'.
    A loop whose filter starts `settled` is spared the covariance's updates.
    """
    lds, n = plant.lds, plant.order
    system = plant.form.system.copy()
    system[:, -1] -= (gain - 1) * system[:, n:-1] @ lds.u_offset
    system[:, n:-1] *= gain
    params, _ = pack(system, *plant.form[1:4], robust=False, remembers=False)
    y = np.zeros(setpoints.shape) if noise is None else noise.copy()
    u = np.tile(lds.u_offset, (len(y), 1))
    rehearse(
        loop.params, loop.start.copy(), params, np.zeros(n), setpoints, loads.copy(), y, u, settled
    )
    return y, u
