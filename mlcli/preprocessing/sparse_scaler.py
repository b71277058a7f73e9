"""Scaling a feature matrix that has a sparse block, which centering would fill in."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.errors import UserError
from mlcli.core.matrix import Array, FeatureMatrix
from mlcli.core.model import Transformer
from mlcli.preprocessing.numeric import NumericPreprocessor, fit_numeric_preprocessor


@dataclass(frozen=True, eq=False)
class SparseScaler(Transformer):
    """Encodes the dense block as usual, and divides each sparse column by its scale."""

    dense: NumericPreprocessor
    scale: Array

    def transform(self, x: Any) -> Any:
        sparse = x.sparse.copy()
        sparse.data /= self.scale[sparse.indices]
        return FeatureMatrix(self.dense.transform(x.dense), sparse)

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        n_dense = len(features) - len(self.scale)
        return *self.dense.describe(features[:n_dense]), *features[n_dense:]


def fit_sparse_scaler(data: Dataset, scaling: str) -> SparseScaler:
    """Fit the scales of the dense methods. An intercept makes up for the missing centering."""
    x = cast(FeatureMatrix, data.x)
    dense = replace(data, x=x.dense, features=data.features[: x.dense.shape[1]])
    if scaling == "none":
        scale = np.ones(x.sparse.shape[1])
    elif scaling == "standard":
        scale = np.sqrt(np.maximum(x.sparse.power(2).mean(axis=0) - x.sparse.mean(axis=0) ** 2, 0))
    elif scaling == "minmax":
        scale = (x.sparse.max(axis=0) - x.sparse.min(axis=0)).toarray().ravel()
    else:
        raise UserError(
            f"A sparse matrix cannot have {scaling} scaling.", "Use standard, minmax or none."
        )
    return SparseScaler(fit_numeric_preprocessor(dense, scaling), np.where(scale > 0, scale, 1.0))
