"""Naive Bayes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array, FeatureMatrix
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.parallel import map_blocks, sum_blocks
from mlcli.core.params import setting
from mlcli.core.stored import InvalidModel
from mlcli.engines.column_stats import (
    block_rows,
    compute_column_ranges,
    compute_midrange,
    to_slice_if_contiguous,
    unbuffered,
)
from mlcli.engines.losses import safe_log, softmax
from mlcli.preprocessing.tfidf import has_known_words

FARTHEST = 1e12
# A word is counted alone and in pairs, and its evidence should be heard once.
_TERMS_PER_WORD = 1.5


@dataclass(frozen=True, eq=False)
class NaiveBayesModel(Predictor):
    """A fitted naive Bayes classifier.

    log p(class | row) = log prior + Σ log p(feature | class), over the features present.
    """

    prior: Array
    # Numbers are Gaussian, after (x − centre)/size; `means` and `variances` are feature × class.
    numbers: Array
    center: Array
    size: Array
    means: Array
    variances: Array
    # Each category has a table of log p(level | class).
    categories: Array
    level_tables: tuple[Array, ...]
    # Words are multinomial.
    words: Array
    word_table: Array

    def check(self) -> None:
        tables = (self.means, self.variances, self.word_table, *self.level_tables)
        if any(table.shape[1:] != self.prior.shape for table in tables):
            raise InvalidModel("a table lacks a column per class")

    def predict(self, x: Array) -> Array:
        block = block_rows(x.size // len(x))
        return np.vstack(map_blocks(lambda rows: softmax(self.log_joint(x[rows])), len(x), block))

    def log_joint(self, x: Array) -> Array:
        x, counts = _split_word_counts(x, self.words)
        total = safe_log(self.prior) + counts @ self.word_table
        values, present = _standardize(
            x[:, to_slice_if_contiguous(self.numbers)], self.center, self.size
        )
        precision = 1 / self.variances
        constants = self.means**2 * precision + np.log(self.variances)
        total += values @ (self.means * precision) - 0.5 * (values * values) @ precision
        total -= 0.5 * (constants.sum(axis=0) if present is None else present @ constants)
        for i, table in zip(self.categories, self.level_tables, strict=True):
            known = np.flatnonzero(x[:, i] < len(table))
            total[known] += table[x[known, i].astype(np.intp)]
        return np.asarray(total)


def _split_word_counts(x: Array | FeatureMatrix, words: Array) -> tuple[Array, Array]:
    """Return the dense columns, and the word counts. A sparse block is all of the word counts."""
    if isinstance(x, FeatureMatrix):
        return x.dense, x.sparse
    return x, x[:, to_slice_if_contiguous(words)]


def _standardize(x: Array, center: Array, size: Array) -> tuple[Array, Array | None]:
    """The values with 0 for a blank, and 1 where there is a value, unless that is everywhere."""
    with unbuffered(over="ignore"):
        values = x - center
        values /= size
    if -FARTHEST <= values.min(initial=0) <= values.max(initial=0) <= FARTHEST:
        return values, None
    blank = np.isnan(values)
    return np.where(blank, 0, values.clip(-FARTHEST, FARTHEST)), (~blank).astype(float)


def estimate(data: Dataset, memberships: Array, smoothing: float, floor: float) -> NaiveBayesModel:
    """The model for rows that belong to each class by the weights in `memberships`."""
    numbers, words = data.find_columns("number", "flag"), data.find_columns("word")
    x, word_counts = _split_word_counts(data.x, words)
    run, block = to_slice_if_contiguous(numbers), block_rows(len(numbers))
    center, size = compute_midrange(*compute_column_ranges(x, numbers))

    def moments(rows: slice) -> Array:
        values, present = _standardize(x[rows, run], center, size)
        shares = memberships[rows]
        counts, sums = np.tile(shares.sum(axis=0), (len(numbers), 1)), values.T @ shares
        squares = np.square(values, out=values).T @ shares
        return np.array([counts if present is None else present.T @ shares, sums, squares])

    counts, sums, squares = sum_blocks(moments, len(data), block)
    total = np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    overall_mean = sums.sum(axis=1, keepdims=True) / total
    overall = np.maximum(squares.sum(axis=1, keepdims=True) / total - overall_mean**2, 1e-12)
    seen = np.maximum(counts, 1e-12)
    means = np.where(counts > 1e-9, sums / seen, overall_mean)
    variances = np.where(counts > 1.5, np.maximum(squares / seen - means**2, 0), overall)

    categories, tables = data.find_columns("category"), []
    for i in categories:
        known = np.flatnonzero(~np.isnan(x[:, i]))
        found = np.zeros((len(data.features[i].levels), memberships.shape[1]))
        np.add.at(found, x[known, i].astype(np.intp), memberships[known])
        tables.append(_log_shares(found + smoothing))
    word_table = means[:0]
    if data.has_text:
        word_table = _estimate_term_table(data, word_counts.T @ memberships + smoothing)
    elif word_counts.shape[1]:
        word_table = _log_shares(word_counts.T @ memberships + smoothing)
    prior = memberships.sum(axis=0) / memberships.sum()
    gaussians = (numbers, center, size, means, variances + floor * overall)
    return NaiveBayesModel(prior, *gaussians, categories, tuple(tables), words, word_table)


def _estimate_term_table(data: Dataset, counts: Array) -> Array:
    """Each text is a multinomial of its own. Its n-grams, far from independent, seldom count."""
    table, start = np.zeros_like(counts), 0
    for i in data.find_columns("text").tolist():
        vocabulary = data.features[i].require_vocabulary()
        own = slice(
            start, start + (vocabulary.n_named if has_known_words(data, i) else vocabulary.size)
        )
        table[own] = _log_shares(counts[own]) / _TERMS_PER_WORD
        start += vocabulary.size
    return table


def _log_shares(counts: Array) -> Array:
    return np.asarray(np.log(counts / counts.sum(axis=0)))


@dataclass(frozen=True)
class NaiveBayes(Learner[NaiveBayesModel]):
    """Naive Bayes: Gaussian for numbers, categorical for categories, multinomial for words."""

    tasks: ClassVar = ("classification",)

    smoothing: float = setting(
        1.0, "Added to the count of every category and word.", above=0, tune=(3.0, 1.0, 0.3, 0.1)
    )
    variance_floor: float = setting(
        1e-3,
        "Share of a number's variance that is added to each class's.",
        above=0,
        tune=(1.0, 0.1, 0.01, 1e-3, 1e-6),
    )

    @property
    def scaling(self) -> None:
        return None

    @property
    def accepts_sparse(self) -> bool:
        return True

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> NaiveBayesModel:
        # Stored by class, since NumPy works slowly along a short last axis.
        memberships = ((data.y == np.arange(data.n_classes)[:, None]) * data.weights).T
        return estimate(data, memberships, self.smoothing, self.variance_floor)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if verdict == "underfitting" and (self.smoothing > 3 or self.variance_floor > 0.1):
            return [{"smoothing": 1.0, "variance_floor": 1e-3}]
        if verdict == "overfitting" and self.smoothing < 1:
            return [{"smoothing": 1.0}]
        return []
