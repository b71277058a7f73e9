"""Transformers of targets and of predictions."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.limits import MAX_CLASSES
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.core.stored import InvalidModel

# No probability is ever nearer than this to 0 or 1.
_MIN_PROBABILITY = 1e-6
# The exponential of much more than this overflows.
MAX_LOGARITHM = 700.0


@dataclass(frozen=True)
class ClipProbabilities(Transformer):
    """Keeps probabilities away from exactly 0 and 1."""

    # For each target its number of classes, or 0 for a number.
    classes: tuple[int, ...]

    def check(self) -> None:
        if max(self.classes) > MAX_CLASSES:
            raise InvalidModel("too many classes")

    def transform(self, x: Array) -> Array:
        counts = np.repeat(self.classes, np.maximum(self.classes, 1))
        return np.asarray(x * (1 - _MIN_PROBABILITY * counts) + _MIN_PROBABILITY * (counts > 0))


@dataclass(frozen=True)
class InverseTargetScaler(Transformer):
    """Undoes the standardization of a numeric target."""

    center: float
    scale: float

    def transform(self, x: Array) -> Array:
        return self.center + self.scale * x


@dataclass(frozen=True)
class InverseLogTarget(Transformer):
    """Undoes log(y + shift)."""

    shift: float
    # The exponential of a mean logarithm is below the mean. This smearing factor makes up for it.
    factor: float = 1.0
    # The largest logarithm to predict.
    ceiling: float = MAX_LOGARITHM

    def check(self) -> None:
        if not 0 < self.factor < np.inf or not self.ceiling <= MAX_LOGARITHM:
            raise InvalidModel("a log target's factor or ceiling is out of range")

    def transform(self, x: Array) -> Array:
        return np.asarray(np.exp(np.minimum(x + np.log(self.factor), self.ceiling)) - self.shift)
