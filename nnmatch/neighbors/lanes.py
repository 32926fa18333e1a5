"""Operations on 32 numbers at once, as LLVM's portable vectors.

A mask is an integer whose bit i stands for lane i. Loads and stores take a flat array and an
offset, and always touch 32 elements, so those arrays carry 32 spare elements at their end.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from nnmatch.support.arrays import Singles

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

WIDTH = 32
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_ELEMENT = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_ELEMENT[lanes.dtype], WIDTH))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type = signature.args[0]
    data = context.make_array(array_type)(context, builder, args[0]).data
    vector = ir.VectorType(_ELEMENT[array_type.dtype], WIDTH)
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _call(builder: Any, name: str, returns: Any, args: list[Any], **flags: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, args, **flags)


def _suffix(lanes: _Lanes) -> str:
    return f"v{WIDTH}f{lanes.dtype.bitwidth}"


def _elementwise(build: Callable[[Any, Any, Any], Any]) -> Any:
    def operation(typing: Any, a: Any, b: Any) -> Any:
        return a(a, b), lambda context, builder, signature, args: build(builder, *args)

    return intrinsic(operation)


add = _elementwise(lambda builder, a, b: builder.fadd(a, b))
subtract = _elementwise(lambda builder, a, b: builder.fsub(a, b))
larger = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def shift_up(typing: Any, values: Any) -> Any:
    """Each lane takes the value of the one before it, and the first takes 0."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        picks = ir.Constant(ir.VectorType(_I32, WIDTH), [WIDTH, *range(WIDTH - 1)])
        return builder.shuffle_vector(args[0], ir.Constant(args[0].type, None), picks)

    return values(values), build


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _Lanes(array.dtype)(array, types.int64), build


@intrinsic
def store(typing: Any, array: Any, offset: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, values), build


@intrinsic
def item(typing: Any, array: Any, offset: Any) -> Any:
    """``array[offset]`` without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.load(builder.gep(data, [args[1]]))

    return array.dtype(array, types.int64), build


@intrinsic
def put(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """``array[offset] = value`` without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        builder.store(args[2], builder.gep(data, [args[1]]))
        return context.get_dummy_value()

    return types.none(array, types.int64, array.dtype), build


@intrinsic
def repeat(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(ir.VectorType(args[0].type, WIDTH), ir.Undefined)
        first = builder.insert_element(empty, args[0], _I32(0))
        return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, WIDTH), None))

    return _Lanes(value)(value), build


@intrinsic
def add_square(typing: Any, total: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(
            builder, f"fmuladd.{_suffix(total)}", args[0].type, [args[1], args[1], args[0]]
        )

    return total(total, values), build


@intrinsic
def at_most(typing: Any, a: Any, b: Any) -> Any:
    """The mask of lanes where a <= b."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", *args), _I32), _I64)

    return types.int64(a, b), build


@intrinsic
def keep(typing: Any, values: Any, mask: Any) -> Any:
    """Zero the lanes outside the mask."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.bitcast(builder.trunc(args[1], _I32), ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(flags, args[0], ir.Constant(args[0].type, None))

    return values(values, types.int64), build


@intrinsic
def total(typing: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        name = f"vector.reduce.fadd.{_suffix(values)}"
        return _call(builder, name, element, [element(0), args[0]], fastmath=("reassoc",))

    return values.dtype(values), build


@intrinsic
def largest(typing: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"vector.reduce.fmax.{_suffix(values)}"
        return _call(builder, name, args[0].type.element, [args[0]], fastmath=("nnan",))

    return values.dtype(values), build


@intrinsic
def count_bits(typing: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


def aligned_array(size: int, dtype: type, allocate: Any = np.empty) -> Singles:
    """An array that starts on a cache line, so that no vector load straddles two."""
    spare: Singles = allocate(size + 16, dtype)
    skip = -spare.__array_interface__["data"][0] % 64 // spare.itemsize
    return spare[skip : skip + size]
