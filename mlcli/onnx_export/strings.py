"""Operations on tensors of strings. Patterns are in the syntax of RE2."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mlcli.onnx_export.graph import ML_DOMAIN, Tensor

SPACE = r"[\s\x{a0}]"
# With a much longer pattern, RE2 runs out of memory for its automaton, and logs that for each row.
_GROUP_BYTES = 4000


def match(text: Tensor, pattern: str) -> Tensor:
    return text.apply("RegexFullMatch", pattern=pattern)


def make_pattern(text: str, ignores_case: bool) -> str:
    """Make the pattern of a text's words, with any space between them."""
    pattern = f"{SPACE}+".join(map(re.escape, (text.casefold() if ignores_case else text).split()))
    # RE2 folds a letter at a time.
    return f"(?i:{pattern.replace('ss', '(?:ss|ß)')})" if ignores_case else pattern


def map_strings(text: Tensor, codes: Mapping[str, int]) -> Tensor:
    """Give each string its code, or 0 if it has none."""
    return text.apply(
        "LabelEncoder",
        domain=ML_DOMAIN,
        keys_strings=np.array([key.encode() for key in codes], object),
        values_int64s=np.array(list(codes.values())),
        default_int64=0,
    ).cast()


def map_patterns(text: Tensor, codes: Sequence[tuple[str, int]]) -> Tensor:
    """Give each string the code of the one pattern that it matches, or 0.

    In each group of patterns, one test finds each bit of the matching pattern's place.
    """
    total, ends = text.graph.to_tensor(0), np.cumsum([len(own.encode()) for own, _ in codes])
    for rows in np.split(np.arange(len(codes)), np.flatnonzero(np.diff(ends // _GROUP_BYTES)) + 1):
        group, place = [codes[i] for i in rows], text.graph.to_tensor(0)
        for bit in range(len(group).bit_length()):
            patterns = "|".join(own for i, (own, _) in enumerate(group, 1) if i >> bit & 1)
            place += match(text, f"{SPACE}*(?:{patterns}){SPACE}*").cast() * 2**bit
        total += place.look_up(np.array([0, *(code for _, code in group)], float))
    return total


def split(text: Tensor, count: int, delimiter: str = "") -> Tensor:
    """Split one column into its first `count` pieces. Without a delimiter, missing words are 0."""
    padded = text.append((delimiter or " 0") * count)
    pieces = text.graph.add_node("StringSplit", [padded], [0, 1], delimiter=delimiter)[0]
    return replace(pieces, width=count + 1)[:count].reshape(0, count)


def replace_with_spaces(text: Tensor, mark: str, most: int) -> Tensor:
    """Put a space for each `mark` in a text that has at most `most` of them."""
    pieces = split(text, most + 1, mark)
    joined = pieces[0]
    for i in range(1, pieces.width):
        joined = joined.append(" ").append(pieces[i])
    return joined
