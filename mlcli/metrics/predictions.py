"""Scores of predictions against the truth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlcli.core.dataset import Array
from mlcli.io.target import Target

CLASS_METRICS = (
    *("accuracy", "balanced_accuracy", "precision", "recall", "f1"),
    *("roc_auc", "average_precision", "log_loss"),
)
ORDER_METRICS = ("rank_mae", "quadratic_kappa")
NUMBER_METRICS = ("rmse", "mae", "r2")
# Lower is better for these, and higher for every other metric.
COSTS = {"log_loss", "rank_mae", "rmse", "mae", "relative_cost", "inertia"}
_IMPOSSIBLE = 1e-6
# Ranking metrics sort the rows once per class; with more classes than this they are left out.
_MOST_RANKED_CLASSES = 100


def as_cost(metric: str, value: float) -> float:
    return value if metric in COSTS else -value


def metric_names(target: Target) -> tuple[str, ...]:
    if not target.classes:
        return NUMBER_METRICS
    return CLASS_METRICS + (ORDER_METRICS if target.ordered and len(target.classes) > 2 else ())


def decide(probabilities: Array, target: Target, threshold: float | None) -> Array:
    """The predicted class of each row."""
    if threshold is None or target.positive is None:
        return np.asarray(probabilities.argmax(axis=1))
    is_positive = probabilities[:, target.positive] >= threshold
    return np.where(is_positive, target.positive, 1 - target.positive)


@dataclass(frozen=True)
class Ranking:
    """Rows by falling score, for the curves that a moving threshold draws."""

    order: Array
    # The last place of each run of equal scores, and that score.
    ends: Array
    scores: Array
    is_positive: Array

    @staticmethod
    def of(scores: Array, is_positive: Array) -> "Ranking":
        order = np.argsort(-scores)
        ranked = scores[order]
        ends = np.append(np.flatnonzero(ranked[1:] != ranked[:-1]), len(ranked) - 1)
        return Ranking(order, ends, ranked[ends], is_positive[order])

    def counts(self, weights: Array) -> tuple[Array, Array]:
        """True and false positives when everything down to each score is called positive."""
        ranked = weights[self.order]
        true = np.cumsum(ranked * self.is_positive)[self.ends]
        return true, np.cumsum(ranked * ~self.is_positive)[self.ends]

    def areas(self, weights: Array) -> tuple[float, float]:
        """ROC AUC and average precision; NaN unless both kinds of row occur."""
        true, false = self.counts(weights)
        if not (true[-1] and false[-1]):
            return np.nan, np.nan
        gained, lost = np.diff(true, prepend=0), np.diff(false, prepend=0)
        precision = true / np.maximum(true + false, 1e-300)
        return lost @ (true - gained / 2) / (true[-1] * false[-1]), gained @ precision / true[-1]


@dataclass(frozen=True)
class Scored:
    """A model's outputs for labelled rows. A label one past the last class is always missed."""

    outputs: Array
    y: Array
    target: Target
    weights: Array
    threshold: float | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> "Scored":
        return replace(self, outputs=self.outputs[rows], y=self.y[rows], weights=self.weights[rows])

    @cached_property
    def labels(self) -> Array:
        return self.y.astype(np.intp)

    @cached_property
    def predicted(self) -> Array:
        if not self.target.classes:
            return self.outputs[:, 0]
        return decide(self.outputs, self.target, self.threshold)

    @cached_property
    def _chance_of_truth(self) -> Array:
        last = self.outputs.shape[1] - 1
        found = self.outputs[np.arange(len(self)), np.minimum(self.labels, last)]
        return np.where(self.labels > last, _IMPOSSIBLE, np.maximum(found, 1e-15))

    @cached_property
    def _size(self) -> float:
        """Residuals are divided by this before squaring, so that no unit overflows."""
        return float(np.abs(self.y).max()) or 1.0

    def squared_errors(self) -> Array:
        """Each row's squared error over its outputs, which for classes is the Brier score."""
        if not self.target.classes:
            return np.asarray(np.clip((self.predicted - self.y) / self._size, -1e100, 1e100) ** 2)
        squares = np.einsum("ij,ij->i", self.outputs, self.outputs)
        return np.asarray(np.maximum(squares - 2 * self._chance_of_truth + 1, 0))

    def in_units(self, squared_error: float) -> float:
        """A mean of `squared_errors` as people read it: the Brier score, or the RMSE."""
        return squared_error if self.target.classes else self._size * squared_error**0.5

    def row_costs(self, metric: str) -> Array | None:
        """Costs whose mean ranks models as `metric` does, where there are such."""
        costs: dict[str, Callable[[], Array]] = {
            "accuracy": lambda: 1.0 * (self.predicted != self.y),
            "log_loss": lambda: -np.log(self._chance_of_truth),
            "mae": lambda: np.abs(self.predicted - self.y),
            "rank_mae": lambda: np.abs(self.predicted - self.y),
            "rmse": self.squared_errors,
            "r2": self.squared_errors,
        }
        return costs[metric]() if metric in costs else None

    @cached_property
    def rankings(self) -> list[Ranking]:
        """For the positive class, or for each class against the rest."""
        count = len(self.target.classes)
        labels = range(count * (count <= _MOST_RANKED_CLASSES))
        return [
            Ranking.of(self.outputs[:, label], self.labels == label)
            for label in (labels if self.target.positive is None else [self.target.positive])
        ]

    def confusion(self, weights: Array | None = None) -> Array:
        """Actual classes by predicted classes, with a last row and column for unseen labels."""
        size = len(self.target.classes) + 1
        return np.bincount(self.labels * size + self.predicted, weights, size * size).reshape(
            size, -1
        )

    def metrics(self, resampled: Array | None = None) -> dict[str, float]:
        """NaN where a metric is undefined. `resampled` says how often each row was drawn."""
        weights = self.weights if resampled is None else self.weights * resampled
        with np.errstate(divide="ignore", invalid="ignore"):
            measure = self._of_classes if self.target.classes else self._of_numbers
            found = measure(weights / weights.sum())
        return {name: float(found[name]) for name in metric_names(self.target)}

    def _of_numbers(self, shares: Array) -> dict[str, float]:
        error = float(shares @ self.squared_errors())
        spread = shares @ ((self.y - shares @ self.y) / self._size) ** 2
        return {
            "rmse": self.in_units(error),
            "mae": shares @ np.abs(self.predicted - self.y),
            "r2": 1 - error / spread if spread > 1e-30 else np.nan,
        }

    def _of_classes(self, shares: Array) -> dict[str, float]:
        confusion = self.confusion(shares)
        actual, called = confusion.sum(axis=1), confusion.sum(axis=0)
        precision, recall, f1 = class_scores(confusion)
        # With two classes these are about the positive one, and with more they are plain means.
        about = actual + called > 0 if self.target.positive is None else [self.target.positive]
        areas = np.array([ranking.areas(shares) for ranking in self.rankings]).reshape(-1, 2)
        roc_auc, average_precision = np.nansum(areas, axis=0) / np.isfinite(areas).sum(axis=0)
        gaps = np.abs(np.subtract.outer(*[np.arange(len(confusion))] * 2))
        by_chance = actual @ gaps**2 @ called
        return {
            "accuracy": 1 - shares @ (self.predicted != self.labels),
            "balanced_accuracy": recall[actual > 0].mean() if actual.any() else np.nan,
            "precision": np.sum(precision[about]) / len(precision[about]),
            "recall": np.sum(recall[about]) / len(recall[about]),
            "f1": np.sum(f1[about]) / len(f1[about]),
            "roc_auc": roc_auc,
            "average_precision": average_precision,
            "log_loss": -shares @ np.log(self._chance_of_truth),
            "rank_mae": np.sum(confusion * gaps),
            "quadratic_kappa": 1 - np.sum(confusion * gaps**2) / by_chance,
        }


def class_scores(confusion: Array) -> tuple[Array, Array, Array]:
    """Each class's precision, recall and F1; 0 where nothing was there to get right."""
    hits, actual, called = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    precision, recall = hits / np.maximum(called, 1e-300), hits / np.maximum(actual, 1e-300)
    return precision, recall, 2 * hits / np.maximum(actual + called, 1e-300)


THRESHOLD_METRICS = ("f1", "accuracy", "balanced_accuracy")


def best_threshold(ranking: Ranking, weights: Array, metric: str) -> float:
    """The cut with the best `metric`, midway between the scores on either side of it."""
    true, false = ranking.counts(weights)
    positives, negatives = max(true[-1], 1e-300), max(false[-1], 1e-300)
    worth = {
        "f1": true / (true + false + positives),
        "accuracy": true - false,
        "balanced_accuracy": true / positives - false / negatives,
    }[metric]
    best = int(np.argmax(worth))
    return float(ranking.scores[best : best + 2].mean())
