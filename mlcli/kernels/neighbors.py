"""Selecting the nearest neighbors of each query from dot products."""

from mlcli.core.matrix import Array
from mlcli.kernels.compiler import helper, kernel
from mlcli.kernels.intrinsics import index, trailing_zeros
from mlcli.kernels.simd_matmul import GROUP, LANES, lanes_below, multiply

# The points that stay in the cache while every tile passes them.
_STRETCH = 16 * GROUP


@helper
def _replace_largest(heap: Array, places: Array, value: float, place: int) -> None:
    parent, child = 0, 1
    while child < len(heap):
        child += child + 1 < len(heap) and heap[index(child + 1)] > heap[index(child)]
        if heap[index(child)] <= value:
            break
        heap[index(parent)], places[index(parent)] = heap[index(child)], places[index(child)]
        parent, child = child, 2 * child + 1
    heap[index(parent)], places[index(parent)] = value, place


@kernel
def keep_smallest(
    tiles: Array, points: Array, heaps: Array, places: Array, limits: Array, scores: Array
) -> None:
    """A query has a max-heap, the `places` of its entries, and in `limits` a copy of its top.

    `points` is padded to whole groups.
    """
    for start in range(0, len(points), _STRETCH):
        for number in range(len(tiles)):
            tile, limit = tiles[number], limits[number]
            for first in range(start, min(start + _STRETCH, len(points)), GROUP):
                multiply(points, first, tile, scores)
                for member in range(GROUP):
                    nearer = lanes_below(scores, member, limit)
                    while nearer:
                        lane, nearer = trailing_zeros(nearer), nearer & (nearer - 1)
                        query, score = number * LANES + lane, scores[member, lane]
                        _replace_largest(heaps[query], places[query], score, first + member)
                        limit[lane] = heaps[query, 0]
