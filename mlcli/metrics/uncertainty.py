"""Standard errors, confidence intervals and paired tests."""

import math
from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.metrics.predictions import Predictions, average_losses
from mlcli.metrics.registry import get_metric
from mlcli.metrics.resampling import (
    Bootstrap,
    append_pseudo_rows,
    compute_pseudo_count,
    draw_pseudo_weights,
    extrapolate_log_loss,
    extrapolate_maximum,
)

Z95 = 1.96
_MIN_CONCENTRATION = 0.05
_SIGNED_METRICS = ("r2", "quadratic_kappa")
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


def estimate_design_effect(values: Array, weights: Array, clusters: Array) -> float:
    """The factor by which clusters raise the variance of a mean: how many rows count as one."""
    if not clusters.any():
        return float(len(values))
    values = values / (np.abs(values).max() or 1.0)
    alone, together = Estimate.of(values, weights), Estimate.of(values, weights, clusters)
    # Where all values agree, nothing shows that the rows of a cluster are independent.
    sizes = np.bincount(clusters)
    most = float(sizes @ sizes / len(values))
    return most if alone.error < 1e-12 else min((together.error / alone.error) ** 2, most)


def count_independent_rows(values: Array, scored: Predictions) -> float:
    """Kish's effective number of rows, over the design effect of groups or time on `values`."""
    effects = [
        estimate_design_effect(values, scored.weights, clusters)
        for clusters in list_clusterings(scored.groups, scored.time)
    ]
    return float(scored.weights.sum() ** 2 / (scored.weights @ scored.weights) / max([1, *effects]))


def _make_bootstrap(scored: Predictions, clusters: Array | None) -> Bootstrap:
    if clusters is None:
        return Bootstrap.of(scored, None, 1.0)
    shares = np.bincount(clusters, scored.weights) / (scored.weights.sum() or 1.0)
    count = 1 / max(float(shares @ shares), 1e-12)
    # Dirichlet(a) weights give a mean the variance s² / (count·a + 1), and (t/z)²·s² / (count − 1)
    # is wanted.
    precision = (count - 1) * (Z95 / compute_t_quantile(Z95, count - 1)) ** 2
    return Bootstrap.of(scored, clusters, max((precision - 1) / count, _MIN_CONCENTRATION))


def _list_units(scored: Predictions) -> list[Array | None]:
    """The clusterings to resample by, or None for single rows."""
    return [*list_clusterings(scored.groups, scored.time)] or [None]


def compute_intervals(scored: Predictions) -> dict[str, tuple[float, float]]:
    """95% intervals of the metrics that are defined. With groups and time, the wider holds."""
    values = {name: value for name, value in scored.metrics().items() if math.isfinite(value)}
    shifts = [
        _compute_shifts(scored, clusters, are_right)
        for clusters in _list_units(scored)
        for are_right in (False, True)
    ]
    intervals = {}
    for name, value in values.items():
        ends = [value, *(value + each[name] for each in shifts if name in each)]
        floor = -math.inf if name in _SIGNED_METRICS else 0.0
        ceiling = max(1.0, value) if get_metric(name).greater_is_better else math.inf
        intervals[name] = (max(min(ends), min(floor, value)), min(max(ends), ceiling))
    return intervals


def _compute_shifts(
    scored: Predictions, clusters: Array | None, are_right: bool
) -> dict[str, float]:
    """How far each metric's optimistic bound, or else its pessimistic one, is from its value."""
    bootstrap = _make_bootstrap(scored, clusters)
    sample, size = append_pseudo_rows(scored, bootstrap.rows, are_right), len(bootstrap.rows)
    pseudo = draw_pseudo_weights(len(sample) - size)
    if clusters is not None:
        telling = scored.y if scored.target.classes else scored.compute_absolute_errors()
        pseudo *= max(
            estimate_design_effect(values, scored.weights, clusters)
            for values in (telling, scored.compute_squared_errors())
        )
    draws = (np.append(*pair) for pair in zip(bootstrap.draw_weights(), pseudo, strict=True))
    losses = _list_pseudo_losses(scored, sample, size, are_right)

    def measure(draw: Array) -> dict[str, float]:
        weights = draw * sample.weights
        shares = weights / (weights.sum() or np.nan)
        own = {name: average_losses(name, values, shares) for name, values in losses.items()}
        return sample.metrics(draw) | own

    center = measure(np.append(bootstrap.mean_weights, 0 * pseudo[0]))
    resampled = [measure(draw) for draw in draws]
    shifts = {}
    for name, middle in center.items():
        values = np.array([metrics[name] for metrics in resampled]) - middle
        if len(values := values[np.isfinite(values)]):
            level = 0.975 if get_metric(name).greater_is_better == are_right else 0.025
            shifts[name] = float(np.quantile(values, level, method="weibull"))
    return shifts


def _list_pseudo_losses(
    scored: Predictions, sample: Predictions, size: int, are_right: bool
) -> dict[str, Array]:
    """By metric, the losses of `sample`, where its rows from `size` on need their own."""
    if not scored.target.classes:
        # The largest error need not be the largest relative one, or the largest deviance.
        return {
            name: np.append(
                sample.further_losses[name][:size], 0 if are_right else extrapolate_maximum(own)
            )
            for name, own in scored.further_losses.items()
        }
    # The pseudo-rows are certain, so their log loss in a known class would be infinite.
    losses, count = sample.compute_log_losses(), len(sample) - size
    total = count * compute_pseudo_count(count)
    is_known = sample.labels[size:] < len(scored.target.classes)
    losses[size:][is_known] = 0 if are_right else extrapolate_log_loss(scored) / total
    return {"log_loss": losses}


def is_tied(best: Predictions, other: Predictions, metric: str) -> bool:
    """Whether a paired test at 5% fails to tell `other` from `best` on the same rows."""
    mine, theirs = best.row_costs(metric), other.row_costs(metric)
    if mine is not None and theirs is not None:
        return not Estimate.of(theirs - mine, best.weights, best.groups, best.time).exceeds(Z95)
    gap = get_metric(metric).to_cost(other.metrics()[metric] - best.metrics()[metric])
    return not all(
        Estimate(gap, _estimate_gap_error(best, other, metric, clusters)).exceeds(Z95)
        for clusters in _list_units(best)
    )


def _estimate_gap_error(
    best: Predictions, other: Predictions, metric: str, clusters: Array | None
) -> float:
    if clusters is not None and not clusters.any():
        return math.inf
    bootstrap = _make_bootstrap(best, clusters)
    first, second = best.take(bootstrap.rows), other.take(bootstrap.rows)
    gaps = np.array(
        [second.metrics(w)[metric] - first.metrics(w)[metric] for w in bootstrap.draw_weights()]
    )
    gaps = gaps[np.isfinite(gaps)]
    return float(gaps.std()) if len(gaps) else math.inf
