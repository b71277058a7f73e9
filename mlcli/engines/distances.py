"""Euclidean distances in blocks, by matrix products."""

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.parallel import map_blocks

_QUERY_BLOCK = 128
_BLOCK_CELLS = 1 << 17
# The compiled loop takes points in groups, of which this is a multiple.
_PADDING = 16
# Up to this many pairs, loading the compiled loop takes longer than sorting in NumPy.
_FEW_PAIRS = 4_000_000
# Candidates beyond k that are measured again exactly, in case rounding misplaced them.
_SPARE = 4


def compute_squared_distances(queries: Array, points: Array) -> Array:
    """|q|² − 2q·p + |p|² for every pair. Centre the rows first: the sum cancels."""
    squares = queries @ (-2 * points.T)
    squares += np.einsum("ij,ij->i", points, points)
    squares += np.einsum("ij,ij->i", queries, queries)[:, None]
    return np.asarray(np.maximum(squares, 0, out=squares))


def find_nearest_points(queries: Array, points: Array, k: int) -> tuple[Array, Array]:
    """The k nearest points of each query and their distances, nearest first.

    Of points at the same distance, the earlier one comes first.
    """
    if queries.shape[1:] != points.shape[1:]:
        # NumPy would broadcast a width of 1, and the compiled loop read past it.
        raise ValueError("queries and points differ in width")
    center = np.median(points[:: -(-len(points) // 1000)], axis=0)
    size = float(np.maximum(points.max(axis=0) - center, center - points.min(axis=0)).max()) or 1.0
    table = _ranking_table(points, center, size)
    shortlist = _sorted_shortlist if len(queries) * len(points) <= _FEW_PAIRS else _heap_shortlist
    found, distances = np.empty((len(queries), k), np.intp), np.empty((len(queries), k))

    def search(rows: slice) -> None:
        pending, count = np.arange(rows.start, rows.stop), k + _SPARE
        while len(pending):
            count = min(count, len(points))
            centered = np.clip((queries[pending] - center) / size, -1e12, 1e12)
            candidates, worst = shortlist(-2 * centered, table, count)
            candidates.sort(axis=1)
            exact = _exact_distances(queries[pending], points, candidates)
            order = np.argsort(exact, axis=1, kind="stable")[:, :k]
            found[pending] = np.take_along_axis(candidates, order, axis=1)
            distances[pending] = np.take_along_axis(exact, order, axis=1)
            # A row is settled when no point off its shortlist can be as near, given the rounding.
            length, reach = np.linalg.norm(centered, axis=1), distances[pending, -1] / size
            rounding = 2e-7 * np.sqrt(table.shape[1] + 8) * (2 * length + reach) ** 2
            unsure = worst + length**2 - rounding <= reach**2
            pending, count = pending[unsure & (count < len(points))], 8 * count

    map_blocks(search, len(queries), _QUERY_BLOCK)
    return found, distances


def _ranking_table(points: Array, center: Array, size: float) -> Array:
    """With |p|² as a last column, a product gives |p|² − 2q·p, which ranks as the distance does."""
    table = np.empty((len(points) + -len(points) % _PADDING, points.shape[1] + 1), np.float32)
    table[len(points) :, :-1], table[len(points) :, -1] = 0, np.inf

    def fill(rows: slice) -> None:
        table[rows, :-1] = (points[rows] - center) / size
        table[rows, -1] = np.einsum("ij,ij->i", table[rows, :-1], table[rows, :-1])

    map_blocks(fill, len(points), max(64, _BLOCK_CELLS // points.shape[1]))
    return table


def _exact_distances(queries: Array, points: Array, candidates: Array) -> Array:
    squares = np.empty(candidates.shape)
    step = max(1, (1 << 20) // (candidates.shape[1] * points.shape[1]))
    for i in range(0, len(queries), step):
        gaps = points[candidates[i : i + step]] - queries[i : i + step, None]
        squares[i : i + step] = np.einsum("ijk,ijk->ij", gaps, gaps)
    return np.sqrt(squares)


def _sorted_shortlist(probes: Array, table: Array, count: int) -> tuple[Array, Array]:
    ranks = probes.astype(np.float32) @ table[:, :-1].T + table[:, -1]
    candidates = np.argpartition(ranks, count - 1, axis=1)[:, :count]
    return candidates, np.take_along_axis(ranks, candidates[:, -1:], axis=1)[:, 0]


def _heap_shortlist(probes: Array, table: Array, count: int) -> tuple[Array, Array]:
    from mlcli.kernels.neighbors import keep_smallest
    from mlcli.kernels.simd_matmul import GROUP, LANES, allocate_aligned, make_tiles

    tiles = make_tiles(probes.T)
    ranks = np.full((len(tiles) * LANES, count), np.inf, np.float32)
    candidates, limits = np.zeros(ranks.shape, np.int64), allocate_aligned(len(tiles), LANES)
    limits.flat[: len(probes)], limits.flat[len(probes) :] = np.inf, -np.inf
    keep_smallest(tiles, table, ranks, candidates, limits, allocate_aligned(GROUP, LANES))
    return candidates[: len(probes)], ranks[: len(probes), 0]
