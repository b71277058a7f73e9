"""Isolation forest."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mlcli.algorithms.anomaly.base import AnomalyDetector
from mlcli.core.dataset import Dataset
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array
from mlcli.core.model import AnomalyScorer
from mlcli.core.monitor import Monitor
from mlcli.core.parallel import map_blocks
from mlcli.core.params import setting
from mlcli.engines.column_stats import block_rows
from mlcli.engines.trees import Trees
from mlcli.kernels.isolation import DEPTH, END, START, grow_isolation_tree
from mlcli.kernels.trees import BINS

_SCORED_ROWS = 2000
# The rise is slow, so that values a thousand and a million widths away still differ.
_RISE = 0.1


@dataclass(frozen=True)
class IsolationForestModel(AnomalyScorer):
    """A fitted isolation forest.

    Its score is 2^−(a row's mean depth over the expected depth): near 1 for an anomaly, and
    under ½ otherwise.
    """

    relative_depths: Trees
    # The middle and the width of each feature's range in training. No cut falls outside that, so
    # a value over a width beyond it raises the score from `far_score` towards 1.
    middles: Array | None = None
    widths: Array | None = None
    far_score: float = 0.0

    def score_samples(self, x: Array) -> Array:
        scores = np.asarray(np.exp2(-self.relative_depths.predict(x)[:, 0]))
        if self.middles is None or self.widths is None:
            return scores

        def raise_far_rows(rows: slice) -> None:
            with np.errstate(over="ignore"):
                distances = np.abs(x[rows] - self.middles) / self.widths
            excess = np.fmax.reduce(distances, axis=1, initial=0) - 0.5
            far = rows.start + np.flatnonzero(excess > 1)
            scores[far] = (
                1 - (1 - np.maximum(scores[far], self.far_score)) / excess[excess > 1] ** _RISE
            )

        map_blocks(raise_far_rows, len(x), block_rows(x.shape[1]))
        return scores


@dataclass(frozen=True)
class IsolationForest(AnomalyDetector[IsolationForestModel]):
    """Isolation forest: rows that few random splits set apart are anomalous.

    Liu, Ting and Zhou, "Isolation Forest", 2008.
    """

    sample: int = setting(
        256, "Rows that each tree is grown on.", low=2, high=100_000, tune=(32, 64, 256, 1024, 4096)
    )
    trees: int = setting(100, "Trees to grow.", low=1, high=100_000)

    @property
    def scaling(self) -> None:
        return None

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> IsolationForestModel:
        size = min(self.sample, int(np.count_nonzero(data.weights)))
        require_memory(120 * size * self.trees, "The forest", "Lower sample or trees.")
        columns, is_category = np.require(data.x.T, np.float64, ("C", "W")), data.is_category
        rng, features, depths = monitor.rng, np.arange(data.n_features), _usual_depths(size)
        deepest, room = math.ceil(math.log2(size)), 2 * size

        def grow(rows: Array) -> Trees:
            nodes, spans = np.zeros((2, room, 3), np.int32)
            cuts, chance = np.zeros(room), (rng.integers(2**62, size=room), rng.random(room))
            count = grow_isolation_tree(
                columns, is_category, rows, features, *chance, deepest, nodes, cuts, spans
            )
            # A leaf that still holds several rows stands for the subtree that would part them.
            spans, no_subsets = spans[:count], np.zeros((0, BINS // 64), np.int64)
            paths = spans[:, DEPTH] + depths[spans[:, END] - spans[:, START]]
            return Trees.single(nodes[:count], cuts[:count], no_subsets, paths[:, None])

        grown: list[Trees] = []
        for rows in _samples(data, self.trees, size, rng):
            grown.append(grow(rows))
            if not monitor.advance(len(grown), self.trees):
                break
        forest = Trees.joined(grown)
        model = IsolationForestModel(
            replace(forest, values=forest.values / (len(grown) * (depths[-1] or 1)))
        )
        return _add_ranges(model, data, columns)

    def estimate_fit_time(self, data: Dataset) -> float:
        return self.trees * (1e-8 * len(data) + 3e-7 * min(self.sample, len(data)))

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if self.trees < 50:
            return [{"trees": 100}]
        if verdict == "overfitting":
            return [{"sample": max(2, min(self.sample, len(data)) // 4)}]
        return [{"sample": min(8 * self.sample, 100_000)}] if self.sample < len(data) else []


def _add_ranges(model: IsolationForestModel, data: Dataset, columns: Array) -> IsolationForestModel:
    """Score a far value as highly as it is rare for a train row to lie that far from the others."""
    middles, widths = np.zeros(data.n_features), np.full(data.n_features, np.inf)
    far_rows = 0
    for i in data.find_columns("number"):
        values = columns[i][~np.isnan(columns[i])] / 2
        if len(values) < 4 or values.min() == values.max():
            continue
        low, second, last_but_one, high = np.partition(values, [0, 1, -2, -1])[[0, 1, -2, -1]]
        middles[i], widths[i] = low + high, 2 * float(high - low)
        far_rows += high - last_but_one > last_but_one - low or second - low > high - second
    scores = model.score_samples(data.x[:: 1 + len(data) // _SCORED_ROWS])
    far_score = float(np.quantile(scores, max(0, 1 - far_rows / len(data))))
    return replace(model, middles=middles, widths=widths, far_score=far_score)


def _samples(data: Dataset, count: int, size: int, rng: np.random.Generator) -> Array:
    if data.weight is not None:
        return rng.choice(len(data), (count, size), p=data.weight / data.weight.sum())
    return np.array([rng.choice(len(data), size, replace=False) for _ in range(count)])


def _usual_depths(most: int) -> Array:
    """For 0 to `most` rows, their mean depth in a random tree: 2·(½ + ⅓ + … + 1/rows)."""
    return np.append([0, 0], np.cumsum(2 / np.arange(2, most + 1)))
