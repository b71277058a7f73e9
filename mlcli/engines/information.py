"""How much one column says about another."""

import numpy as np

from mlcli.core.dataset import Array, Dataset


def quantile_codes(values: Array, bins: int) -> Array:
    """Numbers as up to `bins` groups of about equal size, and blanks as one more."""
    present = values[~np.isnan(values)]
    edges = np.unique(present)
    if len(edges) > bins:
        edges = np.unique(np.quantile(present, np.arange(1, bins + 1) / bins, method="lower"))
    return np.asarray(np.searchsorted(edges, values))


def entropy(counts: Array) -> float:
    """In bits."""
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum())


def information_gain(first: Array, second: Array, corrected: bool = False) -> float:
    """H(a) + H(b) − H(a, b) of two arrays of codes, in bits.

    `corrected` takes off what unrelated columns would gain by chance (Miller and Madow).
    """
    pairs = np.unique(first * (second.max() + 1) + second, return_counts=True)[1]
    a, b = np.bincount(first), np.bincount(second)
    gain = max(entropy(a) + entropy(b) - entropy(pairs), 0.0)
    freedom = (np.count_nonzero(a) - 1) * (np.count_nonzero(b) - 1)
    return gain - corrected * float(freedom / (2 * len(first) * np.log(2)))


def strata_of(y: Array, are_classes: bool) -> Array:
    """Codes for a column: its classes, or ranges of its numbers. Blanks have their own."""
    if are_classes:
        return np.asarray(np.nan_to_num(y + 1), np.intp)
    return quantile_codes(y, _bins_for(len(y)))


def feature_gains(data: Dataset) -> Array:
    """What each feature tells of the target beyond chance, in bits."""
    target, gains = strata_of(data.y, data.classes > 0), []
    for column, feature in zip(data.x.T, data.features, strict=True):
        codes = strata_of(column, feature.kind == "category")
        gains.append(information_gain(codes, target, corrected=True))
    return np.array(gains)


def _bins_for(rows: int) -> int:
    return int(np.clip(rows ** (1 / 3), 2, 16))
