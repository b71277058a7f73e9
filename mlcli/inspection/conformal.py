"""Conformal prediction: intervals for numbers and sets for classes, from held-out predictions.

Each held-out row gets a nonconformity score, and a new row's range holds every value that would
score under a quantile of those. Only the quantiles are kept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.errors import UserError
from mlcli.core.matrix import Array, get_dense_block, take_rows
from mlcli.core.splitters import list_choice_folds
from mlcli.core.stored import InvalidModel, Stored
from mlcli.inspection.error_scale import ErrorScale, fit_error_scale
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.uncertainty import count_independent_rows

_LEVELS = np.concatenate(
    [np.arange(0, 800, 50) / 1000, np.arange(800, 990, 10) / 1000, [0.99, 0.995, 0.998, 0.999]]
)
# More rows than this would change the coverage by under a third of a point.
_MAX_ROWS, _MIN_ROWS, _MAX_CELLS = 10_000, 1000, 2_000_000
_FOLDS, _BANDS = 4, 5
# A band's own scores count as much as all the scores once it has this many rows.
_BAND_PRIOR_ROWS = 100
_SKEWS, _SKEW_PRIOR_ROWS = np.arange(-8, 9) / 10, 100
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class ScoreQuantiles(Stored):
    """Quantiles of the scores, in bands of the prediction (Mondrian conformal prediction)."""

    levels: Array
    # A row for each band, and the predictions at which the bands meet.
    quantiles: Array
    edges: Array

    def check(self) -> None:
        if self.quantiles.shape != (len(self.edges) + 1, len(self.levels)) or not self.levels.size:
            raise InvalidModel("its conformal quantiles do not match their levels")

    def supports(self, level: float) -> bool:
        return bool(level <= self.levels[-1] + 1e-9)

    def require(self, level: float) -> None:
        if not self.supports(level):
            highest = float(self.levels[-1])
            digits = max(2, math.ceil(-math.log10(1 - highest)))
            raise UserError(
                f"This model's held-out rows support an interval of at most "
                f"{math.floor(highest * 10**digits) / 10**digits:g}, not {level:g}.",
                f"That takes {math.ceil(level / (1 - level) - 1e-6):,} independent ones. "
                "Ask for less, or train with --cv 5 or on more rows.",
            )

    def find(self, level: float, predicted: Array) -> Array:
        by_band = np.array([np.interp(level, self.levels, own) for own in self.quantiles])
        return np.asarray(by_band[np.searchsorted(self.edges, predicted)])


@dataclass(frozen=True, eq=False)
class ConformalIntervals(Stored):
    """The score is a residual over its row's scale, stretched on one side by the skew."""

    scores: ScoreQuantiles
    scale: ErrorScale
    # The shares (1 - skew)/2 and (1 + skew)/2 of an interval lie below and above the prediction.
    skew: float
    floor: float

    def predict(self, level: float, outputs: Array, x: Array, features: Sequence[Feature]) -> Array:
        """Compute each row's lower and upper bound."""
        predicted = outputs[:, 0]
        margins = self.scores.find(level, predicted) * self.scale.predict(predicted, x, features)
        # Where many scores are equal, rounding must not leave them all outside.
        margins = margins * (1 + _ROUNDING) + _ROUNDING**2 * (np.abs(predicted) + self.scale.unit)
        bounds = outputs + np.outer(margins, [self.skew - 1, self.skew + 1])
        return np.asarray(np.maximum(bounds, self.floor))


@dataclass(frozen=True, eq=False)
class ConformalSets(Stored):
    """The score is -log of the true class's probability, or 0 if no class is more probable."""

    scores: ScoreQuantiles

    def predict(self, level: float, outputs: Array) -> Array:
        """Mark the classes in each row's set."""
        limits = self.scores.find(level, outputs[:, 0])[:, None]
        return np.asarray(_score_classes(outputs) <= limits * (1 + _ROUNDING))


Conformal = ConformalIntervals | ConformalSets


def fit_conformal(held_out: Predictions, data: Dataset, rows: Array, floor: float) -> Conformal:
    """Calibrate on the predictions of these `rows` of `data`, which the model had not learned."""
    if not held_out.weights.any():
        held_out = replace(held_out, weights=np.ones(len(held_out)))
    kept = np.flatnonzero(held_out.weights)
    if len(kept) > (most := int(np.clip(_MAX_CELLS // data.n_features, _MIN_ROWS, _MAX_ROWS))):
        kept = np.sort(np.random.default_rng(0).choice(kept, most, replace=False))
    scored = held_out.take(kept)
    if scored.time is not None:
        # New rows come later still, so the latest count three times as much as the earliest.
        ranks = np.searchsorted(np.sort(scored.time), scored.time)
        scored = replace(scored, weights=scored.weights * (0.5 + ranks / len(scored)))
    if scored.target.classes:
        # No set holds a class that training never saw.
        scores = np.pad(_score_classes(scored.outputs), ((0, 0), (0, 1)), constant_values=100)
        own = scores[np.arange(len(scored)), scored.labels]
        return ConformalSets(_summarize_scores(own, scored, np.empty(0)))
    residuals, folds = scored.y - scored.predicted, list_choice_folds(scored.to_dataset(), _FOLDS)
    x = take_rows(get_dense_block(data.x), rows[kept])
    with np.errstate(all="ignore"):
        scale, scales = fit_error_scale(
            np.abs(residuals), scored.weights, scored.predicted, x, data.features, folds
        )
    skew = _choose_skew(residuals / scales)
    edges = np.unique(np.quantile(scored.predicted, np.arange(1, _BANDS) / _BANDS))
    quantiles = _summarize_scores(_score_residuals(residuals / scales, skew), scored, edges)
    return ConformalIntervals(quantiles, scale, skew, floor)


def _score_classes(outputs: Array) -> Array:
    is_top = np.arange(outputs.shape[1]) == outputs.argmax(axis=1)[:, None]
    return np.where(is_top, 0, -np.log(np.maximum(outputs, 1e-30)))


def _score_residuals(residuals: Array, skew: Array | float) -> Array:
    return np.asarray(np.maximum(residuals / (1 + skew), -residuals / (1 - skew)))


def _choose_skew(residuals: Array) -> float:
    """Choose the skew with the shortest usual intervals, shrunk toward none."""
    scores, count = np.sort(_score_residuals(residuals, _SKEWS[:, None])), len(residuals)
    widths = scores[:, int(0.8 * count) : int(0.96 * count) + 1].mean(axis=1)
    return float(_SKEWS[widths.argmin()] * count / (count + _SKEW_PRIOR_ROWS))


def _summarize_scores(scores: Array, scored: Predictions, edges: Array) -> ScoreQuantiles:
    is_high, order = scores > np.quantile(scores, 0.8), np.argsort(scores)
    count = count_independent_rows(1.0 * is_high, scored)
    # A new score is under the k-th of n with probability k/(n + 1).
    highest = count / (count + 1)
    levels = np.append(_LEVELS[highest > _LEVELS], highest)
    shares = scored.weights[order] / scored.weights.sum()
    bands, quantiles = np.searchsorted(edges, scored.predicted[order]), []
    for band in range(len(edges) + 1):
        own = shares * (bands == band)
        mixed = np.cumsum(count * own + _BAND_PRIOR_ROWS * shares)
        quantiles.append(np.interp(levels / highest, mixed / mixed[-1], scores[order]))
    return ScoreQuantiles(levels, np.array(quantiles, np.float32), edges)
