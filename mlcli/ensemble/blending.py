"""Blending."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from mlcli.core import registry
from mlcli.core.composition import PredictorUnion, chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.fitting import FitContext
from mlcli.core.learner import PATIENCE_SECONDS, Learner
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.ensemble.blend_weights import (
    WeightedAverage,
    fit_blend_weights,
    predict_blend_out_of_fold,
)
from mlcli.preprocessing.pipeline import Pipeline, predict_validation


@dataclass(frozen=True)
class Ensemble(Learner[Predictor]):
    """Blending: a weighted average of different algorithms."""

    max_eval_rows: ClassVar = 3000

    members: tuple[str, ...] = setting((), "The algorithms. Default: those that `compare` runs.")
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
        members = tuple(map(registry.normalize_name, self.members))
        for name in members:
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
        for name in filter(weights.get, self.members):
            # Each member draws what it would draw if it were trained alone.
            context = FitContext(copy.deepcopy(monitor.rng), monitor.deadline)
            result = Pipeline(self._member(name)).fit(data, dev, context)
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

    def _member(self, name: str) -> Learner[Any]:
        keys = {key: key.partition(".") for key in self.members_params}
        own = (key for key, (owner, _, _) in keys.items() if registry.normalize_name(owner) == name)
        return registry.create(name, {keys[key][2]: self.members_params[key] for key in own})

    def estimate_fit_time(self, data: Dataset) -> float:
        return sum(
            self._member(name).estimate_fit_time(data) for name in self.resolve_params(data).members
        )


def blend_models(
    models: Mapping[str, Predictor], outputs: Array, truth: Dataset, monitor: Monitor
) -> Predictor:
    """Blend fitted models, with weights that are fitted to their validation predictions.

    `outputs` is the rows of `truth` × models × outputs.

    """
    prior = np.array([registry.ALGORITHMS[name].prior_weight for name in models])
    mixture = fit_blend_weights(outputs, truth, prior)
    monitor.oof_predictions = predict_blend_out_of_fold(outputs, truth, prior, monitor.rng)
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
    return chain_models(members, replace(mixture, weights=np.array(list(used.values()))))
