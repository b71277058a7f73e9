"""Euclidean distances in blocks, by matrix products."""

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.threads import map_blocks

_QUERY_BLOCK = 128
_POINT_BLOCK = 2048
# Up to this many pairs, loading the compiled loop takes longer than sorting in NumPy.
_FEW_PAIRS = 4_000_000
# Candidates beyond k that are measured again exactly, in case rounding misplaced them.
_SPARE = 4


def squared_distances(queries: Array, points: Array) -> Array:
    """|q|² − 2q·p + |p|² for every pair. Centre the rows first: the sum cancels."""
    squares = queries @ (-2 * points.T)
    squares += np.einsum("ij,ij->i", points, points)
    squares += np.einsum("ij,ij->i", queries, queries)[:, None]
    return np.asarray(np.maximum(squares, 0, out=squares))


def nearest_points(queries: Array, points: Array, k: int) -> tuple[Array, Array]:
    """The k nearest points of each query and their distances, nearest first.

    Of points at the same distance, the earlier one comes first.
    """
    centre = np.median(points[:: -(-len(points) // 1000)], axis=0)
    size = float(np.abs(points - centre).max()) or 1.0
    # With |p|² as a last column, one product gives |p|² − 2q·p, which ranks as the distance does.
    table = np.empty((len(points), points.shape[1] + 1), np.float32)
    table[:, :-1] = (points - centre) / size
    table[:, -1] = np.einsum("ij,ij->i", table[:, :-1], table[:, :-1])
    points = np.ascontiguousarray(points)
    shortlist = _sorted_shortlist if len(queries) * len(points) <= _FEW_PAIRS else _heap_shortlist
    found, distances = np.empty((len(queries), k), np.intp), np.empty((len(queries), k))

    def search(rows: slice) -> None:
        pending, count = np.arange(rows.start, rows.stop), k + _SPARE
        while len(pending):
            count = min(count, len(points))
            centred = np.clip((queries[pending] - centre) / size, -1e12, 1e12)
            probes = np.hstack([-2 * centred, np.ones((len(pending), 1))]).astype(np.float32)
            candidates, worst = shortlist(probes, table, count)
            candidates.sort(axis=1)
            exact = _exact_distances(queries[pending], points, candidates)
            order = np.argsort(exact, axis=1, kind="stable")[:, :k]
            found[pending] = np.take_along_axis(candidates, order, axis=1)
            distances[pending] = np.take_along_axis(exact, order, axis=1)
            # A row is settled when no point off its shortlist can be as near, given the rounding.
            length, reach = np.linalg.norm(centred, axis=1), distances[pending, -1] / size
            rounding = 2e-7 * np.sqrt(table.shape[1] + 8) * (2 * length + reach) ** 2
            unsure = worst + length**2 - rounding <= reach**2
            pending, count = pending[unsure & (count < len(points))], 8 * count

    map_blocks(search, len(queries), _QUERY_BLOCK)
    return found, distances


def _exact_distances(queries: Array, points: Array, candidates: Array) -> Array:
    squares = np.empty(candidates.shape)
    step = max(1, (1 << 20) // (candidates.shape[1] * points.shape[1]))
    for at in range(0, len(queries), step):
        gaps = points[candidates[at : at + step]] - queries[at : at + step, None]
        squares[at : at + step] = np.einsum("ijk,ijk->ij", gaps, gaps)
    return np.sqrt(squares)


def _sorted_shortlist(probes: Array, table: Array, count: int) -> tuple[Array, Array]:
    ranks = probes @ table.T
    candidates = np.argpartition(ranks, count - 1, axis=1)[:, :count]
    return candidates, np.take_along_axis(ranks, candidates[:, -1:], axis=1)[:, 0]


def _heap_shortlist(probes: Array, table: Array, count: int) -> tuple[Array, Array]:
    from mlcli.kernels.neighbours import keep_smallest

    ranks = np.full((len(probes), count), np.inf, np.float32)
    candidates = np.zeros((len(probes), count), np.int64)
    for start in range(0, len(table), _POINT_BLOCK):
        keep_smallest(probes @ table[start : start + _POINT_BLOCK].T, start, ranks, candidates)
    return candidates, ranks[:, 0]
