"""Scores of predictions against the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlcli.core.dataset import Dataset, TargetInfo, split_outputs
from mlcli.core.matrix import Array
from mlcli.engines.losses import Tweedie
from mlcli.metrics.error_costs import EXPECTED_COST, ErrorCosts
from mlcli.metrics.ranking import Ranking
from mlcli.metrics.registry import get_metric, list_metrics

_IMPOSSIBLE = 1e-6
# In a deviance, no prediction counts as less than this share of the largest target.
_MIN_MEAN = 1e-15
# The metrics of numbers that follow from the squared and the absolute errors.
_BASIC_METRICS = ("rmse", "mae", "r2")
# Ranking metrics sort the rows once per class; with more classes than this they are left out.
_MAX_RANKED_CLASSES = 100


def predict_classes(
    probabilities: Array,
    target: TargetInfo,
    threshold: float | None,
    class_weights: Array | None = None,
) -> Array:
    """Choose each row's class: by the threshold, or else the highest weighted probability."""
    if threshold is None or target.positive is None:
        weighted = probabilities if class_weights is None else probabilities * class_weights
        return np.asarray(weighted.argmax(axis=1))
    is_positive = probabilities[:, target.positive] >= threshold
    return np.where(is_positive, target.positive, 1 - target.positive)


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's outputs for labelled rows. A label one past the last class is always missed."""

    outputs: Array
    y: Array
    target: TargetInfo
    weights: Array
    threshold: float | None = None
    groups: Array | None = None
    time: Array | None = None
    class_weights: Array | None = None
    error_costs: ErrorCosts | None = None
    # The predicted classes, where each row has a threshold of its own.
    decisions: Array | None = None
    exposure: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> "Predictions":
        groups, time, decisions, exposure = (
            None if values is None else values[rows]
            for values in (self.groups, self.time, self.decisions, self.exposure)
        )
        return replace(
            self,
            outputs=self.outputs[rows],
            y=self.y[rows],
            weights=self.weights[rows],
            groups=groups,
            time=time,
            decisions=decisions,
            exposure=exposure,
        )

    def to_dataset(self) -> Dataset:
        """Make a dataset of the targets alone, without features."""
        x = np.empty((len(self), 0))
        return Dataset(x, (), self.y, (self.target,), self.weights, self.groups, self.time)

    @cached_property
    def labels(self) -> Array:
        return self.y.astype(np.intp)

    @cached_property
    def predicted(self) -> Array:
        if not self.target.classes:
            return self.outputs[:, 0]
        if self.decisions is not None:
            return self.decisions
        return predict_classes(self.outputs, self.target, self.threshold, self.class_weights)

    @cached_property
    def _chance_of_truth(self) -> Array:
        last = self.outputs.shape[1] - 1
        found = self.outputs[np.arange(len(self)), np.minimum(self.labels, last)]
        return np.where(self.labels > last, _IMPOSSIBLE, np.maximum(found, 1e-15))

    @cached_property
    def _size(self) -> float:
        """Residuals are divided by this before squaring, so that no unit overflows."""
        return float(np.abs(self.y).max()) or 1.0

    def compute_squared_errors(self) -> Array:
        """Each row's squared error over its outputs, which for classes is the Brier score."""
        if not self.target.classes:
            return np.asarray(np.clip((self.predicted - self.y) / self._size, -1e100, 1e100) ** 2)
        squares = np.einsum("ij,ij->i", self.outputs, self.outputs)
        errors = np.maximum(squares - 2 * self._chance_of_truth + 1, 0)
        # With two classes, the usual Brier score counts only one of them.
        return np.asarray(errors / 2 if len(self.target.classes) == 2 else errors)

    def in_units(self, squared_error: float) -> float:
        """A mean of `compute_squared_errors` as people read it: the Brier score, or the RMSE."""
        return squared_error if self.target.classes else self._size * squared_error**0.5

    def compute_zero_one_losses(self) -> Array:
        return np.asarray(1.0 * (self.predicted != self.y))

    def compute_error_costs(self) -> Array:
        assert self.error_costs is not None
        positive = self.target.positive
        return self.error_costs.compute(self.predicted == positive, self.labels == positive)

    def compute_log_losses(self) -> Array:
        return np.asarray(-np.log(self._chance_of_truth))

    def compute_absolute_errors(self) -> Array:
        return np.asarray(np.abs(self.predicted - self.y))

    def compute_squared_log_errors(self) -> Array:
        """A negative prediction counts as 0. NaN for a negative target."""
        y = np.where(self.y < 0, np.nan, self.y)
        return np.asarray((np.log1p(np.maximum(self.predicted, 0)) - np.log1p(y)) ** 2)

    def compute_relative_errors(self) -> Array:
        """NaN for a target of 0."""
        return self.compute_absolute_errors() / np.where(self.y == 0, np.nan, np.abs(self.y))

    def compute_deviances(self) -> Array:
        power = self.target.cost.power
        assert power is not None
        scores = np.log(np.maximum(self.outputs / self._size, _MIN_MEAN))
        halves = Tweedie(power).evaluate(scores, np.maximum(self.y, 0) / self._size)[0]
        return np.asarray(2 * self._size ** (2 - power) * np.maximum(halves, 0))

    def compute_pinball_losses(self) -> Array:
        level, residuals = self.target.cost.quantile, self.y - self.predicted
        assert level is not None
        return np.asarray(np.maximum(level * residuals, (level - 1) * residuals))

    @cached_property
    def further_losses(self) -> dict[str, Array]:
        """By metric, the per-row losses of each numeric metric that is not a basic one."""
        names = () if self.target.classes else list_metrics(self.target)
        return {n: np.asarray(self.row_costs(n)) for n in names if n not in _BASIC_METRICS}

    def row_costs(self, metric: str) -> Array | None:
        """Compute per-row losses whose mean ranks models as `metric` does, where there are such."""
        row_loss = get_metric(metric).row_loss
        return None if row_loss is None else row_loss(self)

    @cached_property
    def rankings(self) -> list[Ranking]:
        """For the positive class, or for each class against the rest."""
        count = len(self.target.classes)
        labels = range(count * (count <= _MAX_RANKED_CLASSES))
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
            metrics = {name: float(found[name]) for name in list_metrics(self.target)}
            if self.error_costs:
                metrics[EXPECTED_COST] = float(weights @ self.compute_error_costs() / weights.sum())
        return metrics

    def _of_numbers(self, shares: Array) -> dict[str, float]:
        error = float(shares @ self.compute_squared_errors())
        spread = shares @ ((self.y - shares @ self.y) / self._size) ** 2
        return {
            "rmse": self.in_units(error),
            "mae": shares @ np.abs(self.predicted - self.y),
            "r2": 1 - error / spread if spread > 1e-30 else np.nan,
            **{
                name: average_losses(name, own, shares) for name, own in self.further_losses.items()
            },
        }

    def _of_classes(self, shares: Array) -> dict[str, float]:
        confusion = self.confusion(shares)
        actual, called = confusion.sum(axis=1), confusion.sum(axis=0)
        precision, recall, f1 = compute_class_scores(confusion)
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


def average_losses(metric: str, losses: Array, shares: Array) -> float:
    """Compute a metric that is the mean of its per-row losses, or for RMSLE the root of that."""
    return float(shares @ losses) ** (0.5 if metric == "rmsle" else 1)


def compute_class_scores(confusion: Array) -> tuple[Array, Array, Array]:
    """Each class's precision, recall and F1; 0 where nothing was there to get right."""
    hits, actual, called = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    precision, recall = hits / np.maximum(called, 1e-300), hits / np.maximum(actual, 1e-300)
    return precision, recall, 2 * hits / np.maximum(actual + called, 1e-300)


def split_class_weights(
    weights: Sequence[float], targets: Sequence[TargetInfo]
) -> list[Array | None]:
    """Split a weight for each output by target. Without weights, each gets None."""
    if not weights:
        return [None] * len(targets)
    return [own[0] for own in split_outputs(np.array([weights]), targets)]
