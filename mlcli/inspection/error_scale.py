"""The typical size of a model's error on a row, from its prediction and a few of its features.

This is a gamma regression of the absolute residuals, with a log link and forward selection. It
knows features and levels by name, so that it also serves a refit, whose encoding may differ.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.matrix import Array, get_dense_block
from mlcli.core.stored import Stored

_MAX_TERMS, _MAX_LEVELS, _MAX_FEATURES = 10, 8, 24
# Knots are at these ranks. Each is the mean of a few cells, and so describes no single row.
_KNOTS, _MIN_CELLS = np.array([0.02, 0.2, 0.5, 0.8, 0.98]), 5
_RAMPS = ((0, 4), (0, 1), (0, 2), (2, 4), (3, 4))
# An error counts as at most this many typical ones, so that one outlier selects no term.
_MAX_RATIO = 5.0
# The ridge penalty on a standardized term, in rows.
_PENALTY = 10.0
# The score statistic that a term of the prediction needs. Features need more, as they are many.
_PREDICTION_Z = 1.5
# No row's scale is under this share of the mean, as errors that were all zero need not stay so.
_MIN_SCALE = 0.03


@dataclass(frozen=True)
class ScaleTerm(Stored):
    """A ramp from `low` to `high` in a number or its logarithm, or else an indicator."""

    # None stands for the prediction.
    feature: str | None
    low: float = 0.0
    high: float = 0.0
    is_log: bool = False
    # An indicator is of this level, or without one of a blank.
    level: str | None = None
    mean: float = 0.0
    weight: float = 0.0

    def compute(self, values: Array, levels: tuple[str, ...]) -> Array:
        """Compute the term from 0 to 1. A ramp is NaN for a blank."""
        if self.level is not None:
            return np.asarray(values == (levels.index(self.level) if self.level in levels else -1))
        if self.low == self.high:
            return np.asarray(np.isnan(values))
        values = np.minimum(np.maximum(values, self.low), self.high)
        if self.is_log:
            return np.asarray(np.log(values / self.low) / math.log(self.high / self.low))
        return np.asarray((values - self.low) / (self.high - self.low))


@dataclass(frozen=True)
class ErrorScale(Stored):
    """The scale is `unit` times the exponential of a weighted sum of centred terms."""

    unit: float
    intercept: float
    terms: tuple[ScaleTerm, ...]

    def predict(self, predicted: Array, x: Array, features: Sequence[Feature]) -> Array:
        """`x` needs only the features that the terms name."""
        total = np.full(len(predicted), self.intercept)
        inputs = _name_inputs(predicted, x, features)
        for term in self.terms:
            if term.feature in inputs:
                values = term.compute(*inputs[term.feature]) - term.mean
                total += term.weight * np.where(np.isnan(values), 0, values)
        return self.unit * _exponentiate(total)


def _name_inputs(
    predicted: Array, x: Array, features: Sequence[Feature]
) -> dict[str | None, tuple[Array, tuple[str, ...]]]:
    columns = get_dense_block(x).T
    return {None: (predicted, ())} | {
        feature.name: (values, feature.levels)
        for feature, values in zip(features, columns, strict=False)
    }


def _exponentiate(total: Array) -> Array:
    return np.asarray(np.exp(np.minimum(total, 20)) + _MIN_SCALE)


def fit_error_scale(
    errors: Array,
    weights: Array,
    predicted: Array,
    x: Array,
    features: Sequence[Feature],
    folds: Sequence[tuple[Array, Array]],
) -> tuple[ErrorScale, Array]:
    """Fit the scale of absolute `errors`. Also give each row's by a fit to the other folds."""
    # Weights sum to Kish's effective number of rows.
    weights = weights * (weights.sum() / (weights @ weights))
    unit = float(np.average(errors, weights=weights)) or 1.0
    errors, inputs = errors / unit, _name_inputs(predicted, x, features)
    terms = [
        term
        for name in (None, *_screen_features(errors, x, features))
        for term in _list_terms(name, *inputs[name])
    ]
    basis = np.empty((len(terms), len(errors)))
    for row, term in zip(basis, terms, strict=True):
        row[:] = term.compute(*inputs[term.feature])
    is_blank = np.isnan(basis)
    basis[is_blank] = 0
    means = basis.sum(axis=1) / (len(errors) - is_blank.sum(axis=1))
    basis -= means[:, None]
    basis[is_blank] = 0
    spreads = np.sqrt(np.einsum("ij,ij->i", basis, basis) / len(errors)) + 1e-9
    basis /= spreads[:, None]
    # The largest of n normal values is seldom above √(2·log 2n).
    by_chance = math.sqrt(2 * math.log(4 * len(features) + 2))
    limits = np.array([_PREDICTION_Z if term.feature is None else by_chance for term in terms])
    scales = np.ones(len(errors))
    for _, own in folds:
        others = weights.copy()
        others[own] = 0
        chosen, slopes = _select_terms(basis, errors, others, limits)
        scales[own] = _exponentiate(slopes[0] + slopes[1:] @ basis[chosen][:, own])
    chosen, slopes = _select_terms(basis, errors, weights, limits)
    fitted = [
        replace(terms[i], mean=float(means[i]), weight=float(slope / spreads[i]))
        for i, slope in zip(chosen, slopes[1:], strict=True)
    ]
    return ErrorScale(unit, float(slopes[0]), tuple(fitted)), unit * scales


def _screen_features(errors: Array, x: Array, features: Sequence[Feature]) -> list[str]:
    """Of a wide table, keep the features whose value or extremeness goes most with the errors."""
    if len(features) <= _MAX_FEATURES:
        return [feature.name for feature in features]
    dense, sizes = get_dense_block(x)[:, : len(features)], np.minimum(errors, _MAX_RATIO)
    known = np.where(np.isnan(dense), 0, dense)
    centred = known - known.sum(axis=0) / np.maximum(np.sum(~np.isnan(dense), axis=0), 1)
    centred[np.isnan(dense)] = 0
    strengths = np.zeros(len(features))
    for values in (centred, np.abs(centred)):
        found = np.abs((sizes - sizes.mean()) @ values) / (values.std(axis=0) + 1e-300)
        strengths = np.fmax(strengths, found)
    return [features[i].name for i in np.argsort(-strengths, kind="stable")[:_MAX_FEATURES]]


def _list_terms(name: str | None, values: Array, levels: tuple[str, ...]) -> Iterator[ScaleTerm]:
    known = np.sort(values[~np.isnan(values)])
    if len(known) < 2 * _MIN_CELLS:
        return
    if len(values) - len(known) >= _MIN_CELLS:
        yield ScaleTerm(name)
    if levels:
        counts = np.bincount(known.astype(np.intp))[:_MAX_LEVELS]
        yield from (ScaleTerm(name, level=levels[i]) for i in np.flatnonzero(counts >= _MIN_CELLS))
        return
    starts = np.rint(_KNOTS * (len(known) - _MIN_CELLS)).astype(np.intp)
    knots = known[starts[:, None] + np.arange(_MIN_CELLS)].mean(axis=1).tolist()
    spans = dict.fromkeys((knots[i], knots[j]) for i, j in _RAMPS)
    yield from (ScaleTerm(name, low, high) for low, high in spans if low < high)
    # Errors often grow as a power of an amount, and go on growing past the largest that was seen.
    low, high = max(knots[0], knots[2] / 20), 2 * knots[-1] - knots[2]
    if 0 < 2 * low < high:
        yield ScaleTerm(name, low, high * (2 if name is None else 1), is_log=True)


def _select_terms(
    basis: Array, errors: Array, weights: Array, limits: Array
) -> tuple[list[int], Array]:
    """Add terms while a score test passes. Return them, and the intercept with their slopes."""
    chosen, design = list[int](), np.ones((1, len(errors)))
    slopes, total = np.zeros(1), max(float(weights.sum()), 1e-9)

    def compute_residuals() -> Array:
        return np.asarray(np.minimum(errors / _exponentiate(slopes @ design), _MAX_RATIO) - 1)

    while True:
        # With a log link, the Fisher information of a gamma regression is the same at every step.
        weighted, ridge = design * weights, np.append(1e-9, np.full(len(chosen), _PENALTY))
        inverse = np.linalg.inv(weighted @ design.T + np.diag(ridge))
        for _ in range(2):
            slopes = slopes + inverse @ (weighted @ compute_residuals() - ridge * slopes)
        if len(chosen) == min(_MAX_TERMS, len(basis)):
            return chosen, slopes
        residuals = compute_residuals()
        residuals -= weights @ residuals / total
        error = math.sqrt(weights @ residuals**2) + 1e-9
        excess = np.abs(basis @ (weights * residuals)) / error - limits
        excess[chosen] = -1
        if not excess[best := int(excess.argmax())] > 0:
            return chosen, slopes
        chosen.append(best)
        design, slopes = np.vstack([design, basis[best]]), np.append(slopes, 0)
