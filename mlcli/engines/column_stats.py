"""Passes over the columns of a long matrix, a block of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.parallel import map_blocks, sum_blocks

# Smaller blocks would suit the cache better, but threads then queue for the interpreter.
_BLOCK_CELLS = 1 << 19


def block_rows(width: int) -> int:
    return max(512, _BLOCK_CELLS // max(width, 1))


def to_slice_if_contiguous(columns: Array) -> Array | slice:
    """Rising indices as a slice if they have no gap, as that selects without a copy."""
    is_run = len(columns) and columns[-1] - columns[0] == len(columns) - 1
    return slice(columns[0], columns[-1] + 1) if is_run else columns


@contextmanager
def unbuffered(**errors: Any) -> Iterator[None]:
    """NumPy copies columns shorter than its buffer before it works on them, at half the speed."""
    with np.errstate(**errors):
        np.setbufsize(256)
        yield


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """Statistics of each column's present values. They are 0 for a column without any."""

    count: Array
    low: Array
    high: Array
    mean: Array
    deviation: Array


def compute_column_statistics(x: Array, columns: Array) -> ColumnStatistics:
    """Measured on a range of 1, so that neither 1e200 nor 1e-200 leaves the range of a square."""

    def measure(rows: slice) -> Array:
        block = x[rows, to_slice_if_contiguous(columns)]
        low, high = np.fmin.reduce(block), np.fmax.reduce(block)
        middle, size = compute_midrange(low, high)
        with unbuffered():
            unit = block - middle
            unit /= size
        count, sums = np.full(len(low), len(block)), np.einsum("ij->j", unit)
        if np.isnan(sums).any():
            blank = np.isnan(unit)
            unit[blank] = 0
            count, sums = count - blank.sum(axis=0), unit.sum(axis=0)
        mean = sums / np.maximum(count, 1)
        variance = np.maximum(np.vecdot(unit.T, unit.T) / np.maximum(count, 1) - mean**2, 0)
        return np.array([count, low, high, middle + size * mean, size * np.sqrt(variance)])

    blocks = map_blocks(measure, len(x), block_rows(len(columns)))
    counts, lows, highs, means, deviations = np.stack(blocks, axis=1)
    low, high = np.nan_to_num([np.fmin.reduce(lows), np.fmax.reduce(highs)])
    (middle, size), shares = compute_midrange(low, high), counts / np.maximum(counts.sum(axis=0), 1)
    means = (np.where(counts > 0, means, middle) - middle) / size
    mean = np.sum(shares * means, axis=0)
    variance = np.sum(shares * ((deviations / size) ** 2 + (means - mean) ** 2), axis=0)
    return ColumnStatistics(
        counts.sum(axis=0), low, high, middle + size * mean, size * np.sqrt(variance)
    )


def compute_column_ranges(x: Array, columns: Array) -> tuple[Array, Array]:
    """NaN for a column without values."""

    def measure(rows: slice) -> list[Array]:
        return [
            extreme.reduce(x[rows, to_slice_if_contiguous(columns)])
            for extreme in (np.fmin, np.fmax)
        ]

    lows, highs = np.stack(map_blocks(measure, len(x), block_rows(len(columns))), axis=1)
    return np.fmin.reduce(lows), np.fmax.reduce(highs)


def compute_midrange(low: Array, high: Array) -> tuple[Array, Array]:
    """What brings each range to −1..1."""
    middle, size = low / 2 + high / 2, high / 2 - low / 2
    return np.where(size >= 0, middle, 0), np.where(size > 0, size, 1)


def compute_moments(x: Array, weight: Array | None, y: Array | None = None) -> Array:
    """The weighted mean of [1, x]ᵀ[1, x], or with `y` of [1, x]ᵀ[1, x, y]."""

    def add(rows: slice) -> Array:
        block = x[rows]
        shares = np.ones(len(block)) if weight is None else weight[rows]
        rooted = block if weight is None else block * np.sqrt(shares)[:, None]
        sums = np.empty((block.shape[1] + 1, block.shape[1] + 1 + (y is not None)))
        sums[1:, 1 : len(sums)] = rooted.T @ rooted
        for i, column in ((0, shares), *([] if y is None else [(-1, shares * y[rows])])):
            sums[0, i], sums[1:, i] = column.sum(), column @ block
        sums[0, 1 : len(sums)] = sums[1:, 0]
        return sums

    # One product of a whole wide matrix is quicker than adding up many.
    block = block_rows(x.shape[1]) if len(x) > 100 * x.shape[1] else len(x)
    return sum_blocks(add, len(x), block) / len(x)
