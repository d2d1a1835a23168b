"""From a model or a controller to the text of its C files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import jinja2

from streamplg.control import PLQG
from streamplg.cplg.model import linear
from streamplg.errors import DataError, ModelError
from streamplg.export import text
from streamplg.export.origin import centred, centred_law, without_constants
from streamplg.export.precision import LIMITS, fit_to_float, scales
from streamplg.export.vectors import HORIZON, vectors
from streamplg.filtering import Model
from streamplg.kernels import guard
from streamplg.kernels.control.law import SWEEPS
from streamplg.kernels.control.layout import MODES
from streamplg.records import Array

_TEMPLATES = {"{}.h": "header.h", "{}.c": "source.c", "{}_selftest.c": "selftest.c"}
_GUARD = {"gate": guard.GATE, "patience": guard.PATIENCE, "rate": guard.RATE, "keep": guard.KEEP}
_LARGEST_ORDER = 128  # its covariance takes half a megabyte in float


@dataclass(frozen=True)
class CSources:
    """An export. In float, each observation may move by its `ranges` from its `origin`."""

    files: dict[str, str]
    origin: Array
    ranges: Array | None

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the files into a folder, which is made if need be, and return their paths."""
        paths = [Path(folder, name) for name in self.files]
        for path in paths:
            if path.exists() and b"streamplg export-c" not in path.read_bytes()[:300]:
                raise DataError(f"{path} exists, and is no export; choose another name or folder")
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.write_text(self.files[path.name], "ascii")
        return paths


def export_c(
    source: Model | PLQG, name: str = "plg", precision: Literal["float", "double"] = "float"
) -> CSources:
    """Return a header, a source and a self-test, whose names and identifiers begin with `name`.

    A model gives its guarded filter. A controller begins anew, with its present setpoint and mode.
    """
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,30}", name):
        raise DataError(f"the name must be a C identifier of up to 31 characters, not {name!r}")
    if name.lower() in ("math", "stdio"):
        raise DataError(f"{name}.h would hide the C library's header; choose another name")
    if precision not in LIMITS:
        raise DataError(f"precision must be float or double, not {precision!r}")
    controller = source if isinstance(source, PLQG) else None
    if isinstance(source, PLQG):
        model = source.design.observer
    elif isinstance(source, Model):
        model = without_constants(linear(source))
    else:
        raise ModelError(f"an export needs a model or a PLQG, not {type(source).__name__}")
    form, signals = model.form, model.signals
    if form.n + form.p > _LARGEST_ORDER:
        raise ModelError(
            f"an export takes {_LARGEST_ORDER} states and observations, not {form.n + form.p}"
        )

    sizes, value, ranges = scales(model), "double", None
    if precision == "float":
        value, ranges = fit_to_float(model, sizes, controller.setpoint if controller else None)
    about = centred(model, value)
    law = centred_law(controller, about, value) if controller else None
    context = {
        "name": name,
        "NAME": name.upper(),
        "real": precision,
        "value": value,
        "limits": LIMITS[precision],
        # Python itself loses digits to a very broad prior.
        "tolerance": max(LIMITS[precision].tolerance, 1e-14 * sizes.breadth),
        "ranges": ranges,
        "dt": signals.dt,
        "observations": signals.observations,
        "actions": signals.actions,
        "y_identifiers": text.identifiers(signals.observations),
        "u_identifiers": text.identifiers(signals.actions),
        "n": form.n,
        "p": form.p,
        "l": len(signals.actions),
        "c": len(law.columns) if law else 0,
        "visible": form.visible,
        "y_origin": about.y0,
        "u_origin": about.u0,
        "system": about.system,
        "noise": form.noise,
        "prior": form.factor,
        "memory": sizes.memory,
        "guard": _GUARD,
        "law": law,
        "modes": MODES,
        "sweeps": SWEEPS,
        "horizon": HORIZON,
        "ticks": vectors(
            model, about, sizes, value, (controller, law) if controller and law else None
        ),
    }
    files = {
        pattern.format(name): _ENVIRONMENT.get_template(f"{template}.jinja").render(context)
        for pattern, template in _TEMPLATES.items()
    }
    return CSources(files, about.y0, ranges)


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("streamplg.export"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.filters.update(literal=text.literal, quoted=text.quoted)
