"""Feature matrices that are not plain arrays: partly sparse, or computed block by block."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mlcli.core.limits import require_memory

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """A dense block of columns, followed by a sparse block (a SciPy CSR array).

    It offers the row selection and the products that linear models and naive Bayes need.
    """

    dense: Array
    sparse: Any

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice | Array) -> "FeatureMatrix":
        return FeatureMatrix(self.dense[rows], self.sparse[rows])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.dense.shape[1] + self.sparse.shape[1]

    @property
    def size(self) -> int:
        """The number of stored values."""
        return int(self.dense.size + self.sparse.nnz)

    def __matmul__(self, weights: Array) -> Array:
        n_dense = self.dense.shape[1]
        return np.asarray(self.dense @ weights[:n_dense] + self.sparse @ weights[n_dense:])

    def to_dense(self) -> Array:
        size = 8 * math.prod(self.shape)
        require_memory(
            size, "A dense copy of the sparse matrix", "Use a linear model or naive Bayes."
        )
        return np.concatenate([self.dense.T, self.sparse.T.toarray(order="C")]).T


@dataclass(frozen=True, eq=False)
class LazyMatrix:
    """A transformed matrix whose rows are computed from `source` when they are selected."""

    source: Array
    transform: Callable[[Array], Array]
    n_columns: int

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: slice | Array) -> Array:
        return self.transform(
            self.source[rows] if isinstance(rows, slice) else take_rows(self.source, rows)
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    @property
    def size(self) -> int:
        return len(self) * self.n_columns


def is_sparse(x: object) -> bool:
    return isinstance(x, FeatureMatrix)


def to_dense(x: Array | FeatureMatrix) -> Array:
    return x.to_dense() if isinstance(x, FeatureMatrix) else x


def get_dense_block(x: Array | FeatureMatrix) -> Array:
    return x.dense if isinstance(x, FeatureMatrix) else x


def take_rows(x: Array, rows: Array) -> Array:
    """Select rows. An array stays column-major, which plain indexing would undo."""
    return np.take(x.T, rows, axis=1).T if isinstance(x, np.ndarray) else x[rows]


def multiply_transposed(x: Array | FeatureMatrix, values: Array) -> Array:
    """Compute xᵀ · values."""
    if isinstance(x, FeatureMatrix):
        return np.concatenate([x.dense.T @ values, x.sparse.T @ values])
    return np.asarray(x.T @ values)


def sum_row_squares(x: Array | FeatureMatrix) -> Array:
    if isinstance(x, FeatureMatrix):
        return np.asarray(sum_row_squares(x.dense) + x.sparse.power(2).sum(axis=1))
    return np.asarray(np.einsum("ij,ij->i", x, x))
