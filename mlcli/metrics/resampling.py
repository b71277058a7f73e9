"""The Bayesian bootstrap of scored rows, and the pseudo-rows that stand for what a sample missed.

A bootstrap only reweights the rows at hand, so it misses an error larger than any that was seen,
and claims certainty where all rows of a rare class are right or wrong. Each bound therefore gets
a pseudo-row on its own side. For a proportion, that is exactly the Clopper–Pearson interval.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.matrix import Array
from mlcli.metrics.predictions import Predictions

DRAWS = 200
_MAX_CELLS, _MIN_UNITS = 10_000, 1000
_MAX_PSEUDO_CLASSES = 100
_TAIL_MARGIN = 0.4


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Random weights for some `rows`, which are alike within a unit: a row, or a cluster."""

    rows: Array
    # For each of `rows` its unit, and for each unit the number of units that it stands for.
    units: Array
    counts: Array
    # The inverse variance of a unit's weight. Under 1, it widens the spread as Student's t does.
    concentration: float = 1.0

    @staticmethod
    def of(scored: Predictions, clusters: Array | None, concentration: float) -> "Bootstrap":
        """Of a large part it takes a sample, which favours rare classes and large errors."""
        units = np.arange(len(scored)) if clusters is None else clusters
        n_units = int(units.max()) + 1
        wanted = max(_MIN_UNITS, n_units * _MAX_CELLS / scored.outputs.size)
        chances = np.ones(n_units)
        if n_units > wanted:
            influence = np.bincount(units, _compute_influence(scored))
            chances = np.minimum(wanted * influence / influence.sum(), 1)
        kept = np.random.default_rng(0).random(n_units) < chances
        rows = np.flatnonzero(kept[units])
        return Bootstrap(rows, (np.cumsum(kept) - 1)[units[rows]], 1 / chances[kept], concentration)

    @property
    def mean_weights(self) -> Array:
        return np.asarray(self.counts[self.units])

    def draw_weights(self) -> Iterator[Array]:
        rng, shapes = np.random.default_rng(1), self.counts * self.concentration
        for _ in range(DRAWS):
            yield rng.gamma(shapes, 1 / self.concentration)[self.units]


def _compute_influence(scored: Predictions) -> Array:
    """Roughly, each row's share in the variance of the metrics."""
    parts = [np.ones(len(scored)), scored.weights * scored.compute_squared_errors()]
    if scored.target.classes:
        parts.append(1 / np.bincount(scored.labels)[scored.labels])
    else:
        parts.append(np.abs(scored.y - np.median(scored.y)))
        if (losses := scored.further_losses.get(scored.target.cost.metric)) is not None:
            parts.append(scored.weights * losses)
    return np.asarray(sum(part / (part.sum() or 1.0) for part in parts))


def draw_pseudo_weights(count: int) -> Array:
    """Exponential weights, a row per draw. They are stratified, as they decide the bounds."""
    quantiles = -np.log((np.arange(DRAWS) + 0.5) / DRAWS)
    return np.random.default_rng(2).permuted(np.tile(quantiles[:, None], count), axis=0)


def append_pseudo_rows(scored: Predictions, rows: Array, are_right: bool) -> Predictions:
    """Take `rows`, followed by pseudo-rows that are predicted perfectly, or else badly."""
    make = _make_class_rows if scored.target.classes else _make_number_row
    outputs, y = make(scored, are_right)
    weight = _compute_typical_weight(scored.weights) * compute_pseudo_count(len(y))
    taken = scored.take(np.append(rows, np.zeros(len(y), np.intp)))
    decisions = taken.decisions
    if decisions is not None:
        decisions = np.append(decisions[: len(rows)], outputs.argmax(axis=1))
    return replace(
        taken,
        decisions=decisions,
        outputs=np.vstack([taken.outputs[: len(rows)], outputs]),
        y=np.append(taken.y[: len(rows)], y),
        weights=np.append(taken.weights[: len(rows)], np.full(len(y), weight)),
    )


def compute_pseudo_count(count: int) -> float:
    """How many rows each of `count` pseudo-rows stands for. Their errors add in quadrature."""
    return math.sqrt(2 / max(count, 4)) if count > 1 else 1.0


def _compute_typical_weight(weights: Array) -> float:
    """The total weight over Kish's effective number of rows."""
    return float(weights @ weights / (weights.sum() or 1.0))


def _make_class_rows(scored: Predictions, are_right: bool) -> tuple[Array, Array]:
    """A row of each class, which is scored beyond all real rows and the threshold."""
    count = len(scored.target.classes)
    sizes = np.bincount(scored.labels, minlength=count)[:count]
    labels = np.sort(np.argsort(sizes, kind="stable")[:_MAX_PSEUDO_CLASSES])
    # Anomaly scores are not confined to the unit interval.
    cut = 0.5 if scored.threshold is None else scored.threshold
    low = min(0.0, float(scored.outputs.min()), float(np.nextafter(cut, -np.inf)))
    high = max(1.0, float(scored.outputs.max()), cut)
    predicted = labels if are_right else np.roll(labels, 1)
    if not are_right and count > 2 and sizes.min() <= 1:
        # Where known classes are this rare, training may have missed one (Good and Turing).
        labels, predicted = np.append(labels, count), np.append(predicted, sizes.argmax())
    return np.where(predicted[:, None] == np.arange(count), high, low), labels


def _make_number_row(scored: Predictions, is_right: bool) -> tuple[Array, Array]:
    """An exact prediction of an extreme target, or an error beyond the largest that was seen."""
    if is_right:
        center = np.median(scored.y)
        y = np.array([center + extrapolate_maximum(np.abs(scored.y - center))])
        return y[:, None], y
    errors = scored.compute_absolute_errors()
    error = extrapolate_maximum(errors) or np.ptp(scored.y) or np.abs(scored.y).max() or 1.0
    predicted = scored.predicted[[errors.argmax()]]
    return predicted[:, None], predicted + error


def extrapolate_maximum(sizes: Array) -> float:
    """A typical value beyond the largest, in a Pareto tail with Hill's estimate of its index."""
    sizes = np.sort(sizes[sizes > 0])
    if len(sizes) < 2:
        return float(sizes.sum())
    tail = np.log(sizes[-1 - math.isqrt(len(sizes)) :])
    index = np.mean(tail[1:] - tail[0])
    # A sample that missed the tail also looks light-tailed, hence the margin.
    return float(sizes[-1] * math.exp(min(index + _TAIL_MARGIN, 1.5)))


def extrapolate_log_loss(scored: Predictions) -> float:
    """The log loss of a row that is worse than any seen, as far as the outputs allow one."""
    with np.errstate(divide="ignore"):
        # A calibrated model loses log(n) on one row in n; a sure one loses more on any mistake.
        mistake = -np.log(max(1 - float(np.median(scored.outputs.max(axis=1))), 1e-15))
        possible = -np.log(max(float(scored.outputs.min()), 1e-15))
    seen = scored.compute_log_losses().max()
    return float(max(seen, min(max(seen, mistake, math.log(len(scored))) + 1, possible)))
