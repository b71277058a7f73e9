"""Probability calibration by temperature scaling."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.engines.losses import Softmax, softmax

_MAX_CELLS = 500_000


def fit_inverse_temperature(scores: Array, data: Dataset, prior_precision: float = 5.0) -> float:
    """The factor on held-out class scores that gives them the lowest log loss.

    A Gaussian prior on log(factor), centred on 0, keeps it finite on a few separable rows.
    """
    rows = slice(None, None, -(-scores.size // _MAX_CELLS))
    scores, y, weights = scores[rows], data.y[rows], data.weights[rows]
    scores = scores - scores.mean(axis=1, keepdims=True)
    loss, low, high = Softmax(data.n_classes), -5.0, 5.0
    for _ in range(14):
        middle = (low + high) / 2
        scaled = np.exp(middle) * scores
        slope = weights @ np.einsum("ij,ij->i", loss.evaluate(scaled, y)[1], scaled)
        low, high = (low, middle) if slope + prior_precision * middle > 0 else (middle, high)
    return float(np.exp((low + high) / 2))


@dataclass(frozen=True)
class TemperatureScaling(Transformer):
    """Temperature scaling of vote shares: p ∝ (share + floor)^sharpness."""

    floor: float
    sharpness: float

    def transform(self, x: Array) -> Array:
        return softmax(self.sharpness * np.log(x + self.floor))


def fit_temperature_scaling(shares: Array, data: Dataset, floor: float) -> TemperatureScaling:
    return TemperatureScaling(floor, fit_inverse_temperature(np.log(shares + floor), data))
