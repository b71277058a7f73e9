"""Blending."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from mlcli.core import registry
from mlcli.core.composition import PipelineModel, PredictorUnion, WeightedSum, chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.fitting import FitContext
from mlcli.core.learner import PATIENCE_SECONDS, Learner
from mlcli.core.matrix import Array
from mlcli.core.model import Model, Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.ensemble.blend_weights import (
    WeightedAverage,
    fit_blend_weights,
    make_blend_prior,
    predict_blend_out_of_fold,
)
from mlcli.preprocessing.pipeline import Pipeline, predict_validation
from mlcli.preprocessing.target import ClipProbabilities


@dataclass(frozen=True)
class Ensemble(Learner[Predictor]):
    """Blending: a weighted average of different algorithms."""

    max_eval_rows: ClassVar = 3000

    members: tuple[str, ...] = setting(
        (), "The algorithms; name a repeat as in knn-2. Default: those that `compare` runs."
    )
    members_params: dict[str, Any] = setting({}, "Their settings, each given as members.knn.k=9.")
    weights: tuple[float, ...] = setting((), "A weight per member. Default: chosen on dev.", low=0)
    sharpness: float = setting(
        1.0, "With given weights, the inverse temperature of the probabilities.", above=0
    )

    @property
    def scaling(self) -> None:
        return None

    @property
    def needs_validation(self) -> bool:
        return not self.weights

    def resolve_params(self, data: Dataset) -> Self:
        task = "classification" if data.n_classes else "regression"
        members = tuple(map(registry.normalize_member_name, self.members))
        for name in map(registry.get_member_algorithm, members):
            if task not in registry.get_learner_type(name).tasks or name == registry.get_name(self):
                raise UserError(f"{name} cannot be a member of an ensemble for {task}.")
        if self.weights and (len(self.weights) != len(members) or not sum(self.weights)):
            raise UserError("weights must have one value per name in members, not all of them 0.")
        usual = {
            name: registry.create(name)
            for name, entry in registry.ALGORITHMS.items()
            if entry.compared
        }
        suited = (
            name
            for name, learner in usual.items()
            if task in learner.tasks
            and not learner.needs_order
            and (name == registry.DEFAULT or learner.estimate_fit_time(data) < PATIENCE_SECONDS)
        )
        return replace(self, members=members or tuple(suited))

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        dev, models, outputs = valid, dict[str, Predictor](), []
        weights = dict(zip(self.members, self.weights or [1.0] * len(self.members), strict=True))
        learners = self._create_members(data)
        for name in filter(weights.get, self.members):
            # Each member draws what it would draw if it were trained alone.
            context = FitContext(copy.deepcopy(monitor.rng), monitor.deadline)
            result = Pipeline(learners[name]).fit(data, dev, context)
            monitor.absorb(result)
            models[name] = result.model
            if dev is not None:
                outputs.append(predict_validation(result, dev))
            if not monitor.advance(len(models), len(self.members)):
                break
        if self.weights or dev is None:
            shares = np.array([weights[name] for name in models])
            mixture = WeightedAverage(
                shares / shares.sum(), self.sharpness if data.n_classes else None
            )
            if outputs:
                monitor.oof_predictions = mixture.transform(np.hstack(outputs))
            return chain_models(PredictorUnion(tuple(models.values())), mixture)
        return blend_models(models, np.stack(outputs, axis=1), dev, monitor)

    def list_member_params(self, data: Dataset) -> dict[str, dict[str, Any]]:
        """List the settings of each member, by its name."""
        settings = {name: dict[str, Any]() for name in self.resolve_params(data).members}
        for key, value in self.members_params.items():
            owner, _, own_key = key.partition(".")
            settings.get(registry.normalize_member_name(owner), {})[own_key] = value
        return settings

    def _create_members(self, data: Dataset) -> dict[str, Learner[Any]]:
        settings = self.list_member_params(data).items()
        return {
            name: registry.create(registry.get_member_algorithm(name), own)
            for name, own in settings
        }

    def estimate_fit_time(self, data: Dataset) -> float:
        return sum(own.estimate_fit_time(data) for own in self._create_members(data).values())


def blend_models(
    models: Mapping[str, Predictor], outputs: Array, truth: Dataset, monitor: Monitor
) -> PipelineModel:
    """Blend fitted models, with weights that are fitted to their validation predictions.

    `outputs` is the rows of `truth` × models × outputs.
    """
    prior, clip = make_blend_prior(models), ClipProbabilities((truth.n_classes,))
    mixture = fit_blend_weights(outputs, truth, prior)
    monitor.oof_predictions = clip.transform(predict_blend_out_of_fold(outputs, truth, prior))
    used = {
        name: weight
        for name, weight in zip(models, mixture.weights.tolist(), strict=True)
        if weight
    }
    monitor.best_params.update(
        members=tuple(used), weights=tuple(used.values()), sharpness=mixture.sharpness or 1.0
    )
    ranked = sorted(used, key=lambda name: -used[name])
    monitor.details["blend"] = ", ".join(f"{used[name]:.0%} {name}" for name in ranked)
    members = PredictorUnion(tuple(models[name] for name in used))
    return chain_models(members, replace(mixture, weights=np.array(list(used.values()))), clip)


def with_members(blend: Model, members: Sequence[Predictor]) -> PipelineModel:
    """Put other fits of the same members into a model of `blend_models`."""
    return chain_models(PredictorUnion(tuple(members)), *chain_models(blend).steps[1:])


def average_models(models: Sequence[Predictor], data: Dataset) -> Predictor:
    """Make the mean of some models. For one target of classes, it is that of the log odds."""
    weights = np.full(len(models), 1 / len(models))
    if len(data.targets) > 1 or not data.n_classes:
        return WeightedSum(tuple(models), weights)
    mean = WeightedAverage(weights, 1.0)
    return chain_models(PredictorUnion(tuple(models)), mean, ClipProbabilities((data.n_classes,)))
