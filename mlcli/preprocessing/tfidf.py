"""Tf-idf weighting of sparse term counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.matrix import Array, FeatureMatrix, get_term_counts, join_sparse_blocks
from mlcli.core.model import Transformer
from mlcli.core.parallel import map_blocks, sum_blocks
from mlcli.preprocessing.numeric import NumericPreprocessor, fit_numeric_preprocessor

_BLOCK_VALUES = 1 << 18
_PROBED_ROWS = 2000
# The length of a text's weights sets how much a penalty binds them. For classes it is that of a
# text alone, or down to the least beside many other features. A squared loss needs less.
_MAX_LENGTH, _MIN_LENGTH, _REGRESSION_LENGTH = 4.0, 2.0, 0.7


def count_documents(counts: Any) -> Array:
    """Count the rows that hold each term."""
    n_terms = counts.shape[1]
    return sum_blocks(
        lambda some: np.bincount(counts.indices[some], minlength=n_terms),
        max(counts.nnz, 1),
        max(_BLOCK_VALUES, n_terms),
    )


def has_known_words(data: Dataset, feature: int) -> bool:
    """Say whether most words of a text recur. If not, as in Thai, its n-grams must stand in."""
    x = data.x[:: 1 + len(data) // _PROBED_ROWS]
    n_words = len(data.features[feature].require_vocabulary().words)
    return bool(2 * get_term_counts(x, feature)[:, :n_words].sum() > x[:, feature].sum())


def compute_idf(counts: Any) -> Array:
    """Compute the smoothed inverse document frequency of each term."""
    return np.asarray(1 + np.log((1 + counts.shape[0]) / (1 + count_documents(counts))), np.float32)


def compute_tfidf(counts: Any, idf: Array, dtype: type = np.float32) -> Any:
    """Compute √count × idf, in rows of length 1. The result shares the indices of `counts`."""
    if idf.shape != counts.shape[1:]:
        raise ValueError("The weights do not match the terms.")
    data: Array = np.empty(counts.nnz, dtype)

    def weigh(rows: slice) -> None:
        starts = counts.indptr[rows.start : rows.stop + 1]
        own, lengths = slice(starts[0], starts[-1]), np.diff(starts)
        values = np.sqrt(counts.data[own], out=data[own])
        values *= idf.take(counts.indices[own])
        filled = lengths > 0
        squares = np.add.reduceat(values * values, (starts[:-1] - starts[0])[filled])
        values /= np.repeat(np.sqrt(np.maximum(squares, 1e-24)), lengths[filled])

    n_rows = counts.shape[0]
    map_blocks(weigh, n_rows, 1 + _BLOCK_VALUES * n_rows // (1 + counts.nnz))
    return type(counts)((data, counts.indices, counts.indptr), counts.shape)


@dataclass(frozen=True, eq=False)
class TfidfScaler(Transformer):
    """Encodes the other features as usual, and each text as a sparse block of tf-idf weights."""

    dense: NumericPreprocessor
    texts: tuple[int, ...]
    idfs: tuple[Array, ...]
    length: float

    def transform(self, x: Any) -> Any:
        blocks = [
            compute_tfidf(get_term_counts(x, i), idf, np.float64)
            for i, idf in zip(self.texts, self.idfs, strict=True)
        ]
        sparse = join_sparse_blocks(blocks)
        sparse.data *= self.length
        return FeatureMatrix(self.dense.transform(x.dense), sparse)

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        return *self.dense.describe(features), *(features[i] for i in self.texts)


def fit_tfidf_scaler(data: Dataset, scaling: str) -> TfidfScaler:
    texts = tuple(data.find_columns("text").tolist())
    idfs = tuple(compute_idf(get_term_counts(data.x, i)) for i in texts)
    length = max(_MIN_LENGTH, _MAX_LENGTH / data.n_features**0.33)
    length = length if data.n_classes else _REGRESSION_LENGTH
    return TfidfScaler(fit_numeric_preprocessor(data, scaling), texts, idfs, length)
