"""Rows that are near-copies of each other: alike but for small noise, or for one cell.

Two cells match if they are the same level, or numbers within a tolerance. In a dense table many
rows match by nature, and then more rows nearly do. So a match counts only where it is isolated.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from mlcli.core.matrix import Array

T = TypeVar("T")

MAX_ROWS = 100_000
# Any table has a few isolated pairs, so near-copies are reported from this share of the rows.
MIN_SHARE = 0.18
_MIN_ROWS, _MIN_COLUMNS, _MAX_COLUMNS = 50, 4, 48
_MAX_COPIES = 10
_PROBES, _BLOCK = 128, 32
# Numbers are rounded to steps of a standard deviation, and the tolerances are in steps.
_STEPS = 200
_TOLERANCES = (20, 6, 0)
_MIDDLE, _BLANK = 25_000, 60_000


def limit_columns(columns: Sequence[T]) -> list[T]:
    """Evenly spaced columns of a wide table, with the last, which is the target."""
    return list(columns[:: -(1 + (len(columns) - 1) // _MAX_COLUMNS)]) if columns else []


def find_near_duplicate_groups(
    columns: Sequence[Array], is_category: Sequence[bool]
) -> Array | None:
    """A number per row that near-copies share, or None if few rows have one."""
    if len(columns) < _MIN_COLUMNS or len(columns[0]) < _MIN_ROWS:
        return None
    codes = _quantize(columns, is_category)
    # Most tables are cleared here: even at the widest tolerance, a few rows match only themselves.
    probes = codes[:, _choose_probes(codes.shape[1])[:_BLOCK]]
    if np.count_nonzero(_count_mismatches(probes, codes, max(_TOLERANCES)) <= 1) == _BLOCK:
        return None
    shares = [_estimate_share(codes, None, tolerance) for tolerance in _TOLERANCES]
    if max(shares) < MIN_SHARE:
        return None
    return _find_components(_list_pairs(codes, _TOLERANCES[np.argmax(shares)]), codes.shape[1])


def estimate_near_duplicate_shares(
    train: Sequence[Array], other: Sequence[Array], is_category: Sequence[bool]
) -> tuple[float, float]:
    """The share of train rows, and of other rows, that have a near-copy in train."""
    size = len(train[0])
    if len(train) < _MIN_COLUMNS or not _MIN_ROWS <= size <= MAX_ROWS or len(other[0]) < _BLOCK:
        return 0.0, 0.0
    rows = _choose_probes(len(other[0]))
    pairs = limit_columns([*zip(train, other, strict=True)])
    codes = _quantize([np.append(a, b[rows]) for a, b in pairs], limit_columns(is_category))
    own, probes = codes[:, :size], codes[:, size:]
    across, tolerance = max((_estimate_share(own, probes, each), each) for each in _TOLERANCES)
    return _estimate_share(own, None, tolerance) if across else 0.0, across


def _quantize(columns: Sequence[Array], is_category: Sequence[bool]) -> Array:
    """16-bit codes, a row per column. Different levels are further apart than any tolerance."""
    codes = np.empty((len(columns), len(columns[0])), np.uint16)
    for out, values, are_levels in zip(codes, columns, is_category, strict=True):
        present = np.isfinite(values)
        if are_levels:
            # An odd factor maps 65,536 levels to as many codes.
            out[:] = np.where(present, values, -1).astype(np.int64) * 40_503
            continue
        sample = (values if present.all() else values[present])[:: 1 + len(values) // 2000]
        size = np.abs(sample).max(initial=0) or 1.0
        center, spread = (np.mean(sample / size), np.std(sample / size)) if len(sample) else (0, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            steps = values / size
            steps *= (scale := _STEPS / (spread if spread > 1e-13 else 1.0))
            steps += _MIDDLE - center * scale
            out[:] = np.clip(steps, 0, 2 * _MIDDLE, out=steps)
        out[~present] = _BLANK
    return codes


def _choose_probes(rows: int) -> Array:
    return np.random.default_rng(0).choice(rows, min(rows, _PROBES), replace=False)


def _count_mismatches(probes: Array, codes: Array, tolerance: int) -> Array:
    """For each probe and row, the number of columns in which they differ."""
    counts = np.zeros((probes.shape[1], codes.shape[1]), np.uint8)
    for lows, column in zip(probes - np.uint16(tolerance), codes, strict=True):
        # Unsigned differences wrap around, so one comparison tests both sides.
        counts += (column - lows[:, None] > 2 * tolerance).view(np.uint8)
    return counts


def _find_copies(mismatches: Array) -> Array:
    """For each probe and row, whether the row is among a few that are closer than the rest."""
    within = [np.count_nonzero(mismatches <= most, axis=1) for most in range(3)]
    limits = np.select([within[2] == within[1], within[1] == within[0]], [2, 1], 0)
    limits[within[1] > _MAX_COPIES] = 0
    return np.asarray(mismatches < limits.astype(np.uint8)[:, None])


def _estimate_share(codes: Array, probes: Array | None, tolerance: int) -> float:
    """The share of `probes`, or else of the table's own rows, that have a near-copy in it."""
    rows = _choose_probes(codes.shape[1]) if probes is None else np.arange(probes.shape[1])
    found = 0
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        source = codes if probes is None else probes
        mismatches = _count_mismatches(source[:, block], codes, tolerance)
        if probes is None:
            mismatches[np.arange(len(block)), block] = 255
        found += int(_find_copies(mismatches).any(axis=1).sum())
        # A share this far below the limit will not reach it.
        if found < MIN_SHARE / 4 * (start + len(block)):
            return 0.0
    return found / len(rows)


def _list_pairs(codes: Array, tolerance: int) -> Array:
    """All pairs of near-copies. They match in one of any two columns, which bounds the search."""
    sample = np.sort(codes[:, _choose_probes(codes.shape[1])], axis=1)
    selective = np.argsort(-np.sum(np.diff(sample, axis=1) > tolerance, axis=1), kind="stable")[:2]
    pairs = []
    for column in selective:
        order = np.argsort(codes[column], kind="stable")
        ordered = np.ascontiguousarray(codes[:, order])
        keys = ordered[column].astype(np.int64)
        for start in range(0, len(order), _BLOCK):
            block = np.arange(start, min(start + _BLOCK, len(order)))
            low, high = np.searchsorted(keys, keys[block[[0, -1]]] + [-tolerance, tolerance + 1])
            mismatches = _count_mismatches(ordered[:, block], ordered[:, low:high], tolerance)
            mismatches[block - start, block - low] = 255
            first, second = np.nonzero(_find_copies(mismatches))
            pairs.append(order[[start + first, low + second]])
    return np.hstack(pairs)


def _find_components(pairs: Array, rows: int) -> Array:
    """Number the connected components, by spreading each one's lowest row."""
    labels = np.arange(rows)
    while (labels[pairs[0]] != labels[pairs[1]]).any():
        np.minimum.at(labels, pairs.ravel(), np.tile(labels[pairs].min(axis=0), 2))
        labels = labels[labels]
    return np.unique(labels, return_inverse=True)[1]
