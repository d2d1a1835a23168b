"""A PSIM in a model file. Kernels check no bounds, so every size in a file is checked here."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec
import numpy as np

from streamplg.errors import ModelError
from streamplg.kernels.psim.fourier import WAVE_GROUP
from streamplg.kernels.psim.layout import EXPERT_BLOCKS, SHARED_BLOCKS, Design, Expert, Layout
from streamplg.records import Array

_MAX_EXPERTS, _MAX_PAST, _MAX_WAVES = 16, 1024, 1024
_NEVER_NEGATIVE = ("losses", "record", "reviews", "variances", "samples", "counts", "noise")

Blocks = dict[str, list[float]]


class Parameters(msgspec.Struct):
    horizon: int
    designs: tuple[Design, ...]
    maps: list[list[float]]
    learned: list[Blocks] | None  # what the experts share, and then each one's own


def _places(m: Layout, experts: Sequence[Expert]) -> Iterator[dict[str, slice]]:
    for part, names in [(m, SHARED_BLOCKS), *((e, EXPERT_BLOCKS) for e in experts)]:
        yield {a: slice(getattr(part, a), getattr(part, b)) for a, b in pairwise(names)}


def store(
    horizon: int,
    designs: tuple[Design, ...],
    maps: Array,
    m: Layout,
    experts: Sequence[Expert],
    state: Array | None,
) -> Parameters:
    learned = None
    if state is not None:
        places = _places(m, experts)
        learned = [{name: state[at].tolist() for name, at in part.items()} for part in places]
    return Parameters(horizon, designs, maps.tolist(), learned)


def check_designs(designs: Sequence[Design], m: Layout) -> None:
    if not 1 <= len(designs) <= _MAX_EXPERTS:
        raise ModelError(f"a PSIM has 1 to {_MAX_EXPERTS} experts, not {len(designs)}")
    width = m.p + m.l
    for design in designs:
        spans = {(len(wave) - 1) / width for wave in design.waves}
        if not (
            0 <= design.fed <= design.steps
            and 1 <= design.steps <= m.steps
            and 0 <= design.lags * width <= _MAX_PAST
            and 0 <= design.memory < 2**53
            and design.ridge > 0
            and len(design.waves) in range(0, _MAX_WAVES + 1, WAVE_GROUP)
            and len(spans) <= 1
            and spans <= set(range(1, design.lags + 2))
        ):
            raise ModelError(f"the sizes of its expert {design.name!r} do not fit together")


def maps_of(stored: Parameters, first: Expert) -> Array:
    size = first.noise - first.weights
    if any(len(weights) != size for weights in stored.maps):
        raise ModelError(f"each of its maps must have {size} numbers")
    return np.array(stored.maps).reshape(-1, size)


def state_of(learned: list[Blocks], m: Layout, experts: Sequence[Expert]) -> Array:
    if len(learned) != 1 + len(experts):
        raise ModelError(f"learned must have {1 + len(experts)} parts, not {len(learned)}")
    state = np.zeros(experts[-1].end)
    for blocks, places in zip(learned, _places(m, experts), strict=True):
        for name, at in places.items():
            values = blocks.get(name, [])
            if len(values) != at.stop - at.start:
                raise ModelError(
                    f"{name} must have {at.stop - at.start} numbers, not {len(values)}"
                )
            # An overdue solution is the one count that may be below zero.
            if name in _NEVER_NEGATIVE and min(values[:2] if name == "counts" else values) < 0:
                raise ModelError(f"{name} must not be negative")
            state[at] = values
    return state
