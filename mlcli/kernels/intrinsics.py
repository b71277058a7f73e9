"""The few machine instructions that Numba does not offer."""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mlcli.kernels.compiler import intrinsic

STRETCH = 16
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


def _address(context: Any, builder: Any, signature: Any, arguments: Any, first: int = 0) -> Any:
    """Of the item that two arguments name: an array and a flat index."""
    array = context.make_array(signature.args[first])(context, builder, arguments[first])
    return builder.gep(array.data, [arguments[first + 1]])


def spread(builder: Any, value: Any, lanes: int) -> Any:
    """A vector with `value` in every lane."""
    word = ir.IntType(32)
    lone = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, word(0))
    return builder.shuffle_vector(lone, lone, ir.VectorType(word, lanes)(None))


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of `array.flat[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        address = _address(context, builder, signature, arguments)
        builder.call(
            function, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(3), word(1)]
        )

    return types.void(array, index), generate


def _lane_adder(lanes: int) -> Callable[..., Any]:
    """target.flat[at:at + lanes] += source.flat[start:start + lanes], as one SIMD addition."""

    def add(typing: Any, target: Any, i: Any, source: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            vector = ir.VectorType(context.get_value_type(target.dtype), lanes)
            into, out_of = (
                builder.bitcast(
                    _address(context, builder, signature, arguments, first), vector.as_pointer()
                )
                for first in (0, 2)
            )
            plus = builder.fadd if isinstance(target.dtype, types.Float) else builder.add
            total = plus(builder.load(into, align=8), builder.load(out_of, align=8))
            builder.store(total, into, align=8)

        return types.void(target, types.int64, source, types.int64), generate

    return intrinsic(add)


add_four, add_two, add_one = map(_lane_adder, (4, 2, 1))


@intrinsic
def clear_four(typing: Any, target: Any, i: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(context.get_value_type(target.dtype), 4)
        address = _address(context, builder, signature, arguments)
        builder.store(vector(None), builder.bitcast(address, vector.as_pointer()), align=8)

    return types.void(target, types.int64), generate


@intrinsic
def select(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, without a branch to mispredict."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = builder.select(*arguments)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    kind = typing.unify_pairs(chosen, otherwise)
    return kind(types.boolean, kind, kind), generate


@intrinsic
def take_marks(typing: Any, marks: Any, start: Any) -> Any:
    """A bit for each of 64 bytes that is not zero. The bytes are then cleared."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        address = _address(context, builder, signature, arguments)
        address = builder.bitcast(address, vector.as_pointer())
        found = builder.icmp_unsigned("!=", builder.load(address, align=1), vector(None))
        builder.store(vector(None), address, align=1)
        return builder.bitcast(found, ir.IntType(64))

    return types.int64(marks, types.int64), generate


@intrinsic
def atomic_add(typing: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to an int64 that other threads use, and return its value from before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, arguments[2], "seq_cst")

    return types.int64(array, types.int64, types.int64), generate


@intrinsic
def atomic_load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(array, types.int64), generate


@intrinsic
def yield_processor(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])

    return types.void(), generate


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def count_below(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """How many of array[start:start + STRETCH] are under `value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), STRETCH)
        address = builder.bitcast(
            _address(context, builder, signature, arguments), vector.as_pointer()
        )
        below = builder.fcmp_ordered(
            "<", builder.load(address, align=8), spread(builder, arguments[2], STRETCH)
        )
        return builder.ctpop(
            builder.zext(builder.bitcast(below, ir.IntType(STRETCH)), ir.IntType(64))
        )

    return types.int64(array, types.int64, types.float64), generate


@intrinsic
def bits_of(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.int64(types.float64), generate


@intrinsic
def index(typing: Any, value: Any) -> Any:
    """An integer as an unsigned index, which spares the test for a negative one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], signature.args[0], types.uint64)

    return types.uint64(value), generate
