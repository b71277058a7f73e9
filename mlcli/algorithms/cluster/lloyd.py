"""Lloyd's algorithm. Several starts advance together, so centres are start × cluster × feature."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from mlcli.core.deadline import is_past, take_until
from mlcli.core.matrix import Array
from mlcli.core.parallel import map_blocks
from mlcli.engines.distances import compute_squared_distances

_BLOCK_CELLS = 1 << 17
# From this many cells on, the compiled loop repays the time that it takes to load.
_LARGE = 1 << 22
_TILED_ROWS = 65_536


def find_nearest_centers(x: Array, centers: Array) -> Array:
    origin = np.median(centers, axis=0)
    moved = centers - origin
    lengths = np.einsum("ij,ij->i", moved, moved)

    def search(rows: slice) -> Array:
        return np.asarray((lengths - 2 * ((x[rows] - origin) @ moved.T)).argmin(axis=1))

    return np.concatenate(map_blocks(search, len(x), max(64, _BLOCK_CELLS // max(centers.shape))))


def compute_squared_errors(x: Array, centers: Array, clusters: Array) -> Array:
    """From each row to the centre of its cluster."""
    gaps = x - centers[clusters]
    return np.asarray(np.einsum("ij,ij->i", gaps, gaps))


def draw_random_centers(
    x: Array, weights: Array, k: int, starts: int, rng: np.random.Generator
) -> Array:
    chances = weights / weights.sum()
    return np.array([x[rng.choice(len(x), k, replace=False, p=chances)] for _ in range(starts)])


def kmeans_plus_plus(
    x: Array,
    weights: Array,
    k: int,
    starts: int,
    rng: np.random.Generator,
    deadline: float = math.inf,
) -> Array:
    """Greedy k-means++: draw a few rows by squared distance, and keep the one that helps most.

    At the deadline, all the remaining centres are drawn at once.
    """
    centered, each, draws = x - np.median(x, axis=0), np.arange(starts), 2 + int(np.log(k))
    chosen = np.empty((starts, k), np.intp)
    chosen[:, 0] = rng.choice(len(x), starts, p=weights / weights.sum())
    gaps = compute_squared_distances(centered[chosen[:, 0]], centered)
    for place in range(1, k):
        if place > 1 and is_past(deadline):
            # The smallest keys are a weighted sample without replacement (Efraimidis and Spirakis).
            keys = rng.exponential(size=gaps.shape) / np.maximum(gaps * weights, 1e-300)
            chosen[:, place:] = keys.argsort(axis=1)[:, : k - place]
            break
        totals = np.cumsum(gaps * weights, axis=1)
        drawn = np.array([row.searchsorted(rng.random(draws) * row[-1]) for row in totals])
        after = compute_squared_distances(centered[drawn.ravel()], centered).reshape(
            starts, draws, -1
        )
        best = (np.minimum(after, gaps[:, None], out=after) @ weights).argmin(axis=1)
        chosen[:, place], gaps = drawn[each, best], after[each, best]
    return x[chosen]


def is_worth_compiling(x: Array) -> bool:
    return bool(x.size >= _LARGE)


def lloyd(
    x: Array, weights: Array, centers: Array, deadline: float = math.inf
) -> Iterator[tuple[Array, Array]]:
    """Each round's centres, and each start's mean squared distance. Ends when no row moves."""
    starts, k, width = centers.shape
    sample = x[:: 1 + len(x) // 1000]
    origin = np.median(sample, axis=0)
    is_tiled = starts == 1 and is_worth_compiling(x) and _is_coarse(sample, centers[0])
    kind: Callable[..., _Block | _Tiles] = _Tiles if is_tiled else partial(_Block, starts=starts)
    size = _TILED_ROWS if is_tiled else max(256, _BLOCK_CELLS // max(starts * k, width // 2))
    blocks = map_blocks(lambda rows: kind(x[rows], origin, weights[rows]), len(x), size)
    # Per cluster: the weighted sum of its rows, their weight and their number.
    totals = np.zeros((starts, k, width + 2))
    while True:
        moved = centers - origin
        probes = np.concatenate([-2 * moved, (moved * moved).sum(axis=2, keepdims=True)], axis=2)
        work = partial(_reassign, blocks, probes)
        changes, costs = map(
            sum, zip(*map_blocks(work, len(blocks), 1 if is_tiled else 4), strict=True)
        )
        yield centers, np.maximum(costs, 0) / weights.sum()
        if not np.any(changes):
            return
        totals += changes
        centers = origin + totals[:, :, :-2] / np.maximum(totals[:, :, -2:-1], 1e-300)
        for start, empty in take_until(deadline, np.argwhere(totals[:, :, -1] == 0)):
            # An empty cluster starts again from the row that the others serve worst.
            others = np.delete(centers[start], empty, axis=0)
            gaps = map_blocks(partial(_gaps_to_nearest, x, others), len(x), size)
            centers[start, empty] = x[np.concatenate(gaps).argmax(0, keepdims=True)][0]
            totals[start, empty] = 0


def _gaps_to_nearest(x: Array, centers: Array, rows: slice) -> Array:
    block = x[rows]
    return compute_squared_errors(block, centers, find_nearest_centers(block, centers))


def _is_coarse(x: Array, centers: Array) -> bool:
    """Whether the distances within clusters are far above float32's rounding of |c|² − 2c·x."""
    within = np.median(_gaps_to_nearest(x, centers, slice(None)))
    return bool(1e-20 < np.ptp(centers, axis=0).max() ** 2 < 1e3 * within)


class _Block:
    """Some rows as columns [x, 1], so that one product gives |c|² − 2c·x for every centre."""

    def __init__(self, x: Array, origin: Array, weights: Array, starts: int) -> None:
        self.table = np.ones((x.shape[1] + 1, len(x)))
        np.subtract(x.T, origin[:, None], out=self.table[:-1])
        self.lengths = np.einsum("ij,ij->j", self.table[:-1], self.table[:-1])
        self.weights = weights
        self.clusters = np.full((starts, len(x)), -1)

    def reassign(self, probes: Array) -> tuple[Array, Array]:
        """The change in each cluster's totals, and each start's cost.

        Few rows move in a round, and only those are searched and summed.
        """
        starts, k, _ = probes.shape
        count = len(self.weights)
        scores = (probes.reshape(starts * k, -1) @ self.table).reshape(starts, k, count)
        least = scores.min(axis=1)
        own = (self.clusters + k * np.arange(starts)[:, None]) * count + np.arange(count)
        start, row = np.nonzero((scores.take(own) > least) | (self.clusters < 0))
        old, new = self.clusters[start, row], scores[start, :, row].argmin(axis=1)
        self.clusters[start, row] = new
        rows, place = np.unique(row, return_inverse=True)
        # The spare last cluster is where rows come from in the first round.
        moves = np.zeros((starts, k + 1, len(rows)))
        moves[start, new, place], moves[start, old, place] = 1, -1
        sums = moves[:, :k] @ (self.table[:, rows] * self.weights[rows]).T
        changes = np.concatenate([sums, moves[:, :k].sum(axis=2, keepdims=True)], axis=2)
        return changes, (least + self.lengths) @ self.weights


class _Tiles:
    """As `_Block` for one start, in single precision and in the layout of the compiled loop."""

    def __init__(self, x: Array, origin: Array, weights: Array) -> None:
        from mlcli.kernels.simd_matmul import make_tiles

        moved = x.T - origin[:, None]
        self.tiles, self.length = (
            make_tiles(moved),
            float(np.einsum("ij,ij->j", moved, moved) @ weights),
        )
        self.weights = np.ascontiguousarray(weights)
        self.clusters = np.full(len(x), -1, np.int32)

    def reassign(self, probes: Array) -> tuple[Array, Array]:
        from mlcli.kernels.kmeans import reassign
        from mlcli.kernels.simd_matmul import GROUP, LANES, allocate_aligned

        _, k, width = probes.shape
        padded = np.zeros((k + -k % GROUP, width), np.float32)
        padded[:k] = probes[0]
        changes, work = np.zeros((k, width + 1)), allocate_aligned(GROUP + 2, LANES)
        cost = reassign(self.tiles, self.weights, padded, self.clusters, changes, work)
        return changes[None], np.array([cost + self.length])


def _reassign(blocks: Sequence[_Block | _Tiles], probes: Array, some: slice) -> tuple[Array, Array]:
    changes, costs = zip(*(block.reassign(probes) for block in blocks[some]), strict=True)
    return np.sum(changes, axis=0), np.sum(costs, axis=0)
