"""Changes so gross that predicting names them unasked: another scale, far values, and blanks."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize, quote
from mlcli.core.matrix import Array
from mlcli.inspection.drift.shares import compute_surprise, count_independent_rows
from mlcli.inspection.drift.summary import (
    TrainingSummary,
    compute_log_moments,
    list_watched_features,
    make_watched_values,
)

_SAMPLE_ROWS = 2000
# Fewer distinct values than this show another scale only if all are outside the training range.
_FEW = 10
_MIN_FACTOR, _MIN_STANDARD_ERRORS = 2, 5
_MIN_RISE_OF_BLANKS = 0.25
# A row with a blank reaches this where some hundreds of training rows had none.
_MIN_SURPRISE = 7


def find_gross_changes(
    summary: TrainingSummary, features: Sequence[Feature], x: Array, known: Sequence[Finding] = ()
) -> list[Finding]:
    """Check encoded rows. A column's blanks are left out if `known` findings explain them."""
    dense, places, quantiles = make_watched_values(x, features), summary.places, summary.quantiles
    values = dense[:: 1 + len(x) // _SAMPLE_ROWS, places]
    # Most small requests end here. A blank is inside no range.
    if len(x) < _FEW and ((values >= quantiles[:, 0]) & (values <= quantiles[:, -1])).all():
        return []
    watched = list_watched_features(features)
    described = [watched[i] for i in summary.places]
    explained = {f.column for f in known if f.code == "empty_column" or len(x) < _FEW}
    found = [
        *_find_other_scales(summary, described, values),
        *_find_far_values(summary, described, dense),
        *(f for f in _find_blanks(summary, described, values) if f.column not in explained),
        *_find_lost_words(summary, described, values),
    ]
    firsts: dict[str | None, Finding] = {}
    for finding in found:
        firsts.setdefault(finding.column, finding)
    # New groups are expected to have new names.
    return [finding for column, finding in firsts.items() if column != summary.group]


def format_rounded(value: float, digits: int = 4) -> str:
    """Format a number to some significant digits, without trailing zeros."""
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def _describe_range(summary: TrainingSummary, i: int) -> str:
    low, high = map(format_rounded, summary.quantiles[i, [0, -1]])
    return f"{low} to {high}"


def _find_other_scales(
    summary: TrainingSummary, features: Sequence[Feature], values: Array
) -> Iterator[Finding]:
    """A factor shifts log|x| and keeps its spread, which a selection of rows would narrow."""
    means, deviations = compute_log_moments(values)
    shifts = means - summary.log_means
    for i in np.flatnonzero((np.abs(shifts) > math.log(_MIN_FACTOR)) & ~summary.is_time).tolist():
        distinct = np.unique(values[np.abs(values[:, i]) > 0, i])
        low, high = summary.quantiles[i, [0, -1]]
        if features[i].kind != "number" or not len(distinct) or low == high:
            continue
        correlation = summary.shares.correlations[i, :-1].max()
        now, then = (
            count_independent_rows(count, summary.group_size, correlation)
            for count in (len(distinct), summary.shares.rows)
        )
        spread = summary.log_deviations[i]
        is_sure = abs(shifts[i]) > _MIN_STANDARD_ERRORS * spread * math.sqrt(1 / now + 1 / then)
        is_outside = ((distinct < low) | (distinct > high)).all()
        keeps_spread = len(distinct) >= _FEW and deviations[i] > spread * (0.75 - 1 / now**0.5)
        if is_sure and (is_outside or keeps_spread):
            factor = format_rounded(math.exp(min(abs(shifts[i]), 700)), 2)
            size = f"{factor} times" if shifts[i] > 0 else f"1/{factor} of"
            yield Finding(
                "scale_changed",
                f"{quote(features[i].name)} is about {size} its usual size in training, where it "
                f"ran from {_describe_range(summary, i)}. Check that its unit is the same.",
                features[i].column,
            )


def _find_far_values(
    summary: TrainingSummary, features: Sequence[Feature], dense: Array
) -> Iterator[Finding]:
    places, (lowest, highest) = summary.places, summary.far_limits
    has_far = (np.fmin.reduce(dense)[places] < lowest) | (np.fmax.reduce(dense)[places] > highest)
    for i in np.flatnonzero(has_far).tolist():
        column = dense[:, places[i]]
        far = column[(column < lowest[i]) | (column > highest[i])]
        # A table much longer than training's has more extreme values by chance.
        if features[i].kind == "number" and len(far) > len(column) / summary.rows:
            yield Finding(
                "out_of_range",
                f"{quote(features[i].name)} has {pluralize(len(far), 'value')} far outside its "
                f"training range of {_describe_range(summary, i)}, such as "
                f"{format_rounded(far[0])}.",
                features[i].column,
            )


def _measure_surprise(
    summary: TrainingSummary, cut: int, now: Array, rows: int, slack: Array | float = 0
) -> Array:
    """Measure how unlikely the shares `now` are, against the training shares at one cut."""
    shares = summary.shares
    correlations = shares.correlations[:, cut]
    return compute_surprise(
        shares.values[:, cut] + slack,
        count_independent_rows(shares.rows, shares.group_size, correlations),
        now,
        count_independent_rows(rows, summary.group_size, correlations),
    )


def _find_blanks(
    summary: TrainingSummary, features: Sequence[Feature], values: Array
) -> Iterator[Finding]:
    then, now = summary.shares.values[:, -1], np.isnan(values).mean(axis=0)
    has_risen = now - then - summary.unseen_shares > _MIN_RISE_OF_BLANKS
    if not has_risen.any():
        return
    is_sure = (
        _measure_surprise(summary, -1, now, len(values), summary.unseen_shares) > _MIN_SURPRISE
    )
    for i in np.flatnonzero(has_risen & is_sure).tolist():
        state = "blank or unseen" if summary.is_category[i] else "blank"
        yield Finding(
            "gone_blank",
            f"{quote(features[i].column)} is {state} in {now[i]:.0%} of the rows, "
            f"against {then[i]:.0%} in training.",
            features[i].column,
        )


def _find_lost_words(
    summary: TrainingSummary, features: Sequence[Feature], values: Array
) -> Iterator[Finding]:
    held = {
        feature.column
        for i, feature in enumerate(features)
        if feature.kind in ("number", "category") or values[:, i].any()
    }
    lost = [i for i, feature in enumerate(features) if feature.column not in held]
    if len(values) < _FEW or not lost:
        return
    # The first cut is just under the lowest count in training, and the second just over it.
    under, over = (_measure_surprise(summary, cut, np.ones(1), len(values)) for cut in (0, 1))
    surprise = np.where(summary.quantiles[:, 0] > 0, under, over)
    for i in lost:
        if surprise[i] > 2 * _MIN_SURPRISE:
            column = features[i].column
            message = f"{quote(column)} is blank, or has none of its commonest words in training."
            yield Finding("gone_blank", message, column)
