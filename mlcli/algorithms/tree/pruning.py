"""Cost-complexity pruning of one tree."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.engines.trees import Trees
from mlcli.kernels.trees import CHILD, FEATURE, LEAF


class CostComplexityPruner:
    """Cost-complexity pruning, from each node's prediction and squared error as a leaf."""

    def __init__(self, tree: Trees, data: Dataset, weights: Array) -> None:
        self._tree, self._levels = tree, tree.levels()
        self._classes, self._centre = data.n_classes, 0.0 if data.n_classes else data.prior[0]
        self._size = 1.0 if data.n_classes else np.abs(data.y - self._centre).max() or 1.0
        counts, sums = self._sums(data, weights)
        self._covers, means = counts.astype(np.float32), sums / counts[:, None]
        # The error is Σy² − Σs²/n, and its first term is the same for every pruning.
        self._errors = -np.einsum("ij,ij->i", sums, means)
        squares = 1.0 if data.n_classes else ((data.y - self._centre) / self._size) ** 2
        self._whole = float(np.sum(weights * squares) + self._errors[0])
        self._means = means
        if data.n_classes:
            # Half a row is spread over the classes, so that a small leaf is not sure of itself.
            self._means = (sums + 0.5 / data.n_classes) / (counts[:, None] + 0.5)

    def _sums(self, data: Dataset, weights: Array) -> tuple[Array, Array]:
        """The weight of the rows that pass each node, and their summed outputs."""
        leaves, count = self._tree.leaves_of(data.x), len(self._tree.nodes)
        if data.n_classes:
            sums = np.bincount(
                leaves * data.n_classes + data.labels, weights, count * data.n_classes
            )
        else:
            sums = np.bincount(leaves, weights * (data.y - self._centre) / self._size, count)
        both = np.column_stack([np.bincount(leaves, weights, count), sums.reshape(count, -1)])
        for inner, left in self._upwards():
            both[inner] = both[left] + both[left + 1]
        return both[:, 0], both[:, 1:]

    def _upwards(self) -> Iterator[tuple[Array, Array]]:
        """Each level's inner nodes and their left children, from the deepest."""
        for level in reversed(self._levels):
            inner = level[self._tree.nodes[level, FEATURE] != LEAF]
            yield inner, self._tree.nodes[inner, CHILD]

    def _cut(self, strength: float, passenger: Array) -> tuple[Array, float]:
        """Cost-complexity pruning: the nodes to make leaves, and `passenger` summed over leaves."""
        costs, carried = self._errors + strength * self._whole, passenger.copy()
        is_leaf = np.ones(len(costs), bool)
        for inner, left in self._upwards():
            split = (costs[left] + costs[left + 1] < costs[inner]) | (strength == 0)
            inner, left = inner[split], left[split]
            is_leaf[inner] = False
            costs[inner] = costs[left] + costs[left + 1]
            carried[inner] = carried[left] + carried[left + 1]
        return is_leaf, float(carried[0])

    def best_strength(self, dev: Dataset) -> float:
        counts, sums = self._sums(dev, dev.weights)
        errors = np.einsum("ij,ij->i", self._means, counts[:, None] * self._means - 2 * sums)
        strengths = [float(f"{value:.2g}") for value in np.geomspace(0.3, 1e-6, 28)]
        return min([*strengths, 0.0], key=lambda strength: self._cut(strength, errors)[1])

    def pruned(self, strength: float) -> Trees:
        nodes = self._tree.nodes.copy()
        leaves = np.flatnonzero(self._cut(strength, self._errors)[0])
        nodes[leaves, FEATURE], nodes[leaves, CHILD] = LEAF, leaves
        values = self._means * self._size + self._centre
        covers = self._covers[leaves]
        return replace(self._tree, nodes=nodes, values=values, covers=covers).compacted()
