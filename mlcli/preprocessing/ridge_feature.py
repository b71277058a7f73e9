"""The prediction of a ridge regression as a feature.

Training rows get leave-one-out or out-of-fold predictions, to prevent target leakage.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.core.splitters import KFold, iterate_folds
from mlcli.engines.linear import principal_axes
from mlcli.preprocessing.numeric import NumericPreprocessor, fit_numeric_preprocessor

# Scaled features are clipped here, so that no outlier tilts the linear fit.
FARTHEST = 5
_MAX_DIRECTIONS = 1000
_FOLDS = 5
_PENALTIES = (0.3, 1, 3, 10, 30, 100, 300, 1000)


@dataclass(frozen=True, eq=False)
class RidgeFeature(Transformer):
    """The prediction of a ridge regression, as a feature."""

    design: NumericPreprocessor
    center: Array
    directions: Array

    def transform(self, x: Array) -> Array:
        return np.asarray((self.make_design(x) - self.center) @ self.directions)

    def make_design(self, x: Array) -> Array:
        return np.asarray(np.clip(self.design.transform(x), -FARTHEST, FARTHEST))


def fit_ridge_feature(
    data: Dataset, outputs: Array, rng: np.random.Generator
) -> tuple[Transformer, Array]:
    """Ridge regression with the penalty that leave-one-out prefers, and those predictions."""
    design = fit_numeric_preprocessor(data, "standard")
    x = np.clip(design.transform(data.x), -FARTHEST, FARTHEST)
    center = data.weights @ x / len(x)
    root = np.sqrt(data.weights)[:, None]
    x -= center
    kept = np.arange(x.shape[1])
    if min(x.shape) > _MAX_DIRECTIONS:
        kept = np.argsort(-np.sum((x.T @ outputs) ** 2, axis=1), kind="stable")[:_MAX_DIRECTIONS]
    x = x[:, kept]
    variances, axes = principal_axes(x * root)
    rotated = x @ axes
    along, squares = rotated.T @ (outputs * root**2), (rotated * root) ** 2

    def left_out_residuals(penalty: float) -> Array:
        gain = 1 / (variances + penalty)[:, None]
        return np.asarray(
            (outputs - rotated @ (gain * along)) / np.maximum(1 - squares @ gain, 1e-9)
        )

    residuals: Callable[[float], Array] = left_out_residuals
    if data.has_structure:
        # A row that is left out alone would still be predicted from its own group or period.
        residuals = _make_fold_residuals(
            rotated, outputs, root, KFold(_FOLDS).assign_all(data, rng)
        )
    penalty = min(_PENALTIES, key=lambda value: float(np.sum((root * residuals(value)) ** 2)))
    directions = np.zeros((len(center), outputs.shape[1]))
    directions[kept] = axes @ (along / (variances + penalty)[:, None])
    return RidgeFeature(design, center, directions), outputs - residuals(penalty)


def _make_fold_residuals(
    x: Array, outputs: Array, root: Array, fold_ids: Array
) -> Callable[[float], Array]:
    """Make the function that gives the out-of-fold residuals of a ridge at any penalty."""
    folds = []
    for train, valid in iterate_folds(fold_ids, by_time=False):
        weighted = x[train] * root[train]
        if weighted.any():
            variances, axes = principal_axes(weighted)
            along = axes.T @ (weighted.T @ (outputs * root)[train])
            folds.append((valid, x[valid] @ axes, variances[:, None], along))

    def compute(penalty: float) -> Array:
        residuals = outputs.copy()
        for valid, rotated, variances, along in folds:
            residuals[valid] -= rotated @ (along / (variances + penalty))
        return residuals

    return compute
