"""Telling codes that look like numbers from amounts."""

import re
from collections.abc import Sequence

import numpy as np

from mlcli.core.matrix import Array
from mlcli.io import numbers
from mlcli.io.table import Column, StringColumn, to_strings

_ID_NAME = re.compile(r"(?i:(^|[ _.-])(code|id|no|sku)\.?$)|[a-z](Code|Id|ID|No)$")
_CODE_NAME = re.compile(
    r"(?i:(^|(?<!of)[ _.-])(code|sku|icd[ _-]?\d*|(zip|post|postal)code)$)|(?<=[a-z])(?<!Of)Code$"
)
# Codes recur: each has about this many rows or more.
_ROWS_A_CODE = 5
_MAX_UNNAMED_CODES = 100


def are_codes(name: str, column: Column) -> bool:
    """Say whether numbers name things, by their leading zeros, their length or their name."""
    if _CODE_NAME.search(name):
        cells = to_strings(column[:100_000])
        if 2 < np.count_nonzero(cells.counts) <= cells.counts.sum() / _ROWS_A_CODE:
            return True
    if not isinstance(column, StringColumn):
        return False
    return _are_padded(column.values) or _are_long(column.values) or _are_padded_decimals(column)


def are_lettered_codes(name: str, values: Array, stray: Array) -> bool:
    """A StockCode of 85123 or 85123A is no amount, and its letters are no slip."""
    return bool(_ID_NAME.search(name) and stray.any() and not np.any(np.modf(values)[0] > 0))


def _are_padded(texts: Sequence[str]) -> bool:
    """Leading zeros make codes of a column, unless they are a slip among many amounts."""
    padded = sum(numbers.is_zero_padded(text) for text in texts if text[0] == "0")
    if not padded or padded >= 0.05 * len(texts):
        return bool(padded)
    return len({len(text) for text in texts if text.isdigit()}) == 1


def _are_long(texts: Sequence[str]) -> bool:
    """Whole numbers of over 15 digits are codes, unless they are amounts of any size or times."""
    long = [text for text in texts if len(text) > numbers.MAX_DIGITS and text.isdecimal()]
    floats = set(map(float, long))
    if 2 * len(long) <= len(texts):
        return len(floats) < len(long)
    # Unix time in microseconds or nanoseconds, which spans more than a second.
    are_times = any(
        1e9 * unit < min(floats) < max(floats) - unit < 2.2e9 * unit for unit in (1e6, 1e9)
    )
    return not are_times and (len(floats) < len(long) or len(set(map(len, long))) <= 2)


def _are_padded_decimals(column: StringColumn) -> bool:
    """008.45 and 414.01 are codes if they are few and far apart, which measures are not."""
    most = min(_MAX_UNNAMED_CODES, len(column) / _ROWS_A_CODE)
    if len(column.values) > most or not any(map(numbers.is_padded_decimal, column.values)):
        return False
    values = numbers.to_numbers(column.values, ".")[0]
    steps = np.diff(np.unique(np.rint(1000 * values[np.abs(values) < 1e12])).astype(np.int64))
    return bool(len(steps) > 1 and steps.sum() > 20 * len(steps) * np.gcd.reduce(steps))
