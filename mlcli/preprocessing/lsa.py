"""Words as a few topics, so that short texts can be near each other without sharing a word."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Array, Dataset, Feature
from mlcli.core.learner import Model
from mlcli.engines.linear import principal_axes

# Directions beyond those wanted, and rounds of power iteration.
_SPARE, _ROUNDS = 20, 5
# A row's topics have this length, about that of a few standardised numbers.
_LENGTH = 2.0


@dataclass(frozen=True)
class Topics(Model):
    """Replaces the last columns, which are words, by their direction in the space of `axes`."""

    axes: Array
    origin: Array

    def predict(self, x: Array) -> Array:
        first = x.shape[1] - len(self.axes)
        topics = x[:, first:] @ self.axes - self.origin
        length = np.linalg.norm(topics, axis=1, keepdims=True)
        return np.hstack([x[:, :first], topics * (_LENGTH / np.maximum(length, 1e-12))])

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        names = [f"topic {at + 1}" for at in range(len(self.origin))]
        return (*features[: -len(self.axes)], *(Feature(name, name) for name in names))


def fit_topics(data: Dataset, count: int, rng: np.random.Generator) -> Topics:
    """The leading axes of the words of a design matrix, each divided by the root of its total.

    Without that division, which is spectral clustering's, the axes follow the commonest words.
    """
    words = data.x[:, data.columns_of("word")[0] :]
    totals = words.sum(axis=0)
    damping = 1 / np.sqrt(totals + 0.25 * totals.mean())
    scaled = ((words - totals / len(words)) * damping).astype(np.float32)
    axes = leading_axes(scaled, count + 1, rng)
    variances = np.var(scaled @ axes, axis=0)
    if len(variances) > count:
        # The first axis to be left out shows how much of each variance is noise, to be taken off.
        axes = axes[:, :count] * np.sqrt(np.maximum(1 - variances[-1] / variances[:count], 1e-3))
    axes = damping[:, None] * axes
    return Topics(axes, totals / len(words) @ axes)


def leading_axes(centred: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` principal axes as columns, from a random subspace that is drawn to them."""
    basis = rng.normal(size=(centred.shape[1], count + _SPARE)).astype(centred.dtype)
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(((centred @ basis).T @ centred).T)[0]
    return np.asarray(basis @ principal_axes((centred @ basis).astype(float))[1][:, :count])
