"""A small matrix product that stays in the SIMD registers.

A tile is width × LANES in float32: a row of data to each lane.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import intrinsic
from mlcli.kernels.intrinsics import spread

# The sums take half of the registers.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES, GROUP = 32 if "+avx512f" in _FEATURES else 8, 8
_VECTOR, _WORD = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


def allocate_aligned(*shape: int) -> Array:
    """Zeros in float32 that begin at a cache line, so that no vector straddles two."""
    whole = np.zeros(math.prod(shape) + 16, np.float32)
    return whole[-whole.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def make_tiles(columns: Array) -> Array:
    """From features × rows, with a last feature of ones. Spare lanes hold zeros and that one."""
    width, rows = columns.shape
    tiles, whole = allocate_aligned(-(-rows // LANES), width + 1, LANES), rows // LANES
    tiles[:whole, :-1] = columns[:, : whole * LANES].reshape(width, whole, LANES).swapaxes(0, 1)
    tiles[whole:, :-1, : rows % LANES] = columns[:, whole * LANES :]
    tiles[:, -1] = 1
    return tiles


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _lanes(builder: Any, array: Any, row: Any) -> Any:
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [row])


@intrinsic
def multiply(typing: Any, probes: Any, first: Any, tile: Any, scores: Any) -> Any:
    """scores[:GROUP] = probes[first:first + GROUP] @ tile."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        probes, first, tile, scores = _arrays(context, builder, signature, arguments)
        width = builder.extract_value(tile.shape, 0)
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(GROUP)]
        with cgutils.for_range(builder, width) as loop:
            values = builder.load(_lanes(builder, tile, loop.index), align=4)
            for i, total in enumerate(sums):
                start = builder.mul(width, builder.add(first, first.type(i)))
                probe = builder.load(builder.gep(probes.data, [builder.add(start, loop.index)]))
                product = builder.fmul(spread(builder, probe, LANES), values, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for i, total in enumerate(sums):
            builder.store(builder.load(total), _lanes(builder, scores, _WORD(i)), align=4)

    return types.void(probes, types.int64, tile, scores), generate


@intrinsic
def lanes_below(typing: Any, scores: Any, row: Any, limits: Any) -> Any:
    """A bit for each lane in which scores[row] < limits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scores, row, limits = _arrays(context, builder, signature, arguments)
        new = builder.load(_lanes(builder, scores, row), align=4)
        old = builder.load(_lanes(builder, limits, _WORD(0)), align=4)
        bits = builder.bitcast(builder.fcmp_ordered("<", new, old), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(scores, types.int64, limits), generate


@intrinsic
def keep_least(typing: Any, scores: Any, row: Any, least: Any, names: Any, name: Any) -> Any:
    """In the lanes where scores[row] < least, `least` takes that score and `names` takes `name`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        scores, row, least, names, name = _arrays(context, builder, signature, arguments)
        new = builder.load(_lanes(builder, scores, row), align=4)
        kept = [_lanes(builder, array, _WORD(0)) for array in (least, names)]
        is_less = builder.fcmp_ordered("<", new, builder.load(kept[0], align=4))
        for address, value in zip(kept, (new, spread(builder, name, LANES)), strict=True):
            chosen = builder.select(is_less, value, builder.load(address, align=4))
            builder.store(chosen, address, align=4)

    return types.void(scores, types.int64, least, names, types.float32), generate
