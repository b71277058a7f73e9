"""The state of a boosting run: scores, gradients, and the working memory of the tree grower."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array
from mlcli.core.parallel import count_threads, map_blocks
from mlcli.core.thread_group import ThreadGroup
from mlcli.engines.binning import Bins
from mlcli.engines.costs import compute_group_quantiles
from mlcli.engines.losses import Loss
from mlcli.engines.trees import Trees
from mlcli.kernels import boosting, split_finding
from mlcli.kernels.trees import BINS, CHILD, FEATURE, LEAF, RULE

# Sums of gradients and of Hessians each stay under this, leaving room for rounding.
_FIXED_POINT = 2.0**30
_BLOCK_CELLS, _MIN_SHARED = 1 << 18, 1 << 16
# Below this many histogram updates a tree, waking a second thread costs more than it saves.
_WORK_PER_THREAD = 150_000


@dataclass(frozen=True)
class TreeShape:
    leaves: int
    max_depth: int
    min_leaf: int
    l2: float
    rate: float
    # About how many evenly spaced cuts of a feature a leaf tries, starting at a random one.
    cuts: int
    # Each feature's gain is multiplied by a random factor between 1 − noise and 1.
    noise: float
    # If given, a leaf's value is this quantile of its residuals, in place of a Newton step.
    quantile: float | None = None


class Booster:
    """The first `trained` rows are fitted; the rest, which are dev rows, are only scored."""

    def __init__(
        self, bins: Bins, y: Array, weight: Array | None, trained: int, loss: Loss, shape: TreeShape
    ) -> None:
        self._bins, self._loss, self._shape, self._trained = bins, loss, shape, trained
        self._y = y.astype(np.float32)
        self._weight = None if weight is None else weight.astype(np.float32)
        self.scores = np.zeros((len(y), loss.width), np.float32)
        # The gradients and Hessians of each block of rows, by its first row.
        self._slopes: dict[int, tuple[Array, Array]] = {}
        self._packed = np.empty((trained, loss.width), np.int64)
        self._drawn = (np.arange(len(y)) < trained).astype(np.uint8)
        # Few and equal blocks: threads would queue for the interpreter between small ones.
        blocks = 2 * -(-trained * loss.width // (2 * _BLOCK_CELLS))
        self._block = trained if trained * loss.width < _MIN_SHARED else -(-trained // blocks)
        self._rules = np.zeros(split_finding.RULES)
        self._grown: list[Trees] = []
        # For each tree, the number of drawn rows in each leaf, in the order of its values.
        self._counts: list[Array] = []
        self._space: tuple[Array, ...] = ()

    def use_features(self, features: Array) -> None:
        """Lay out these features' bins row by row, for the trees that follow."""
        codes, trained = self._bins.codes, self._trained
        padding = -len(features) % 4
        by_row = np.zeros((trained, len(features) + padding), np.uint8)

        def transpose(rows: slice) -> None:
            by_row[rows, : len(features)] = codes[features, rows].T

        map_blocks(transpose, trained, max(64, (1 << 19) // len(features)))
        self._features, self._words = features, by_row.view(np.uint32)
        self._offsets = np.cumsum([0, *self._bins.counts[features], *[1] * padding])
        if not self._space:
            self._allocate(int(np.sort(self._bins.counts)[-len(features) :].sum()) + padding)

    def _allocate(self, bins: int) -> None:
        leaves, (rows, outputs) = self._shape.leaves, self.scores.shape
        work = outputs * (self._words.size * 4 + bins * leaves // 4)
        threads = max(1, min(count_threads(), work // _WORK_PER_THREAD))
        cells = -(-bins * outputs // 8) * 8
        require_memory(8 * cells * (leaves + threads), "Boosting", "Use fewer leaves or bins.")
        self._team, self._signals = ThreadGroup(threads), np.zeros(boosting.SIGNALS, np.int64)
        self._space = (
            np.empty((leaves, cells), np.int64),
            np.empty((threads, cells), np.int64),
            np.zeros((leaves, threads, 2 * split_finding.SPLIT_FIELDS)),
            np.zeros((threads, leaves, boosting.LEAF_FIELDS), np.int64),
        )
        self._own_space: list[tuple[Array, ...]] = [
            (
                np.empty(rows // (thread + 1) + 2, np.uint32),
                np.empty(rows // (thread + 1) + 2, np.uint32),
                np.tile(np.arange(BINS + outputs), (5, 1)),
                np.zeros(BINS + outputs),
            )
            for thread in range(threads)
        ]

    def draw_rows(self, share: float, rng: np.random.Generator) -> None:
        self._drawn[: self._trained] = rng.random(self._trained, np.float32) < share

    def take_gradients(self) -> float:
        """At the current scores. Returns the mean cost of the train rows."""
        sums, *more = map_blocks(self._differentiate, self._trained, self._block)
        sums = sum(more, sums)
        self._set_units(*sums[1:].max(axis=1).tolist())
        return float(sums[0, 0]) / self._trained

    def compute_costs(self, scores: Array, rows: slice) -> Array:
        """Compute the weighted cost of each of `rows`, given their scores."""
        costs = self._loss.evaluate(scores, self._y[rows])[0]
        return costs if self._weight is None else costs * self._weight[rows]

    def _differentiate(self, rows: slice) -> Array:
        costs, gradients, hessians = self._loss.differentiate(self.scores[rows], self._y[rows])
        if self._weight is not None:
            weight = self._weight[rows]
            costs, gradients = costs * weight, gradients * weight[:, None]
            hessians = hessians * weight[:, None]
        self._slopes[rows.start] = gradients, hessians
        sums = np.empty((3, self._loss.width))
        sums[0] = costs.sum()
        sums[1], sums[2] = np.einsum("ij->j", np.abs(gradients)), np.einsum("ij->j", hessians)
        return sums

    def _set_units(self, gradient_sum: float, hessian_sum: float) -> None:
        shape, rules = self._shape, self._rules
        hessian_unit = max(hessian_sum, 1e-30) / _FIXED_POINT
        rules[split_finding.GRADIENT_UNIT] = max(gradient_sum, 1e-30) / _FIXED_POINT
        rules[split_finding.HESSIAN_UNIT] = hessian_unit
        rules[split_finding.L2] = max(shape.l2 / hessian_unit, 1.0)
        rules[split_finding.SMOOTHING] = 10 * hessian_sum / self._trained / hessian_unit
        rules[split_finding.MIN_LEAF], rules[split_finding.MAX_DEPTH] = (
            shape.min_leaf,
            shape.max_depth,
        )
        rules[split_finding.RATE], rules[split_finding.CUTS] = shape.rate, shape.cuts
        rules[split_finding.NOISE] = shape.noise
        if shape.quantile is not None:
            # The grower only finds the leaves.
            rules[split_finding.RATE] = 0

    def _pack(self, rows: slice) -> None:
        gradients, hessians = self._slopes.pop(rows.start)
        boosting.pack(
            gradients.ravel(),
            hessians.ravel(),
            self._rules[split_finding.GRADIENT_UNIT],
            self._rules[split_finding.HESSIAN_UNIT],
            self._packed[rows].ravel(),
        )

    def add_tree(self, seed: int) -> None:
        """Fit a tree to the gradients of the last `take_gradients`."""
        map_blocks(self._pack, self._trained, self._block)
        leaves = self._shape.leaves
        nodes, cut_bins = np.zeros((2 * leaves, 3), np.int32), np.zeros(2 * leaves)
        subsets = np.empty((2 * leaves, BINS // 64), np.int64)
        values = np.empty((leaves, self._loss.width))
        threads = self._team.size
        shared: tuple[Any, ...] = (
            *(threads, seed << 24, self._rules, self._signals),
            *(self._words, self._bins.codes, self._features, self._offsets, self._bins.is_category),
            *(
                self._packed,
                self._drawn,
                self.scores,
                nodes,
                cut_bins,
                subsets,
                values,
                *self._space,
            ),
        )

        def grow(thread: int) -> int:
            try:
                return boosting.grow(thread, *shared, *self._own_space[thread])
            except BaseException:
                self._signals[boosting.ABORT] = 1
                raise

        self._signals[boosting.ARRIVALS] = 0
        try:
            count = self._team.run(grow)
        except KeyboardInterrupt:
            self._signals[boosting.ABORT] = 1
            raise
        if self._shape.quantile is not None:
            values = self._add_quantiles(count, threads, self._shape.quantile)
        size = 2 * count - 1
        self._grown.append(
            Trees.single(nodes[:size], cut_bins[:size], subsets[:size], values[:count])
        )
        self._counts.append(self._space[-1][0, :count, boosting.COUNT].astype(np.float32))

    def _add_quantiles(self, count: int, threads: int, level: float) -> Array:
        """Add a share of its leaf's quantile to each row's score, and return the leaves' values."""
        leaves = np.empty(len(self._y), np.uint16)
        for own_leaves, (rows, *_) in zip(self._space[3], self._own_space[:threads], strict=False):
            boosting.label_rows(own_leaves[:count], rows, leaves)
        drawn = np.flatnonzero(self._drawn)
        residuals = self._y[drawn] - self.scores[drawn, 0]
        weights = np.ones(len(drawn)) if self._weight is None else self._weight[drawn]
        quantiles = compute_group_quantiles(residuals, weights, leaves[drawn], count, level)
        values = self._shape.rate * quantiles[:, None]
        self.scores += values[leaves]
        return values

    def trees(self, count: int) -> Trees:
        """The first `count` trees, with each cut turned from a bin into a number."""
        trees = Trees.joined(self._grown[:count])
        leaves = trees.nodes[trees.nodes[:, FEATURE] == LEAF, CHILD]
        trees = replace(trees, covers=np.concatenate(self._counts[:count])[leaves]).compacted()
        feature, by_subset = trees.nodes[:, FEATURE], trees.nodes[:, RULE] < 0
        numbers = self._bins.upper[feature, np.where(by_subset, 0, trees.cuts.astype(np.intp))]
        trees.cuts[:] = np.where(feature == LEAF, 0, numbers)
        return trees
