"""Loss functions of raw scores, shared by linear models, boosting and networks.

Scores have a column per output. Results keep the scores' precision.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.stored import InvalidModel, Stored

# exp() of this still fits in float32, with room for a sum.
SAFE_EXPONENT = 60.0
# The exponential of much more than this overflows in float64.
MAX_LOGARITHM = 700.0
# No Newton step through a log link is longer than this.
_MAX_LOG_STEP = 5


class Loss(Stored, ABC):
    """A loss function, with its gradient, Hessian and inverse link."""

    name: ClassVar[str]
    # No second derivative is larger, so 1/(this × spread of the features) is a safe step.
    max_curvature: ClassVar[float] = 1.0

    @property
    def width(self) -> int:
        return 1

    @abstractmethod
    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """Each row's cost, and its gradient in the scores."""

    def hessian(self, gradients: Array) -> Array:
        """The diagonal of the Hessian, which for these losses follows from the gradient."""
        return np.ones_like(gradients)

    def differentiate(self, scores: Array, y: Array) -> tuple[Array, Array, Array]:
        """Each row's cost, its gradient, and the diagonal of its Hessian."""
        costs, gradients = self.evaluate(scores, y)
        return costs, gradients, self.hessian(gradients)

    def fit_intercept(self, prior: Array) -> Array:
        """The scores that predict `prior`."""
        return prior

    def inverse_link(self, scores: Array) -> Array:
        return scores


@dataclass(frozen=True)
class Squared(Loss):
    """The squared error."""

    name = "half squared error"

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        residuals = scores - y[:, None]
        return 0.5 * residuals[:, 0] ** 2, residuals


@dataclass(frozen=True)
class Absolute(Loss):
    """The absolute error, smoothed over a width δ: √(r² + δ²)."""

    name = "absolute error"
    rounding: float

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        residuals = scores - y[:, None]
        size = np.hypot(residuals, self.rounding)
        return size[:, 0], residuals / size


@dataclass(frozen=True)
class Pinball(Loss):
    """The pinball loss of a quantile: half the smoothed absolute error, plus a linear term."""

    name = "pinball loss"
    level: float
    rounding: float

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        sizes, signs = Absolute(self.rounding).evaluate(scores, y)
        tilt = 0.5 - self.level
        return sizes / 2 + tilt * (scores[:, 0] - y), signs / 2 + tilt


@dataclass(frozen=True)
class Huber(Loss):
    """Half the squared error up to a threshold, and linear beyond it."""

    name = "Huber loss"
    threshold: float

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        residuals = scores - y[:, None]
        clipped = np.clip(residuals, -self.threshold, self.threshold)
        return (clipped * (residuals - clipped / 2))[:, 0], clipped

    def differentiate(self, scores: Array, y: Array) -> tuple[Array, Array, Array]:
        # The weights of iteratively reweighted least squares, as the true Hessian may be 0.
        weights = self.threshold / np.maximum(np.abs(scores - y[:, None]), self.threshold)
        return *self.evaluate(scores, y), weights


@dataclass(frozen=True)
class Tweedie(Loss):
    """Half the Tweedie deviance with a log link. The variance is mean^power, for 1 ≤ power ≤ 2.

    Power 1 is the Poisson deviance, and 2 the gamma deviance.
    """

    name = "half deviance"
    # It has no bound. This holds while no prediction is far above the mean, which is 1.
    max_curvature = 4.0
    power: float
    # The largest logarithm to predict.
    ceiling: float = MAX_LOGARITHM

    def check(self) -> None:
        if not (1 <= self.power <= 2 and self.ceiling <= MAX_LOGARITHM):
            raise InvalidModel("a deviance's power or ceiling is out of range")

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        return self.differentiate(scores, y)[:2]

    def differentiate(self, scores: Array, y: Array) -> tuple[Array, Array, Array]:
        scores = np.clip(scores, -SAFE_EXPONENT, SAFE_EXPONENT)
        up, down = 2 - self.power, self.power - 1
        rising, falling = np.exp(up * scores), y[:, None] * np.exp(-down * scores)
        gradients, hessians = rising - falling, up * rising + down * falling
        if up and down:
            costs = (rising / up + falling / down)[:, 0] - y**up / (up * down)
        else:
            log_ratios = np.log(np.maximum(y, np.finfo(y.dtype).tiny)) - scores[:, 0]
            costs = y * log_ratios + gradients[:, 0] if up else -gradients[:, 0] - log_ratios
        return costs, gradients, np.maximum(hessians, np.abs(gradients) / _MAX_LOG_STEP)

    def fit_intercept(self, prior: Array) -> Array:
        return safe_log(prior)

    def inverse_link(self, scores: Array) -> Array:
        return np.asarray(np.exp(np.clip(scores, -MAX_LOGARITHM, self.ceiling), dtype=float))


class _LogLoss(Loss):
    name = "log loss"

    def hessian(self, gradients: Array) -> Array:
        # The gradient is p or p − 1, and the Hessian is p(1 − p).
        size = np.abs(gradients)
        size *= 1 - size
        return np.asarray(size)


@dataclass(frozen=True)
class Logistic(_LogLoss):
    """The binary log loss of one score, the log odds of the second class."""

    max_curvature = 0.25

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        # In place, as boosting does this for every row and tree.
        sign = 1 - 2 * y
        costs = sign * scores[:, 0]
        odds = np.minimum(costs, SAFE_EXPONENT)
        costs -= odds
        total = 1 + np.exp(odds, out=odds)
        odds /= total
        odds *= sign
        costs += np.log(total, out=total)
        return costs, odds[:, None]

    def fit_intercept(self, prior: Array) -> Array:
        return np.diff(safe_log(prior))

    def inverse_link(self, scores: Array) -> Array:
        odds = np.exp(np.clip(scores, -SAFE_EXPONENT, SAFE_EXPONENT))
        return np.hstack([1 / (1 + odds), odds / (1 + odds)])


@dataclass(frozen=True)
class Softmax(_LogLoss):
    """The multiclass log loss (softmax cross-entropy)."""

    max_curvature = 0.5
    classes: int

    @property
    def width(self) -> int:
        return self.classes

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        if not -SAFE_EXPONENT < scores.min() <= scores.max() < SAFE_EXPONENT:
            scores = scores - scores.max(axis=1, keepdims=True)
        gradients = np.exp(scores)
        totals = np.einsum("ij->i", gradients)
        gradients *= (1 / totals)[:, None]
        actual = np.arange(len(y)), y.astype(np.intp)
        gradients[actual] -= 1
        return np.log(totals) - scores[actual], gradients

    def fit_intercept(self, prior: Array) -> Array:
        return safe_log(prior)

    def inverse_link(self, scores: Array) -> Array:
        return softmax(scores)


def softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def safe_log(probabilities: Array) -> Array:
    return np.asarray(np.log(np.maximum(probabilities, 1e-15)))


def get_default_loss(data: Dataset) -> Loss:
    if not data.n_classes:
        return Squared()
    return Logistic() if data.n_classes == 2 else Softmax(data.n_classes)


def compute_target_scale(data: Dataset) -> tuple[float, float]:
    """The centre and spread that bring a numeric target to order 1. Classes stay as they are."""
    if data.n_classes:
        return 0.0, 1.0
    center = float(data.prior[0])
    size = float(np.abs(data.y - center).max()) or 1.0
    return center, size * float(np.std((data.y - center) / size)) or 1.0
