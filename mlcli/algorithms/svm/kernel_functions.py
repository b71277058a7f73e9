"""Kernel functions, and their values between rows, a block at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.matrix import Array
from mlcli.core.parallel import map_blocks
from mlcli.core.stored import InvalidModel, Stored

# A block of kernel values stays in the processor's cache from its product to its sum.
_BLOCK_ROWS, _BLOCK_COLUMNS = 512, 512
_CACHE_BYTES = 256 << 20
# With fewer features, computing a value again is quicker than fetching it from memory.
_WORTH_CACHING = 100
# A matrix of this many rows is always held whole.
FEW_ROWS = 2048
MAX_DEGREE = 10
# Past this exponent, float32 would round away the differences between near rows.
_LARGEST_SINGLE = 1e3
_LARGEST_VALUE = 1e15


@dataclass(frozen=True)
class KernelFunction(Stored):
    """A kernel function.

    linear is x·z, rbf is exp(−γ|x − z|²), and polynomial is (γx·z + 1)^degree.

    Each is a function of one dot product, of `left(x)` and `right(z)`.
    """

    name: str
    gamma: float
    degree: int

    def check(self) -> None:
        if self.degree > MAX_DEGREE:
            raise InvalidModel("the degree is past its limit")

    def left(self, x: Array) -> Array:
        if self.name == "linear":
            return x
        if self.name == "polynomial":
            return np.column_stack([self.gamma * x, np.ones(len(x))])
        return np.column_stack([2 * self.gamma * x, self._heights(x), np.ones(len(x))])

    def right(self, z: Array) -> Array:
        if self.name == "linear":
            return z
        ones = np.ones(len(z))
        return np.column_stack([z, ones, self._heights(z)] if self.name == "rbf" else [z, ones])

    def _heights(self, x: Array) -> Array:
        return np.asarray(-self.gamma * np.einsum("ij,ij->i", x, x))

    def values(self, left: Array, right: Array) -> Array:
        return self.of_products(left @ right.T)

    def of_products(self, products: Array) -> Array:
        if self.name == "rbf":
            # Rounding can make an exponent positive, and subnormal results are slow.
            return np.asarray(np.exp(products.clip(-40, 0, out=products), out=products))
        powers = products
        for _ in range(self.degree - 1 if self.name == "polynomial" else 0):
            powers = powers * products
        return powers

    def sums(self, left: Array, right: Array, weights: Array) -> Array:
        """values(left, right) @ weights, without ever holding the values whole."""
        weights = weights.astype(left.dtype)
        out = np.zeros((len(left), *weights.shape[1:]))

        def add(rows: slice) -> None:
            for i in range(0, len(right), _BLOCK_COLUMNS):
                some = slice(i, i + _BLOCK_COLUMNS)
                out[rows] += self.values(left[rows], right[some]) @ weights[some]

        map_blocks(add, len(left), _BLOCK_ROWS * max(1, _BLOCK_COLUMNS // max(len(right), 1)))
        return out

    def precision(self, x: Array) -> type[np.floating]:
        """The narrowest type that serves for values between the rows of `x`."""
        reach = float(np.einsum("ij,ij->i", x, x).max())
        if self.name != "linear":
            reach *= self.gamma
        if not reach < _LARGEST_VALUE ** (1 / self.degree if self.name == "polynomial" else 1):
            raise UserError(
                f"The values of the {self.name} kernel are too large to compute with.",
                "Use --scale standard, or lower gamma or degree.",
            )
        return np.float64 if self.name == "rbf" and reach > _LARGEST_SINGLE else np.float32


@dataclass(frozen=True, eq=False)
class Gram:
    """The Gram matrix of some rows. It is cached where that fits and pays."""

    kernel: KernelFunction
    left: Array
    right: Array
    cache: Array | None

    @classmethod
    def of(cls, kernel: KernelFunction, x: Array) -> Self:
        kind = kernel.precision(x)
        left, right = (np.ascontiguousarray(side(x), kind) for side in (kernel.left, kernel.right))
        return cls._cached(kernel, left, right)

    @classmethod
    def _cached(cls, kernel: KernelFunction, left: Array, right: Array) -> Self:
        count, width = left.shape
        if count > FEW_ROWS and (width < _WORTH_CACHING or 4 * count**2 > _CACHE_BYTES):
            return cls(kernel, left, right, None)
        cache = np.empty((count, count), np.float32)

        def fill(rows: slice) -> None:
            cache[rows] = kernel.values(left[rows], right)

        map_blocks(fill, count, (1 << 20) // count)
        return cls(kernel, left, right, cache)

    @cached_property
    def diagonal(self) -> Array:
        return self.kernel.of_products(np.einsum("ij,ij->i", self.left, self.right))

    def take(self, rows: Array) -> Self:
        left, right = self.left[rows], self.right[rows]
        if self.cache is None:
            return self._cached(self.kernel, left, right)
        return type(self)(self.kernel, left, right, self.cache[rows].take(rows, axis=1))

    def times(self, weights: Array) -> Array:
        """The matrix times a vector, at a cost that follows the entries that are not zero."""
        used = np.flatnonzero(weights)
        if self.cache is None:
            return self.kernel.sums(self.left, self.right[used], weights[used])
        out = np.zeros(len(weights))
        for i in range(0, len(used), _BLOCK_ROWS):
            some = used[i : i + _BLOCK_ROWS]
            out += np.einsum("i,ij->j", weights[some].astype(np.float32), self.cache[some])
        return out
