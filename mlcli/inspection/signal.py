"""The test of whether the features say anything about the target.

For numbers it uses their cost. For classes it uses the Brier score: unlike log loss, no single row
can decide it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mlcli.core.matrix import Array
from mlcli.inspection.evidence import compute_costs, estimate_mean
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.uncertainty import Estimate

# A gain of this share of the baseline's error needs less proof than a small one.
_LARGE_GAIN = 0.25
# A correlation with the target below this is no signal, however many rows confirm it.
_FAINTEST = 0.065
_AMPLE_DEV = 3000
# Tukey's outer fences, in interquartile ranges.
_FENCE = 3


def has_signal(
    models: Sequence[Predictions],
    baseline: Predictions,
    cross_validated: Callable[[], list[Predictions]],
) -> bool:
    """Whether any of `models` beats `baseline` on their rows, or follows the target."""
    baseline, *models = _clip_outliers([baseline, *models])
    errors = _compute_errors(baseline)
    gains = [estimate_mean(errors - _compute_errors(own), own) for own in models]
    gain, level = max(gains, key=lambda each: each.mean), estimate_mean(errors, baseline).mean
    if gain.exceeds(1 if baseline.groups is None else 2) and gain.mean > _LARGE_GAIN * level:
        return True
    if gain.exceeds(2.5) and gain.mean > _FAINTEST**2 * level:
        return True
    on_dev, dev_rows = max(map(_correlate, models))
    if dev_rows > _AMPLE_DEV:
        return on_dev > _FAINTEST
    # A few dev rows can hide a real signal, which cross-validation on train rows will show.
    on_train, train_rows = max(map(_correlate, _clip_outliers(cross_validated())))
    rows = dev_rows + train_rows
    pooled = (on_dev * dev_rows + on_train * train_rows) / rows
    outputs = max(1, baseline.outputs.shape[1] - 1)
    return pooled > max(3.2 / math.sqrt(rows * outputs), _FAINTEST)


def _clip_outliers(each: list[Predictions]) -> list[Predictions]:
    """Clip the far-out targets that a robust cost ignores, and that would hide what it gains.

    The bounds hold every prediction, so differences in the cost stay as they are.
    """
    if each[0].target.cost.quantile is None:
        return each
    low, high = np.quantile(each[0].y, [0.25, 0.75])
    outputs = np.hstack([own.predicted for own in each])
    fence = _FENCE * (high - low)
    y = np.clip(each[0].y, min(low - fence, outputs.min()), max(high + fence, outputs.max()))
    return [replace(own, y=y) for own in each]


def _compute_errors(scored: Predictions) -> Array:
    return scored.compute_squared_errors() if scored.target.classes else compute_costs(scored)


def _correlate(scored: Predictions) -> tuple[float, float]:
    """Compute the correlation of outputs with the truth, and its effective sample size.

    A correlation shows a signal before it lowers the error.
    """
    outputs, truth = scored.outputs, scored.y[:, None]
    if scored.exposure is not None:
        # Both grow with the exposure, which is no signal. Its root evens out the rows' variances.
        exposure = scored.exposure[:, None]
        outputs, truth = (
            (values - exposure * values.sum() / exposure.sum()) / np.sqrt(exposure)
            for values in (outputs, truth)
        )
    if scored.target.classes:
        truth = 1.0 * (truth == np.arange(len(scored.target.classes)))
    units = []
    for values in (outputs, truth):
        centered = values - values.mean(axis=0)
        centered /= np.abs(centered).max() or 1.0
        units.append(centered / (np.linalg.norm(centered) or 1.0))
    products, equal = np.einsum("ij,ij->i", *units), np.ones(len(scored))
    independent = Estimate.of(products, equal).error
    clustered = Estimate.of(products, equal, scored.groups, scored.time).error
    # Rows ÷ design effect, which is the ratio of the two variances.
    share = (independent / clustered) ** 2 if clustered > independent else 1.0
    return float(products.sum()), max(share * len(scored), 1.0)
