"""Telling a count from a rating or a class code, when each is a few whole numbers."""

import re

import numpy as np

from mlcli.core.matrix import Array

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CLASS_WORD = re.compile(
    r"(rating|star|score|grade|quality|level|stage|rank|tier|severity|priority|satisfaction|risk"
    r"|type|kind|code|id|status|state|group|grp|segment|outcome|result|diagnosis)(e?s)?"
)
_COUNT_NAME = re.compile(
    r"\b(counts?|cnt|qty|quantity|children|people|(number|no) of)\b|^(n|nb|num) \w"
)
# A plural noun, as in "visits" or "claims last year".
_PLURAL = re.compile(r"[a-z]{2}[^\Wisu]s\b")


def is_count(name: str, values: Array) -> bool:
    """Whether whole numbers count something, by the column's name and else by their histogram.

    A scale ends at a value that is in use, while a count rises to one peak and then thins out.
    """
    words = [word.lower() for word in _WORD.findall(name)]
    distinct, counts = np.unique(values, return_counts=True)
    if distinct[0] < 0:
        return False
    if _COUNT_NAME.search(" ".join(words)):
        return True
    if any(map(_CLASS_WORD.fullmatch, words)) or not _is_unimodal(counts):
        return False
    if _PLURAL.search(" ".join(words)):
        return bool(counts[-1] <= counts.max() / 3)
    starts_low = distinct[0] == 0 or (distinct[0] == 1 and len(distinct) > 7)
    thins_out = counts[-1] <= max(0.02 * len(values), 2) and counts[-2] <= 0.1 * len(values)
    is_right_skewed = values.mean() < (distinct[0] + distinct[-1]) / 2
    return bool(len(distinct) >= 4 and starts_low and thins_out and is_right_skewed)


def _is_unimodal(counts: Array) -> bool:
    """Whether frequencies fall on both sides of the highest, to within three standard errors."""
    peak = int(counts.argmax())
    return all(
        bool(np.all(np.diff(side) <= 3 * np.sqrt(side[1:] + side[:-1])))
        for side in (counts[peak:], counts[peak::-1])
    )
