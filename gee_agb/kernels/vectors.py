"""Runs of neighbouring array elements as single values, for use inside kernels.

Numba vectorises a loop only when it can prove that safe, and never keeps a running vector in
registers across a table-driven loop. These few operations say it outright. They are plain LLVM
vector instructions, which LLVM splits to fit whatever registers the processor has, so the same
source runs on AVX-512, AVX2, SSE2 and Arm.

Arrays must be C-contiguous, a position counts elements from the start whatever the shape, and
nothing checks bounds. Two vectors of one type take `+` (floats) or `&`, `|`, `^` (integers).
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

CACHE_LINE = 64  # bytes

# Numba calls a primitive with its own context and the arguments' types, while compiling a kernel.
# It returns a signature and a function that emits the instructions.
primitive: Any = intrinsic(prefer_literal=True)
Typed = tuple[Any, Callable[..., Any]]


class Vector(types.Type):
    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """A pointer to the position (second argument) in the array (first argument)."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    position = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [position]), pointee.as_pointer())


@primitive
def load(_: Any, array: Any, position: Any, lanes: Any) -> Typed:
    """The `lanes` elements from `position` on. `lanes` must be a constant."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(vector)
        return builder.load(_address(context, builder, signature, arguments, kind), align=1)

    return vector(array, position, lanes), emit


@primitive
def zeros(_: Any, array: Any, lanes: Any) -> Typed:
    """A vector of zeros of the array's type. `lanes` must be a constant."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant_null(vector)

    return vector(array, lanes), emit


@primitive
def store(_: Any, array: Any, position: Any, vector: Any) -> Typed:
    """Write a vector from `position` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)

    return types.none(array, position, vector), emit


@primitive
def prefetch(_: Any, array: Any, position: Any) -> Typed:
    """Start to bring an element into the cache. Harmless beyond the array's end."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        flags = [cgutils.int32_t(flag) for flag in (0, 2, 1)]  # to read, kept near, data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.none(array, position), emit


@primitive
def add_times(_: Any, total: Any, factor: Any, vector: Any) -> Typed:
    """`total + factor * vector` for floats, in one instruction where the processor has one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        so_far, number, values = arguments
        first = builder.insert_element(values.type(None), number, cgutils.int32_t(0))
        everywhere = ir.VectorType(cgutils.int32_t, vector.lanes)(None)
        factors = builder.shuffle_vector(first, first, everywhere)
        product = builder.fmul(factors, values, flags=["contract"])
        return builder.fadd(so_far, product, flags=["contract"])

    return vector(vector, vector.dtype, vector), emit


@primitive
def in_order(_: Any, first: Any, second: Any) -> Typed:
    """The lesser and the greater of two float vectors, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = arguments
        lesser = builder.select(builder.fcmp_ordered("<", a, b), a, b)
        greater = builder.select(builder.fcmp_ordered(">", b, a), b, a)
        return context.make_tuple(builder, signature.return_type, [lesser, greater])

    return types.UniTuple(first, 2)(first, second), emit


@primitive
def fill_nan(_: Any, vector: Any, filler: Any) -> Typed:
    """`vector` with `filler` in its NaN lanes, and `filler` negated in those lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, fill = arguments
        missing = builder.fcmp_unordered("uno", values, values)
        filled = builder.select(missing, fill, values)
        flipped = builder.select(missing, builder.fneg(fill), fill)
        return context.make_tuple(builder, signature.return_type, [filled, flipped])

    return types.UniTuple(vector, 2)(vector, filler), emit


@primitive
def is_number(_: Any, vector: Any) -> Typed:
    """1 in the lanes of a float vector that hold a number, and 0 in those that are NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (values,) = arguments
        return builder.uitofp(builder.fcmp_ordered("ord", values, values), values.type)

    return vector(vector), emit


@primitive
def shift_in(_: Any, vector: Any, bits: Any) -> Typed:
    """Double each lane and add its own bit of `bits`, an integer with as many bits as lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, word = arguments
        flags = builder.bitcast(word, ir.VectorType(ir.IntType(1), vector.lanes))
        return builder.add(builder.add(values, values), builder.zext(flags, values.type))

    return vector(vector, bits), emit


@primitive
def count_bits(_: Any, word: Any) -> Typed:
    """How many bits of an integer are set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(*arguments)

    return word(word), emit


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(_: Any) -> Callable[..., Any]:
        return lambda a, b: a if isinstance(a, Vector) and a == b else None

    @lower_builtin(operation, Vector, Vector)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_define(operator.add, "fadd")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, since a vector that straddles two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + CACHE_LINE, np.uint8)
    start = -spare.ctypes.data % CACHE_LINE
    return spare[start : start + size].view(dtype).reshape(shape)
