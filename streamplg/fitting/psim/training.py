"""DAgger and forward training, for experts that have been chosen.

Both run the online filter itself, with its learner set to collect windows and not to solve. A
trained model is therefore just a stream that has learned already, and can go on learning.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamplg.filtering import Filter
from streamplg.kernels.psim.fourier import set_anchors
from streamplg.kernels.psim.layout import (
    COLLECTING,
    HIGHEST,
    LOWEST,
    MEAN,
    MEMORY,
    RANGE,
    VALUES,
    VARIANCE,
    pack,
)
from streamplg.kernels.psim.learning import solve
from streamplg.psim import PSIM
from streamplg.records import Array, Record

_LAST_MAP_ROUNDS = 3


def scaled(model: PSIM, records: Sequence[Record]) -> PSIM:
    """Return an untrained model that knows the range and the spread of each channel."""
    z = np.ma.masked_invalid(np.vstack([np.hstack([record.y, record.u]) for record in records]))
    m, state = model.layout, model.first_state()
    ranges = state[m.ranges : m.end].reshape(-1, RANGE)
    statistics = np.ma.stack([z.min(axis=0), z.max(axis=0), z.mean(axis=0), z.var(axis=0)])
    ranges[:, [LOWEST, HIGHEST, MEAN, VARIANCE]] = statistics.filled(0.0).T
    ranges[:, VALUES] = z.count(axis=0)
    for e in model.experts:
        set_anchors(m, e, state)
    return model.with_learning(state)


def collect(model: PSIM, records: Sequence[Record], first: int | None = None) -> Array:
    """Run the model with its weights fixed, and return its state with the windows added.

    Windows begin after `first` ticks of a record, or else once an expert has all its lags.
    """
    experts = [e if first is None else e._replace(first=first) for e in model.experts]
    params = pack(model.layout._replace(mode=COLLECTING), experts, model.designs, model.maps)
    stream = Filter(replace(model.engine(), params=params))
    for record in records:
        stream.run(record.y, record.u)
        stream.reset()
    return stream.snapshot()


def solved(model: PSIM, state: Array, rounds: int = 1) -> Array:
    """Return the state with weights fitted to its windows, which span this many passes."""
    state, counts = state.copy(), [e.counts + MEMORY for e in model.experts]
    state[counts] /= rounds  # the ridge answers to the data, however often they were seen
    solve(model.engine().params, state)
    return state


def dagger(model: PSIM, records: Sequence[Record], rounds: int) -> Iterator[PSIM]:
    """Yield a stationary filter after each round.

    A round runs the last filter over the records, adds the windows that it visits to those of all
    earlier rounds, and fits the next.
    """
    model, counts = scaled(model, records), [e.counts + MEMORY for e in model.experts]
    for done in range(1, rounds + 1):
        state = collect(model, records)
        model = model.with_learning(solved(model, state, done))
        yield model
        memory, state = state[counts], model.first_state()
        state[counts] = memory
        model = model.with_learning(state)


def forward(model: PSIM, records: Sequence[Record], ticks: int) -> PSIM:
    """Return a filter with a map for each tick, fitted on the states that earlier maps lead to.

    The last map serves all later ticks too. It is fitted on them, and so also on its own states.
    """
    (e,), blank = model.experts, scaled(model, records).first_state()
    maps = np.zeros((ticks, e.noise - e.weights))
    model = model.with_experts(model.designs, maps)
    for tick in [*range(ticks), *[ticks - 1] * _LAST_MAP_ROUNDS]:
        end = None if tick == ticks - 1 else tick + 1 + model.layout.steps
        state = collect(model.with_learning(blank), [record[:end] for record in records], tick)
        maps[tick:] = solved(model, state)[e.weights : e.noise]
        blank[e.noise : e.anchors] = state[e.noise : e.anchors]
    return model.with_learning(blank)
