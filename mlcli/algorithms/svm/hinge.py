"""Hinge losses. Targets have a column for each machine."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array
from mlcli.engines.losses import Loss, Softmax


@dataclass(frozen=True)
class Hinge(Loss):
    """The smoothed hinge loss for targets of ±1, or the ε-insensitive loss for numbers.

    The corner is rounded off by a parabola of width `rounding`.
    """

    name = "hinge loss"
    one_sided: bool
    epsilon: float
    rounding: float = 1e-9

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        side = y if self.one_sided else np.sign(y - scores)
        start = self.epsilon - self.rounding / 2
        excess = np.maximum(side * (y - scores) - (start if self.one_sided else max(start, 0)), 0)
        gradients = np.minimum(excess / self.rounding, 1)
        return np.einsum(
            "ij->i", gradients * (excess - self.rounding / 2 * gradients)
        ), -side * gradients


@dataclass(frozen=True)
class JointHinge(Loss):
    """The multiclass hinge loss of Crammer and Singer.

    The maximum over classes is a soft one, of width `rounding`.
    """

    name = "hinge loss"
    rounding: float

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        handicapped = (scores - y / 2) / self.rounding
        costs, gradients = Softmax(y.shape[1]).evaluate(handicapped, y.argmax(axis=1))
        return self.rounding * costs, gradients
