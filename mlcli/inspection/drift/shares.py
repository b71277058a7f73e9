"""The shares of rows that describe a feature's distribution, and the test that two sets differ."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.stored import Stored

N_CUTS = 16


@dataclass(frozen=True, eq=False)
class Shares(Stored):
    """For each feature, the share of its values at each cut, and then the share of blanks.

    A number is counted at every cut that it does not exceed, and a category at its own level.
    """

    values: Array
    # The intraclass correlation of each: 1 if the rows of a group always agree, and 0 for chance.
    correlations: Array
    rows: int
    # The size of a typical row's group.
    group_size: float


def compute_group_size(groups: Array | None) -> float:
    """Compute the mean, over the rows, of the size of the row's group."""
    if groups is None:
        return 1.0
    sizes = np.unique(groups, return_counts=True)[1].astype(float)
    return float(sizes @ sizes / len(groups))


def measure_shares(values: Array, cuts: Array, is_category: Array, groups: Array | None) -> Shares:
    rows, group_size = len(values), compute_group_size(groups)
    starts = np.arange(rows)
    if groups is not None:
        order = np.argsort(groups, kind="stable")
        values, starts = values[order], np.unique(groups[order], return_index=True)[1]
    columns = np.ascontiguousarray(values.T)
    counts, correlations = np.zeros((2, len(cuts), N_CUTS + 1))
    for i in range(N_CUTS + 1):
        if i < N_CUTS:
            marks = columns <= cuts[:, i, None]
            marks[is_category] = columns[is_category] == i
        else:
            marks = np.isnan(columns)
        counts[:, i] = marks.sum(axis=1, dtype=np.int32)
        if group_size > 1:
            correlations[:, i] = _estimate_correlations(marks, starts, group_size)
    shares = counts / np.maximum(rows - counts[:, -1:], 1)
    shares[:, -1] = counts[:, -1] / rows
    # An estimate that is low by chance would raise a false alarm, so none is under their mean.
    weights = shares[:, :-1] * (1 - shares[:, :-1])
    means = (weights * correlations[:, :-1]).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-12)
    correlations = np.maximum(correlations, means[:, None])
    return Shares(shares.astype(np.float32), correlations.astype(np.float32), rows, group_size)


def _estimate_correlations(marks: Array, starts: Array, group_size: float) -> Array:
    """Solve Kish's design effect, 1 + (size − 1)·ρ, for ρ. The rows are sorted by group."""
    rows, shares = marks.shape[1], marks.mean(axis=1)
    if len(starts) == 1:
        return np.zeros(len(marks))
    sizes = np.diff(starts, append=rows)
    gaps = np.add.reduceat(marks, starts, axis=1, dtype=float) - shares[:, None] * sizes
    # Deviations from the sample's own mean are smaller, by the share that a group has in it.
    independent = np.maximum(shares * (1 - shares), 1e-12) * (rows - group_size)
    effects = np.einsum("ij,ij->i", gaps, gaps) / independent
    return np.asarray(np.clip((effects - 1) / (group_size - 1), 0, 1))


def count_independent_rows(rows: Array | float, group_size: float, correlations: Array) -> Array:
    """Count the independent rows that would tell as much as these rows in groups."""
    return np.asarray(rows / (1 + np.maximum(np.minimum(group_size, rows) - 1, 0) * correlations))


def compute_surprise(first: Array, first_rows: Array, second: Array, second_rows: Array) -> Array:
    """Compute the log likelihood ratio that two shares differ.

    By Chernoff's bound, chance exceeds a value s with a probability of about exp(−s) at most.
    """
    first, second = (np.clip(np.asarray(own, float), 1e-12, 1 - 1e-12) for own in (first, second))
    total = np.maximum(first_rows + second_rows, 1e-12)
    pooled = np.clip((first * first_rows + second * second_rows) / total, 1e-12, 1 - 1e-12)

    def diverge(share: Array) -> Array:
        rest = (1 - share) * np.log((1 - share) / (1 - pooled))
        return np.asarray(share * np.log(share / pooled) + rest)

    return np.asarray(first_rows * diverge(first) + second_rows * diverge(second))
