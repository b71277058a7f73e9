"""Words, by which a column is known as text, and which earlier models count in dense columns."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np

from mlcli.core.matrix import Array

# Scripts without spaces count by character; \u0300-\u0dff keeps vowel marks inside their words.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"[{_UNSPACED}$€£!?\U0001f300-\U0001faff]|(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+"
)
_ASCII_WORD = re.compile(r"\w+|[$!?]", re.ASCII)


def tokenize(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def count_words(texts: Sequence[str], vocabulary: Sequence[str], out: Array) -> None:
    """Add to `out`, which has a row per text and a column per word."""
    places = {word: i for i, word in enumerate(vocabulary)}
    found = [tokenize(text) for text in texts]
    rows = np.repeat(np.arange(len(found)), [len(words) for words in found])
    columns = np.fromiter(
        map(places.get, chain.from_iterable(found), repeat(-1)), np.intp, len(rows)
    )
    np.add.at(out, (rows[columns >= 0], columns[columns >= 0]), 1)
