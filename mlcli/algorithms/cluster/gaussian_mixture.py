"""Gaussian mixture clustering."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mlcli.algorithms.cluster.base import SEARCHED_ROWS, Clusterer, ClusterModel
from mlcli.algorithms.cluster.lloyd import find_nearest_centers, lloyd
from mlcli.core.dataset import Dataset
from mlcli.core.deadline import read_clock
from mlcli.core.matrix import Array
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.engines.gaussians import Gaussians, compute_variance_floor, estimate, posterior
from mlcli.engines.losses import safe_log

# EM begins from the best of a few short runs of k-means, whose rounds cost far less.
_KMEANS_STARTS, _KMEANS_ROUNDS = 3, 8
_WIDEST_FULL = 50
_LARGE = 100_000
_DEFAULT_FLOOR = 1e-4


@dataclass(frozen=True, eq=False)
class GaussianMixtureModel(ClusterModel):
    """A fitted Gaussian mixture.

    p(row) = Σ share · N(row | μ, Σ), and a row's cluster is its largest term.
    """

    shares: Array
    gaussians: Gaussians

    @property
    def centers(self) -> Array:
        return self.gaussians.means

    def log_joint(self, x: Array) -> Array:
        return np.asarray(self.gaussians.log_density(x) + safe_log(self.shares))

    def assign(self, x: Array) -> Array:
        return np.asarray(self.log_joint(x).argmax(axis=1))

    def costs(self, x: Array) -> Array:
        return -posterior(self.log_joint(x))[1]

    def bic(self, data: Dataset) -> float:
        parameters = self.gaussians.parameters + len(self.shares) - 1
        return 2 * len(data) * self.cost(data) + parameters * math.log(len(data))

    def beats_one_gaussian(self, data: Dataset) -> bool:
        floor = compute_variance_floor(data.x, _DEFAULT_FLOOR)
        one = estimate(data.x, data.weights[:, None], self.gaussians.is_full, floor)
        return self.bic(data) < GaussianMixtureModel(np.ones(1), one).bic(data)

    def reordered(self, order: Array) -> Self:
        gaussians = Gaussians(self.centers[order], self.gaussians.whiteners[order])
        return replace(self, shares=self.shares[order], gaussians=gaussians)


@dataclass(frozen=True)
class GaussianMixture(Clusterer[GaussianMixtureModel]):
    """Gaussian mixture: elliptical clusters, fitted by expectation-maximisation (EM).

    Dempster, Laird and Rubin, "Maximum Likelihood from Incomplete Data via the EM Algorithm",
    1977.
    """

    cost: ClassVar = "negative log likelihood"
    criterion: ClassVar = "bic", -1

    restarts: int = setting(3, "Starts, of which the best is kept.", low=1, high=1000)
    covariance: str = setting(
        "auto",
        "diagonal ignores correlations. auto is full for up to 50 features with 10 rows each.",
        choices=("auto", "full", "diagonal"),
        tune=("diagonal", "full"),
    )
    variance_floor: float = setting(
        _DEFAULT_FLOOR,
        "Share of a feature's variance that is added to each cluster's.",
        low=1e-10,
        high=100,
    )
    tolerance: float = setting(
        1e-4, "Stop when a round gains less log likelihood per row than this.", low=0
    )

    def resolve_params(self, data: Dataset) -> Self:
        if self.covariance != "auto":
            return self
        width = sum(len(feature.levels) or 1 for feature in data.features)
        is_narrow = width <= min(_WIDEST_FULL, len(data) / 10)
        return replace(self, covariance="full" if is_narrow else "diagonal")

    def start(self, data: Dataset, k: int, monitor: Monitor) -> GaussianMixtureModel:
        seeds = self.seeds(data, k, _KMEANS_STARTS, monitor)
        rounds = lloyd(data.x, data.weights, seeds, monitor.deadline)
        centers, costs = self.run_rounds(rounds, _KMEANS_ROUNDS, monitor)
        members = find_nearest_centers(data.x, centers[costs.argmin()])[:, None] == np.arange(k)
        return self._maximize(data, members, compute_variance_floor(data.x, self.variance_floor))

    def best_start(
        self, data: Dataset, k: int, monitor: Monitor
    ) -> tuple[GaussianMixtureModel, GaussianMixtureModel]:
        found: list[tuple[GaussianMixtureModel, GaussianMixtureModel, float]] = []
        since = read_clock()
        while self.should_restart(len(found), since, monitor):
            began = self.start(data, k, monitor)
            rounds = self.with_fast_params().rounds(data, began, monitor.deadline)
            ended, cost = self.run_rounds(rounds, self.iterations + 1, monitor)
            found.append((began, ended, cost))
        return min(found, key=lambda result: result[2])[:2]

    def rounds(
        self, data: Dataset, start: GaussianMixtureModel, deadline: float
    ) -> Iterator[tuple[GaussianMixtureModel, float]]:
        model, floor, before = start, compute_variance_floor(data.x, self.variance_floor), math.inf
        is_slow = start.gaussians.is_full and data.x.size > _LARGE
        if is_slow and (np.abs(data.x).max(axis=0) < 1e5 * np.sqrt(floor)).all():
            # Twice as fast, and its rounding is far below the narrowest Gaussian.
            data = replace(data, x=data.x.astype(np.float32))
        while True:
            memberships, likelihoods = posterior(model.log_joint(data.x))
            cost = float(-likelihoods @ data.weights / len(data))
            # With a floor under the variances, the last round can lose a little.
            if cost < before:
                yield model, cost
            if not before - cost > self.tolerance:
                return
            model, before = self._maximize(data, memberships, floor), cost

    def _maximize(self, data: Dataset, memberships: Array, floor: Array) -> GaussianMixtureModel:
        memberships = memberships * data.weights[:, None]
        gaussians = estimate(data.x, memberships, self.covariance == "full", floor)
        return GaussianMixtureModel(memberships.sum(axis=0) / len(data), gaussians)

    def judge(self, data: Dataset) -> Callable[[GaussianMixtureModel], float]:
        return lambda model: model.bic(data)

    def with_fast_params(self) -> Self:
        return replace(self, restarts=1, tolerance=max(self.tolerance, 2e-3))

    def estimate_assign_time(self, k: int, width: int) -> float:
        return k * (2e-8 + 1e-10 * width * (width if self.covariance == "full" else 1))

    def estimate_fit_time(self, data: Dataset) -> float:
        rows = len(data) + min(len(data), SEARCHED_ROWS) * (self.restarts + 5 * (self.k is None))
        return 30 * rows * (self.k or 6) * (1e-8 + 2e-9 * min(data.n_features, _WIDEST_FULL))

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        changes = super().suggest_params(verdict, data)
        if verdict == "overfitting":
            changes.append({"variance_floor": min(1.0, max(0.01, 10 * self.variance_floor))})
            if self.covariance == "full":
                changes.append({"covariance": "diagonal"})
        return changes
