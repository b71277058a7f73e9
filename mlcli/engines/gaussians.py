"""Gaussians with full or diagonal covariance, fitted to rows that belong to each by a weight."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.limits import require_memory
from mlcli.core.stored import Stored
from mlcli.core.threads import map_blocks

_BLOCK_CELLS = 1 << 15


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
        squares = np.empty((len(x), count), order="F")

        def measure(rows: slice) -> None:
            for which in range(count):
                gaps = self.whitened(x[rows], which)
                squares[rows, which] = np.einsum("ij,ij->i", gaps, gaps)

        map_blocks(measure, len(x), max(256, _BLOCK_CELLS // width))
        diagonals = np.einsum("kii->ki", self.whiteners) if self.is_full else self.whiteners
        peaks = np.log(diagonals).sum(axis=1) - 0.5 * width * np.log(2 * np.pi)
        return np.asarray(peaks - 0.5 * squares)


def estimate(x: Array, memberships: Array, full: bool, floor: float | Array) -> Gaussians:
    """The likeliest Gaussian for each column of `memberships`, with `floor` added to its variances.

    `floor` is above 0: one number, or one per feature.
    """
    count, width = memberships.shape[1], x.shape[1]
    if full:
        require_memory(32 * count * width**2, "Full covariances", "Use --set covariance=diagonal.")
    shares = memberships / np.maximum(memberships.sum(axis=0), 1e-300)
    means = shares.T @ x

    def spread(which: int) -> Array:
        gaps = (x - means[which]) * np.sqrt(shares[:, which, None])
        return np.asarray(gaps.T @ gaps if full else np.einsum("ij,ij->j", gaps, gaps))

    spreads = np.array([spread(which) for which in range(count)])
    if not full:
        return Gaussians(means, 1 / np.sqrt(spreads + floor))
    spreads[:, np.arange(width), np.arange(width)] += floor
    return Gaussians(means, np.linalg.inv(np.linalg.cholesky(spreads)).transpose(0, 2, 1).copy())
