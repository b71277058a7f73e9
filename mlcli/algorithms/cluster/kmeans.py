"""k-means clustering."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import ClassVar, Self

import numpy as np

from mlcli.algorithms.cluster.base import SEARCHED_ROWS, Clusterer, ClusterModel
from mlcli.algorithms.cluster.lloyd import (
    compute_squared_errors,
    find_nearest_centers,
    is_worth_compiling,
    lloyd,
)
from mlcli.core.dataset import Dataset
from mlcli.core.deadline import read_clock
from mlcli.core.matrix import Array
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.metrics.clustering import Silhouette

_SILHOUETTE_ROWS = 1500
# Starts that advance together have at most this many centres.
_CENTERS_AT_ONCE = 200


@dataclass(frozen=True, eq=False)
class KMeansModel(ClusterModel):
    """The centers of a k-means clustering. A row belongs to the nearest."""

    means: Array

    @property
    def centers(self) -> Array:
        return self.means

    def assign(self, x: Array) -> Array:
        return find_nearest_centers(x, self.means)

    def costs(self, x: Array) -> Array:
        return compute_squared_errors(x, self.means, self.assign(x))

    def reordered(self, order: Array) -> Self:
        return replace(self, means=self.means[order])


@dataclass(frozen=True)
class KMeans(Clusterer[KMeansModel]):
    """k-means clustering: each centre is the mean of the rows nearest to it.

    Arthur and Vassilvitskii, "k-means++: The Advantages of Careful Seeding", 2007.
    """

    cost: ClassVar = "inertia"
    criterion: ClassVar = "silhouette", 1

    tolerance: float = setting(
        1e-5, "Stop when a round gains less than this share of the inertia.", low=0, high=1
    )

    @property
    def reads_blocks(self) -> bool:
        return True

    def preload(self, data: Dataset) -> None:
        if is_worth_compiling(data.x):
            import_module("mlcli.kernels.kmeans")

    def start(self, data: Dataset, k: int, monitor: Monitor) -> KMeansModel:
        return KMeansModel(self.seeds(data, k, 1, monitor)[0])

    def best_start(
        self, data: Dataset, k: int, monitor: Monitor
    ) -> tuple[KMeansModel, KMeansModel]:
        found: list[tuple[float, Array, Array]] = []
        since = read_clock()
        while self.should_restart(len(found), since, monitor):
            starts = min(self.restarts - len(found), max(1, _CENTERS_AT_ONCE // k))
            seeds = self.seeds(data, k, starts, monitor)
            rounds = self._together(data, seeds, monitor.deadline)
            centers, costs = self.run_rounds(rounds, self.iterations + 1, monitor)
            found += zip(costs, seeds, centers, strict=True)
        _, began, ended = min(found, key=lambda result: result[0])
        return KMeansModel(began), KMeansModel(ended)

    def rounds(
        self, data: Dataset, start: KMeansModel, deadline: float
    ) -> Iterator[tuple[KMeansModel, float]]:
        for centers, costs in self._together(data, start.means[None], deadline):
            yield KMeansModel(centers[0]), costs[0]

    def _together(
        self, data: Dataset, seeds: Array, deadline: float
    ) -> Iterator[tuple[Array, Array]]:
        before = np.full(len(seeds), np.inf)
        for centers, costs in lloyd(data.x, data.weights, seeds, deadline):
            yield centers, costs
            if np.all(before - costs <= self.tolerance * costs):
                return
            before = costs

    def judge(self, data: Dataset) -> Callable[[KMeansModel], float]:
        silhouette = Silhouette(data.x, data.weights, _SILHOUETTE_ROWS)
        return lambda model: silhouette.of(model.assign(data.x))

    def with_fast_params(self) -> Self:
        return replace(super().with_fast_params(), tolerance=max(self.tolerance, 1e-3))

    def estimate_assign_time(self, k: int, width: int) -> float:
        return k * (2e-9 + 5e-11 * width)

    def estimate_fit_time(self, data: Dataset) -> float:
        rows = len(data) + min(len(data), SEARCHED_ROWS) * self.restarts
        return 50 * rows * (1e-8 + 2e-11 * (self.k or 8) * data.n_features)
