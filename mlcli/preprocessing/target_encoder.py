"""Target encoding of high-cardinality categories.

Training rows are encoded out of fold, to prevent target leakage.
"""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.core.splitters import KFold
from mlcli.engines.losses import compute_target_scale

_MAX_OUTPUTS = 32
_FOLDS = 5
# A level's mean is pulled towards the overall mean by this many rows.
_PRIOR_ROWS = 5


def center_targets(data: Dataset) -> Array:
    """The target, centred: one column for a number or two classes, else the commonest classes'."""
    if not data.n_classes:
        center, scale = compute_target_scale(data)
        return np.asarray((data.y[:, None] - center) / scale)
    classes = list_encoded_classes(data)
    return np.asarray((data.y[:, None] == classes) - data.prior[classes])


def list_encoded_classes(data: Dataset) -> Array:
    return np.argsort(-data.prior, kind="stable")[: 1 if data.n_classes == 2 else _MAX_OUTPUTS]


@dataclass(frozen=True, eq=False)
class TargetEncoder(Transformer):
    """Target encoding: each level's shrunken mean target. Row 0 of `means` is for blanks."""

    feature: int
    means: Array

    def transform(self, x: Array) -> Array:
        codes = np.nan_to_num(x[:, self.feature] + 1).astype(np.intp)
        return self.means[np.where(codes < len(self.means), codes, 0)]


def fit_target_encoder(
    data: Dataset, feature: int, outputs: Array, rng: np.random.Generator
) -> tuple[Transformer, Array]:
    codes = np.nan_to_num(data.x[:, feature] + 1).astype(np.intp)
    levels, fold_ids = codes.max() + 1, KFold(_FOLDS).assign_all(data, rng)
    n_folds = fold_ids.max() + 1
    cells = fold_ids * levels + codes
    weighted = np.column_stack([data.weights, outputs * data.weights[:, None]])
    by_fold = np.column_stack(
        [np.bincount(cells, column, n_folds * levels) for column in weighted.T]
    )
    by_fold = by_fold.reshape(n_folds, levels, -1)
    total = by_fold.sum(axis=0)
    others = (total - by_fold).reshape(n_folds * levels, -1)[cells]
    means = total[:, 1:] / (total[:, :1] + _PRIOR_ROWS)
    return TargetEncoder(feature, means), others[:, 1:] / (others[:, :1] + _PRIOR_ROWS)
