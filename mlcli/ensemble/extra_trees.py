"""Extremely randomized trees."""

from dataclasses import dataclass
from typing import Self

from mlcli.core.dataset import Dataset
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.ensemble.bootstrap import bag
from mlcli.ensemble.random_forest import RandomForest


@dataclass(frozen=True)
class ExtraTrees(RandomForest):
    """Extremely randomized trees: a forest whose splits try one random cut of each feature.

    Geurts, Ernst and Wehenkel, "Extremely Randomized Trees", 2006.
    """

    features: float | None = setting(
        None,
        "Share of the features tried at a split. auto is 2√count for classes, and 0.7 for numbers.",
        above=0,
        high=1,
        tune=(0.1, 0.25, 0.5, 0.75, 1.0),
    )
    rows: float = setting(
        0.8,
        "Share of the rows that a tree sees. The others calibrate the probabilities.",
        above=0,
        high=1,
        tune=(0.5, 0.8, 0.9),
    )

    def resolve_params(self, data: Dataset) -> Self:
        share = min(1.0, 2 / data.n_features**0.5) if data.n_classes else 0.7
        return self._with_defaults({"features": round(share, 4)})

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        tries = self._tries(data)
        grow, each = (
            self._grower(data, tries, random_cuts=True),
            self._tree_seconds(len(data), tries),
        )
        return bag(grow, self.trees, each, "tree", data, valid, monitor, self.rows)
