"""Tokenization: texts as sequences of word numbers, and words as character n-grams."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from weakref import WeakKeyDictionary

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.parallel import map_blocks
from mlcli.core.vocabulary import NEGATED
from mlcli.io.table import StringColumn

# A character of Chinese or Japanese is a token. \w lacks the vowel marks of other scripts.
_IDEOGRAPHS = r"\u3040-\u30ff\u3400-\u9fff"
_MARKS = r"\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u109f\u1780-\u17d3"
_TOKEN = re.compile(rf"(?:[^\W{_IDEOGRAPHS}]+|[{_MARKS}])+(?:'t\b)?|\S")
_NEGATIONS = frozenset(
    {"not", "no", "never", "cannot", "nothing", "without", "dont", "doesnt", "didnt", "isnt"}
    | {"nicht", "kein", "keine", "pas", "jamais", "nunca", "não", "niet", "geen", "не"}
)
_BLOCK_VALUES = 50_000
_NEGATION_REACH = 3
_NGRAM_SIZES = (2, 3, 4, 5)
_HASH_FACTOR = 0x2545F4914F6CDD1D


@dataclass(frozen=True, eq=False)
class RaggedArray:
    """Rows of integers of any length. Row i is `values[starts[i] : starts[i + 1]]`."""

    values: Array
    starts: Array

    @staticmethod
    def from_lengths(values: Array, lengths: Array | Sequence[int]) -> "RaggedArray":
        return RaggedArray(values, np.append(0, np.cumsum(lengths, dtype=np.int64)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    @property
    def block_size(self) -> int:
        """The number of rows whose values, and arrays made from them, suit the cache."""
        return 1 + _BLOCK_VALUES * len(self) // (1 + len(self.values))

    def take(self, rows: Array) -> "RaggedArray":
        firsts = self.starts[:-1][rows]
        lengths = self.starts[1:][rows] - firsts
        starts = np.append(0, np.cumsum(lengths))
        places = np.repeat(firsts - starts[:-1], lengths)
        places += np.arange(len(places))
        return RaggedArray(self.values[places], starts)

    def list_owners(self) -> Array:
        """List the row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)


@dataclass(frozen=True, eq=False)
class Tokens:
    """Texts as rows of indices into `words`."""

    words: list[str]
    texts: RaggedArray


_tokenized: WeakKeyDictionary[StringColumn, Tokens] = WeakKeyDictionary()


def tokenize_column(column: StringColumn) -> Tokens:
    """Tokenize the distinct texts, once for all parts and folds. The last row is for blanks."""
    if column not in _tokenized:
        _tokenized[column] = tokenize_texts([*column.values, ""])
    return _tokenized[column]


def tokenize_texts(texts: Iterable[str]) -> Tokens:
    # Splitting at spaces is quick, and leaves only the distinct pieces for the slower pattern.
    pieces, by_text = _number_strings(map(str.split, texts))
    words, by_piece = _number_strings(map(_split_piece, pieces))

    def expand(rows: slice) -> tuple[Array, Array]:
        starts = by_text.starts[rows.start : rows.stop + 1]
        tokens = by_piece.take(by_text.values[starts[0] : starts[-1]])
        return tokens.values, np.diff(tokens.starts[starts - starts[0]])

    blocks = map_blocks(expand, len(by_text), by_text.block_size)
    values, lengths = map(np.concatenate, zip(*blocks, strict=True))
    return _mark_negated_words(words, RaggedArray.from_lengths(values, lengths))


def _split_piece(piece: str) -> list[str]:
    if piece.isascii() and piece.isalnum():
        return [piece.lower()]
    return _TOKEN.findall(unicodedata.normalize("NFKC", piece).casefold().replace("’", "'"))


def _number_strings(rows: Iterable[list[str]]) -> tuple[list[str], RaggedArray]:
    """Return the distinct strings, and each row as indices into them."""
    numbers = defaultdict[str, int](count().__next__)
    lengths = list[int]()

    def look_up(row: list[str]) -> Iterable[int]:
        lengths.append(len(row))
        return map(numbers.__getitem__, row)

    values = np.fromiter(chain.from_iterable(map(look_up, rows)), np.int32)
    return list(numbers), RaggedArray.from_lengths(values, lengths)


def _mark_negated_words(words: list[str], texts: RaggedArray) -> Tokens:
    """Make new words of the few that follow a negation, up to any punctuation."""
    is_negation = np.array([word in _NEGATIONS or word.endswith("n't") for word in words], bool)
    is_word = np.array([word[0].isalnum() for word in words], bool)
    places = np.flatnonzero(is_negation[texts.values])
    ends, reached = texts.starts[np.searchsorted(texts.starts, places, "right")], []
    for _ in range(_NEGATION_REACH):
        places = places + 1
        goes_on = (places < ends) & is_word[texts.values.take(places, mode="clip")]
        places, ends = places[goes_on], ends[goes_on]
        reached.append(places)
    places = np.concatenate(reached)
    negated, codes = np.unique(texts.values[places], return_inverse=True)
    texts.values[places] = len(words) + codes
    return Tokens([*words, *(NEGATED + words[i] for i in negated)], texts)


def hash_ngrams(words: Sequence[str]) -> RaggedArray:
    """Hash the character n-grams of each word, with a space on either side of it."""
    lengths = np.array([len(word) + 2 for word in words], np.int64)
    padded = "".join(f" {word} " for word in words).encode("utf-32-le", "surrogatepass")
    characters = np.frombuffer(padded, "<u4").astype(np.int64)
    room = np.repeat(np.cumsum(lengths), lengths) - np.arange(len(characters))
    hashes, by_size = characters, []
    for size in _NGRAM_SIZES:
        # A polynomial modulo 2⁶⁴. Model files hold these values, so it must never change.
        hashes = hashes * _HASH_FACTOR + np.roll(characters, 1 - size)
        by_size.append(hashes)
    values = np.column_stack(by_size)[room[:, None] >= _NGRAM_SIZES]
    counts = np.maximum(lengths[:, None] + 1 - _NGRAM_SIZES, 0).sum(axis=1)
    return RaggedArray.from_lengths(values, counts)
