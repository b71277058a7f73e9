"""Standard errors, confidence intervals and paired tests."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.registry import get_metric

Z95 = 1.96
_RESAMPLES = 300
_MAX_RESAMPLED_CELLS = 20_000


@dataclass(frozen=True)
class Estimate:
    """A mean with its standard error."""

    mean: float
    error: float

    @staticmethod
    def of(values: Array, weights: Array) -> "Estimate":
        shares = weights / (weights.sum() or 1.0)
        mean = float(shares @ values)
        if len(values) < 2:
            return Estimate(mean, math.inf)
        squares = np.sum((shares * (values - mean)) ** 2) * len(values) / (len(values) - 1)
        return Estimate(mean, math.sqrt(squares))

    def exceeds(self, errors: float) -> bool:
        return self.mean > errors * self.error


def _subsample(scored: Predictions) -> Array:
    """Large parts are resampled on a share of their rows, and the spread is scaled by √share."""
    most = max(2000, _MAX_RESAMPLED_CELLS // scored.outputs.shape[1])
    if len(scored) <= most:
        return np.arange(len(scored))
    return np.random.default_rng(0).choice(len(scored), most, replace=False)


def _draws(rows: int) -> Iterator[Array]:
    rng = np.random.default_rng(0)
    return (np.bincount(rng.integers(rows, size=rows), None, rows) for _ in range(_RESAMPLES))


def compute_intervals(scored: Predictions) -> dict[str, tuple[float, float]]:
    """95% intervals: Wilson's for plain proportions, and the bootstrap's for the rest."""
    sample = scored.take(_subsample(scored))
    shrink = math.sqrt(len(sample) / len(scored))
    resampled = [sample.metrics(draw) for draw in _draws(len(sample))]
    whole, center, found = scored.metrics(), sample.metrics(), {}
    for name, value in whole.items():
        values = np.array([metrics[name] for metrics in resampled])
        if len(values := values[np.isfinite(values)]):
            low, high = value + shrink * (np.quantile(values, [0.025, 0.975]) - center[name])
            found[name] = (float(low), float(high))
    # A bootstrap of rows that are all right would claim certainty.
    positive = scored.target.positive
    among = {"accuracy": np.ones(len(scored), bool)} if scored.target.classes else {}
    if positive is not None:
        among |= {"precision": scored.predicted == positive, "recall": scored.labels == positive}
    for name, rows in among.items():
        if (weights := scored.weights[rows]).any():
            found[name] = compute_wilson_interval(
                whole[name], weights.sum() ** 2 / (weights @ weights)
            )
    return found


def compute_wilson_interval(share: float, count: float) -> tuple[float, float]:
    pull = Z95**2 / count
    reach = math.sqrt(max(share * (1 - share), 0) * pull + pull**2 / 4)
    return max(share + pull / 2 - reach, 0) / (1 + pull), min(
        (share + pull / 2 + reach) / (1 + pull), 1
    )


def is_tied(best: Predictions, other: Predictions, metric: str) -> bool:
    """Whether a paired test at 5% fails to tell `other` from `best` on the same rows."""
    mine, theirs = best.row_costs(metric), other.row_costs(metric)
    if mine is not None and theirs is not None:
        return not Estimate.of(theirs - mine, best.weights).exceeds(Z95)
    rows = _subsample(best)
    first, second = best.take(rows), other.take(rows)
    gaps = np.array(
        [second.metrics(d)[metric] - first.metrics(d)[metric] for d in _draws(len(rows))]
    )
    gaps = gaps[np.isfinite(gaps)]
    error = float(gaps.std()) * math.sqrt(len(rows) / len(best)) if len(gaps) else math.inf
    gap = get_metric(metric).to_cost(other.metrics()[metric] - best.metrics()[metric])
    return not Estimate(gap, error).exceeds(Z95)
