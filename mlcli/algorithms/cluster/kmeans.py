from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import islice
from typing import ClassVar, Self

import numpy as np

from mlcli.algorithms.cluster.base import SEARCHED_ROWS, Clusterer, Clusters
from mlcli.algorithms.cluster.lloyd import is_worth_compiling, lloyd, nearest_centres, squared_gaps
from mlcli.core.dataset import Array, Dataset
from mlcli.core.monitor import FitContext
from mlcli.core.params import setting
from mlcli.metrics.clustering import Silhouette

_SILHOUETTE_ROWS = 1500
# Starts that advance together have at most this many centres.
_CENTRES_AT_ONCE = 200


@dataclass(frozen=True)
class Centroids(Clusters):
    means: Array

    @property
    def centres(self) -> Array:
        return self.means

    def assign(self, x: Array) -> Array:
        return nearest_centres(x, self.means)

    def costs(self, x: Array) -> Array:
        return squared_gaps(x, self.means, self.assign(x))

    def reordered(self, order: Array) -> Self:
        return replace(self, means=self.means[order])


@dataclass(frozen=True)
class KMeans(Clusterer[Centroids]):
    """Groups rows round k centres, each the mean of the rows nearest to it."""

    cost: ClassVar = "inertia"
    criterion: ClassVar = "silhouette", 1

    tolerance: float = setting(
        1e-5, "Stop when a round gains less than this share of the inertia.", low=0, high=1
    )

    @property
    def reads_blocks(self) -> bool:
        return True

    def import_libraries(self, data: Dataset) -> None:
        if is_worth_compiling(data.x):
            import_module("mlcli.kernels.kmeans")

    def start(self, data: Dataset, k: int, rng: np.random.Generator) -> Centroids:
        return Centroids(self.seeds(data, k, 1, rng)[0])

    def best_start(self, data: Dataset, k: int, context: FitContext) -> tuple[Centroids, Centroids]:
        found: list[tuple[float, Array, Array]] = []
        while self.restarts_again(len(found), context):
            starts = min(self.restarts - len(found), max(1, _CENTRES_AT_ONCE // k))
            seeds = self.seeds(data, k, starts, context.rng)
            *_, (centres, costs) = islice(self._together(data, seeds), self.iterations + 1)
            found += zip(costs, seeds, centres, strict=True)
        _, began, ended = min(found, key=lambda result: result[0])
        return Centroids(began), Centroids(ended)

    def rounds(self, data: Dataset, start: Centroids) -> Iterator[tuple[Centroids, float]]:
        for centres, costs in self._together(data, start.means[None]):
            yield Centroids(centres[0]), costs[0]

    def _together(self, data: Dataset, seeds: Array) -> Iterator[tuple[Array, Array]]:
        before = np.full(len(seeds), np.inf)
        for centres, costs in lloyd(data.x, data.weights, seeds):
            yield centres, costs
            if np.all(before - costs <= self.tolerance * costs):
                return
            before = costs

    def judge(self, data: Dataset) -> Callable[[Centroids], float]:
        silhouette = Silhouette(data.x, data.weights, _SILHOUETTE_ROWS)
        return lambda model: silhouette.of(model.assign(data.x))

    def hurried(self) -> Self:
        return replace(super().hurried(), tolerance=max(self.tolerance, 1e-3))

    def seconds(self, data: Dataset) -> float:
        rows = len(data) + min(len(data), SEARCHED_ROWS) * self.restarts
        return 50 * rows * (1e-8 + 2e-11 * (self.k or 8) * data.width)
