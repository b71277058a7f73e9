"""Mutual information between a feature and the target."""

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array, get_dense_block
from mlcli.core.parallel import map_blocks

_MAX_BINS = 16
_BLOCK_CELLS = 1 << 17


def bin_by_quantile(values: Array, bins: int) -> Array:
    """Numbers as up to `bins` groups of about equal size, and blanks as one more."""
    present = values[~np.isnan(values)]
    edges = np.unique(present)
    if len(edges) > bins:
        edges = np.unique(np.quantile(present, np.arange(1, bins + 1) / bins, method="lower"))
    return np.asarray(np.searchsorted(edges, values))


def entropy(counts: Array) -> Array:
    """In bits, along the last axis."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    return np.asarray(-np.sum(shares * np.log2(np.maximum(shares, 1e-300)), axis=-1))


def compute_information_gain(first: Array, second: Array) -> float:
    """H(a) + H(b) − H(a, b) of two arrays of codes, in bits."""
    pairs = np.unique(first * (second.max() + 1) + second, return_counts=True)[1]
    return max(
        float(entropy(np.bincount(first)) + entropy(np.bincount(second)) - entropy(pairs)), 0
    )


def make_strata(y: Array, are_classes: bool) -> Array:
    """Codes for a column: its classes, or ranges of its numbers. Blanks have their own."""
    if are_classes:
        return np.asarray(np.nan_to_num(y + 1), np.intp)
    return bin_by_quantile(y, _bins_for(len(y)))


def compute_mutual_information(data: Dataset) -> Array:
    """What each feature tells of the target, in bits, less what chance would (Miller and Madow)."""
    target, is_category = make_strata(data.y, data.n_classes > 0), data.is_category
    labels, strata = np.bincount(target), target.max() + 1

    def measure(some: slice) -> Array:
        codes = _column_codes(get_dense_block(data.x).T[some], is_category[some])
        count, levels = len(codes), codes.max() + 1
        cells = (np.arange(count)[:, None] * levels + codes) * strata + target
        pairs = np.bincount(cells.ravel(), minlength=count * levels * strata).reshape(count, -1)
        own = pairs.reshape(count, levels, strata).sum(axis=2)
        freedom = (np.count_nonzero(own, axis=1) - 1) * (np.count_nonzero(labels) - 1)
        gains = np.maximum(entropy(own) + entropy(labels) - entropy(pairs), 0)
        return np.asarray(gains - freedom / (2 * len(data) * np.log(2)))

    widest = max(len(feature.levels) for feature in data.features) * strata
    block = max(1, _BLOCK_CELLS // max(len(data), widest, _MAX_BINS * strata))
    gains = np.concatenate(map_blocks(measure, data.n_features, block))
    # A text may tell anything, and its length is no measure of that.
    gains[data.find_columns("text")] = np.inf
    return gains


def _column_codes(columns: Array, is_category: Array) -> Array:
    """`make_strata` for many columns at once, which are the rows of `columns`."""
    bins, ordered = _bins_for(columns.shape[1]), np.sort(columns, axis=1)
    blank = np.isnan(columns)
    last = np.maximum(columns.shape[1] - 1 - blank.sum(axis=1, keepdims=True), 0)
    places = last * np.arange(1, bins + 1) // bins
    # A column of few values has a code for each.
    ranks = np.cumsum(ordered > np.roll(ordered, 1, axis=1), axis=1)
    for i in np.flatnonzero(ranks[:, -1] < bins):
        places[i] = np.minimum(ranks[i].searchsorted(np.arange(bins)), last[i])
    codes = blank * np.uint8(bins + 1)
    for edges in np.take_along_axis(ordered, places, axis=1).T:
        codes += columns > edges[:, None]
    codes = codes.astype(np.intp)
    codes[is_category] = make_strata(columns[is_category], True)
    return codes


def _bins_for(rows: int) -> int:
    return int(np.clip(rows ** (1 / 3), 2, _MAX_BINS))
