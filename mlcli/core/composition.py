"""Models made by putting other models together."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.learner import Model, ModelT
from mlcli.core.limits import MOST_CLASSES

# No probability is ever nearer than this to 0 or 1.
_LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Pipeline(Model):
    """Each step takes the outputs of the one before."""

    steps: tuple[Model, ...]

    def predict(self, x: Array) -> Array:
        for step in self.steps:
            x = step.predict(x)
        return x


def chained(*models: Model) -> Pipeline:
    parts = (model.steps if isinstance(model, Pipeline) else (model,) for model in models)
    return Pipeline(tuple(step for steps in parts for step in steps))


def find_step(model: Model, kind: type[ModelT]) -> ModelT | None:
    """The last step of `model` that is a `kind`."""
    return next((step for step in reversed(chained(model).steps) if isinstance(step, kind)), None)


@dataclass(frozen=True)
class NeverCertain(Model):
    # For each target its number of classes, or 0 for a number.
    classes: tuple[int, ...]

    def check(self) -> None:
        if max(self.classes) > MOST_CLASSES:
            raise ValueError("too many classes")

    def predict(self, x: Array) -> Array:
        counts = np.repeat(self.classes, np.maximum(self.classes, 1))
        return np.asarray(x * (1 - _LEAST_PROBABILITY * counts) + _LEAST_PROBABILITY * (counts > 0))


@dataclass(frozen=True)
class Columns(Model):
    kept: Array

    def predict(self, x: Array) -> Array:
        return x[:, self.kept]


@dataclass(frozen=True)
class SideBySide(Model):
    models: tuple[Model, ...]

    def predict(self, x: Array) -> Array:
        return np.hstack([model.predict(x) for model in self.models])
