"""Feature matrices that are not plain arrays: partly sparse, or computed block by block."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from mlcli.core.limits import require_memory

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """A dense block of columns, followed by a sparse block (a SciPy CSR array).

    It offers the row selection and the products that linear models and naive Bayes need.

    A table with text has a dense column for every feature. That of a text holds its length in
    words, and owns a run of sparse columns, which count its terms. `x[rows, columns]` reads the
    dense block alone.
    """

    dense: Array
    sparse: Any
    # For a table with text, the number of sparse columns that each dense column owns.
    spans: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, tuple):
            return self.dense[rows]
        # SciPy would copy the whole block.
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        dense = self.dense[rows] if isinstance(rows, slice) else take_rows(self.dense, rows)
        return FeatureMatrix(dense, self.sparse[rows], self.spans)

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


def get_term_counts(x: Any, feature: int) -> Any:
    """Get the sparse columns of one text feature."""
    start, span = sum(x.spans[:feature]), x.spans[feature]
    return x.sparse if span == x.sparse.shape[1] else x.sparse[:, start : start + span]


def join_sparse_blocks(blocks: Sequence[Any]) -> Any:
    from scipy.sparse import hstack

    return hstack(blocks, "csr") if len(blocks) > 1 else blocks[0]


def attach_term_counts(dense: Array, counts: Sequence[Any]) -> Array:
    """Join a dense block with the sparse columns that each of its columns owns, or None."""
    blocks = [block for block in counts if block is not None]
    if not blocks:
        return dense
    spans = tuple(0 if block is None else block.shape[1] for block in counts)
    # A dataset declares its matrix as an array, which is what nearly every learner sees.
    return cast(Array, FeatureMatrix(dense, join_sparse_blocks(blocks), spans))


def make_zeros(n_rows: int, spans: Sequence[int]) -> Array:
    """Make rows of zeros, for features that own these numbers of sparse columns."""
    dense = np.zeros((n_rows, len(spans)))
    if not any(spans):
        return dense
    from scipy.sparse import csr_array

    counts = [csr_array((n_rows, span), dtype=np.float32) if span else None for span in spans]
    return attach_term_counts(dense, counts)


def select_features(x: Array, kept: Array) -> Array:
    """Select features by index. A text keeps its term counts."""
    if not isinstance(x, FeatureMatrix):
        return x[:, kept]
    counts = [get_term_counts(x, i) if x.spans[i] else None for i in kept]
    return attach_term_counts(x.dense[:, kept], counts)


def join_features(blocks: Sequence[Array]) -> Array:
    """Concatenate the features of several matrices. A text keeps its term counts."""
    counts = [
        get_term_counts(x, i) if span else None
        for x in blocks
        for i, span in enumerate(x.spans if isinstance(x, FeatureMatrix) else [0] * x.shape[1])
    ]
    return attach_term_counts(np.concatenate([get_dense_block(x).T for x in blocks]).T, counts)


def mix_features(is_first: Array, first: Array, second: Array) -> Array:
    """Take each row's features from `first` where `is_first`, and otherwise from `second`."""
    dense = np.where(is_first, get_dense_block(first), get_dense_block(second))
    if not isinstance(first, FeatureMatrix):
        return dense
    both, rows = stack_rows(first, second), np.arange(len(dense))
    counts = [
        get_term_counts(both, i)[rows + len(rows) * ~is_first[:, i]] if span else None
        for i, span in enumerate(first.spans)
    ]
    return attach_term_counts(dense, counts)


def stack_rows(first: Any, second: Any) -> Any:
    dense = np.concatenate([get_dense_block(first).T, get_dense_block(second).T], axis=1).T
    if not isinstance(first, FeatureMatrix):
        return dense
    from scipy.sparse import vstack

    return FeatureMatrix(dense, vstack([first.sparse, second.sparse], "csr"), first.spans)


def digest_sparse_block(x: Array | FeatureMatrix) -> Array:
    """Replace the sparse block by two random sums, so that rows are equal only if they were."""
    if not isinstance(x, FeatureMatrix):
        return x
    factors = np.random.default_rng(0).random((x.sparse.shape[1], 2), np.float32)
    return np.hstack([x.dense, x.sparse @ factors])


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


def sum_column_squares(x: Array | FeatureMatrix) -> Array:
    if isinstance(x, FeatureMatrix):
        return np.append(sum_column_squares(x.dense), x.sparse.power(2).sum(axis=0))
    return np.asarray(np.einsum("ij,ij->j", x, x))
