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
_MIN_BLOCKS, _MAX_BLOCKS = 5, 20


def compute_t_quantile(z: float, degrees_of_freedom: float) -> float:
    """The quantile of Student's t that matches the normal quantile `z`."""
    if math.isinf(degrees_of_freedom):
        return z
    dof = max(degrees_of_freedom, 1.0)
    # Wallace's approximation: within 1% at 95% from 4 degrees, and too large below that.
    exponent = (z * (8 * dof + 3) / (8 * dof + 1)) ** 2 / dof
    return math.copysign(math.sqrt(dof * math.expm1(min(exponent, 700))), z)


def list_clusterings(groups: Array | None, time: Array | None) -> list[Array]:
    """Each row's cluster, from 0, for each way in which the rows depend on each other.

    Groups are clusters, and so are blocks of consecutive times (the method of batch means). Too few
    distinct times say nothing of other times, so an estimate is then about those times alone.
    """
    found = [] if groups is None else [np.unique(groups, return_inverse=True)[1]]
    if time is not None:
        times, ranks = np.unique(time, return_inverse=True)
        if len(times) >= _MIN_BLOCKS:
            # Blocks grow in number and in length, so that their means become independent.
            blocks = int(np.clip(0.4 * len(times) ** (2 / 3), _MIN_BLOCKS, _MAX_BLOCKS))
            found.append(ranks * blocks // len(times))
    return found


@dataclass(frozen=True)
class Estimate:
    """A mean with its standard error."""

    mean: float
    error: float
    # Finite where the error comes from clusters, which may be few.
    degrees_of_freedom: float = math.inf

    @staticmethod
    def of(
        values: Array, weights: Array, groups: Array | None = None, time: Array | None = None
    ) -> "Estimate":
        """A weighted mean. With groups or time, its standard error is cluster-robust."""
        shares = weights / (weights.sum() or 1.0)
        mean = float(shares @ values)
        if len(values) < 2:
            return Estimate(mean, math.inf)
        terms = shares * (values - mean)
        estimates = [Estimate(mean, math.sqrt(terms @ terms * len(values) / (len(values) - 1)))]
        for clusters in list_clusterings(groups, time):
            sizes = np.bincount(clusters, shares)
            if sizes.max() > 1 - 1e-9:
                return Estimate(mean, math.inf)
            # CR2 (Bell and McCaffrey), with fewer degrees of freedom for unequal clusters.
            variance = np.sum(np.bincount(clusters, terms) ** 2 / (1 - sizes))
            effective = 1 / max(float(sizes @ sizes), 1e-300)
            estimates.append(Estimate(mean, math.sqrt(variance), effective - 1))
        return max(estimates, key=lambda estimate: estimate.compute_margin())

    def compute_margin(self, errors: float = Z95) -> float:
        """Half the width of the interval that `errors` standard errors give for a normal mean."""
        return compute_t_quantile(errors, self.degrees_of_freedom) * self.error

    def exceeds(self, errors: float) -> bool:
        return self.mean > self.compute_margin(errors)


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
        return not Estimate.of(theirs - mine, best.weights, best.groups, best.time).exceeds(Z95)
    rows = _subsample(best)
    first, second = best.take(rows), other.take(rows)
    gaps = np.array(
        [second.metrics(d)[metric] - first.metrics(d)[metric] for d in _draws(len(rows))]
    )
    gaps = gaps[np.isfinite(gaps)]
    error = float(gaps.std()) * math.sqrt(len(rows) / len(best)) if len(gaps) else math.inf
    gap = get_metric(metric).to_cost(other.metrics()[metric] - best.metrics()[metric])
    return not Estimate(gap, error).exceeds(Z95)
