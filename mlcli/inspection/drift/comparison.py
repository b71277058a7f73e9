"""Which columns of new rows have drifted from a training summary, beyond chance and by enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.formatting import shorten
from mlcli.core.matrix import Array
from mlcli.inspection.drift.gross_changes import format_rounded
from mlcli.inspection.drift.shares import (
    N_CUTS,
    Shares,
    compute_surprise,
    count_independent_rows,
    measure_shares,
)
from mlcli.inspection.drift.summary import DECILES, QUANTILES, TrainingSummary
from mlcli.inspection.importance import features_by_column

# The chance that any column of an unchanged table is called drifted is at most this. It is well
# under 1 in 20, as a model whose training sample was untypical has more than its share.
_FALSE_ALARM_RATE = 0.02
# In a long table any difference is beyond chance. To count, it must be this many points, and
# this large as Cohen's h: 5 points near a half, and fewer for a rare value.
_MIN_DIFFERENCE, _MIN_EFFECT = 0.02, 0.1
# A mean output must move by this many standard deviations, and standard errors.
_MIN_OUTPUT_SHIFT, _MIN_STANDARD_ERRORS = 0.2, 3
_MAX_LEVEL_WIDTH = 16


@dataclass(frozen=True)
class ColumnChange:
    """How one column differs from training."""

    column: str
    drifted: bool
    # The largest difference between shares of rows: up to a value, of a level, or blank.
    distance: float
    # An upper bound, which allows for the number of columns and of shares that were tested.
    p_value: float
    # What changed most, in training and now.
    training: str
    now: str


def compare_columns(
    summary: TrainingSummary,
    features: Sequence[Feature],
    values: Array,
    groups: Array | None,
    subject: str | None,
) -> list[ColumnChange]:
    """Compare `values` of the summary's features, apart from a column that names the `subject`."""
    described = [features[i] for i in summary.places]
    then, now = summary.shares, measure_shares(values, summary.cuts, summary.is_category, groups)
    then_rows, now_rows = _count_rows(summary, now, groups is not None)
    before, after = then.values.astype(float), now.values.astype(float)
    # Training rows have no unseen levels and new rows have some, so any share between is usual.
    slack = summary.unseen_shares
    if summary.group is None:
        # Groups that training did not know of can each have brought a level of their own.
        levels = np.array([len(feature.levels) for feature in described])
        slack = slack + levels * (now.group_size - 1) * now.correlations[:, -1] / summary.rows
    before[:, -1] = np.clip(after[:, -1], before[:, -1] - slack, before[:, -1] + slack)
    surprise = compute_surprise(before, then_rows, after, now_rows)
    is_tested = (then_rows > 0) & (now_rows > 0)
    is_tested[summary.is_time, :-1] = False
    # New subjects are expected to have new names.
    is_tested[[feature.column == subject for feature in described]] = False
    is_tested[:, 1:-1] &= np.diff(summary.cuts, axis=1) > 0
    is_tested &= (before + after > 0) & (before + after < 2)
    differences = np.abs(after - before) * is_tested
    effects = 2 * np.abs(np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before)))
    is_large = (differences >= _MIN_DIFFERENCE) & (effects >= _MIN_EFFECT)
    # The commonest levels were chosen from all of them, which is as many tests.
    tests = np.maximum(is_tested.sum(axis=1), [max(len(f.levels), 1) for f in described])
    columns, changes = features_by_column(described), []
    for column, own in columns.items():
        allowance = math.log(tests[own].sum() * len(columns))
        evidence = surprise[own] * is_tested[own] - allowance
        has_drifted = is_large[own] & (evidence > -math.log(_FALSE_ALARM_RATE))
        shown = differences[own] + has_drifted
        row, cut = map(int, np.unravel_index(shown.argmax(), shown.shape))
        i = own[row]
        if not is_tested[i, cut] and (summary.is_time[i] or not now_rows[i, 0]):
            cut = N_CUTS
        changes.append(
            ColumnChange(
                column,
                bool(has_drifted.any()),
                float(differences[i, cut]),
                math.exp(-max(evidence.max(), 0)),
                *_describe(summary, now, described[i], values[:, i], i, cut),
            )
        )
    return changes


def _count_rows(summary: TrainingSummary, now: Shares, has_groups: bool) -> tuple[Array, Array]:
    """Count the independent rows behind each share. A side without groups has the other's."""
    then = summary.shares
    correlations = np.maximum(then.correlations, now.correlations)
    if summary.group is None:
        # Neither a single group nor a constant column shows how alike the rows of a group are.
        is_constant = (now.values[:, :-1] % 1 == 0).all(axis=1)
        correlations[is_constant | (now.group_size == now.rows)] = 1
    sizes = (
        then.group_size if summary.group else now.group_size,
        now.group_size if has_groups else summary.group_size,
    )
    counts = []
    for shares, size in zip((then, now), sizes, strict=True):
        rows = np.full(shares.values.shape, float(shares.rows))
        rows[:, :-1] *= np.maximum(1 - shares.values[:, -1:], 0)
        counts.append(count_independent_rows(rows, size, correlations))
    return counts[0], counts[1]


def _describe(
    summary: TrainingSummary, now: Shares, feature: Feature, values: Array, i: int, cut: int
) -> tuple[str, str]:
    shares = np.array([summary.shares.values[i, cut], now.values[i, cut]])
    if cut == N_CUTS:
        label = "blank or unseen" if summary.is_category[i] else "blank"
    elif summary.is_category[i]:
        label = shorten(feature.levels[cut], _MAX_LEVEL_WIDTH)
    elif feature.kind in ("word", "flag"):
        label = shorten(feature.name.removeprefix(feature.column).lstrip(":= "), _MAX_LEVEL_WIDTH)
        shares = 1 - np.array([summary.shares.values[i, 1], now.values[i, 1]])
    else:
        deciles = np.nanquantile(values, np.take(QUANTILES, DECILES), method="nearest")
        before, after = (
            "{1} ({0} to {2})".format(*(format_rounded(value, 3) for value in own))
            for own in (summary.quantiles[i, DECILES], deciles)
        )
        if len(np.unique(summary.quantiles[i, 1:-1])) > 3 and before != after:
            return before, after
        # Deciles hide a change in a flag, or in a tail.
        label, shares = f"over {format_rounded(summary.cuts[i, cut], 2)}", 1 - shares
    return f"{label} {shares[0]:.0%}", f"{label} {shares[1]:.0%}"


def find_shifted_outputs(
    summary: TrainingSummary, outputs: Array, group_size: float, training_rows: int
) -> Array:
    """Mark the outputs whose mean has moved. All rows of a group count as one."""
    rows = np.array([training_rows, len(outputs)]) / [summary.group_size, group_size]
    error = math.sqrt(np.sum(1 / np.maximum(rows, 1)))
    least = max(_MIN_OUTPUT_SHIFT, _MIN_STANDARD_ERRORS * error) * summary.output_deviations
    return np.asarray(np.abs(outputs.mean(axis=0) - summary.output_means) > least)
