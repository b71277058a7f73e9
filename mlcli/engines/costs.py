"""From a cost to its best constant, its valid targets, and its loss on a standardized target."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlcli.core.cost import Cost
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.engines.losses import (
    Absolute,
    Huber,
    Loss,
    Pinball,
    Squared,
    Tweedie,
    compute_target_scale,
    get_default_loss,
)

# Through a log link, no prediction is more than this many times the largest target.
MAX_EXTRAPOLATION = 10
# Huber's threshold in median absolute residuals: 1.345 standard deviations of normal errors.
HUBER_WIDTH = 1.345 / 0.6745


@dataclass(frozen=True)
class ScaledLoss:
    """A loss on a target of order 1. The prediction is inverse_link(center + scale · score)."""

    loss: Loss
    center: float
    scale: float

    @property
    def unit(self) -> float:
        """The factor that gives a cost the target's own units."""
        if isinstance(self.loss, Tweedie):
            return math.exp(self.center * (2 - self.loss.power))
        return self.scale if isinstance(self.loss, Absolute | Pinball) else self.scale * self.scale

    def standardize(self, y: Array) -> Array:
        if isinstance(self.loss, Tweedie):
            return y / math.exp(self.center)
        return (y - self.center) / self.scale

    def fit_intercept(self, data: Dataset) -> Array:
        """The scores of the best constant prediction."""
        return self.loss.fit_intercept(data.prior) if data.n_classes else np.zeros(1)

    def predict(self, scores: Array) -> Array:
        return self.loss.inverse_link(self.center + self.scale * scores)


def fit_scaled_loss(
    data: Dataset, cost: Cost, rounding: float = 1e-4, threshold: float | None = None
) -> ScaledLoss:
    """Make the loss of a cost.

    `rounding` smooths a kink, as a share of the target's spread. `threshold` is Huber's, in the
    target's units; by default it suits the residuals of a constant.
    """
    if cost.power is not None:
        loss = Tweedie(cost.power, math.log(MAX_EXTRAPOLATION * data.y.max()))
        return ScaledLoss(loss, math.log(data.prior[0]), 1.0)
    if cost.quantile is None:
        return ScaledLoss(get_default_loss(data), *compute_target_scale(data))
    center = compute_quantile(data.y, cost.quantile, data.weight)
    scale = compute_typical_size(data.y - compute_quantile(data.y, 0.5, data.weight), data.weight)
    if cost.name == "huber":
        return ScaledLoss(Huber(threshold / scale if threshold else HUBER_WIDTH), center, scale)
    if cost.name == "absolute":
        return ScaledLoss(Absolute(rounding), center, scale)
    return ScaledLoss(Pinball(cost.quantile, rounding), center, scale)


def evaluate_likelihood(cost: Cost, errors: Array, y: Array, weights: Array) -> tuple[float, Array]:
    """Compute a negative log likelihood at the dispersion that fits best, and each row's slope.

    `errors` is a column of predictions less `y`, and the slopes in them are unweighted. Both are
    in a unit in which errors are typically of order 1.
    """
    if cost.power is not None:
        means = np.maximum(errors + y[:, None], 1e-12)
        costs, slopes = Tweedie(cost.power).evaluate(np.log(means), y)
        slopes, exponent = slopes / means, 0.5
    elif cost.quantile is not None:
        # The asymmetric Laplace distribution.
        (costs, slopes), exponent = Pinball(cost.quantile, 0.01).evaluate(errors, 0 * y), 1.0
    else:
        (costs, slopes), exponent = Squared().evaluate(errors, 0 * y), 0.5
    mean = max(float(weights @ costs) / len(y), 0) + 1e-30
    return exponent * len(y) * math.log(mean), exponent * slopes / mean


def compute_quantile(values: Array, level: float, weight: Array | None) -> float:
    """Compute a constant of the least pinball loss."""
    return float(np.quantile(values, level, weights=weight, method="inverted_cdf"))


def compute_group_quantiles(
    values: Array, weights: Array, groups: Array, count: int, level: float
) -> Array:
    """Compute a quantile of each of `count` groups. It is 0 for a group without weight."""
    order = np.argsort(values)
    order = order[np.argsort(groups[order], kind="stable")]
    totals, cumulative = np.bincount(groups, weights, count), np.cumsum(weights[order], dtype=float)
    places = np.searchsorted(cumulative, np.cumsum(totals) - (1 - level) * totals)
    return np.where(totals > 0, np.append(values[order], 0.0)[places], 0.0)


def compute_typical_size(residuals: Array, weight: Array | None) -> float:
    """Compute the median absolute residual, or their mean where most are 0."""
    sizes = np.abs(residuals)
    mean = float(np.average(sizes, weights=weight))
    median = compute_quantile(sizes, 0.5, weight)
    return median if median > 1e-6 * mean else mean or 1.0


def check_target_values(
    cost: Cost, y: Array, column: str, locate: Callable[[int], str] | None = None
) -> None:
    """Refuse a value for which a deviance is undefined. `locate` says where a row is."""
    if cost.power is None:
        return
    is_invalid = y <= 0 if cost.power == 2 else y < 0
    if is_invalid.any():
        row = int(is_invalid.argmax())
        needed = "above 0" if cost.power == 2 else "of 0 or more"
        other = "squared" if (y < 0).any() else "tweedie, with a power under 2"
        raise UserError(
            f"The {cost.name} cost needs a target {needed}, but {quote(column)} is {y[row]:g}"
            f"{f' on {locate(row)}' if locate else ' in a row'}.",
            f"Correct such rows, or train with cost={other}.",
        )
