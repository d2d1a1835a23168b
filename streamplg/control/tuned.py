"""A finished controller, and the engine that runs it."""

from dataclasses import dataclass, replace

import numpy as np

from streamplg.control.margins import Margins
from streamplg.control.plant import Plant
from streamplg.cplg import CPLG
from streamplg.filtering import Engine
from streamplg.kernels.control import layout
from streamplg.kernels.control.loop import ARITHMETIC


@dataclass(frozen=True)
class Design:
    """A finished controller: an observer's model, and a law on that observer's state."""

    plant: Plant
    observer: CPLG
    law: layout.Law
    margins: Margins
    ticks: int  # in which the loop settles

    def engine(self, *, delivers: bool, robust: bool = True) -> Engine:
        """Return the loop in automatic mode, with a setpoint of zero."""
        base = self.observer.engine(robust=robust)
        start = np.concatenate([base.start, np.full(layout.memory_size(base.p, base.l), np.nan)])
        own = layout.memory_views(start, base.p, base.l)
        own.head[:] = layout.AUTOMATIC, self.law.pace, 0, layout.NO_FAULT
        own.setpoint[:] = 0.0
        params = layout.pack(self.law, base.params, len(base.start), base.l, delivers=delivers)
        return replace(base, arithmetic=ARITHMETIC, params=params, start=start, commands=True)
