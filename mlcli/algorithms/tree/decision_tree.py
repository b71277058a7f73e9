"""Decision tree."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mlcli.algorithms.tree.cart import Cart
from mlcli.algorithms.tree.pruning import CostComplexityPruner
from mlcli.core.dataset import Dataset
from mlcli.core.fitting import FitContext
from mlcli.core.learner import Learner, Refit, Refittable
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.parallel import parallel_map
from mlcli.core.params import setting
from mlcli.engines.trees import Trees

_FIRST_WINDOW = 0.1
_MAX_WINDOWS = 50

_Grow: TypeAlias = Callable[[Array, np.random.Generator], Trees]


@dataclass(frozen=True)
class TreeLearner(Learner[Predictor]):
    """The settings of one tree, for the algorithms that grow one or many."""

    criterion: str = setting(
        "gini",
        "How a split of classes is scored. Numbers use variance.",
        choices=("gini", "entropy"),
    )
    max_depth: int | None = setting(
        None, "Maximum tree depth. auto has no limit.", low=1, tune=(2, 3, 5, 8, 12, 20)
    )
    min_leaf: int = setting(1, "Minimum rows in a leaf.", low=1, tune=(50, 20, 10, 5, 2, 1))

    @property
    def scaling(self) -> None:
        return None

    def _grower(self, data: Dataset, tries: int | None = None, random_cuts: bool = False) -> _Grow:
        cart, entropy = Cart(data), self.criterion == "entropy"

        def grow(weights: Array, rng: np.random.Generator) -> Trees:
            seed = int(rng.random() * 2**31)
            return cart.grow(
                weights, seed, self.max_depth, self.min_leaf, tries, entropy, random_cuts
            )

        return grow

    def _tree_seconds(self, rows: int, tries: float) -> float:
        return 1e-4 + 4e-9 * rows * (2 + tries) * min(self.max_depth or rows, math.log2(rows))

    def _suggest_looser_params(self) -> list[dict[str, object]]:
        looser: dict[str, object] = {}
        if self.max_depth is not None:
            looser["max_depth"] = max(2 * self.max_depth, 6)
        if self.min_leaf > 10:
            looser["min_leaf"] = max(5, min(self.min_leaf // 4, 20))
        return [looser] if looser else []


@dataclass(frozen=True)
class DecisionTree(TreeLearner, Refittable):
    """Decision tree (CART), with cost-complexity pruning.

    Splits are found on histograms. Categories and missing values need no encoding.

    Breiman, Friedman, Olshen and Stone, "Classification and Regression Trees", 1984.
    """

    prune: float | None = setting(
        0.0,
        "Cost-complexity pruning: the share of the error that a leaf must remove. "
        "auto picks on dev.",
        low=0,
        high=1,
        tune=(0.03, 0.01, 3e-3, 1e-3, 3e-4, 0.0),
    )
    windowing: bool = setting(
        False, "Grow on a tenth of the rows, add those it gets wrong, and repeat (ID3)."
    )

    @property
    def needs_validation(self) -> bool:
        return self.prune is None

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Trees:
        grow = self._grower(data)

        def interruptibly(weights: Array, rng: np.random.Generator) -> Trees:
            return parallel_map(lambda rows: grow(rows, rng), [weights])[0]

        return self._grow_pruned(interruptibly, data, valid, monitor)

    def make_refit(self, data: Dataset) -> Refit:
        grow = self._grower(data)
        if not (self.prune or self.windowing):
            return grow
        return lambda weights, rng: self._grow_pruned(
            grow, data.with_weight(weights), None, Monitor(FitContext(rng))
        )

    def _grow_pruned(
        self, grow: _Grow, data: Dataset, valid: Dataset | None, monitor: Monitor
    ) -> Trees:
        """A tree with its windowing, pruning and smoothed leaves."""
        weights = data.weights
        if self.windowing:
            weights = weights * _window(grow, data, monitor)
        tree = grow(weights, monitor.rng)
        branches = CostComplexityPruner(tree, data, weights)
        strength = self.prune
        if strength is None:
            strength = 0.0 if valid is None else branches.best_strength(valid)
            monitor.best_params.update(prune=strength)
        tree = branches.pruned(strength)
        levels = tree.levels()
        monitor.details.update(depth=len(levels) - 1, leaves=(sum(map(len, levels)) + 1) // 2)
        return tree

    def estimate_fit_time(self, data: Dataset) -> float:
        return self._tree_seconds(len(data), data.n_features)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if verdict == "overfitting":
            larger = max(2 * self.min_leaf, round(len(data) ** 0.35))
            return [{"prune": None}, {"min_leaf": larger}]
        if verdict == "underfitting":
            unpruned: list[dict[str, object]] = [{"prune": None}] if self.prune else []
            return [
                change | {"prune": None} for change in self._suggest_looser_params()
            ] or unpruned
        return []


def _window(grow: _Grow, data: Dataset, monitor: Monitor) -> Array:
    """The rows from which a tree gets every other row right, or to within a tenth of the spread."""
    order = monitor.rng.permutation(np.flatnonzero(data.weights))
    size = max(2, int(_FIRST_WINDOW * len(order)))
    window = np.zeros(len(data), bool)
    window[order[:size]] = True
    for rounds in range(1, _MAX_WINDOWS + 1):
        outputs = grow(data.weights * window, monitor.rng).predict(data.x)
        if data.n_classes:
            wrong = outputs.argmax(axis=1) != data.labels
        else:
            wrong = np.abs(outputs[:, 0] - data.y) > 0.1 * data.y.std()
        missed = order[(wrong & ~window)[order]]
        monitor.details.update(window_rounds=rounds, window_rows=int(window.sum()))
        if not len(missed) or not monitor.advance(rounds, _MAX_WINDOWS):
            break
        window[missed[:size]] = True
    return window
