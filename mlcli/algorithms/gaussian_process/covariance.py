"""The covariance function of a Gaussian process, and its fit by the marginal likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.stored import Stored
from mlcli.engines.distances import compute_squared_distances

_DIRECT_ROWS = 64
_RATE, _MOMENTUM, _SQUARES_MEMORY = 0.3, 0.7, 0.95
# The standard deviation of the Gaussian prior on each log length scale, around their mean.
_PRIOR_DEVIATION = 1.0
_MIN_VARIANCE, _MAX_VARIANCE = 1e-5, 1e3


@dataclass(frozen=True, eq=False)
class Covariance(Stored):
    """k(a, b) = signal·(1 + r)·exp(−r) + linear·a·b/d, where r = √3·|(a − b)/length_scales|.

    That is a Matérn kernel with ν = 3/2, plus a linear one in d inputs.
    """

    length_scales: Array
    signal: float
    linear: float
    # The variance of the noise of a row of weight 1.
    noise: float

    def compute(self, a: Array, b: Array) -> Array:
        return self.compute_terms(a, b)[0]

    def compute_terms(self, a: Array, b: Array) -> tuple[Array, Array, Array]:
        """Compute the covariances, their linear term, and signal·exp(−r)."""
        scales = np.sqrt(3) / self.length_scales
        total = compute_squared_distances(a * scales, b * scales)
        np.sqrt(total, out=total)
        decay = np.exp(np.log(self.signal) - total)
        linear = a @ (b.T * (self.linear / a.shape[1]))
        total += 1
        total *= decay
        total += linear
        return total, linear, decay


@dataclass(frozen=True, eq=False)
class Observations:
    """Inputs by row, with centred targets and sample weights."""

    x: Array
    y: Array
    weights: Array

    def take(self, rows: Array) -> "Observations":
        return Observations(self.x[rows], self.y[rows], self.weights[rows])

    def add_noise(self, matrix: Array, covariance: Covariance) -> Array:
        matrix.flat[:: len(matrix) + 1] += covariance.noise / self.weights
        return matrix


def invert_cholesky(matrix: Array) -> Array:
    """Compute L⁻¹, where L·Lᵀ = matrix. By blocks, it takes a third of the time of `inv`."""
    if len(matrix) <= _DIRECT_ROWS:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    half, inverse = len(matrix) // 2, np.zeros_like(matrix)
    first = inverse[:half, :half] = invert_cholesky(matrix[:half, :half])
    below = matrix[half:, :half] @ first.T
    second = inverse[half:, half:] = invert_cholesky(matrix[half:, half:] - below @ below.T)
    inverse[half:, :half] = second @ (below @ -first)
    return inverse


def maximize_likelihood(
    start: Covariance, batches: Iterator[Observations], columns: Array, steps: int
) -> Iterator[tuple[Covariance, float]]:
    """Take Adam steps in the logarithms of the parameters, each on one batch of rows.

    Inputs with equal `columns` share a length scale. Yields the covariance after each step, and
    the negative log likelihood per value before it.
    """
    variances = np.array([start.signal, start.linear, start.noise])
    # The changes of the three variances, of all length scales together, and of each one.
    position = np.zeros(4 + columns.max() + 1)
    velocity, squares, covariance = np.zeros_like(position), np.zeros_like(position), start
    for step, batch in zip(range(1, steps + 1), batches, strict=False):
        cost, by_variance, by_input = _differentiate(covariance, batch)
        by_column = np.bincount(columns, by_input) + position[4:] / _PRIOR_DEVIATION**2
        gradient = np.concatenate([by_variance, [by_input.sum()], by_column])
        velocity += (1 - _MOMENTUM) * (gradient - velocity)
        squares += (1 - _SQUARES_MEMORY) * (gradient**2 - squares)
        size = np.sqrt(squares / (1 - _SQUARES_MEMORY**step)) + 1e-9
        rate = _RATE * min(1, 2 * (1 - (step - 1) / steps))
        position -= rate * velocity / (1 - _MOMENTUM**step) / size
        moved = np.clip(variances * np.exp(position[:3]), _MIN_VARIANCE, _MAX_VARIANCE)
        covariance = Covariance(
            start.length_scales * np.exp(position[3] + position[4:][columns]),
            *(moved * (variances > 0)).tolist(),
        )
        yield covariance, cost


def _differentiate(covariance: Covariance, batch: Observations) -> tuple[float, Array, Array]:
    """Compute the cost, and its gradient in the log variances and in the log length scales.

    For a parameter θ that is ½·Σ (K⁻¹ − ααᵀ) ∘ ∂K/∂θ, where α = K⁻¹y.
    """
    matrix, linear, decay = covariance.compute_terms(batch.x, batch.x)
    factor = invert_cholesky(batch.add_noise(matrix, covariance))
    slopes = factor.T @ factor
    alpha, outputs = slopes @ batch.y, batch.y.shape[1]
    slopes -= alpha @ (alpha.T / outputs)
    by_linear, by_noise = (
        np.vdot(slopes, linear),
        covariance.noise * (np.diag(slopes) / batch.weights).sum(),
    )
    by_signal = np.vdot(slopes, matrix) - by_linear - by_noise
    # ∂k/∂log(length scale j) = signal·exp(−r)·3·((aⱼ − bⱼ)/length scale j)².
    slopes *= decay
    scaled = batch.x / covariance.length_scales
    by_input = 3 * (slopes.sum(axis=1) @ scaled**2 - np.einsum("ij,ij->j", scaled, slopes @ scaled))
    cost = np.vdot(alpha, batch.y) / (2 * alpha.size) - np.log(np.diag(factor)).mean()
    return float(cost), np.array([by_signal, by_linear, by_noise]) / 2, by_input
