"""The silhouette coefficient."""

import numpy as np

from mlcli.core.matrix import Array
from mlcli.engines.distances import compute_squared_distances

# Up to this many, one product with an indicator matrix is quicker than a sum for each.
_FEW_CLUSTERS = 100


class Silhouette:
    """The distances within a bounded sample of rows, by which any clustering of them is scored."""

    def __init__(self, x: Array, weights: Array, most: int) -> None:
        # The same rows always give the same sample, so that a score can be repeated.
        self._rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:most]
        self._weights = weights[self._rows]
        points = x[self._rows] - np.median(x[self._rows], axis=0)
        self._distances = compute_squared_distances(points, points)
        np.fill_diagonal(np.sqrt(self._distances, out=self._distances), 0)

    def of(self, clusters: Array) -> float:
        """The mean of (b − a)/max(a, b), or NaN if the rows are all in one cluster.

        a is a row's mean distance to the rest of its cluster, and b that to the nearest other.
        """
        found, own, counts = np.unique(
            clusters[self._rows], return_inverse=True, return_counts=True
        )
        if len(found) < 2:
            return np.nan
        (sums, sizes), each = self._sum_by_cluster(own, counts), np.arange(len(own))
        within = sums[each, own] / np.maximum(sizes[own] - self._weights, 1e-300)
        sums[each, own] = np.inf
        between = (sums / sizes).min(axis=1)
        scores = (between - within) / np.maximum(np.maximum(within, between), 1e-300)
        return float(np.average(scores * (counts[own] > 1), weights=self._weights))

    def _sum_by_cluster(self, own: Array, counts: Array) -> tuple[Array, Array]:
        """Sum each row's weighted distances to each cluster, and each cluster's weights."""
        if len(counts) <= _FEW_CLUSTERS:
            members = (own[:, None] == np.arange(len(counts))) * self._weights[:, None]
            return self._distances @ members, members.sum(axis=0)
        groups = np.split(np.argsort(own, kind="stable"), np.cumsum(counts)[:-1])
        sums = np.array([self._weights[rows] @ self._distances[rows] for rows in groups])
        return sums.T, np.bincount(own, self._weights)


def compute_adjusted_rand(counts: Array) -> float:
    """How often two groupings agree on a pair of rows: 1 for always, and 0 for as by chance."""
    both, first, second, every = (
        float(np.sum(n * (n - 1) / 2))
        for n in (counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum())
    )
    if not every:
        return np.nan
    expected = first * second / every
    most = (first + second) / 2
    return (both - expected) / (most - expected) if most > expected else 1.0
