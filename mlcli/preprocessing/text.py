"""Dense features of a text, for the learners that cannot take its sparse term counts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.fitting import FitContext
from mlcli.core.learner import PREDICTIVE, Learner
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array, get_dense_block, get_term_counts
from mlcli.core.model import Transformer
from mlcli.core.stored import InvalidModel
from mlcli.engines.mutual_information import make_strata
from mlcli.preprocessing.lsa import TextTopics, fit_text_topics
from mlcli.preprocessing.text_scores import TextScorer, fit_text_scorer
from mlcli.preprocessing.tfidf import count_documents

# Beside other columns, a text also gives a few words, which may interact with those columns.
_MAX_WORDS, _ROWS_PER_WORD = 48, 20
# A word in fewer texts is rare. Were only unknown words rare, new texts would have many more.
_RARE_TEXTS = 5


@dataclass(frozen=True, eq=False)
class WordCounts(Transformer):
    """The counts of some of a text's words."""

    feature: int
    terms: Array

    def transform(self, x: Array) -> Array:
        require_memory(12 * len(x) * len(self.terms), "The chosen words", "Lower --select.")
        return np.asarray(get_term_counts(x, self.feature)[:, self.terms].toarray(), float)

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        text = features[self.feature]
        names = map(text.require_vocabulary().get_name, self.terms.tolist())
        return tuple(Feature(f"{text.column}: {name}", text.column, "word") for name in names)


@dataclass(frozen=True, eq=False)
class RareWordShare(Transformer):
    """The share of a text's words that are not among its `n_words` most frequent."""

    feature: int
    n_words: int

    def transform(self, x: Array) -> Array:
        known = get_term_counts(x, self.feature)[:, : self.n_words].sum(axis=1)
        lengths = x[:, self.feature]
        return np.asarray((lengths - known) / np.maximum(lengths, 1))[:, None]

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        column = features[self.feature].column
        return (Feature(f"{column} (rare words)", column),)


TextPart = TextScorer | TextTopics | WordCounts | RareWordShare


@dataclass(frozen=True, eq=False)
class DenseTextFeatures(Transformer):
    """The `kept` columns of the dense block, followed by the features that `parts` make."""

    kept: Array
    parts: tuple[TextPart, ...]

    def check(self) -> None:
        if not self.parts:
            raise InvalidModel("a text has no features")

    def transform(self, x: Array) -> Array:
        return self.assemble(x, [part.transform(x) for part in self.parts])

    def assemble(self, x: Array, blocks: list[Array]) -> Array:
        columns = [get_dense_block(x)[:, self.kept], *blocks]
        return np.asfortranarray(np.concatenate([block.T for block in columns]).T)

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        kept = (features[i] for i in self.kept)
        return (
            *(Feature(own.name, own.column) if own.kind == "text" else own for own in kept),
            *(made for part in self.parts for made in part.describe(features)),
        )


def fit_text_features(
    learner: Learner[Any], data: Dataset, context: FitContext
) -> tuple[DenseTextFeatures, Dataset]:
    """Fit the features that suit `learner`, and return them with the training rows' values."""
    texts, kept = data.find_columns("text").tolist(), np.arange(data.n_features)
    fitted: list[tuple[TextPart, Array]] = []
    parts: list[TextPart] = []
    if set(learner.tasks) <= set(PREDICTIVE):
        singles = data.split_by_target()
        fitted += [fit_text_scorer(single, i, context) for i in texts for single in singles]
        if data.n_features > 1 and (count := min(_MAX_WORDS, len(data) // _ROWS_PER_WORD)):
            parts += [choose_words(singles[0], i, count, 2 * count // 3) for i in texts]
    else:
        parts += [fit_text_topics(data, i, learner.count_topics(data), context.rng) for i in texts]
        if "anomaly" in learner.tasks and "reduction" not in learner.tasks:
            parts += [_fit_rare_word_share(data, i) for i in texts]
        else:
            # Clusters and components should follow what a text says, and not its length.
            kept = np.setdiff1d(kept, texts)
    fitted += [(part, part.transform(data.x)) for part in parts]
    step = DenseTextFeatures(kept, tuple(part for part, _ in fitted))
    x = step.assemble(data.x, [values for _, values in fitted])
    return step, replace(data, x=x, features=step.describe(data.features))


def _fit_rare_word_share(data: Dataset, feature: int) -> RareWordShare:
    n_words = len(data.features[feature].require_vocabulary().words)
    holders = count_documents(get_term_counts(data.x, feature))[:n_words]
    return RareWordShare(feature, int(np.count_nonzero(holders >= _RARE_TEXTS)))


def fit_word_features(data: Dataset, count: int, n_frequent: int = 0) -> DenseTextFeatures:
    """Replace each text by its length and `count` of its words."""
    parts = (choose_words(data, int(i), count, n_frequent) for i in data.find_columns("text"))
    return DenseTextFeatures(np.arange(data.n_features), tuple(parts))


def choose_words(data: Dataset, feature: int, count: int, n_frequent: int) -> WordCounts:
    """Choose the `n_frequent` most frequent words, and then those of the highest χ²."""
    n_words = len(data.features[feature].require_vocabulary().words)
    counts = get_term_counts(data.x, feature)[:, :n_words]
    strata, totals = make_strata(data.y, data.n_classes > 0), count_documents(counts)
    worth = np.zeros(n_words)
    for stratum in np.unique(strata[data.is_labelled]):
        rows = np.flatnonzero(strata == stratum)
        expected = totals * len(rows) / len(data)
        worth += (count_documents(counts[rows]) - expected) ** 2 / (expected + 1)
    worth[:n_frequent] = np.inf
    return WordCounts(feature, np.sort(np.argsort(-worth, kind="stable")[:count]))
