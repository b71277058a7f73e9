import math
from dataclasses import dataclass, replace

from mlcli.algorithms.tree.decision_tree import TreeLearner
from mlcli.core.dataset import Dataset
from mlcli.core.learner import Model
from mlcli.core.monitor import FitContext
from mlcli.core.params import setting
from mlcli.ensemble.bootstrap import bag


@dataclass(frozen=True)
class RandomForest(TreeLearner):
    """The mean of deep trees, each grown on a resample of the rows with random features."""

    trees: int = setting(100, "Trees to grow.", low=1, high=100_000)
    features: float | None = setting(
        None,
        "Share of the features tried at a split. auto is √count for classes, and half for numbers.",
        above=0,
        high=1,
        tune=(0.1, 0.25, 0.5, 0.75, 1.0),
    )

    def adapted(self, data: Dataset) -> "RandomForest":
        share = 1 / math.sqrt(data.width) if data.classes else 0.5
        return replace(self, features=self.features or round(share, 4))

    def fit(self, data: Dataset, context: FitContext) -> Model:
        tries = self._tries(data)
        each = self._tree_seconds(len(data), tries)
        return bag(self._grower(data, tries), self.trees, each, "tree", data, context)

    def _tries(self, data: Dataset) -> int:
        return max(1, round((self.adapted(data).features or 1) * data.width))

    def seconds(self, data: Dataset) -> float:
        return self.trees * self._tree_seconds(len(data), self._tries(data)) / 2

    def remedies(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if self.trees < 30:
            return [{"trees": 100}]
        if verdict == "overfitting":
            return [{"min_leaf": max(5, 3 * self.min_leaf)}]
        if verdict == "underfitting":
            return [{"max_depth": None, "min_leaf": 1}] if self._looser() else []
        return []
