"""Numbers such as -999 that stand for a missing value."""

import math

import numpy as np

from mlcli.core.matrix import Array

_NINES = {10.0**n - 1 for n in range(2, 11)}
_FRACTIONAL = {99.9, 99.99, 999.9, 999.99, 999.25, 9999.9, 9999.99, 99999.9}
# The ends of integer types, and the fill values of scientific formats.
_FILL_VALUES = {32767.0, 32768.0, 65535.0, 2.0**31 - 1, 2.0**31, 1e20, 1e30, 9.96921e36}
_MAIN = _NINES | _FRACTIONAL | _FILL_VALUES
# Surveys tell "refused" from "don't know" by codes such as 77, 88, 97 and 98 beside 99.
_COMPANIONS = {code for n in _NINES for code in (n - 1, n - 2, n / 9 * 8, n / 9 * 7)}
_SMALL = {-1.0, -7.0, -8.0, -9.0}
_CODES = frozenset({sign * code for code in _MAIN | _COMPANIONS for sign in (1, -1)} | _SMALL)
SORTED_CODES = np.array(sorted(_CODES))
_UNSEEN_LOW = sorted((-code for code in _NINES), reverse=True)
_UNSEEN_HIGH = sorted(code for code in _NINES if code > 99)
# How far a code lies from all other values, in multiples of their range.
_GAP, _LONE_GAP = 2, 3
# Prices often end in nines.
_PRICE_GAP = 10
NO_LIMITS = (-math.inf, math.inf)


def find_code_limits(
    values: Array, low: float, high: float, is_price: bool = False
) -> tuple[float, float]:
    """Find the limits at or beyond which a usual code is no value of this column.

    `low` and `high` are the extremes of `values`. The limits also serve later files, which may
    have codes that this one lacks.
    """
    seen, least_gap = list[float](), _PRICE_GAP if is_price else 0
    if low in _CODES or high in _CODES:
        seen, low, high = _find_codes(values[np.isfinite(values)], low, high, least_gap)
    reach = _LONE_GAP * (high - low)
    if not 0 < reach < math.inf:
        return NO_LIMITS
    start = 0 if low >= 0 else low - (high - low)
    below = next((c for c in _UNSEEN_LOW if c < (start if c < -99 else low - reach)), -math.inf)
    end = high + max(reach, least_gap * (high - low))
    above = next((c for c in _UNSEEN_HIGH if c > end), math.inf)
    return (
        max([below, *(code for code in seen if code < low)]),
        min([above, *(code for code in seen if code > high)]),
    )


def _find_codes(
    values: Array, low: float, high: float, least_gap: float
) -> tuple[list[float], float, float]:
    """Find the codes among `values`, and the extremes of the rest.

    A positive code lies at least `least_gap` ranges from the other values.
    """
    is_candidate = np.isin(values, SORTED_CODES)
    distinct = np.unique(values[~is_candidate])
    # Among prices such as 19, 29 and 49, 99 is one more.
    if len(distinct) < 2 or np.mean(np.floor(distinct) % 10 == 9) > 0.5:
        return [], low, high
    first, last = float(distinct[0]), float(distinct[-1])
    candidates, counts = np.unique(values[is_candidate], return_counts=True)
    codes, has_long_tail = [], np.std(values[~is_candidate] / (last - first)) < 0.1
    for code, count in zip(candidates.tolist(), counts.tolist(), strict=True):
        gap = max(first - code, code - last) / (last - first)
        if count == 1:
            is_code = gap > _LONE_GAP and (code <= -99 or code >= 999)
        elif code in _SMALL:
            is_code = gap > _GAP and first >= 0 and len(distinct) >= 5
        elif code < 0:
            # The gap is wide beside the range, or beside the usual step between values.
            is_code = first >= 0 or gap > min(1, 10 / len(distinct))
        else:
            is_code = gap > (1 if code >= 999 and not has_long_tail else _GAP)
        codes += [code] if is_code and (code < 0 or gap > least_gap) else []
    if all(abs(code) in _COMPANIONS for code in codes):
        return [], low, high
    rest = [first, last, *(code for code in candidates.tolist() if code not in codes)]
    return codes, min(rest), max(rest)


def mark_codes(values: Array, limits: tuple[float, float]) -> Array:
    """Mark the values that are codes at or beyond `limits`."""
    marks = (values <= limits[0]) | (values >= limits[1])
    if marks.any():
        marks[marks] = np.isin(values[marks], SORTED_CODES)
    return np.asarray(marks)
