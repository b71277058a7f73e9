"""Classification and regression trees on binned features."""

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.engines.binning import bin_features
from mlcli.engines.trees import Trees
from mlcli.kernels import cart
from mlcli.kernels.trees import BINS, CHILD, FEATURE, LEAF, RULE


class Cart:
    """Bins a table once, then grows any number of trees on it under different row weights."""

    def __init__(self, data: Dataset) -> None:
        self._bins = bin_features(data.x, data.is_category)
        self._classes = data.classes
        self._y = data.y
        self._labels = (data.y if data.classes else np.zeros(len(data))).astype(np.uint32)
        # Squares of sums must stay finite and above zero whatever the target's unit.
        size = np.abs(data.y).max() or 1.0
        self._targets = np.ones(len(data)) if data.classes else np.ldexp(data.y, -np.frexp(size)[1])

    def grow(
        self,
        weights: Array,
        seed: int,
        max_depth: int | None = None,
        min_leaf: int = 1,
        tries: int | None = None,
        entropy: bool = False,
    ) -> Trees:
        """A tree whose leaves hold their rows' mean, or the share of each class."""
        bins = self._bins
        rows = np.flatnonzero(weights).astype(np.uint32)
        depth = max_depth or len(rows)
        capacity = 2 * max(1, min(len(rows) // min_leaf, 2 ** min(depth, 31)))
        width = 2 + max(self._classes, 1)
        nodes = np.zeros((capacity, 3), np.int32)
        cut_bins = np.zeros((capacity, 2), np.int32)
        spans = np.empty((capacity, 3), np.int64)
        subsets = np.empty((capacity // 2 if bins.is_category.any() else 0, BINS // 64), np.int64)
        node_count, subset_count = cart.grow(
            bins.codes,
            bins.is_category,
            self._labels,
            self._targets,
            np.require(weights, np.float64, ("C", "W")),
            rows,
            depth,
            min_leaf,
            tries or len(bins.codes),
            entropy and self._classes > 0,
            seed << 24,
            nodes,
            cut_bins,
            spans,
            subsets,
            np.empty((2, len(rows))),
            np.empty((2, len(rows)), np.uint32),
            np.zeros((BINS, width)),
            np.empty((3, max(width, BINS))),
            np.zeros((4, BINS + 1), np.int64),
            np.zeros(max(self._classes, 1), np.int64),
            np.arange(len(bins.codes)),
        )
        nodes = nodes[:node_count].copy()
        leaves = np.flatnonzero(nodes[:, FEATURE] == LEAF)
        leaves = leaves[np.argsort(spans[leaves, 0])]
        values, nodes[leaves, CHILD] = self._leaf_values(rows, weights, spans[leaves])

        # A cut lies midway between the last bin on its left and the first on its right.
        feature, (left, right) = nodes[:, FEATURE], cut_bins[:node_count].T
        with np.errstate(invalid="ignore"):
            middle = bins.upper[feature, left] / 2 + bins.upper[feature, right - 1] / 2
        cuts = np.where(nodes[:, RULE] < 0, bins.upper[feature, 0], middle)
        cuts[leaves] = 0
        return Trees.single(nodes, cuts, subsets[:subset_count].copy(), values)

    def _leaf_values(self, rows: Array, weights: Array, spans: Array) -> tuple[Array, Array]:
        """The distinct values, and the row of each leaf's."""
        starts, weights, count = spans[:, 0], weights[rows], len(spans)
        if not self._classes:
            means = np.add.reduceat(weights * self._y[rows], starts) / np.add.reduceat(
                weights, starts
            )
            return means[:, None], np.arange(count)
        # Leaves of one class, which are most leaves, share the rows of an identity matrix.
        labels = self._labels[rows].astype(np.intp)
        mixed = np.minimum.reduceat(labels, starts) != np.maximum.reduceat(labels, starts)
        value_rows = np.where(mixed, self._classes + np.cumsum(mixed) - 1, labels[starts])
        cells = np.repeat(value_rows, spans[:, 1] - starts) * self._classes + labels
        size = (self._classes + mixed.sum()) * self._classes
        totals = np.bincount(cells, weights, size).reshape(-1, self._classes)
        totals[: self._classes] = np.eye(self._classes)
        return totals / totals.sum(axis=1, keepdims=True), value_rows
