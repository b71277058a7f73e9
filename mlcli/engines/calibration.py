"""Making a model's confidence match how often it is right."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Model
from mlcli.engines.losses import Softmax, softmax

_MOST_CELLS = 500_000


def fit_sharpness(scores: Array, data: Dataset, doubt: float = 5.0) -> float:
    """The factor on held-out class scores that gives them the lowest log loss.

    A prior of weight `doubt` on log(factor) = 0 keeps a few flawless rows from sending it away.
    """
    rows = slice(None, None, -(-scores.size // _MOST_CELLS))
    scores, y, weights = scores[rows], data.y[rows], data.weights[rows]
    scores = scores - scores.mean(axis=1, keepdims=True)
    loss, low, high = Softmax(data.classes), -5.0, 5.0
    for _ in range(14):
        middle = (low + high) / 2
        scaled = np.exp(middle) * scores
        slope = weights @ np.einsum("ij,ij->i", loss.evaluate(scaled, y)[1], scaled)
        low, high = (low, middle) if slope + doubt * middle > 0 else (middle, high)
    return float(np.exp((low + high) / 2))


@dataclass(frozen=True)
class Sharpened(Model):
    """Shares of votes as probabilities: p ∝ (share + floor)^sharpness. Their order is kept."""

    floor: float
    sharpness: float

    def predict(self, x: Array) -> Array:
        return softmax(self.sharpness * np.log(x + self.floor))


def fit_sharpened(shares: Array, data: Dataset, floor: float) -> Sharpened:
    return Sharpened(floor, fit_sharpness(np.log(shares + floor), data))
