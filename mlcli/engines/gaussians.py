"""Gaussians with full or diagonal covariance, fitted to rows that belong to each by a weight.

With full covariances, the work on rows is done in their own precision.
"""

from dataclasses import dataclass

import numpy as np

from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array
from mlcli.core.parallel import map_blocks, sum_blocks
from mlcli.core.stored import Stored
from mlcli.engines.column_stats import unbuffered

# Blocks of this size stay in the processor's cache.
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class Gaussians(Stored):
    """One Gaussian per row of `means`.

    Each has a whitener W with W·Wᵀ = Σ⁻¹: a triangular matrix or, for a diagonal Σ, a vector.
    """

    means: Array
    whiteners: Array

    @property
    def is_full(self) -> bool:
        return bool(self.whiteners.ndim == 3)

    @property
    def parameters(self) -> int:
        count, width = self.means.shape
        return int(count * (width + (width * (width + 1) // 2 if self.is_full else width)))

    def log_density(self, x: Array) -> Array:
        """log N(row | μ, Σ) = Σ log Wᵢᵢ − ½·d·log 2π − ½·|(row − μ)·W|², a column per Gaussian."""
        squares = self._full_squares(x) if self.is_full else self._diagonal_squares(x)
        diagonals = np.einsum("kii->ki", self.whiteners) if self.is_full else self.whiteners
        peaks = np.log(diagonals).sum(axis=1) - 0.5 * x.shape[1] * np.log(2 * np.pi)
        return np.asarray(peaks - 0.5 * squares.T)

    def _full_squares(self, x: Array) -> Array:
        squares = np.empty((len(self.means), len(x)), x.dtype)
        # Wᵀ(x − μ) = [Wᵀ, Wᵀ(origin − μ)]·[x − origin, 1], which is one product for all of them.
        (count, width), origin = self.means.shape, self.means.mean(axis=0).astype(x.dtype)
        offsets = self.whiteners.mT @ (origin - self.means)[:, :, None]
        stacked = np.concatenate([self.whiteners.mT, offsets], axis=2, dtype=x.dtype)

        def measure(rows: slice) -> None:
            moved = np.ones((width + 1, rows.stop - rows.start), x.dtype)
            np.subtract(x[rows].T, origin[:, None], out=moved[:-1])
            gaps = (stacked.reshape(count * width, -1) @ moved).reshape(count, width, -1)
            np.einsum("kij,kij->kj", gaps, gaps, out=squares[:, rows])

        map_blocks(measure, len(x), max(64, _BLOCK_CELLS // self.means.size))
        return squares

    def _diagonal_squares(self, x: Array) -> Array:
        """(x − μ)² = x² − 2xμ + μ², which makes two matrix products of it."""
        origin, precisions = self.means.mean(axis=0), self.whiteners**2
        pulls = (self.means - origin) * precisions
        constants = np.sum((self.means - origin) * pulls, axis=1, keepdims=True)

        def measure(rows: slice) -> Array:
            moved = (x[rows] - origin).T
            return np.asarray(precisions @ moved**2 - 2 * (pulls @ moved) + constants)

        return np.hstack(map_blocks(measure, len(x), max(64, _BLOCK_CELLS // x.shape[1])))


def estimate(x: Array, memberships: Array, full: bool, floor: float | Array) -> Gaussians:
    """The likeliest Gaussian for each column of `memberships`, with `floor` added to its variances.

    `floor` is above 0: one number, one per feature, or one per Gaussian and feature.
    """
    shares = (memberships / np.maximum(memberships.sum(axis=0), 1e-300)).astype(x.dtype, copy=False)
    means = (shares.T @ x).astype(float)
    if not full:
        origin = means.mean(axis=0)
        variances = shares.T @ (x - origin) ** 2 - (means - origin) ** 2
        return Gaussians(means, 1 / np.sqrt(np.maximum(variances, 0) + floor))
    covariances = _covariances(x, shares, means.astype(x.dtype))
    # Rounding must not outweigh the floor, or Σ could fail to be positive definite.
    variances = np.einsum("kii->ki", covariances)
    variances += floor + 4 * x.shape[1] * np.finfo(x.dtype).eps * variances
    return Gaussians(means, np.linalg.inv(np.linalg.cholesky(covariances)).mT.copy())


def _covariances(x: Array, shares: Array, means: Array) -> Array:
    count, width = means.shape
    require_memory(128 * count * width**2, "Full covariances", "Use --set covariance=diagonal.")
    roots = np.sqrt(shares.T, order="C")[:, None]

    def scatter(rows: slice) -> Array:
        with unbuffered():
            gaps = x[rows].T - means[:, :, None]
            gaps *= roots[:, :, rows]
        return np.asarray(gaps @ gaps.mT, float)

    return sum_blocks(scatter, len(x), max(64, _BLOCK_CELLS // means.size))


def posterior(log_joint: Array) -> tuple[Array, Array]:
    """From log p(row, component): p(component | row), and log p(row)."""
    largest = log_joint.max(axis=1, keepdims=True)
    # Smaller odds than these would be subnormal numbers, on which arithmetic is slow.
    odds = np.exp(np.maximum(log_joint - largest, -50))
    totals = odds.sum(axis=1, keepdims=True)
    return odds / totals, (largest + np.log(totals))[:, 0]


def compute_variance_floor(x: Array, share: float) -> Array:
    """A floor for `estimate`: a share of each variance, plus that of rounding, step²/12.

    Without the second, a Gaussian gains most by shrinking onto one value of a flag or a count.
    """
    sample = np.sort(x[:: 1 + len(x) // 2000], axis=0)
    steps = np.diff(sample, axis=0)
    step = steps.min(axis=0, where=steps > 0, initial=np.inf)
    return np.where(np.isfinite(step), share * sample.var(axis=0) + step**2 / 12, 1 / 12)
