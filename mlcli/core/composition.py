"""Models that are composed of other models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.matrix import Array, join_features, select_features
from mlcli.core.model import (
    AnomalyScorer,
    ClusterAssigner,
    DecisionFunction,
    Model,
    ModelT,
    Predictor,
    ScoreFloor,
    Transformer,
)
from mlcli.core.stored import InvalidModel


@dataclass(frozen=True, eq=False)
class PipelineModel(Predictor):
    """A fitted pipeline: feature transformers, one final model, then transformers of its outputs.

    It has the methods of every role, and each works if the final model has that role.
    """

    steps: tuple[Model, ...]

    def check(self) -> None:
        if not self.steps:
            raise InvalidModel("a pipeline has no steps")

    @cached_property
    def _final_index(self) -> int:
        others = (i for i, step in enumerate(self.steps) if not isinstance(step, Transformer))
        return next(others, len(self.steps) - 1)

    @property
    def final(self) -> Model:
        return self.steps[self._final_index]

    def preprocess(self, x: Array) -> Array:
        """Transform rows into the features that the final model takes."""
        return _transform(self.steps[: self._final_index], x)

    def transform(self, x: Array) -> Array:
        return _transform(self.steps, x)

    def predict(self, x: Array) -> Array:
        if isinstance(self.final, Predictor):
            outputs = self.final.predict(self.preprocess(x))
        else:
            outputs = self.decision_function(x)
        return _transform(self.steps[self._final_index + 1 :], outputs)

    def decision_function(self, x: Array) -> Array:
        return require_role(self.final, DecisionFunction).decision_function(self.preprocess(x))

    def assign(self, x: Array) -> Array:
        return require_role(self.final, ClusterAssigner).assign(self.preprocess(x))

    def score_samples(self, x: Array) -> Array:
        scores = require_role(self.final, AnomalyScorer).score_samples(self.preprocess(x))
        if isinstance(first := self.steps[0], ScoreFloor):
            return np.asarray(np.maximum(scores, first.compute_floors(x)))
        return scores


def _transform(steps: Sequence[Model], x: Array) -> Array:
    for step in steps:
        x = require_role(step, Transformer).transform(x)
    return x


def require_role(model: Model, role: type[ModelT]) -> ModelT:
    if not isinstance(model, role):
        raise InvalidModel(f"{type(model).__name__} is no {role.__name__}")
    return model


def chain_models(*models: Model) -> PipelineModel:
    parts = (model.steps if isinstance(model, PipelineModel) else (model,) for model in models)
    return PipelineModel(tuple(step for steps in parts for step in steps))


def find_step(model: Model, kind: type[ModelT]) -> ModelT | None:
    """Find the last step of `model` that is a `kind`."""
    return next(
        (step for step in reversed(chain_models(model).steps) if isinstance(step, kind)), None
    )


@dataclass(frozen=True, eq=False)
class ColumnSelector(Transformer):
    """Selects columns by index."""

    kept: Array

    def transform(self, x: Array) -> Array:
        return select_features(x, self.kept)


@dataclass(frozen=True, eq=False)
class FeatureUnion(Transformer):
    """Concatenates the columns that several transformers make of the same rows."""

    models: tuple[Transformer, ...]

    def transform(self, x: Array) -> Array:
        return join_features([model.transform(x) for model in self.models])


@dataclass(frozen=True, eq=False)
class TransformerChain(Transformer):
    """Applies several transformers, each to the columns that the one before it makes."""

    steps: tuple[Transformer, ...]

    def transform(self, x: Array) -> Array:
        return _transform(self.steps, x)


@dataclass(frozen=True, eq=False)
class PredictorUnion(Predictor):
    """Concatenates the predictions of several models: one per target, or the members of a blend."""

    models: tuple[Predictor, ...]

    def predict(self, x: Array) -> Array:
        return np.hstack([model.predict(x) for model in self.models])


@dataclass(frozen=True, eq=False)
class WeightedSum(Predictor):
    """The weighted sum of several models' predictions."""

    members: tuple[Predictor, ...]
    weights: Array

    def predict(self, x: Array) -> Array:
        pairs = zip(self.members, self.weights, strict=True)
        return np.asarray(sum(weight * member.predict(x) for member, weight in pairs))


def transform_features(
    step: Transformer | PipelineModel, features: tuple[Feature, ...], data: Dataset
) -> Dataset:
    """Apply `step` to a dataset. `features` describes the columns that it makes."""
    return replace(data, x=step.transform(data.x), features=features)
