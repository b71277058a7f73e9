"""Latent semantic analysis (truncated SVD) of word counts."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.engines.linear import principal_axes

# Directions beyond those wanted, and rounds of power iteration.
_SPARE, _ROUNDS = 20, 5
# A row's topics have this length, about that of a few standardised numbers.
_LENGTH = 2.0


@dataclass(frozen=True, eq=False)
class LatentSemanticAnalysis(Transformer):
    """Latent semantic analysis: replaces the word columns by their direction along `axes`."""

    axes: Array
    origin: Array

    def transform(self, x: Array) -> Array:
        first = x.shape[1] - len(self.axes)
        topics = x[:, first:] @ self.axes - self.origin
        length = np.linalg.norm(topics, axis=1, keepdims=True)
        return np.hstack([x[:, :first], topics * (_LENGTH / np.maximum(length, 1e-12))])

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        names = [f"topic {i + 1}" for i in range(len(self.origin))]
        return (*features[: -len(self.axes)], *(Feature(name, name) for name in names))


def fit_lsa(data: Dataset, count: int, rng: np.random.Generator) -> LatentSemanticAnalysis:
    """The leading axes of the words of a design matrix, each divided by the root of its total.

    Without that division, which is spectral clustering's, the axes follow the commonest words.
    """
    words = data.x[:, data.find_columns("word")[0] :]
    totals = words.sum(axis=0)
    damping = 1 / np.sqrt(totals + 0.25 * totals.mean())
    scaled = ((words - totals / len(words)) * damping).astype(np.float32)
    axes = find_leading_axes(scaled, count + 1, rng)
    variances = np.var(scaled @ axes, axis=0)
    if len(variances) > count:
        # The first axis to be left out shows how much of each variance is noise, to be taken off.
        axes = axes[:, :count] * np.sqrt(np.maximum(1 - variances[-1] / variances[:count], 1e-3))
    axes = damping[:, None] * axes
    return LatentSemanticAnalysis(axes, totals / len(words) @ axes)


def find_leading_axes(centered: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` principal axes as columns, from a random subspace that is drawn to them."""
    basis = rng.normal(size=(centered.shape[1], count + _SPARE)).astype(centered.dtype)
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(((centered @ basis).T @ centered).T)[0]
    return np.asarray(basis @ principal_axes((centered @ basis).astype(float))[1][:, :count])
