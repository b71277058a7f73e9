"""Histogram binning: each feature as one byte, for the tree growers."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.parallel import map_blocks
from mlcli.kernels.intrinsics import STRETCH
from mlcli.kernels.trees import BINS, MISSING_BIN, assign_bins

_SAMPLE = 100_000
_FEW_LEVELS = 60
_COMMON = 4


@dataclass(frozen=True, eq=False)
class Bins:
    """The bin edges of each feature."""

    # codes[feature, row]
    codes: Array
    # upper[feature, bin] is the largest number in a bin. For a category it is the number of
    # levels that have a bin; rarer ones share the missing bin.
    upper: Array
    counts: Array
    is_category: Array


def bin_features(x: Array, is_category: Array, most: int = BINS, also: Array | None = None) -> Bins:
    """Bins chosen on `x`, with the codes of its rows and then those of `also`."""
    parts = [x] if also is None else [x, also]
    codes = np.empty((x.shape[1], sum(map(len, parts))), np.uint8)
    upper = np.full((x.shape[1], BINS + 1), np.inf)
    counts = np.empty(x.shape[1], np.int64)
    sampled = slice(None) if len(x) <= _SAMPLE else _spread_sample(len(x))

    def bin_some(features: slice) -> None:
        for feature in range(features.start, features.stop):
            if is_category[feature]:
                levels = _binned_levels(x[:, feature])
                upper[feature], counts[feature] = levels, levels + 1
                values = np.concatenate([part[:, feature] for part in parts])
                codes[feature] = np.where(values < levels, values + 1, MISSING_BIN)
                continue
            edges = _edges(x[sampled, feature], most - 1)
            upper[feature, 0], upper[feature, 1 : len(edges) + 1] = -np.inf, edges
            counts[feature] = len(edges) + 2
            ends = upper[feature, STRETCH::STRETCH].copy()
            for part, start in zip(parts, (0, len(x)), strict=False):
                values = np.require(part[:, feature], np.float64, ("C", "W"))
                assign_bins(
                    values, upper[feature, 1:], ends, codes[feature, start : start + len(part)]
                )

    map_blocks(bin_some, x.shape[1], max(1, 500_000 // len(x)))
    return Bins(codes, upper, counts, is_category)


def _binned_levels(codes: Array) -> int:
    """Among many levels, the rare ones would only let a tree memorise their rows."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=1)
    if len(counts) > _FEW_LEVELS:
        counts = counts[: 1 + np.flatnonzero(counts >= _COMMON).max(initial=0)]
    return min(len(counts), BINS - 1)


def _spread_sample(rows: int) -> Array:
    """One row from each of _SAMPLE equal stretches; a fixed stride could follow a cycle."""
    jitter = np.random.default_rng(0).random(_SAMPLE)
    return ((np.arange(_SAMPLE) + jitter) * (rows / _SAMPLE)).astype(np.intp)


def _edges(values: Array, most: int) -> Array:
    """Cuts between distinct values that leave at most `most` bins of about equal size."""
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    steps = np.flatnonzero(ordered[1:] != ordered[:-1])
    if len(steps) >= most:
        # A very common value fills one bin only, and leaves the rest to the other values.
        sizes = np.diff(steps, prepend=-1)
        cap = sizes[sizes <= len(ordered) / most].sum() / most
        reach = np.cumsum(np.minimum(sizes, max(cap, 1)))
        steps = steps[np.unique(np.searchsorted(reach, np.arange(1, most) * reach[-1] / most))]
    below, above = ordered[steps], ordered[steps + 1]
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)
