"""Latent semantic analysis (truncated SVD) of a text's words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.deadline import require_time
from mlcli.core.matrix import Array, get_term_counts
from mlcli.core.model import Transformer
from mlcli.core.vocabulary import is_punctuation
from mlcli.engines.linear import principal_axes
from mlcli.preprocessing.tfidf import compute_idf, compute_tfidf, count_documents, has_known_words

# Directions beyond those wanted, and rounds of power iteration.
_SPARE, _ROUNDS = 20, 5
# A row's topics have this length, about that of a few standardised numbers.
_LENGTH = 2.0
# The axes are found on a sample of the rows, among the most frequent terms.
_MAX_ROWS, _MAX_TERMS = 50_000, 30_000
_NAMED_TERMS = 3


@dataclass(frozen=True, eq=False)
class LatentSemanticAnalysis(Transformer):
    """The topics of tf-idf weights: their direction along `axes`.

    Earlier models hold it as a step, which replaces their last, dense columns of words.
    """

    axes: Array
    origin: Array

    def transform(self, x: Array) -> Array:
        first = x.shape[1] - len(self.axes)
        return np.hstack([x[:, :first], self.project(x[:, first:])])

    def project(self, tfidf: Any) -> Array:
        topics = tfidf @ self.axes - self.origin
        length = np.linalg.norm(topics, axis=1, keepdims=True)
        return np.asarray(topics * (_LENGTH / np.maximum(length, 1e-12)))


@dataclass(frozen=True, eq=False)
class TextTopics(Transformer):
    """The topics of one text, from some of its terms."""

    feature: int
    terms: Array
    idf: Array
    analysis: LatentSemanticAnalysis

    def transform(self, x: Array) -> Array:
        counts = get_term_counts(x, self.feature)[:, self.terms]
        return self.analysis.project(compute_tfidf(counts, self.idf))

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        text, topics = features[self.feature], []
        vocabulary = text.require_vocabulary()
        n_named = np.searchsorted(self.terms, vocabulary.n_named)
        for number, axis in enumerate(self.analysis.axes[:n_named].T, 1):
            top = self.terms[np.argsort(-axis, kind="stable")[:_NAMED_TERMS]].tolist()
            name = f"{text.column} (topic {number}: {' '.join(map(vocabulary.get_name, top))})"
            topics.append(Feature(name, text.column, "topic"))
        return tuple(topics)


def fit_text_topics(
    data: Dataset, feature: int, count: int, rng: np.random.Generator
) -> TextTopics:
    """Find the leading axes of a text's tf-idf weights, each divided by the root of its total.

    Without that division, which is spectral clustering's, the axes follow the commonest words.
    """
    sample = data.sample(_MAX_ROWS, rng)
    counts = get_term_counts(sample.x, feature)
    words = data.features[feature].require_vocabulary().words
    holders = count_documents(counts)
    if has_known_words(sample, feature):
        holders = holders[: len(words)] * ~np.array([*map(is_punctuation, words)])
    terms = np.sort(
        np.argsort(-holders, kind="stable")[: max(1, np.count_nonzero(holders))][:_MAX_TERMS]
    )
    counts = counts[:, terms]
    idf = compute_idf(counts)
    tfidf = compute_tfidf(counts, idf)
    mean = tfidf.mean(axis=0)
    damping = (1 / np.sqrt(mean + 0.25 * mean.mean() + 1e-12))[:, None]
    scaled = _CenteredMatrix(tfidf.multiply(damping.T).tocsr(), mean * damping[:, 0])
    axes = find_leading_axes(scaled, count + 1, rng)
    variances = np.var(scaled @ axes, axis=0)
    if len(variances) > count:
        # The first axis to be left out shows how much of each variance is noise, to be taken off.
        axes = axes[:, :count] * np.sqrt(np.maximum(1 - variances[-1] / variances[:count], 1e-3))
    # Texts that are all alike have no axis, and a learner needs a feature.
    axes = (damping * axes if axes.size else damping * 0).astype(np.float32)
    return TextTopics(feature, terms, idf, LatentSemanticAnalysis(axes, mean.astype(float) @ axes))


@dataclass(frozen=True, eq=False)
class _CenteredMatrix:
    """A sparse matrix less its mean row, which is subtracted only from its products."""

    sparse: Any
    mean: Array
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        return self.sparse.shape[0], len(self.mean)

    @property
    def T(self) -> Any:
        """The transpose, for products with centred columns, in which the mean cancels."""
        return self.sparse.T

    def __matmul__(self, basis: Array) -> Array:
        return np.asarray(self.sparse @ basis - self.mean @ basis)


def find_leading_axes(
    centered: Array | _CenteredMatrix, count: int, rng: np.random.Generator
) -> Array:
    """Up to `count` principal axes as columns, from a random subspace that is drawn to them."""
    basis = rng.normal(size=(centered.shape[1], count + _SPARE)).astype(centered.dtype)
    for _ in range(_ROUNDS):
        require_time()
        basis = np.linalg.qr(centered.T @ (centered @ basis))[0]
    return np.asarray(basis @ principal_axes((centered @ basis).astype(float))[1][:, :count])
