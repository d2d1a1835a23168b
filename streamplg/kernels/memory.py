"""Pointers and SIMD values for kernels.

The matrices of a filter are so small that numba's array views, its index checks and the
preambles of its vectorised loops cost more than the arithmetic. Kernels therefore work on
pointers into arrays whose sizes their Python callers have checked, and say where to use SIMD:

    x = pointer(array) + 3      x[i] is array.flat[3 + i]
    v = lanes(x, 4)             v[i] is x[4 i : 4 i + 4] as one value, with + - * and /

Numbers and lanes mix freely, so one function can serve a single stream or a tile of streams.
"""

# numba's extension decorators have no types.
# mypy: allow-untyped-decorators

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from streamplg.kernels.jit import inline

# These types exist only inside compiled code.
Pointer: TypeAlias = Any
Lanes: TypeAlias = Any

# Doubles in one AVX register. LLVM splits or joins them to suit other processors.
WIDTH = 4
LINE = 8  # doubles in a cache line
WIDE = 4 * WIDTH  # enough registers at once that no addition waits for the one before it

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_POINTER = types.CPointer(types.float64)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        self.vector = ir.VectorType(_DOUBLE, width)
        super().__init__(f"lanes{width}")


class _LanePointer(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.item = _Lanes(width)
        super().__init__(f"lanes{width}*")


register_model(_Lanes)(lambda manager, of: models.PrimitiveModel(manager, of, of.vector))
register_model(_LanePointer)(
    lambda manager, of: models.PrimitiveModel(manager, of, _DOUBLE.as_pointer())
)


def _keep_loops_plain(builder: Any) -> None:
    """Stop LLVM from unrolling and vectorising the loops of a function that works on pointers.

    On loops this short that runs up to a third faster, and it compiles a third sooner.
    """
    builder.function.attributes.add("optsize")


@intrinsic
def plain_loops(_: Any) -> Any:
    """Ask for plain loops in a function that offsets no pointer itself. Its callees' count too."""
    return types.void(), lambda _, builder, *__: _keep_loops_plain(builder)


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """Return the address of a C-ordered float64 array's first item."""
    if array.layout != "C" or array.dtype != types.float64:
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        _keep_loops_plain(builder)
        return context.make_array(array)(context, builder, args[0]).data

    return _POINTER(array), emit


@intrinsic
def aligned(_: Any, start: Any) -> Any:
    """Skip fewer than `LINE` doubles, to the start of a cache line: lanes across two are slow."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        index = builder.lshr(builder.ptrtoint(args[0], cgutils.intp_t), cgutils.intp_t(3))
        return builder.gep(args[0], [builder.and_(builder.neg(index), cgutils.intp_t(LINE - 1))])

    return _POINTER(_POINTER), emit


@intrinsic(prefer_literal=True)
def lanes(_: Any, start: Any, width: Any) -> Any:
    """View the doubles from `start` in groups of `width`, a constant."""
    return _LanePointer(width.literal_value)(start, width), lambda *call: call[3][0]


@intrinsic(prefer_literal=True)
def gather(_: Any, start: Any, stride: Any, width: Any) -> Any:
    """Return start[0], start[stride], … as lanes. A stride of 0 repeats one number."""
    result = _Lanes(width.literal_value)

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = ir.Constant(result.vector, ir.Undefined)
        for lane in range(result.width):
            address = builder.gep(args[0], [builder.mul(args[1], args[1].type(lane))])
            vector = builder.insert_element(vector, builder.load(address), _INDEX(lane))
        return vector

    return result(start, types.intp, width), emit


@intrinsic
def scatter(_: Any, start: Any, stride: Any, values: Any) -> Any:
    """Write lanes to start[0], start[stride], …"""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        for lane in range(values.width):
            address = builder.gep(args[0], [builder.mul(args[1], args[1].type(lane))])
            builder.store(builder.extract_element(args[2], _INDEX(lane)), address)

    return types.void(start, types.intp, values), emit


def _addresses(context: Any, builder: Any, signature: Any, args: Any, width: int) -> list[Any]:
    offsets = context.make_array(signature.args[1])(context, builder, args[1]).data
    places = (builder.gep(offsets, [_INDEX(lane)]) for lane in range(width))
    return [builder.gep(args[0], [builder.load(place)]) for place in places]


@intrinsic(prefer_literal=True)
def gather_at(_: Any, start: Any, offsets: Any, width: Any) -> Any:
    """Return start[offsets[0]], start[offsets[1]], … as lanes."""
    result = _Lanes(width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _addresses(context, builder, signature, args, result.width)
        vector = result.vector(ir.Undefined)
        for lane, address in enumerate(addresses):
            vector = builder.insert_element(vector, builder.load(address), _INDEX(lane))
        return vector

    return result(start, offsets, width), emit


@intrinsic
def scatter_at(_: Any, start: Any, offsets: Any, values: Any) -> Any:
    """Write lanes to start[offsets[0]], start[offsets[1]], …"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for lane, address in enumerate(_addresses(context, builder, signature, args, values.width)):
            builder.store(builder.extract_element(args[2], _INDEX(lane)), address)

    return types.void(start, offsets, values), emit


@intrinsic(prefer_literal=True)
def grouping(_: Any, start: Any, rows: Any) -> Any:
    """Return a token for groups of `rows`, a constant, or of 1 if `start` has streams in lanes."""
    result = _POINTER if isinstance(start, _LanePointer) else _LanePointer(rows.literal_value)
    return result(start, rows), lambda *call: call[3][0]


@intrinsic
def group_size(_: Any, like: Any) -> Any:
    """Return the rows that one value holds in a `grouping`."""
    size = 1 if like == _POINTER else like.item.width
    return types.intp(like), lambda *_: cgutils.intp_t(size)


@intrinsic
def grouped(_: Any, start: Any, like: Any) -> Any:
    """View the rows from `start` in a `grouping`."""
    return (start if like == _POINTER else like)(start, like), lambda *call: call[3][0]


@intrinsic
def root(_: Any, values: Any) -> Any:
    """Return the square root of a number, or of each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        name = f"llvm.sqrt.v{values.width}f64" if isinstance(values, _Lanes) else "llvm.sqrt.f64"
        of = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, of, name), args)

    return values(values), emit


@intrinsic
def if_above(_: Any, values: Any, floor: Any, then: Any, otherwise: Any) -> Any:
    """Return `then if values > floor else otherwise`, for a number or for each lane."""
    result = then if isinstance(then, _Lanes) else values

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right, *choices = (
            _widen(context, builder, *each, result)
            for each in zip(args, signature.args, strict=True)
        )
        return builder.select(builder.fcmp_ordered(">", left, right), *choices)

    return result(values, floor, then, otherwise), emit


@intrinsic(prefer_literal=True)
def integers(_: Any, start: Any, count: Any) -> Any:
    """Return the first `count` numbers, a constant, as a tuple of integers."""
    result = types.UniTuple(types.intp, count.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        numbers = (builder.load(builder.gep(args[0], [_INDEX(i)])) for i in range(result.count))
        items = [builder.fptosi(number, cgutils.intp_t) for number in numbers]
        return context.make_tuple(builder, result, items)

    return result(start, count), emit


@intrinsic
def total(_: Any, values: Any) -> Any:
    """Return the sum of the lanes, always added in the same order. A number is its own sum."""
    if values == types.float64:
        return values(values), lambda *call: call[3][0]

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        terms = [builder.extract_element(args[0], _INDEX(lane)) for lane in range(values.width)]
        while len(terms) > 1:
            terms = [*terms[2:], builder.fadd(terms[0], terms[1])]
        return terms[0]

    return types.float64(values), emit


def _widen(context: Any, builder: Any, value: Any, of: Any, result: Any) -> Any:
    if of == result:
        return value
    number = context.cast(builder, value, of, types.float64)
    first = builder.insert_element(result.vector(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, result.width)(None))


def _define_arithmetic(operators: tuple[Any, Any], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return next((side for side in (left, right) if isinstance(side, _Lanes)), None)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = (
            _widen(context, builder, *each, signature.return_type)
            for each in zip(args, signature.args, strict=True)
        )
        return getattr(builder, instruction)(*operands, flags=("contract",))

    for each in operators:
        type_callable(each)(lambda _: typer)
        for sides in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
            lower_builtin(each, *sides)(emit)


_define_arithmetic((operator.add, operator.iadd), "fadd")
_define_arithmetic((operator.sub, operator.isub), "fsub")
_define_arithmetic((operator.mul, operator.imul), "fmul")
_define_arithmetic((operator.truediv, operator.itruediv), "fdiv")


@type_callable(operator.add)
@type_callable(operator.iadd)
def _type_offset(_: Any) -> Any:
    return lambda start, count: start if start == _POINTER or type(start) is _LanePointer else None


@type_callable(operator.getitem)
def _type_load(_: Any) -> Any:
    return lambda start, index: start.item if isinstance(start, _LanePointer) else None


@type_callable(operator.setitem)
def _type_store(_: Any) -> Any:
    return lambda start, index, value: types.none if isinstance(start, _LanePointer) else None


def _offset(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    _keep_loops_plain(builder)
    start, count = signature.args[:2]
    width = start.item.width if isinstance(start, _LanePointer) else 1
    items = context.cast(builder, args[1], count, types.intp)
    return builder.gep(args[0], [builder.mul(items, cgutils.intp_t(width))], inbounds=True)


def _lane_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = signature.args[0].item.vector
    return builder.bitcast(_offset(context, builder, signature, args), vector.as_pointer())


for _add in (operator.add, operator.iadd):
    lower_builtin(_add, types.CPointer, types.Integer)(_offset)
    lower_builtin(_add, _LanePointer, types.Integer)(_offset)


@lower_builtin(operator.getitem, _LanePointer, types.Integer)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_lane_address(context, builder, signature, args), align=8)


@lower_builtin(operator.setitem, _LanePointer, types.Integer, _Lanes)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _lane_address(context, builder, signature, args), align=8)
    return context.get_dummy_value()


@inline
def padded(count: int) -> int:
    """Round up to whole registers."""
    return (count + WIDTH - 1) // WIDTH * WIDTH


@inline
def copy(source: Pointer, target: Pointer, count: int) -> None:
    plain_loops()
    for i in range(count):
        target[i] = source[i]


@inline
def fill(target: Pointer, count: int, value: float) -> None:
    plain_loops()
    for i in range(count):
        target[i] = value
