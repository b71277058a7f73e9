"""Periodic embeddings of numbers: the first layer of a network for tables.

Gorishniy, Rubachev and Babenko, "On Embeddings for Numerical Features in Tabular Deep Learning",
2022, with the learned scale of Holzmüller, Grinsztajn and Steinwart, "Better by Default", 2024.
"""

from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.model import Transformer

EMBEDDING_WIDTH = 4
# The standard deviation of the first frequencies, in cycles per standard deviation of the number.
_CYCLES = 0.2


@dataclass(frozen=True, eq=False)
class PeriodicEmbedding(Transformer):
    """Scales each input, and appends weights·cos(frequencies·x + phases) for each of `numbers`."""

    numbers: Array
    # numbers × embedding width × frequencies
    weights: Array
    scales: Array
    # numbers × frequencies × 1
    frequencies: Array
    phases: Array

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.weights, self.scales, self.frequencies, self.phases

    @property
    def width(self) -> int:
        return len(self.scales) + len(self.numbers) * int(self.weights.shape[1])

    def transform(self, x: Array) -> Array:
        embedded = self.weights @ np.cos(self._compute_angles(x)[1])
        return np.concatenate([x * self.scales, embedded.reshape(-1, len(x)).T], axis=1)

    def differentiate(self, x: Array, gradient: Array, out: "PeriodicEmbedding") -> None:
        """Fill `out` with the gradient in the parameters, given that in the outputs for `x`."""
        (values, angles), plain = self._compute_angles(x), len(self.scales)
        np.einsum("ij,ij->j", gradient[:, :plain], x, out=out.scales)
        embedded = np.ascontiguousarray(gradient[:, plain:].T).reshape(
            *self.weights.shape[:2], len(x)
        )
        np.matmul(embedded, np.cos(angles).mT, out=out.weights)
        by_angle = -self.weights.mT @ embedded
        by_angle *= np.sin(angles, out=angles)
        np.sum(by_angle, axis=2, keepdims=True, out=out.phases)
        np.matmul(by_angle, values.mT, out=out.frequencies)

    def _compute_angles(self, x: Array) -> tuple[Array, Array]:
        values = x.T.take(self.numbers, axis=0)[:, None]
        angles = self.frequencies * values
        angles += self.phases
        return values, angles


def draw_embedding(
    inputs: int, numbers: Array, frequencies: int, rng: np.random.Generator
) -> PeriodicEmbedding:
    """Draw the values that training starts from."""
    shape = (len(numbers), frequencies, 1)
    return PeriodicEmbedding(
        numbers,
        rng.uniform(-1, 1, (len(numbers), EMBEDDING_WIDTH, frequencies)) / frequencies**0.5,
        np.ones(inputs),
        rng.normal(0, 2 * np.pi * _CYCLES, shape),
        rng.uniform(-np.pi, np.pi, shape),
    )
