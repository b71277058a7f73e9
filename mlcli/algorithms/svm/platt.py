"""Class probabilities from decision values (Platt scaling, for any number of classes)."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.deadline import take_until
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.engines.linear import LinearProblem
from mlcli.engines.losses import Softmax, safe_log, softmax
from mlcli.engines.optimizers import quasi_newton

# Gaussian priors, for when rows are few: the slope near its usual value, and offsets near zero.
_DEFAULT_SLOPE, _SLOPE_PRECISION, _OFFSET_PRECISION = 3.0, 0.3, 2.0
# The prior on a mixing grows firmer with the number of its entries.
_MIXING_PRECISION = 0.1
# Even decisions that seem useless keep their order.
_MIN_SLOPE = 0.01


@dataclass(frozen=True, eq=False)
class PlattScaling(Transformer):
    """Platt scaling: softmax(slope × decisions + offsets)."""

    slope: float
    offsets: Array

    def transform(self, x: Array) -> Array:
        return softmax(self.slope * expand_to_classes(x) + self.offsets)


def make_default_platt(n_classes: int) -> PlattScaling:
    return PlattScaling(_DEFAULT_SLOPE, np.zeros(n_classes))


def expand_to_classes(decisions: Array) -> Array:
    """Two classes share one decision value, which speaks for the second."""
    return decisions * [-0.5, 0.5] if decisions.shape[1] == 1 else decisions


def fit_platt(
    decisions: Array, data: Dataset, deadline: float = math.inf
) -> tuple[PlattScaling, float]:
    """By Newton's method, on decisions for rows that the machines never saw. With its log loss."""
    # A class to a row, since NumPy sums slowly along a short last axis.
    scores, truth = (
        np.ascontiguousarray(part.T) for part in (expand_to_classes(decisions), data.outputs)
    )
    weights = data.weights
    prior_precision = np.append(_SLOPE_PRECISION, np.full(data.n_classes, _OFFSET_PRECISION))
    usual = np.append(_DEFAULT_SLOPE, np.zeros(data.n_classes))

    def evaluate(point: Array) -> tuple[float, Array]:
        odds = point[0] * scores + point[1:, None]
        odds = np.exp(odds - odds.max(axis=0))
        chances = odds / odds.sum(axis=0)
        loss = -weights @ safe_log((chances * truth).sum(axis=0))
        return float(loss + prior_precision @ (point - usual) ** 2 / 2), chances

    point, (cost, chances) = usual, evaluate(usual)
    for _ in take_until(deadline, range(30)):
        centered, shares = scores - (chances * scores).sum(axis=0), chances * weights
        errors, cross = shares - truth * weights, (shares * centered).sum(axis=1)
        gradient = np.append((errors * scores).sum(), errors.sum(axis=1)) + prior_precision * (
            point - usual
        )
        hessian = np.diag(
            prior_precision + np.append((shares * centered**2).sum(), shares.sum(axis=1))
        )
        hessian[1:, 1:] -= shares @ chances.T
        hessian[0, 1:] = hessian[1:, 0] = cross
        step = np.linalg.solve(hessian, gradient)
        if point[0] - step[0] < _MIN_SLOPE:
            step[0] = point[0] - _MIN_SLOPE
            step[1:] = np.linalg.solve(hessian[1:, 1:], gradient[1:] - cross * step[0])
        if step @ gradient < 1e-4 * cost:
            break
        while (trial := evaluate(point - step))[0] > cost:
            step /= 2
        point, (cost, chances) = point - step, trial
    return PlattScaling(float(point[0]), point[1:]), cost / len(data)


@dataclass(frozen=True, eq=False)
class MatrixScaling(Transformer):
    """Matrix scaling: a linear map of all decision values, which a middle grade needs."""

    matrix: Array

    def transform(self, x: Array) -> Array:
        return np.asarray(x @ self.matrix)


def fit_matrix_scaling(decisions: Array, data: Dataset) -> MatrixScaling:
    """Logistic regression on held-out decisions, with a prior at Platt's solution."""
    platt, _ = fit_platt(decisions, data)
    center = decisions.mean(axis=0)
    problem = LinearProblem(decisions - center, data.y, data.weight, Softmax(data.n_classes))
    start = np.vstack([platt.offsets + platt.slope * center, platt.slope * np.eye(data.n_classes)])
    prior_precision = _MIXING_PRECISION * data.n_classes**2 / len(data)

    def objective(point: Array) -> tuple[float, Array]:
        (cost, gradient), away = problem.cost_and_gradient(point), point - start
        return cost + prior_precision * float(
            np.sum(away**2)
        ) / 2, gradient + prior_precision * away

    steps = islice(quasi_newton(objective, start, tolerance=1e-4), 40)
    best = [start, *(point for point, _ in steps)][-1]
    return MatrixScaling(best[1:] / max(platt.slope, 1.0))
