from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.core.context import FitContext
from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Learner, Model
from mlcli.core.settings import setting
from mlcli.core.threads import map_blocks
from mlcli.engines.losses import log_of, softmax

_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True)
class NaiveBayesModel(Model):
    """log p(class | row) = log prior + Σ log p(feature | class), over the features present."""

    prior: Array
    # Numbers are Gaussian, after (x − centre)/size; `means` and `variances` are feature × class.
    numbers: Array
    centre: Array
    size: Array
    means: Array
    variances: Array
    # Each category has a table of log p(level | class).
    categories: Array
    level_tables: tuple[Array, ...]
    # Words are multinomial.
    words: Array
    word_table: Array

    def predict(self, x: Array) -> Array:
        block = max(256, _BLOCK_CELLS // x.shape[1])
        return np.vstack(map_blocks(lambda rows: softmax(self.log_joint(x[rows])), len(x), block))

    def log_joint(self, x: Array) -> Array:
        total = log_of(self.prior) + x[:, self.words] @ self.word_table
        values, present = _standardised(x[:, self.numbers], self.centre, self.size)
        precision = 1 / self.variances
        total += values @ (self.means * precision) - 0.5 * (values * values) @ precision
        total -= 0.5 * present @ (self.means**2 * precision + np.log(self.variances))
        for at, table in zip(self.categories, self.level_tables, strict=True):
            known = np.flatnonzero(x[:, at] < len(table))
            total[known] += table[x[known, at].astype(np.intp)]
        return np.asarray(total)


def _standardised(x: Array, centre: Array, size: Array) -> tuple[Array, Array]:
    """The values with 0 for a blank, and 1 where there is a value."""
    with np.errstate(over="ignore"):
        values = np.clip((x - centre) / size, -1e12, 1e12)
    blank = np.isnan(values)
    values[blank] = 0
    return values, (~blank).astype(float)


def estimate(data: Dataset, memberships: Array, smoothing: float, floor: float) -> NaiveBayesModel:
    """The model for rows that belong to each class by the weights in `memberships`."""
    numbers, words = data.columns_of("number", "flag"), data.columns_of("word")
    low = np.array([np.fmin.reduce(data.x[:, at]) for at in numbers])
    high = np.array([np.fmax.reduce(data.x[:, at]) for at in numbers])
    centre, size = np.nan_to_num(low / 2 + high / 2), np.where(high > low, high / 2 - low / 2, 1)

    def moments(rows: slice) -> Array:
        values, present = _standardised(data.x[rows, numbers], centre, size)
        return np.array([part.T @ memberships[rows] for part in (present, values, values * values)])

    block = max(256, _BLOCK_CELLS // data.width)
    counts, sums, squares = np.sum(map_blocks(moments, len(data), block), axis=0)
    total = np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    overall_mean = sums.sum(axis=1, keepdims=True) / total
    overall = np.maximum(squares.sum(axis=1, keepdims=True) / total - overall_mean**2, 1e-12)
    seen = np.maximum(counts, 1e-12)
    means = np.where(counts > 1e-9, sums / seen, overall_mean)
    variances = np.where(counts > 1.5, np.maximum(squares / seen - means**2, 0), overall)

    categories, tables = data.columns_of("category"), []
    for at in categories:
        known = np.flatnonzero(~np.isnan(data.x[:, at]))
        found = np.zeros((len(data.features[at].levels), memberships.shape[1]))
        np.add.at(found, data.x[known, at].astype(np.intp), memberships[known])
        tables.append(_log_shares(found + smoothing))
    word_table = (
        _log_shares((data.x.T @ memberships)[words] + smoothing) if len(words) else means[:0]
    )
    prior = memberships.sum(axis=0) / memberships.sum()
    gaussians = (numbers, centre, size, means, variances + floor * overall)
    return NaiveBayesModel(prior, *gaussians, categories, tuple(tables), words, word_table)


def _log_shares(counts: Array) -> Array:
    return np.asarray(np.log(counts / counts.sum(axis=0)))


@dataclass(frozen=True)
class NaiveBayes(Learner[NaiveBayesModel]):
    """Independent features within a class: Gaussian numbers, categories and counted words."""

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

    def fit(self, data: Dataset, context: FitContext) -> NaiveBayesModel:
        memberships = data.outputs * data.weights[:, None]
        return estimate(data, memberships, self.smoothing, self.variance_floor)

    def remedies(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if verdict == "underfitting" and (self.smoothing > 3 or self.variance_floor > 0.1):
            return [{"smoothing": 1.0, "variance_floor": 1e-3}]
        if verdict == "overfitting" and self.smoothing < 1:
            return [{"smoothing": 1.0}]
        return []
