"""Linear scores under any loss and penalty.

Parameters are a matrix with a column per output, whose first row is the intercept. The cost is
mean(loss) + l1·Σ|w| + ½·l2·Σw², and the intercept is never penalised.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.threads import map_blocks
from mlcli.engines.losses import Loss

_BLOCK_CELLS = 1 << 17
_MOST_PRECONDITIONED = 1500
# The normal equations lose about log₁₀(condition) digits, and past this the SVD takes over.
_WELL_CONDITIONED = 1e6


def scores_of(x: Array, parameters: Array) -> Array:
    return np.asarray(x @ parameters[1:] + parameters[0])


def principal_axes(x: Array) -> tuple[Array, Array]:
    """The eigenvalues of xᵀx that are not zero, largest first, and its eigenvectors as columns.

    They come from the smaller of xᵀx and xxᵀ.
    """
    is_wide = x.shape[1] > len(x)
    sums, vectors = np.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    kept = np.flatnonzero(sums > 1e-13 * sums[-1])[::-1]
    sums, vectors = sums[kept], vectors[:, kept]
    return sums, x.T @ vectors / np.sqrt(sums) if is_wide else vectors


@dataclass(frozen=True)
class LinearProblem:
    x: Array
    y: Array
    weight: Array | None
    loss: Loss
    l2: float = 0.0

    def cost_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        block = max(2048, _BLOCK_CELLS // self.x.shape[1])
        parts = map_blocks(partial(self._sums, parameters), len(self.x), block)
        cost = sum(cost for cost, _ in parts) / len(self.x)
        gradient = np.sum([gradient for _, gradient in parts], axis=0) / len(self.x)
        gradient[1:] += self.l2 * parameters[1:]
        return cost + 0.5 * self.l2 * float(np.sum(parameters[1:] ** 2)), gradient

    def _sums(self, parameters: Array, rows: slice | Array) -> tuple[float, Array]:
        x = self.x[rows]
        costs, slopes = self.loss.evaluate(scores_of(x, parameters), self.y[rows])
        if self.weight is not None:
            costs, slopes = costs * self.weight[rows], slopes * self.weight[rows, None]
        return float(costs.sum()), np.vstack([np.einsum("ij->j", slopes), x.T @ slopes])

    def mean_loss(self, parameters: Array) -> float:
        costs = self.loss.evaluate(scores_of(self.x, parameters), self.y)[0]
        return float(np.average(costs, weights=self.weight))

    def batch_gradients(
        self, size: int, rng: np.random.Generator
    ) -> Iterator[Callable[[Array], Array]]:
        def gradient(rows: Array, parameters: Array) -> Array:
            mean = self._sums(parameters, rows)[1] / size
            mean[1:] += self.l2 * parameters[1:]
            return mean

        order = rng.permutation(len(self.x))
        size = min(size, len(order))
        return (partial(gradient, order[at : at + size]) for at in range(0, len(order), size))

    @cached_property
    def _moments(self) -> Array:
        """The weighted mean of [1, x]ᵀ[1, x]."""
        weight = np.ones(len(self.x)) if self.weight is None else self.weight
        scaled = self.x if self.weight is None else self.x * np.sqrt(weight)[:, None]
        sums = (weight @ self.x)[None]
        totals = np.block([[weight.sum(), sums], [sums.T, scaled.T @ scaled]])
        return np.asarray(totals / len(self.x))

    def safe_rate(self, batch: int | None = None) -> float:
        """1/L, where L bounds the cost's curvature on all rows or on a batch of them."""
        direction = np.ones(self.x.shape[1] + 1)
        direction[1::2] = 0.5
        weight = 1.0 if self.weight is None else self.weight
        for _ in range(20):
            along = weight * scores_of(self.x, direction / np.linalg.norm(direction))
            direction = np.append(along.sum(), along @ self.x) / len(self.x)
        largest = float(np.linalg.norm(direction))
        if batch is not None and batch < len(self.x):
            largest += float(np.max(weight * (1 + np.einsum("ij,ij->i", self.x, self.x)))) / batch
        return 1 / (self.loss.largest_curvature * largest + self.l2)

    def preconditioner(self) -> Callable[[Array], Array]:
        """The inverse of a typical Hessian, so that correlated features cost no extra steps."""
        if self.x.shape[1] > _MOST_PRECONDITIONED:
            return lambda gradient: gradient
        hessian = self._moments * self.loss.largest_curvature / max(1, self.loss.width / 2)
        hessian[np.diag_indices_from(hessian)] += 10 * self.l2 + 1e-9 * np.diag(hessian) + 1e-12
        inverse = np.linalg.inv(hessian)
        return lambda gradient: inverse @ gradient

    def least_squares(self) -> Array:
        """The exact minimum of the squared loss; of several, the one with the smallest weights."""
        rows, count = self.x.shape
        weight = np.ones(rows) if self.weight is None else self.weight
        centre, mean = weight @ self.x / rows, weight @ self.y / rows
        if count < rows:
            covariance = self._moments[1:, 1:] - np.outer(centre, centre)
            variances, axes = np.linalg.eigh(covariance)
            if variances[0] + self.l2 > self._moments.max() / _WELL_CONDITIONED:
                along = axes.T @ (weight * (self.y - mean) @ self.x) / rows
                slopes = axes @ (along / (variances + self.l2))
                return np.append(mean - centre @ slopes, slopes)[:, None]
        root = np.sqrt(weight / rows)[:, None]
        system = np.hstack([self.x - centre, (self.y - mean)[:, None]]) * root
        if count < rows:
            system = np.linalg.qr(system, mode="r")
        left, sizes, right = np.linalg.svd(system[:, :-1], full_matrices=False)
        kept = sizes > sizes[0] * 1e-11
        gain = sizes[kept] / (sizes[kept] ** 2 + self.l2)
        slopes = right[kept].T @ (gain * (system[:, -1] @ left[:, kept]))
        return np.append(mean - centre @ slopes, slopes)[:, None]
