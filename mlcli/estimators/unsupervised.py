"""The base classes of clusterers, dimensionality reducers and outlier detectors."""

from typing import Any, Self

import numpy as np
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    OutlierMixin,
    TransformerMixin,
)

from mlcli.algorithms.anomaly.base import DEFAULT_CONTAMINATION
from mlcli.algorithms.cluster.base import ClusterModel
from mlcli.algorithms.pca import PCAModel
from mlcli.algorithms.reducer import Reducer
from mlcli.core.composition import PipelineModel, require_role
from mlcli.core.matrix import Array
from mlcli.estimators.base import Estimator
from mlcli.tasks.anomaly.scores import find_contamination_threshold
from mlcli.tasks.clustering.assignment import ClusterAssignment


class Clusterer(ClusterMixin, Estimator):  # type: ignore[misc]
    task = "clustering"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. For numeric input, `cluster_centers_` is their means in its units."""
        data = self._fit(X, None, None, sample_weight, None)
        assignment = ClusterAssignment.of(self.model_, data)
        self.labels_ = assignment.clusters.astype(np.int64)
        if self.encoder_ is None:
            self.cluster_centers_ = np.column_stack(
                [assignment.means(column) for column in data.x.T]
            )
        return self

    def predict(self, X: Any) -> Array:
        """Assign each row to a cluster."""
        return self._apply(X, PipelineModel.assign).astype(np.int64)

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the negative mean cost of the rows: inertia, or negative log likelihood."""

        def compute_costs(model: PipelineModel, x: Array) -> Array:
            return require_role(model.final, ClusterModel).costs(model.preprocess(x))

        return -float(self._apply(X, compute_costs).mean())


class DimensionReducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    task = "reduction"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components."""
        self._fit(X, None, None, sample_weight, None)
        self.n_components_ = self._n_features_out = require_role(
            self.model_.final, Reducer
        ).components
        return self

    def transform(self, X: Any) -> Array:
        """Compute the components of each row."""
        return self._apply(X, PipelineModel.transform)


class LinearReducer(DimensionReducer):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the principal axes. `components_` has them as rows, over the scaled features."""
        pca = require_role(super().fit(X, y, sample_weight).model_.final, PCAModel)
        self.components_, self.explained_variance_ratio_ = pca.axes.T, pca.shares[: pca.components]
        return self


class OutlierDetector(OutlierMixin, Estimator):  # type: ignore[misc]
    task = "anomaly"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the detector, and the `offset_` below which `contamination` of these rows score."""
        data = self._fit(X, None, None, sample_weight, None)
        scores, share = (
            self.model_.score_samples(data.x),
            self.params_["contamination"] or DEFAULT_CONTAMINATION,
        )
        self.offset_ = -find_contamination_threshold(share, scores, data.weight)
        return self

    def score_samples(self, X: Any) -> Array:
        """Score each row. As in scikit-learn, a lower score is more anomalous."""
        return -self._apply(X, PipelineModel.score_samples)

    def decision_function(self, X: Any) -> Array:
        """Score each row so that an outlier is negative."""
        return np.asarray(self.score_samples(X) - self.offset_)

    def predict(self, X: Any) -> Array:
        """Predict -1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)
