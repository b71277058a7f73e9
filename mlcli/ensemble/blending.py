import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from mlcli.core import registry
from mlcli.core.composition import SideBySide, chained
from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError
from mlcli.core.learner import PATIENCE_SECONDS, Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.core.params import setting
from mlcli.ensemble.blend_weights import Mixture, fit_mixture, held_out_blend
from mlcli.preprocessing.pipeline import fit


@dataclass(frozen=True)
class Ensemble(Learner[Model]):
    """A weighted blend of different algorithms."""

    most_scored: ClassVar = 3000

    members: tuple[str, ...] = setting((), "The algorithms. Default: those that `compare` runs.")
    members_params: dict[str, Any] = setting({}, "Their settings, each given as members.knn.k=9.")
    weights: tuple[float, ...] = setting((), "A weight per member. Default: chosen on dev.", low=0)
    sharpness: float = setting(1.0, "With given weights, the power on the probabilities.", above=0)

    @property
    def scaling(self) -> None:
        return None

    @property
    def needs_dev(self) -> bool:
        return not self.weights

    def adapted(self, data: Dataset) -> "Ensemble":
        task = "classification" if data.classes else "regression"
        members = tuple(map(registry.canonical, self.members))
        for name in members:
            if task not in registry.learner_type(name).tasks or name == registry.name_of(self):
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
            and (name == registry.DEFAULT or learner.seconds(data) < PATIENCE_SECONDS)
        )
        return replace(self, members=members or tuple(suited))

    def fit(self, data: Dataset, context: FitContext) -> Model:
        dev, models = context.dev, {}
        weights = dict(zip(self.members, self.weights or [1.0] * len(self.members), strict=True))
        for name in filter(weights.get, self.members):
            # Each member draws what it would draw if it were trained alone.
            own = FitContext(copy.deepcopy(context.rng), dev, context.deadline)
            models[name] = fit(self._member(name), data, own)
            if not context.advance(len(models), len(self.members)):
                break
        if self.weights or dev is None:
            shares = np.array([weights[name] for name in models])
            mixture = Mixture(shares / shares.sum(), self.sharpness if data.classes else None)
            return chained(SideBySide(tuple(models.values())), mixture)
        outputs = np.stack([model.predict(dev.x) for model in models.values()], axis=1)
        return blend(models, outputs, dev, context)

    def _member(self, name: str) -> Learner[Model]:
        keys = {key: key.partition(".") for key in self.members_params}
        own = (key for key, (owner, _, _) in keys.items() if registry.canonical(owner) == name)
        return registry.create(name, {keys[key][2]: self.members_params[key] for key in own})

    def seconds(self, data: Dataset) -> float:
        return sum(self._member(name).seconds(data) for name in self.adapted(data).members)


def blend(
    models: Mapping[str, Model], outputs: Array, truth: Dataset, context: FitContext
) -> Model:
    """`outputs` is the rows of `truth` × models × outputs."""
    prior = np.array([registry.ALGORITHMS[name].trust for name in models])
    mixture = fit_mixture(outputs, truth, prior)
    context.held_out = held_out_blend(outputs, truth, prior, context.rng)
    used = {
        name: weight
        for name, weight in zip(models, mixture.weights.tolist(), strict=True)
        if weight
    }
    context.choose(
        members=tuple(used), weights=tuple(used.values()), sharpness=mixture.sharpness or 1.0
    )
    ranked = sorted(used, key=lambda name: -used[name])
    context.details["blend"] = ", ".join(f"{used[name]:.0%} {name}" for name in ranked)
    members = SideBySide(tuple(models[name] for name in used))
    return chained(members, replace(mixture, weights=np.array(list(used.values()))))
