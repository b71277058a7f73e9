"""Shares that one file writes as 12%, and another, such as a workbook, as 0.12."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mlcli.core.matrix import Array
from mlcli.io.number_format import NumberFormat

# Percentages could pass for fractions if more than this share of them are as small.
_SMALL_SHARE = 0.05


def fit_share_format(
    own: NumberFormat, values: Array, largest: float, signs: Collection[str]
) -> NumberFormat:
    """Add to `own` whether the other way to write a share would be recognised by its size."""
    if own.bounds or own.unit or set(signs) not in ({""}, {"%"}):
        return own
    if "" in signs:
        return replace(own, holds_fractions=largest <= 1 and not own.is_boolean)
    limit, sizes = max(1.0, largest / 100), np.abs(values)
    is_distinct = np.sum((sizes > 0) & (sizes < limit)) < _SMALL_SHARE * np.sum(sizes > 0)
    return replace(own, largest_fraction=limit) if is_distinct else own


def find_share_factor(own: NumberFormat, values: Array, signs: Collection[str]) -> float:
    """Find what brings a later column to the scale of training: 100, 0.01 or 1."""
    largest = np.fmax.reduce(np.abs(values), initial=0)
    if set(signs) == {""} and largest <= own.largest_fraction and np.any(values % 1 > 0):
        return 100
    return 0.01 if set(signs) == {"%"} and own.holds_fractions and largest > 1 else 1
