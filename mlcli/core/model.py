"""What fitted models can do. Each role has one method, and a model may have several roles."""

from abc import ABC, abstractmethod
from typing import TypeVar

from mlcli.core.matrix import Array
from mlcli.core.stored import Stored


class Model(Stored):
    """The immutable result of a fit."""


class Transformer(Model, ABC):
    """A model that maps a matrix to another: of features, or of a later step's outputs."""

    @abstractmethod
    def transform(self, x: Array) -> Array: ...


class Predictor(Model, ABC):
    """A classifier or a regressor. The task picks the loss, so one class serves as both."""

    @abstractmethod
    def predict(self, x: Array) -> Array:
        """Predict, for each target, a probability column per class or one column of numbers."""


class DecisionFunction(Model, ABC):
    """A model with raw scores, which a link or a calibration turns into predictions."""

    @abstractmethod
    def decision_function(self, x: Array) -> Array: ...


class ClusterAssigner(Model, ABC):
    """A clustering model."""

    @abstractmethod
    def assign(self, x: Array) -> Array:
        """Give each row the index of its cluster."""


class AnomalyScorer(Model, ABC):
    """An anomaly detection model."""

    @abstractmethod
    def score_samples(self, x: Array) -> Array:
        """Give each row a score, which is higher the more anomalous the row is."""


class ScoreFloor(Transformer, ABC):
    """The first step of a detector. It passes rows on, and sets the lowest score of each."""

    def transform(self, x: Array) -> Array:
        return x

    @abstractmethod
    def compute_floors(self, x: Array) -> Array: ...


ModelT = TypeVar("ModelT", bound=Model, covariant=True)
