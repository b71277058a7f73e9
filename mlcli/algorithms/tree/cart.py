"""Classification and regression trees on binned features."""

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.engines.binning import bin_features
from mlcli.engines.trees import Trees
from mlcli.kernels import cart
from mlcli.kernels.trees import BINS, FEATURE, LEAF

# A column is sparse if at most this share of its rows are outside one bin.
_SPARSE = 0.1


class Cart:
    """Bins a table once, then grows any number of trees on it under different row weights."""

    def __init__(self, data: Dataset) -> None:
        self._bins = bin_features(data.x, data.is_category)
        self._sparse = _sparse_columns(self._bins.codes)
        self._classes, self._has_categories = data.n_classes, bool(data.is_category.any())
        self._y = np.require(data.y, np.float64, ("C", "W"))
        self._labels = (data.y if data.n_classes else np.zeros(len(data))).astype(np.uint32)
        # Squares of sums must stay finite and above zero whatever the target's unit.
        size = np.abs(data.y).max() or 1.0
        self._targets = (
            np.ones(len(data)) if data.n_classes else np.ldexp(data.y, -np.frexp(size)[1])
        )

    def grow(
        self,
        weights: Array,
        seed: int,
        max_depth: int | None = None,
        min_leaf: int = 1,
        tries: int | None = None,
        entropy: bool = False,
        random_cuts: bool = False,
    ) -> Trees:
        """A tree whose leaves hold their rows' mean, or the share of each class."""
        bins, classes = self._bins, self._classes
        rows = (weights > 0).nonzero()[0].astype(np.uint32)
        depth = max_depth or len(rows)
        capacity = 2 * max(1, min(len(rows) // min_leaf, 2 ** min(depth, 31)))
        width = 4 + 4 * ((classes + 1) // 4)
        nodes, cuts = np.empty((capacity, 3), np.int32), np.empty(capacity)
        spans = np.empty((capacity, 4), np.int64)
        subsets = np.empty((capacity // 2 * self._has_categories, BINS // 64), np.int64)
        node_count, subset_count = cart.grow(
            bins.codes,
            bins.upper,
            bins.is_category,
            *self._sparse,
            self._labels,
            self._targets,
            weights,
            rows,
            depth,
            min_leaf,
            tries or len(bins.codes),
            entropy and classes > 0,
            random_cuts,
            seed << 24,
            nodes,
            cuts,
            spans,
            subsets,
            np.empty((len(rows), cart.ENTRY_FIELDS)),
            np.zeros((2, len(weights)), np.uint32),
            np.zeros(BINS, np.uint8),
            np.zeros((BINS, width)),
            np.empty((7, max(width, BINS + 8))),
            np.zeros((4, BINS + 1), np.int64),
            np.zeros(max(classes, 1), np.int64),
            np.arange(len(bins.codes)),
        )
        nodes, cuts = nodes[:node_count].copy(), cuts[:node_count].copy()
        values = np.zeros((classes + (node_count + 1) // 2, max(classes, 1)))
        used = cart.fill_leaves(nodes, spans, rows, weights, self._y, classes, values)
        # A node's rows are a run of `rows`.
        ends = np.append(0.0, weights[rows].cumsum())[spans[:node_count, :2]]
        covers = (ends[:, 1] - ends[:, 0])[nodes[:, FEATURE] == LEAF].astype(np.float32)
        subsets, values = subsets[:subset_count].copy(), values[:used].copy()
        return Trees.single(nodes, cuts, subsets, values, covers)


def _sparse_columns(codes: Array) -> tuple[Array, Array, Array]:
    """Each column's usual bin, or −1; the rows outside those bins; and where each one's begin."""
    sample = np.sort(codes[:, :: 1 + codes.shape[1] // 200], axis=1)
    usual = sample[:, sample.shape[1] // 2].astype(np.int64)
    usual[np.mean(sample != usual[:, None], axis=1) > _SPARSE] = -1
    unusual = [
        np.flatnonzero(column != code).astype(np.uint32) if code >= 0 else np.empty(0, np.uint32)
        for column, code in zip(codes, usual.tolist(), strict=True)
    ]
    return usual, np.concatenate(unusual), np.cumsum([0, *map(len, unusual)])
