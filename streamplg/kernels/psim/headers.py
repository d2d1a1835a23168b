"""Named tuples of sizes, which compiled code reads in place.

A PSIM's routines share some sixty sizes and offsets. Passed by value to each of them, those would
make up much of the code that has to be compiled.
"""

# numba's extension decorators have no types.
# mypy: allow-untyped-decorators

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model

_POINTER = types.CPointer(types.float64)


class _Header(types.Type):  # type: ignore[misc]
    def __init__(self, fields: tuple[str, ...]) -> None:
        self.fields = tuple(name for name in fields if name != "params")
        super().__init__(f"header_{self.fields[0]}")


register_model(_Header)(
    lambda manager, of: models.PrimitiveModel(manager, of, manager[_POINTER].get_value_type())
)


@intrinsic
def header(_: Any, start: Any, kind: Any) -> Any:
    """View the numbers from `start`, which never change, as the integer fields of a named tuple.

    The field `params` is `start` itself.
    """
    return _Header(kind.instance_class._fields)(start, kind), lambda *call: call[3][0]


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Header

    def generic_resolve(self, of: _Header, name: str) -> Any:
        return _POINTER if name == "params" else types.intp if name in of.fields else None


@lower_getattr_generic(_Header)
def _read(_: Any, builder: Any, of: _Header, start: Any, name: str) -> Any:
    if name == "params":
        return start
    number = builder.load(builder.gep(start, [cgutils.intp_t(of.fields.index(name))]))
    number.set_metadata("invariant.load", builder.module.add_metadata([]))
    return builder.fptosi(number, cgutils.intp_t)
