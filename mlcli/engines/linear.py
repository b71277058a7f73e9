"""The objective of a linear model, under any loss and penalty.

Parameters are a matrix with a column per output, whose first row is the intercept. The cost is
mean(loss) + l1·Σ|w| + ½·l2·Σw², and the intercept is never penalised.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlcli.core.deadline import is_past
from mlcli.core.matrix import (
    Array,
    is_sparse,
    multiply_transposed,
    sum_column_squares,
    sum_row_squares,
)
from mlcli.core.parallel import map_blocks
from mlcli.engines.column_stats import block_rows, compute_moments
from mlcli.engines.losses import Loss

_MAX_PRECONDITIONED = 1500
_BRIEF_SECONDS = 0.1
# The normal equations lose about log₁₀(condition) digits, and past this the SVD takes over.
_WELL_CONDITIONED = 1e6


def compute_scores(x: Array, parameters: Array) -> Array:
    return np.asarray(x @ parameters[1:] + parameters[0])


def principal_axes(x: Array) -> tuple[Array, Array]:
    """`eigenpairs` of xᵀx, from the smaller of that and xxᵀ."""
    if x.shape[1] <= len(x):
        return eigenpairs(x.T @ x)
    sums, vectors = eigenpairs(x @ x.T)
    return sums, x.T @ vectors / np.sqrt(sums)


def estimate_factorization_time(rows: int, columns: int) -> float:
    """Estimate the seconds of `principal_axes`: the product, and then its eigenvectors."""
    side = min(rows, columns)
    return 3e-11 * side * rows * columns + 2e-10 * side**3


def can_factorize(x: Array, deadline: float) -> bool:
    """Say whether `principal_axes`, which cannot stop midway, is brief or ends by the deadline."""
    seconds = estimate_factorization_time(*x.shape)
    return seconds < _BRIEF_SECONDS or not is_past(deadline - seconds)


def eigenpairs(symmetric: Array) -> tuple[Array, Array]:
    """The eigenvalues that are not zero, largest first, and their vectors as columns."""
    values, vectors = np.linalg.eigh(symmetric)
    kept = np.flatnonzero(values > 1e-13 * values[-1])[::-1]
    return values[kept], vectors[:, kept]


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """The penalized mean loss of a linear model, and its gradient."""

    x: Array
    y: Array
    weight: Array | None
    loss: Loss
    l2: float = 0.0

    @property
    def _block(self) -> int:
        # A block of sparse rows would be a copy, and its gradient as long as the whole one.
        return len(self.x) if is_sparse(self.x) else block_rows(self.x.size // len(self.x))

    def take(self, rows: Array) -> "LinearProblem":
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], weight=weight)

    def cost_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        parts = map_blocks(partial(self._sums, parameters), len(self.x), self._block)
        cost = sum(cost for cost, _ in parts) / len(self.x)
        gradient = np.sum([gradient for _, gradient in parts], axis=0) / len(self.x)
        gradient[1:] += self.l2 * parameters[1:]
        return cost + 0.5 * self.l2 * float(np.sum(parameters[1:] ** 2)), gradient

    def _sums(self, parameters: Array, rows: slice | Array) -> tuple[float, Array]:
        x = self.x[rows]
        costs, slopes = self.loss.evaluate(compute_scores(x, parameters), self.y[rows])
        if self.weight is not None:
            costs, slopes = costs * self.weight[rows], slopes * self.weight[rows, None]
        return float(costs.sum()), np.vstack(
            [np.einsum("ij->j", slopes), multiply_transposed(x, slopes)]
        )

    def mean_loss(self, parameters: Array) -> float:
        def add(rows: slice) -> float:
            y = self.y[rows]
            # The start of a fit has only an intercept, and needs no pass over the features.
            scores = (
                compute_scores(self.x[rows], parameters)
                if is_sloped
                else np.tile(parameters[0], (len(y), 1))
            )
            costs = self.loss.evaluate(scores, y)[0]
            return float(costs.sum() if self.weight is None else costs @ self.weight[rows])

        is_sloped = parameters[1:].any()
        total = sum(map_blocks(add, len(self.x), self._block * (1 if is_sloped else 8)))
        return total / (len(self.x) if self.weight is None else float(self.weight.sum()))

    def batch_gradients(
        self, size: int, rng: np.random.Generator
    ) -> Iterator[Callable[[Array], Array]]:
        def gradient(rows: Array, parameters: Array) -> Array:
            mean = self._sums(parameters, rows)[1] / size
            mean[1:] += self.l2 * parameters[1:]
            return mean

        order = rng.permutation(len(self.x))
        size = min(size, len(order))
        return (partial(gradient, order[i : i + size]) for i in range(0, len(order), size))

    def safe_rate(self, batch: int | None = None) -> float:
        """1/L, where L bounds the cost's curvature on all rows or on a batch of them."""
        direction = np.ones(self.x.shape[1] + 1)
        direction[1::2] = 0.5
        weight = 1.0 if self.weight is None else self.weight
        for _ in range(20):
            along = weight * compute_scores(self.x, direction / np.linalg.norm(direction))
            direction = np.append(along.sum(), multiply_transposed(self.x, along)) / len(self.x)
        largest = float(np.linalg.norm(direction))
        if batch is not None and batch < len(self.x):
            largest += float(np.max(weight * (1 + sum_row_squares(self.x)))) / batch
        return 1 / (self.loss.max_curvature * largest + self.l2)

    def preconditioner(self) -> Callable[[Array], Array]:
        """The inverse of a typical Hessian, so that correlated features cost no extra steps."""
        typical = self.loss.max_curvature / max(1, self.loss.width / 2)
        if is_sparse(self.x):
            squares = np.append(1, sum_column_squares(self.x) / len(self.x))
            inverse = 1 / (typical * squares + 10 * self.l2 + 1e-12)
            return lambda gradient: (gradient.T * inverse).T
        if self.x.shape[1] > _MAX_PRECONDITIONED:
            return lambda gradient: gradient
        return self._inverse(typical * compute_moments(self.x, self.weight), 10 * self.l2)

    def newton(self, parameters: Array) -> Callable[[Array], Array]:
        """The inverse of the Hessian at `parameters`, for a loss with one output."""
        slopes = self.loss.evaluate(compute_scores(self.x, parameters), self.y)[1]
        weight = self.loss.hessian(slopes)[:, 0] * (1 if self.weight is None else self.weight)
        return self._inverse(compute_moments(self.x, weight), self.l2)

    @staticmethod
    def _inverse(hessian: Array, ridge: float) -> Callable[[Array], Array]:
        hessian[np.diag_indices_from(hessian)] += ridge + 1e-9 * np.diag(hessian) + 1e-12
        inverse = np.linalg.inv(hessian)
        return lambda gradient: inverse @ gradient

    def least_squares(self) -> Array:
        """The exact minimum of the squared loss; of several, the one with the smallest weights."""
        rows, count = self.x.shape
        if count < rows:
            moments = compute_moments(self.x, self.weight, self.y)
            center, mean = moments[0, 1:-1], moments[0, -1]
            variances, axes = np.linalg.eigh(moments[1:, 1:-1] - np.outer(center, center))
            if variances[0] + self.l2 > moments[:, :-1].max() / _WELL_CONDITIONED:
                along = axes.T @ (moments[1:, -1] - mean * center)
                slopes = axes @ (along / (variances + self.l2))
                return np.append(mean - center @ slopes, slopes)[:, None]
        x, weight = self.x[:], np.ones(rows) if self.weight is None else self.weight
        center, mean = weight @ x / rows, weight @ self.y / rows
        root = np.sqrt(weight / rows)[:, None]
        system = np.hstack([x - center, (self.y - mean)[:, None]]) * root
        if count < rows:
            system = np.linalg.qr(system, mode="r")
        left, sizes, right = np.linalg.svd(system[:, :-1], full_matrices=False)
        kept = sizes > sizes[0] * 1e-11
        gain = sizes[kept] / (sizes[kept] ** 2 + self.l2)
        slopes = right[kept].T @ (gain * (system[:, -1] @ left[:, kept]))
        return np.append(mean - center @ slopes, slopes)[:, None]
