"""k-nearest neighbors."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.learner import Learner
from mlcli.core.limits import MAX_CLASSES
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.core.stored import InvalidModel
from mlcli.engines.distances import find_nearest_points

# A tied vote goes to the class of the nearest neighbour, by this much per place.
TIE_BREAK = 1e-9
_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class NeighborsModel(Predictor):
    """The training rows of k-nearest neighbors, with their targets."""

    points: Array
    y: Array
    weights: Array
    classes: int
    k: int
    by_distance: bool

    def check(self) -> None:
        rows, is_label = len(self.points), (self.y >= 0) & (self.y < self.classes)
        if not (self.y.shape == self.weights.shape == (rows,) and 0 < self.k <= rows):
            raise InvalidModel("the rows and their targets differ in number")
        if self.classes > MAX_CLASSES or (self.classes and not is_label.all()):
            raise InvalidModel("a row is of no class")

    def predict(self, x: Array) -> Array:
        step = max(1, _BLOCK_CELLS // self.k)
        return np.vstack([self._vote(x[i : i + step]) for i in range(0, len(x), step)])

    def _vote(self, x: Array) -> Array:
        found, distances = find_nearest_points(x, self.points, self.k)
        votes = self.weights[found]
        if self.by_distance:
            # Exact matches outvote everything else.
            exact = distances[:, :1] == 0
            votes *= np.where(
                exact, distances == 0, distances[:, :1] / np.maximum(distances, 1e-300)
            )
        votes /= votes.sum(axis=1, keepdims=True)
        if not self.classes:
            return np.asarray(np.sum(votes * self.y[found], axis=1, keepdims=True))
        votes += TIE_BREAK * 0.5 ** np.arange(self.k)
        cells = np.arange(len(x))[:, None] * self.classes + self.y[found].astype(np.intp)
        tally = np.bincount(cells.ravel(), votes.ravel(), len(x) * self.classes)
        # A quarter of a vote is spread over all classes, so that none is called impossible.
        shares = tally.reshape(len(x), -1) + 0.25 / (self.k * self.classes)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class NearestNeighbors(Learner[NeighborsModel]):
    """k-nearest neighbours: the vote or mean of the k closest training rows."""

    max_eval_rows: ClassVar = 3000

    k: int = setting(
        5,
        "Neighbours that vote, or all rows if there are under 5.",
        low=1,
        tune=(100, 50, 25, 15, 9, 5, 3, 1),
    )
    weights: str = setting(
        "uniform",
        "distance gives a neighbour a vote of 1/distance.",
        choices=("uniform", "distance"),
        tune=("uniform", "distance"),
    )

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> NeighborsModel:
        if data.weight is not None:
            data = data.take(np.flatnonzero(data.weight))
        if self.k > max(len(data), 5):
            raise UserError(f"k is {self.k}, but there are only {len(data)} training rows.")
        by_distance = self.weights == "distance"
        return NeighborsModel(
            data.x, data.y, data.weights, data.n_classes, min(self.k, len(data)), by_distance
        )

    def estimate_fit_time(self, data: Dataset) -> float:
        return len(data) * min(len(data), 30_000) * (4e-10 + 2e-11 * data.n_features)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        usual = max(3, round(len(data) ** 0.4))
        if verdict == "overfitting" and self.k < usual:
            return [{"k": max(2 * self.k + 1, min(usual, 7 * self.k))}]
        if verdict == "underfitting" and self.k > 2 * usual:
            return [{"k": max(5, min(self.k // 3, usual))}]
        return []
