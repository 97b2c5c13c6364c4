"""SIMD operations on vectors of 16 float32, and a few other instructions that Numba lacks.

LLVM lowers a vector to one AVX-512 register, two AVX2 registers or four NEON registers. These
functions work only in compiled code, and loads and stores do not check bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, Protocol

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from fewlabel.runtime.arrays import F32, LANES
from fewlabel.runtime.numba_internals import lowering


class Vector(Protocol):
    def __add__(self, other: Vector) -> Vector: ...
    def __sub__(self, other: Vector) -> Vector: ...
    def __mul__(self, other: Vector) -> Vector: ...
    def __truediv__(self, other: Vector) -> Vector: ...


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("Vector")
_FLOAT, _INT, _LONG = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)
_FUSABLE = ("contract",)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that makes an LLVM IR emitter callable from kernels, with these types."""

    def define(emit: Callable[..., Any]) -> Any:
        typer = (
            lambda a: result,
            lambda a, b: result,
            lambda a, b, c: result,
            lambda a, b, c, d: result,
        )[len(parameters) - 1]
        type_callable(emit)(lambda _context: typer)
        lower_builtin(emit, *[types.Any] * len(parameters))(lowering(emit, result, parameters))
        return emit

    return define


def _define_operator(instruction: str, *functions: Any) -> None:
    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=_FUSABLE)

    for function in functions:
        type_callable(function)(lambda _context: lambda a, b: a if a == b == _VECTOR else None)
        lower_builtin(function, _VectorType, _VectorType)(lower)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    declared = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(declared, arguments)


def _constant(value: float) -> Any:
    return ir.Constant(_FLOATS, [float(value)] * LANES)


def _address(builder: Any, array: Any, offset: Any, row: Any = None) -> Any:
    if row is not None:
        offset = builder.add(offset, builder.mul(row, builder.extract_value(array.shape, 1)))
    return builder.bitcast(builder.gep(array.data, [offset]), _FLOATS.as_pointer())


def _pick(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _reduce(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Reduce a vector to a scalar by repeatedly combining its two halves."""
    lanes = LANES
    while lanes > 1:
        lanes //= 2
        halves = (
            ir.Constant(ir.VectorType(_INT, lanes), list(range(first, first + lanes)))
            for first in (0, lanes)
        )
        vector = combine(*(builder.shuffle_vector(vector, vector, half) for half in halves))
    return builder.extract_element(vector, _INT(0))


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTS, [0] * LANES))


def _exp(builder: Any, x: Any) -> Any:
    # e^x = 2^n e^r, with n = round(x / ln 2). Adding 1.5 * 2^23 leaves n in the low bits.
    def multiply_add(a: Any, b: Any, c: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, a, b, c)

    rounder = _constant(1.5 * 2**23)
    shifted = multiply_add(x, _constant(1 / math.log(2)), rounder)
    n = builder.fsub(shifted, rounder)
    ln2_head = 355 / 512  # Few enough bits that n times it is exact.
    r = multiply_add(n, _constant(-ln2_head), x)
    r = multiply_add(n, _constant(ln2_head - math.log(2)), r)
    series = _constant(1 / math.factorial(7))
    for power in range(6, -1, -1):
        series = multiply_add(series, r, _constant(1 / math.factorial(power)))
    exponent = builder.shl(builder.bitcast(shifted, _INTS), ir.Constant(_INTS, [23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(series, _INTS), exponent), _FLOATS)


def _first_equal(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("==", a, b), ir.IntType(LANES))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), _LONG)


def _prefetch(builder: Any, array: Any, offset: Any) -> None:
    address = builder.bitcast(builder.gep(array.data, [offset]), ir.IntType(8).as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))


def _multiply_high(builder: Any, a: Any, b: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    return builder.trunc(builder.lshr(product, wide(64)), _LONG)


_ARRAY, _INDEX = types.Array, types.int64

# load(matrix, row, column) and store(matrix, row, column, vector), on a contiguous matrix.
load: Callable[[F32, int, int], Vector] = _operation(_VECTOR, _ARRAY, _INDEX, _INDEX)(
    lambda builder, array, row, column: builder.load(_address(builder, array, column, row), align=4)
)
store: Callable[[F32, int, int, Vector], None] = _operation(
    types.none, _ARRAY, _INDEX, _INDEX, _VECTOR
)(lambda builder, array, row, at, v: builder.store(v, _address(builder, array, at, row), align=4))
load_flat: Callable[[F32, int], Vector] = _operation(_VECTOR, _ARRAY, _INDEX)(
    lambda builder, array, offset: builder.load(_address(builder, array, offset), align=4)
)
store_flat: Callable[[F32, int, Vector], None] = _operation(types.none, _ARRAY, _INDEX, _VECTOR)(
    lambda builder, array, offset, v: builder.store(v, _address(builder, array, offset), align=4)
)
# splat(x) is a vector with x in every lane.
splat: Callable[[Any], Vector] = _operation(_VECTOR, types.float32)(_splat)

# If either argument is NaN, `maximum` and `minimum` return the second.
maximum: Callable[[Vector, Vector], Vector] = _operation(_VECTOR, _VECTOR, _VECTOR)(
    lambda builder, a, b: _pick(builder, ">", a, b)
)
minimum: Callable[[Vector, Vector], Vector] = _operation(_VECTOR, _VECTOR, _VECTOR)(
    lambda builder, a, b: _pick(builder, "<", a, b)
)
absolute: Callable[[Vector], Vector] = _operation(_VECTOR, _VECTOR)(
    lambda builder, v: _call(builder, f"llvm.fabs.v{LANES}f32", _FLOATS, v)
)
# where_less(a, b, x, y) is x in the lanes where a < b, and y in the others.
where_less: Callable[[Vector, Vector, Vector, Vector], Vector] = _operation(
    _VECTOR, *[_VECTOR] * 4
)(lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y))
# keep(vector, bits) zeroes the lanes whose bit is clear.
keep: Callable[[Vector, int], Vector] = _operation(_VECTOR, _VECTOR, types.uint16)(
    lambda builder, v, bits: builder.select(builder.bitcast(bits, _BITS), v, _constant(0))
)
# Accurate to about 2 units in the last place for -87 <= x <= 88, and undefined outside that range.
exp: Callable[[Vector], Vector] = _operation(_VECTOR, _VECTOR)(_exp)

# `total` and `largest` are the sum and the maximum of a vector's lanes.
total: Callable[[Vector], float] = _operation(types.float32, _VECTOR)(
    lambda builder, v: _reduce(builder, v, builder.fadd)
)
largest: Callable[[Vector], float] = _operation(types.float32, _VECTOR)(
    lambda builder, v: _reduce(builder, v, lambda a, b: _pick(builder, ">", a, b))
)
# The first lane in which two vectors are equal, or LANES if there is none.
first_equal: Callable[[Vector, Vector], int] = _operation(_INDEX, _VECTOR, _VECTOR)(_first_equal)

# prefetch(array, offset) starts loading an element into the cache. Any offset is safe.
prefetch: Callable[[Any, int], None] = _operation(types.none, _ARRAY, _INDEX)(_prefetch)
# The upper 64 bits of the 128-bit product of two uint64.
multiply_high: Callable[[Any, Any], Any] = _operation(types.uint64, types.uint64, types.uint64)(
    _multiply_high
)
