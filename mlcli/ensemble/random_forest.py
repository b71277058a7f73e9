"""Random forest."""

import math
from dataclasses import dataclass
from typing import Self

from mlcli.algorithms.tree.decision_tree import TreeLearner
from mlcli.core.dataset import Dataset
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.ensemble.bootstrap import bag


@dataclass(frozen=True)
class RandomForest(TreeLearner):
    """Random forest: the mean of deep trees, on bootstrap samples and random features.

    Breiman, "Random Forests", 2001.
    """

    trees: int = setting(100, "Trees to grow.", low=1, high=100_000)
    features: float | None = setting(
        None,
        "Share of the features tried at a split. auto is √count for classes, and half for numbers.",
        above=0,
        high=1,
        tune=(0.1, 0.25, 0.5, 0.75, 1.0),
    )

    def resolve_params(self, data: Dataset) -> Self:
        share = 1 / math.sqrt(data.n_features) if data.n_classes else 0.5
        return self._with_defaults({"features": round(share, 4)})

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        tries = self._tries(data)
        each = self._tree_seconds(len(data), tries)
        return bag(self._grower(data, tries), self.trees, each, "tree", data, valid, monitor)

    def _tries(self, data: Dataset) -> int:
        return max(1, round((self.resolve_params(data).features or 1) * data.n_features))

    def count_models(self, data: Dataset) -> int:
        return self.trees

    def estimate_fit_time(self, data: Dataset) -> float:
        return self.trees * self._tree_seconds(len(data), self._tries(data)) / 2

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if self.trees < 30:
            return [{"trees": 100}]
        if verdict == "overfitting":
            return [{"min_leaf": max(5, 3 * self.min_leaf)}]
        if verdict == "underfitting":
            return [{"max_depth": None, "min_leaf": 1}] if self._suggest_looser_params() else []
        return []
