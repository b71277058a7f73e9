"""Anomaly detection by Gaussian density estimation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mlcli.algorithms.anomaly.base import AnomalyDetector
from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import AnomalyScorer
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.engines.gaussians import Gaussians, estimate

# With fewer rows than this per feature, most correlations are noise.
_ROWS_PER_FEATURE = 5
# A variance under this is rounding.
_CONSTANT = 1e-24


@dataclass(frozen=True)
class GaussianAnomalyModel(AnomalyScorer):
    """A fitted Gaussian, whose anomaly score is −log p(row)."""

    gaussian: Gaussians

    def score_samples(self, x: Array) -> Array:
        return -self.gaussian.log_density(x)[:, 0]


@dataclass(frozen=True)
class GaussianAnomaly(AnomalyDetector[GaussianAnomalyModel]):
    """Gaussian anomaly detection: rows of low density under one Gaussian are anomalous."""

    variance_floor: float = setting(
        1e-3,
        "Share of a feature's variance that is added to it, which weakens the correlations.",
        low=1e-9,
        tune=(1.0, 0.1, 0.01, 1e-3, 1e-6),
    )
    covariance: str | None = setting(
        None,
        "full also sees unusual combinations of values. "
        f"auto is full from {_ROWS_PER_FEATURE} rows a feature.",
        choices=("diagonal", "full"),
    )

    def resolve_params(self, data: Dataset) -> Self:
        width = sum(len(feature.levels) or 1 for feature in data.features)
        usual = "full" if len(data) >= _ROWS_PER_FEATURE * width else "diagonal"
        return replace(self, covariance=self.covariance or usual)

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> GaussianAnomalyModel:
        monitor.details["covariance"] = self.covariance or ""
        variances = np.var(data.x, axis=0)
        floor = self.variance_floor * np.where(variances > _CONSTANT, variances, 1)
        return GaussianAnomalyModel(
            estimate(data.x, data.weights[:, None], self.covariance == "full", floor)
        )

    def estimate_fit_time(self, data: Dataset) -> float:
        is_full = self.resolve_params(data).covariance == "full"
        return (3e-8 + 1e-10 * data.n_features * is_full) * data.x.size

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if verdict == "overfitting":
            return [{"covariance": "diagonal"}, {"variance_floor": max(0.1, self.variance_floor)}]
        return [{"covariance": "diagonal" if self.covariance == "full" else "full"}]
