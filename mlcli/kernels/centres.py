"""A round of k-means on tiles of rows, with the distances held in SIMD registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mlcli.core.dataset import Array
from mlcli.kernels.compiler import index, intrinsic, kernel, prefetch

# Rows in a tile, and centres measured in one pass over it.
LANES, GROUP = 16, 8


@intrinsic
def _score_group(typing: Any, tile: Any, probes: Any, scores: Any) -> Any:
    """scores = probes @ tile in float32, for GROUP × width probes and a width × LANES tile."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tile, probes, scores = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        vector, word = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
        width = builder.extract_value(tile.shape, 0)
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(GROUP)]

        def lanes(array: Any, row: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [row])

        with cgutils.for_range(builder, width) as loop:
            values = builder.load(lanes(tile, loop.index), align=4)
            for at, total in enumerate(sums):
                place = builder.add(builder.mul(width, width.type(at)), loop.index)
                probe = builder.load(builder.gep(probes.data, [place]))
                first = builder.insert_element(vector(None), probe, word(0))
                spread = builder.shuffle_vector(first, first, ir.VectorType(word, LANES)(None))
                product = builder.fmul(spread, values, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for at, total in enumerate(sums):
            builder.store(builder.load(total), lanes(scores, word(at)), align=4)

    return types.void(tile, probes, scores), generate


@intrinsic
def _keep_least(typing: Any, scores: Any, row: Any) -> Any:
    """scores[-1] = minimum(scores[-1], scores[row])."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        scores = context.make_array(signature.args[0])(context, builder, arguments[0])
        rows = builder.bitcast(scores.data, ir.VectorType(ir.FloatType(), LANES).as_pointer())
        count = builder.extract_value(scores.shape, 0)
        last = builder.gep(rows, [builder.sub(count, count.type(1))])
        old, new = (builder.load(at, align=4) for at in (last, builder.gep(rows, [arguments[1]])))
        builder.store(builder.select(builder.fcmp_ordered("<", new, old), new, old), last, align=4)

    return types.void(scores, types.int64), generate


@kernel
def reassign(
    tiles: Array, weights: Array, probes: Array, clusters: Array, changes: Array, scores: Array
) -> float:
    """Move each row to the centre with its least score, and return the weighted sum of those.

    `changes` gains and loses the rows that move. `probes` is padded to whole groups, and `scores`
    has a row for each probe and one more.
    """
    k, width, total = len(changes), tiles.shape[1], 0.0
    for number in range(len(tiles)):
        tile, least = tiles[number], scores[-1]
        for at in range(width):
            prefetch(tiles, ((number + 2) * width + at) * LANES)
        for first in range(0, k, GROUP):
            _score_group(tile, probes[first:], scores[first:])
        for lane in range(LANES):
            least[lane] = scores[0, lane]
        for centre in range(1, k):
            _keep_least(scores, centre)
        for lane in range(min(LANES, len(weights) - number * LANES)):
            row = index(number * LANES + lane)
            old, new, weight = clusters[row], 0, weights[row]
            total += weight * least[index(lane)]
            if old >= 0 and scores[index(old), index(lane)] <= least[index(lane)]:
                continue
            while scores[index(new), index(lane)] > least[index(lane)]:
                new += 1
            clusters[row] = new
            for cluster, sign in ((new, 1.0), (old, -1.0)):
                if cluster >= 0:
                    for at in range(width):
                        changes[index(cluster), at] += sign * weight * tile[at, index(lane)]
                    changes[index(cluster), width] += sign
    return total
