"""The leading principal axes by randomized subspace iteration, a block of axes at a time.

Halko, Martinsson and Tropp, "Finding Structure with Randomness", 2011.
"""

from collections.abc import Iterator

import numpy as np

from mlcli.core.matrix import Array
from mlcli.engines.linear import eigenpairs

_BLOCK, _ROUNDS = 32, 3


def iterate_leading_axes(x: Array, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Yield ever more of `principal_axes`, approximately, until they span all the rows."""
    basis, projected = np.empty((x.shape[1], 0)), np.empty((len(x), 0))
    while (left := min(x.shape) - basis.shape[1]) > 0:
        # Blocks grow with the basis, so that rotating it anew stays a small part of the work.
        block = rng.normal(size=(x.shape[1], min(left, max(_BLOCK, basis.shape[1] // 4))))
        for _ in range(_ROUNDS):
            block = _orthonormalize(((x @ block).T @ x).T, basis)
        # Where the rows have no more directions, the first pass leaves only rounding.
        block = _orthonormalize(block, basis)
        basis, projected = np.hstack([basis, block]), np.hstack([projected, x @ block])
        sums, rotation = eigenpairs(projected.T @ projected)
        yield sums, basis @ rotation
        if len(sums) < basis.shape[1]:
            return


def _orthonormalize(block: Array, basis: Array) -> Array:
    return np.asarray(np.linalg.qr(block - basis @ (basis.T @ block))[0])
