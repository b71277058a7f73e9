"""The terms of a text column: words, pairs of words and character n-grams."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.stored import InvalidModel, Stored

# Marks a word that follows a negation. No token holds a space, so none is spelled like this.
NEGATED = "(not) "


@dataclass(frozen=True, eq=False)
class Vocabulary(Stored):
    """The terms in the order of their sparse columns: words, then pairs, then n-grams."""

    # The most frequent first. Those after the first `n_common` are also read as n-grams.
    words: tuple[str, ...]
    n_common: int
    # first word × number of words + second word
    pairs: Array
    # Hashes of their characters.
    ngrams: Array

    def check(self) -> None:
        for keys in (self.pairs, self.ngrams):
            if keys.dtype != np.int64 or keys.ndim != 1 or (keys[1:] <= keys[:-1]).any():
                raise InvalidModel("the terms of a text are not in order")
        if ((self.pairs < 0) | (self.pairs >= len(self.words) ** 2)).any():
            raise InvalidModel("a pair of words names no word")

    @property
    def n_named(self) -> int:
        """The number of terms that have a name: the words and the pairs."""
        return len(self.words) + len(self.pairs)

    @property
    def size(self) -> int:
        return self.n_named + len(self.ngrams)

    def get_name(self, term: int) -> str:
        if term < len(self.words):
            return self.words[term]
        first, second = divmod(int(self.pairs[term - len(self.words)]), len(self.words))
        return f"{self.words[first]} {self.words[second].removeprefix(NEGATED)}"


def is_punctuation(word: str) -> bool:
    return len(word) == 1 and word.isascii() and not word.isalnum()
