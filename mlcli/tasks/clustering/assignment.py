"""The metrics and the profiles of a cluster assignment."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlcli.algorithms.cluster.base import ClusterModel
from mlcli.algorithms.cluster.gaussian_mixture import GaussianMixtureModel
from mlcli.algorithms.cluster.kmeans import KMeans
from mlcli.algorithms.cluster.lloyd import compute_squared_errors
from mlcli.core.composition import PipelineModel, transform_features
from mlcli.core.dataset import Dataset
from mlcli.core.fitting import FitContext
from mlcli.core.matrix import Array
from mlcli.core.monitor import Monitor
from mlcli.metrics.clustering import Silhouette, compute_adjusted_rand
from mlcli.preprocessing.text import fit_word_features

_SILHOUETTE_ROWS = 2000
_CHANCE_ROWS = 500
_TOP_WORDS, _CANDIDATE_WORDS, _WORD_ROWS = 8, 2000, 4000


@dataclass(frozen=True, eq=False)
class ClusterAssignment:
    """Rows as the file has them, the same rows as the model measures them, and their clusters."""

    rows: Dataset
    points: Dataset
    model: ClusterModel
    clusters: Array

    @staticmethod
    def of(model: PipelineModel, rows: Dataset) -> "ClusterAssignment":
        final, points = model.final, replace(rows, x=model.preprocess(rows.x), features=())
        assert isinstance(final, ClusterModel)
        return ClusterAssignment(rows, points, final, final.assign(points.x))

    @property
    def k(self) -> int:
        return len(self.model.centers)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.clusters, minlength=self.k)

    def metrics(self) -> dict[str, float]:
        x, weights = self.points.x, self.points.weights
        found = {
            "inertia": float(
                compute_squared_errors(x, self.model.centers, self.clusters) @ weights / len(x)
            ),
            "silhouette": Silhouette(x, weights, _SILHOUETTE_ROWS).of(self.clusters),
        }
        if isinstance(self.model, GaussianMixtureModel):
            found["log_likelihood"] = -self.model.cost(self.points)
        if self.rows.n_classes:
            found["adjusted_rand"] = compute_adjusted_rand(self.label_counts())
        return found

    def baseline(self, train: "ClusterAssignment") -> dict[str, float]:
        """The metrics of one cluster, centred on the train rows."""
        gaps = self.points.x - train.points.weights @ train.points.x / len(train.points)
        inertia = np.average(np.einsum("ij,ij->i", gaps, gaps), weights=self.points.weight)
        return {"inertia": float(inertia)} | ({"adjusted_rand": 0.0} if self.rows.n_classes else {})

    def label_counts(self) -> Array:
        """Rows by cluster and label. The last label stands for all that training did not have."""
        return self._tally(self.rows.y, self.rows.n_classes + 1, np.ones(len(self.rows)))

    def level_shares(self, feature: int) -> Array:
        """Each cluster's share of each level of a category, among the rows that have one."""
        levels = len(self.rows.features[feature].levels)
        totals = self._tally(self.rows.x[:, feature], levels, self.rows.weights)
        return _ratio(totals, totals.sum(axis=1, keepdims=True))

    def means(self, values: Array) -> Array:
        """By cluster, over the values that are present; NaN where there are none."""
        weights = self.rows.weights * ~np.isnan(values)
        sums = np.bincount(self.clusters, np.nan_to_num(values) * weights, self.k)
        return _ratio(sums, np.bincount(self.clusters, weights, self.k))

    def separation(self, feature: int) -> float:
        """The share of a feature's variance that lies between the clusters."""
        values, shares = self.rows.x[:, feature], self.sizes / len(self.rows)
        if self.rows.features[feature].kind == "category":
            means = np.nan_to_num(self.level_shares(feature))
            variance = 1 - np.sum((shares @ means) ** 2)
        else:
            present = values[~np.isnan(values)]
            if not len(present):
                return 0.0
            size = np.abs(present).max() or 1.0
            means = np.nan_to_num(self.means(values / size) - np.mean(present / size))[:, None]
            variance = np.var(present / size)
        return float(np.sum(shares @ (means - shares @ means) ** 2) / (variance or 1))

    def top_words(self) -> list[list[str]]:
        """By p·log(p/q), where p of a cluster's rows hold the word and q of all rows do."""
        rows, clusters = self.rows, self.clusters
        if rows.has_text:
            sample = np.arange(len(rows))[:: 1 + len(rows) // _WORD_ROWS]
            rows, clusters = rows.take(sample), clusters[sample]
            step = fit_word_features(rows, _CANDIDATE_WORDS, _CANDIDATE_WORDS)
            rows = transform_features(step, step.describe(rows.features), rows)
        words, sizes = rows.find_columns("word"), np.bincount(clusters, minlength=self.k)
        row, word = np.nonzero(rows.x[:, words])
        cells = clusters[row] * len(words) + word
        holders = np.bincount(cells, minlength=self.k * len(words)).reshape(self.k, -1)
        inside = holders / np.maximum(sizes, 1)[:, None]
        worth = inside * np.log((inside + 1e-12) / (holders.sum(axis=0) / len(rows) + 1e-12))
        names = [rows.features[i].name.rpartition(": ")[2] for i in words]
        best = np.argsort(-worth, axis=1, kind="stable")[:, :_TOP_WORDS]
        return [[names[i] for i in top if own[i] > 0] for top, own in zip(best, worth, strict=True)]

    def chance_silhouette(self) -> float:
        """What k-means scores on a cloud of rows that has the same spread, and no clusters."""
        rng = np.random.default_rng(0)
        x = self.points.sample(_CHANCE_ROWS, rng).x
        spreads = np.linalg.svd(x - x.mean(axis=0), compute_uv=False)
        # An even cloud scores more than a bell-shaped one, and so is the harder test.
        cloud = Dataset(rng.random((len(x), len(spreads))) * spreads, (), np.empty(len(x)))
        learner = KMeans().with_fast_params()
        model = learner.best_start(cloud, min(self.k, len(x)), Monitor(FitContext(rng)))[1]
        return learner.judge(cloud)(model)

    def _tally(self, codes: Array, count: int, weights: Array) -> Array:
        known = np.flatnonzero(~np.isnan(codes))
        cells = self.clusters[known] * count + codes[known].astype(np.intp)
        return np.bincount(cells, weights[known], self.k * count).reshape(self.k, count)


def _ratio(above: Array, below: Array) -> Array:
    return np.asarray(above / np.where(below > 0, below, np.nan))
