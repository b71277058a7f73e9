"""The type that an output column takes in a format that has types."""

import re
from typing import Any

import numpy as np

from mlcli.io.table import Column, StringColumn
from mlcli.io.verbatim import CopiedColumn

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_FRACTION = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?")
# The narrowest first.
CELL_TYPES = (int, float, bool, str)


def find_types(column: Column, possible: tuple[type, ...] = CELL_TYPES) -> tuple[type, ...]:
    """Keep those of `possible` from which every cell would be spelled again as it is."""
    if not isinstance(column, StringColumn):
        return (int,) if column.dtype.kind in "iu" else (float,)
    if isinstance(column, CopiedColumn) and column.is_text:
        return (str,)
    texts = [text for text in column.values if text]
    return tuple(kind for kind in possible if all(_is_spelling_of(kind, text) for text in texts))


def is_int64(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text)) and abs(int(text)) < 2**63


def _is_spelling_of(kind: type, text: str) -> bool:
    if kind is int:
        return is_int64(text)
    if kind is float:
        return bool(_FRACTION.fullmatch(text)) and repr(float(text)) in (text, f"{text}.0")
    return kind is str or text in ("True", "False")


def to_python(column: Column, kind: type) -> list[Any]:
    if isinstance(column, StringColumn):
        parse = "True".__eq__ if kind is bool else kind
        values = [parse(text) if text else None for text in column.values]
        return list(np.array([*values, None], object)[column.codes])
    return list(np.where(np.isnan(column), np.array(None), column))
