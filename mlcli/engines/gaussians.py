"""Gaussians with full or diagonal covariance, fitted to rows that belong to each by a weight.

The work on rows is done in their own precision.
"""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.limits import require_memory
from mlcli.core.stored import Stored
from mlcli.core.threads import map_blocks

# Work is on Gaussians × features × rows, in blocks that stay in the processor's cache.
_BLOCK_CELLS = 1 << 17


@dataclass(frozen=True)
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

    def whitened(self, x: Array, which: int) -> Array:
        """The rows as one Gaussian sees them: its own have mean 0 and covariance I."""
        gaps, whitener = x - self.means[which], self.whiteners[which]
        return np.asarray(gaps @ whitener if self.is_full else gaps * whitener)

    def log_density(self, x: Array) -> Array:
        """log N(row | μ, Σ) = Σ log Wᵢᵢ − ½·d·log 2π − ½·|(row − μ)·W|², a column per Gaussian."""
        count, width = self.means.shape
        squares = np.empty((count, len(x)), x.dtype)
        transposed = np.ascontiguousarray(np.swapaxes(self.whiteners, 1, -1), x.dtype)
        means = self.means[:, :, None].astype(x.dtype)

        def measure(rows: slice) -> None:
            gaps = x[rows].T - means
            gaps = transposed @ gaps if self.is_full else gaps * transposed[:, :, None]
            np.einsum("kij,kij->kj", gaps, gaps, out=squares[:, rows])

        map_blocks(measure, len(x), max(64, _BLOCK_CELLS // (count * width)))
        diagonals = np.einsum("kii->ki", self.whiteners) if self.is_full else self.whiteners
        peaks = np.log(diagonals).sum(axis=1) - 0.5 * width * np.log(2 * np.pi)
        return np.asarray(peaks - 0.5 * squares.T)


def estimate(x: Array, memberships: Array, full: bool, floor: float | Array) -> Gaussians:
    """The likeliest Gaussian for each column of `memberships`, with `floor` added to its variances.

    `floor` is above 0: one number, or one per feature.
    """
    count, width = memberships.shape[1], x.shape[1]
    if full:
        require_memory(128 * count * width**2, "Full covariances", "Use --set covariance=diagonal.")
    shares = memberships / np.maximum(memberships.sum(axis=0), 1e-300)
    shares = shares.astype(x.dtype, copy=False)
    means = shares.T @ x

    def spread(part: slice) -> Array:
        total = np.zeros((count, width, width) if full else (count, width))
        for start in range(part.start, part.stop, block):
            rows = slice(start, start + block)
            gaps = x[rows].T - means[:, :, None]
            weighted = gaps * shares[rows].T[:, None]
            total += weighted @ gaps.mT if full else np.einsum("kij,kij->ki", weighted, gaps)
        return total

    # Each part's sums are kept until the end, so there are only a few parts.
    block = max(64, _BLOCK_CELLS // (count * width))
    spreads = np.sum(map_blocks(spread, len(x), block * (8 + len(x) // (8 * block))), axis=0)
    if not full:
        return Gaussians(means.astype(float), 1 / np.sqrt(spreads + floor))
    # Rounding must not outweigh the floor, or Σ could fail to be positive definite.
    variances = np.einsum("kii->ki", spreads)
    variances += floor + 4 * width * np.finfo(x.dtype).eps * variances
    return Gaussians(means.astype(float), np.linalg.inv(np.linalg.cholesky(spreads)).mT.copy())


def posterior(log_joint: Array) -> tuple[Array, Array]:
    """From log p(row, component): p(component | row), and log p(row)."""
    largest = log_joint.max(axis=1, keepdims=True)
    # Smaller odds than these would be subnormal numbers, on which arithmetic is slow.
    odds = np.exp(np.maximum(log_joint - largest, -50))
    totals = odds.sum(axis=1, keepdims=True)
    return odds / totals, (largest + np.log(totals))[:, 0]


def least_variances(x: Array, share: float) -> Array:
    """A floor for `estimate`: a share of each variance, plus that of rounding, step²/12.

    Without the second, a Gaussian gains most by shrinking onto one value of a flag or a count.
    """
    sample = np.sort(x[:: 1 + len(x) // 2000], axis=0)
    steps = np.diff(sample, axis=0)
    step = steps.min(axis=0, where=steps > 0, initial=np.inf)
    return np.where(np.isfinite(step), share * sample.var(axis=0) + step**2 / 12, 1 / 12)
