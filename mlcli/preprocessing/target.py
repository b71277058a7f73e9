"""Transformers of targets and of predictions."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.cost import Cost
from mlcli.core.dataset import Dataset
from mlcli.core.limits import MAX_CLASSES
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.core.stored import InvalidModel
from mlcli.engines.losses import MAX_LOGARITHM

# No probability is ever nearer than this to 0 or 1.
MIN_PROBABILITY = 1e-6
# A deviance is infinite at a prediction of 0, so the least is this share of the mean.
_MIN_SHARE_OF_MEAN = 0.01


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
        return np.asarray(x * (1 - MIN_PROBABILITY * counts) + MIN_PROBABILITY * (counts > 0))


@dataclass(frozen=True)
class PredictionFloor(Transformer):
    """Raises predictions to the least that their target allows, such as 0 for a count."""

    # For each output; −inf where there is no limit.
    floors: tuple[float, ...]

    def transform(self, x: Array) -> Array:
        return np.asarray(np.maximum(x, self.floors))


def fit_prediction_floor(totals: Dataset, rates: Dataset, cost: Cost) -> PredictionFloor | None:
    """Fit the floor of predicted rates, if any target needs one.

    Without an exposure, `totals` and `rates` are the same rows. `cost` is the fit's own.
    """
    floors, is_quantile = list[float](), cost.quantile is not None
    for total, rate in zip(totals.split_by_target(), rates.split_by_target(), strict=True):
        target, y, floor = total.targets[0], total.y[total.has_target], -np.inf
        if not (target.classes or cost.has_log_link) and len(y) and y.min() >= 0:
            if target.cost.has_log_link:
                floor = _MIN_SHARE_OF_MEAN * float(rate.drop_unlabelled().prior[0])
            elif totals.exposure is not None or _are_counts(y) or (is_quantile and not y.min()):
                floor = 0.0
        floors += [floor] * target.n_outputs
    return PredictionFloor(tuple(floors)) if np.isfinite(floors).any() else None


def _are_counts(y: Array) -> bool:
    """Whole numbers that never recur are points on a scale, which may go on below 0."""
    return bool((y == np.rint(y)).all()) and len(np.unique(y)) < len(y)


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
