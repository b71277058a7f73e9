"""A text column as sparse counts of its words, pairs of words and character n-grams."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from mlcli.core.dataset import Feature
from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize, quote
from mlcli.core.limits import FEWER_ROWS, require_memory
from mlcli.core.matrix import Array
from mlcli.core.parallel import map_blocks
from mlcli.core.vocabulary import NEGATED, Vocabulary, is_punctuation
from mlcli.io.encoders import ColumnEncoder
from mlcli.io.table import BLANK, Column, StringColumn, Table, to_strings
from mlcli.io.tokens import RaggedArray, Tokens, hash_ngrams, tokenize_column

# A word in this many texts can have a weight of its own. A rarer one borrows from its n-grams.
_COMMON_TEXTS = 15
# In a table of at most this many rows, a term need not recur.
_TINY_ROWS = 100
# Of each kind of term, the most frequent are kept.
_MAX_TERMS = 1 << 20
# Pairs and n-grams repeat what the words say, and so count for less.
_PAIR_COUNT, _NGRAM_COUNT = 0.5, 0.125
# A token makes a word and a pair, each with a count and a column.
_TOKEN_BYTES = 16


@dataclass(frozen=True, eq=False)
class SparseTextEncoder(ColumnEncoder):
    """A text column as one feature: its length in words, with sparse counts of its terms."""

    vocabulary: Vocabulary
    # Whether training had blanks, which are then no news.
    has_blanks: bool = False

    def features(self) -> list[Feature]:
        return [Feature(f"{self.column} (words)", self.column, "text", (), self.vocabulary)]

    def parse(self, table: Table, name: str) -> Column:
        cells = to_strings(table.columns[name])
        tokens = tokenize_column(cells)
        is_known = np.array(
            [word in self._word_ids and not is_punctuation(word) for word in tokens.words], bool
        )
        known_before = np.append(0, np.cumsum(is_known[tokens.texts.values]))
        has_none = np.diff(known_before[tokens.texts.starts])[cells.codes] == 0
        has_none &= (cells.codes != BLANK) | (not self.has_blanks)
        if has_none.any():
            count, column = int(has_none.sum()), quote(name)
            message = f"In {pluralize(count, 'row')}, {column} has no word known from training."
            table.findings.append(Finding("no_known_word", message, name, count))
        return cells

    def encode(self, values: Column, out: Array) -> None:
        self.encode_rows(values, slice(None), out)

    def encode_rows(self, values: Column, rows: Array | slice, out: Array) -> Any:
        cells = to_strings(values)
        tokens, codes = tokenize_column(cells), cells.codes[rows]
        out[:, 0] = tokens.texts.lengths[codes]
        require_memory(_TOKEN_BYTES * out.sum(), f"The text {quote(self.column)}", FEWER_ROWS)
        return self.count_terms(tokens, codes)

    def count_terms(self, tokens: Tokens, rows: Array) -> Any:
        """Count the terms of some texts, as a CSR array with sorted columns."""
        vocabulary = self.vocabulary
        word_ids = np.array([self._word_ids.get(word, -1) for word in tokens.words], np.int64)
        terms_by_word, pair_index = self._list_terms(tokens.words, word_ids), self._pair_index
        sizes = (len(vocabulary.words), len(vocabulary.pairs), len(vocabulary.ngrams))
        units = np.repeat(np.array([1, _PAIR_COUNT, _NGRAM_COUNT], np.float32), sizes)

        def count(texts: RaggedArray) -> Any:
            owners, terms = texts.list_owners(), terms_by_word.take(texts.values)
            keys, places = _list_pairs(word_ids[texts.values], owners, sizes[0])
            pairs = pair_index.get_indexer(pd.Index(keys, copy=False))
            of_words = np.repeat(owners << 32, terms.lengths) | terms.values
            of_pairs = (owners[places] << 32 | (sizes[0] + pairs))[pairs >= 0]
            cells, counts = np.unique(np.concatenate([of_words, of_pairs]), return_counts=True)
            columns = cells.astype(np.int32)
            starts = np.searchsorted(cells, np.arange(len(texts) + 1) << 32).astype(np.int32)
            data = counts.astype(np.float32) * units[columns]
            return csr_array((data, columns, starts), (len(texts), vocabulary.size))

        return vstack(_map_texts(count, tokens, rows), "csr")

    def _list_terms(self, words: Sequence[str], word_ids: Array) -> RaggedArray:
        """List the columns that each word counts in: its own, and those of its n-grams."""
        is_common = (word_ids >= 0) & (word_ids < self.vocabulary.n_common)
        spelled = _find_spelled_words(words, ~is_common)
        ngrams = hash_ngrams([words[i] for i in spelled])
        found = self._ngram_index.get_indexer(pd.Index(ngrams.values, copy=False))
        known = np.flatnonzero(word_ids >= 0)
        owners = np.append(known, spelled[ngrams.list_owners()[found >= 0]])
        terms = np.append(word_ids[known], self.vocabulary.n_named + found[found >= 0])
        lengths = np.bincount(owners, minlength=len(words))
        return RaggedArray.from_lengths(terms[np.argsort(owners, kind="stable")], lengths)

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.vocabulary.words)}

    @cached_property
    def _pair_index(self) -> "pd.Index[int]":
        return _make_index(self.vocabulary.pairs)

    @cached_property
    def _ngram_index(self) -> "pd.Index[int]":
        return _make_index(self.vocabulary.ngrams)


def fit_text_encoder(name: str, column: StringColumn, train: Array) -> SparseTextEncoder | None:
    """Keep the terms that recur in the train rows. None if there are none. No target is read."""
    tokens, codes = tokenize_column(column), column.codes[train]
    rows, min_count = codes[codes != BLANK], 2 if len(train) > _TINY_ROWS else 1

    def list_distinct_words(texts: RaggedArray) -> Array:
        cells = np.sort(texts.list_owners() << 32 | texts.values)
        return np.asarray(cells[np.diff(cells, prepend=-1) > 0].astype(np.int32))

    distinct = np.concatenate(_map_texts(list_distinct_words, tokens, rows))
    holders = np.bincount(distinct, minlength=len(tokens.words))
    # Ties go by spelling, so that the order of the rows plays no part.
    by_spelling = sorted(
        np.flatnonzero(holders >= min_count).tolist(), key=tokens.words.__getitem__
    )
    kept = np.array(by_spelling, np.intp)[np.argsort(-holders[by_spelling], kind="stable")]
    kept, word_ids = kept[:_MAX_TERMS], np.full(len(tokens.words), -1, np.int64)
    word_ids[kept] = np.arange(len(kept))

    def list_pairs(texts: RaggedArray) -> Array:
        return _list_pairs(word_ids[texts.values], texts.list_owners(), len(kept))[0]

    pairs = _keep_recurring(np.concatenate(_map_texts(list_pairs, tokens, rows)), min_count)
    spelled = _find_spelled_words(tokens.words, (holders > 0) & (holders < _COMMON_TEXTS))
    ngrams = hash_ngrams([tokens.words[i] for i in spelled])
    repeats = np.repeat(np.minimum(holders[spelled], 2), ngrams.lengths)
    vocabulary = Vocabulary(
        tuple(tokens.words[i] for i in kept),
        int(np.count_nonzero(holders[kept] >= _COMMON_TEXTS)),
        pairs,
        _keep_recurring(np.repeat(ngrams.values, repeats), 2),
    )
    return SparseTextEncoder(name, vocabulary, len(rows) < len(train)) if vocabulary.size else None


def _map_texts(work: Callable[[RaggedArray], Any], tokens: Tokens, rows: Array) -> list[Any]:
    texts = tokens.texts
    return map_blocks(lambda some: work(texts.take(rows[some])), len(rows), texts.block_size)


def _list_pairs(word_ids: Array, owners: Array, n_words: int) -> tuple[Array, Array]:
    """Return the key of each pair of known neighbours, and the place of its first word."""
    is_known = word_ids >= 0
    places = np.flatnonzero(is_known[:-1] & is_known[1:] & (owners[:-1] == owners[1:]))
    return word_ids[places] * n_words + word_ids[places + 1], places


def _find_spelled_words(words: Sequence[str], is_rare: Array) -> Array:
    """Find the words that count by their n-grams. Those of a negated word would mislead."""
    rare = np.flatnonzero(is_rare).tolist()
    return np.array([i for i in rare if not words[i].startswith(NEGATED)], np.intp)


def _keep_recurring(keys: Array, min_count: int) -> Array:
    """Return the frequent keys in order. `keys` is sorted in place, as it may be very long."""
    keys.sort()
    recurring = keys if min_count == 1 else keys[1:][keys[1:] == keys[:-1]]
    distinct, counts = np.unique(recurring, return_counts=True)
    if len(distinct) <= _MAX_TERMS:
        return distinct
    return distinct[np.sort(np.argsort(-counts, kind="stable")[:_MAX_TERMS])]


def _make_index(keys: Array) -> "pd.Index[int]":
    index = pd.Index(keys, dtype=int)
    # The first look-up builds the hash table, which threads must not do together.
    index.get_indexer(pd.Index([0]))
    return index
