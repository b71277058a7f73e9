"""Features that sum up what trees find hard to see: a weighted sum, or one of many levels.

A train row's summaries are made without its own target, so that trees cannot read it from them.
"""

from dataclasses import dataclass

import numpy as np

from mlcli.core.composition import Columns, SideBySide
from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Model
from mlcli.engines.linear import principal_axes
from mlcli.engines.losses import target_scale
from mlcli.preprocessing.numeric import Design, fit_design

_MOST_OUTPUTS = 32
_FOLDS = 5
# A level's mean is pulled towards the overall mean by this many rows.
_PRIOR_ROWS = 5
# Scaled features are clipped here, so that no outlier tilts the linear fit.
_FARTHEST = 5
_MOST_DIRECTIONS = 1000
_PENALTIES = (0.3, 1, 3, 10, 30, 100, 300, 1000)


def summarised_outputs(data: Dataset) -> Array:
    """The target, centred: one column for a number or two classes, else the commonest classes'."""
    if not data.classes:
        centre, spread = target_scale(data)
        return np.asarray((data.y[:, None] - centre) / spread)
    classes = np.argsort(-data.prior, kind="stable")[: 1 if data.classes == 2 else _MOST_OUTPUTS]
    return np.asarray((data.y[:, None] == classes) - data.prior[classes])


@dataclass(frozen=True)
class LevelMeans(Model):
    """The shrunken mean target of a category's level. Row 0 of `means` is for blanks."""

    feature: int
    means: Array

    def predict(self, x: Array) -> Array:
        codes = np.nan_to_num(x[:, self.feature] + 1).astype(np.intp)
        return self.means[np.where(codes < len(self.means), codes, 0)]


def fit_level_means(
    data: Dataset, feature: int, outputs: Array, rng: np.random.Generator
) -> tuple[Model, Array]:
    codes = np.nan_to_num(data.x[:, feature] + 1).astype(np.intp)
    levels = codes.max() + 1
    cells = rng.permutation(len(data)) % _FOLDS * levels + codes
    weighted = np.column_stack([data.weights, outputs * data.weights[:, None]])
    by_fold = np.column_stack(
        [np.bincount(cells, column, _FOLDS * levels) for column in weighted.T]
    )
    by_fold = by_fold.reshape(_FOLDS, levels, -1)
    total = by_fold.sum(axis=0)
    others = (total - by_fold).reshape(_FOLDS * levels, -1)[cells]
    means = total[:, 1:] / (total[:, :1] + _PRIOR_ROWS)
    return LevelMeans(feature, means), others[:, 1:] / (others[:, :1] + _PRIOR_ROWS)


@dataclass(frozen=True)
class Projection(Model):
    design: Design
    centre: Array
    directions: Array

    def predict(self, x: Array) -> Array:
        clipped = np.clip(self.design.predict(x), -_FARTHEST, _FARTHEST)
        return np.asarray((clipped - self.centre) @ self.directions)


def fit_projection(data: Dataset, outputs: Array) -> tuple[Model, Array]:
    """Ridge regression with the penalty that leave-one-out prefers, and those predictions."""
    design = fit_design(data, "standard")
    x = np.clip(design.predict(data.x), -_FARTHEST, _FARTHEST)
    centre = data.weights @ x / len(x)
    root = np.sqrt(data.weights)[:, None]
    x -= centre
    kept = np.arange(x.shape[1])
    if min(x.shape) > _MOST_DIRECTIONS:
        kept = np.argsort(-np.sum((x.T @ outputs) ** 2, axis=1), kind="stable")[:_MOST_DIRECTIONS]
    x = x[:, kept]
    variances, axes = principal_axes(x * root)
    rotated = x @ axes
    along, squares = rotated.T @ (outputs * root**2), (rotated * root) ** 2

    def left_out_residuals(penalty: float) -> Array:
        gain = 1 / (variances + penalty)[:, None]
        return np.asarray(
            (outputs - rotated @ (gain * along)) / np.maximum(1 - squares @ gain, 1e-9)
        )

    penalty = min(
        _PENALTIES, key=lambda value: float(np.sum((root * left_out_residuals(value)) ** 2))
    )
    directions = np.zeros((len(centre), outputs.shape[1]))
    directions[kept] = axes @ (along / (variances + penalty)[:, None])
    return Projection(design, centre, directions), outputs - left_out_residuals(penalty)


@dataclass(frozen=True)
class Summarised:
    """Features for trees: the step that makes them, and the train rows' own."""

    step: Model
    train: Array
    is_category: Array
    # How many come before those of the linear fit.
    plain: int


def summarise(
    data: Dataset, most_levels: int, linear: bool, rng: np.random.Generator
) -> Summarised | None:
    """Categories of over `most_levels` levels become means. None if there is nothing to add."""
    is_large = np.array([len(feature.levels) > most_levels for feature in data.features])
    if not (linear or is_large.any()):
        return None
    outputs, kept = summarised_outputs(data), np.flatnonzero(~is_large)
    parts: list[tuple[Model, Array]] = [(Columns(kept), data.x[:, kept])]
    parts += [fit_level_means(data, int(at), outputs, rng) for at in np.flatnonzero(is_large)]
    plain = sum(values.shape[1] for _, values in parts)
    parts += [fit_projection(data, outputs)] if linear else []
    x = np.concatenate([values.T for _, values in parts]).T
    is_category = np.isin(np.arange(x.shape[1]), np.flatnonzero(data.is_category[kept]))
    return Summarised(SideBySide(tuple(step for step, _ in parts)), x, is_category, plain)
