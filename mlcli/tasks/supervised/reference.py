"""Reference fits: quick models that show what error a table allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.composition import ColumnSelector, PipelineModel, chain_models, transform_features
from mlcli.core.dataset import Dataset, TargetInfo
from mlcli.core.deadline import get_cutoff, require_time, split_time
from mlcli.core.errors import TimedOut
from mlcli.core.fitting import FitContext, FitResult
from mlcli.core.learner import BaseLearner, Learner
from mlcli.core.matrix import Array
from mlcli.core.splitters import KFold
from mlcli.engines.mutual_information import compute_mutual_information
from mlcli.engines.rates import convert_to_rates
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.scoring import pair_with_targets
from mlcli.model_selection.cross_validation import CVResult, Fold, cross_validate
from mlcli.preprocessing.pipeline import Pipeline

# A reference fit is bounded in rows, in features, and in rows × features × classes.
_MAX_ROWS, _MAX_FEATURES, _MAX_CELLS = 6000, 300, 1_500_000
_MAX_VALIDATION_ROWS = 2000
_FOLDS = 3
# The default algorithm in larger steps: within a few percent of its cost, in a third of its time.
_NEAR_DEFAULT = {"learning_rate": 0.15, "paired": True, "interactions": 0}
# A tree's time grows with the classes, so trees × classes is bounded too.
_MAX_TREES, _MAX_TREE_OUTPUTS = 300, 2000


@dataclass(frozen=True)
class _SubsampledLearner(BaseLearner[PipelineModel]):
    """Fits a learner to a bounded sample of the rows, and to the most informative features."""

    learner: Learner[Any]

    def _fit_labelled(
        self, train: Dataset, valid: Dataset | None, context: FitContext
    ) -> FitResult[PipelineModel]:
        rng, steps = context.rng, []
        width = min(train.n_features, _MAX_FEATURES) * max(1, train.n_classes // 3)
        train = train.sample(int(np.clip(_MAX_CELLS // width, 1000, _MAX_ROWS)), rng)
        if train.n_features > _MAX_FEATURES:
            gains = compute_mutual_information(train.sample(1000, rng))
            steps.append(selector := ColumnSelector(np.sort(np.argsort(-gains)[:_MAX_FEATURES])))
            select = partial(
                transform_features, selector, tuple(train.features[i] for i in selector.kept)
            )
            train, valid = select(train), valid and select(valid)
        learner = self.learner.convert_penalty(convert_to_rates(train, train.targets[0].cost))
        fit = Pipeline(learner).fit(
            train, valid and valid.sample(_MAX_VALIDATION_ROWS, rng), context
        )
        return replace(fit, model=chain_models(*steps, fit.model), oof_predictions=None)


def list_references(target: TargetInfo) -> list[str]:
    return [
        name for name in registry.REFERENCES if target.task in registry.get_learner_type(name).tasks
    ]


def predict_with_reference(name: str, folds: Sequence[Fold], seed: int) -> Array:
    """Fit the reference `name` to each fold, and return its outputs for their validation rows."""
    params, train = registry.REFERENCES[name], folds[0].train
    if name == registry.DEFAULT:
        trees = np.clip(_MAX_TREE_OUTPUTS // max(train.n_classes, 1), params["trees"], _MAX_TREES)
        params = _NEAR_DEFAULT | {"trees": int(trees)}
    result = _validate(name, params, folds, seed)
    return result.predictions["dev"][0].outputs


def cross_validate_references(train: Dataset, seed: int) -> list[Predictions]:
    """Predict a sample of the training rows out of fold, with each reference."""
    rng = np.random.default_rng([seed, 4])
    sample = train.drop_unlabelled().sample(_MAX_VALIDATION_ROWS, rng)
    sample = convert_to_rates(sample, sample.targets[0].cost)
    if len(sample) < 2 * _FOLDS:
        return pair_with_targets(np.tile(sample.prior, (len(sample), 1)), sample)
    folds, found = [Fold(*pair) for pair in KFold(_FOLDS).split_dataset(sample, rng)], []
    for name in list_references(train.targets[0]):
        params = registry.REFERENCES[name] | registry.UNVALIDATED_REFERENCES.get(name, {})
        result = _validate(name, params, folds, seed)
        (own,), (baseline,) = result.predictions["dev"], result.baselines["dev"]
        # Each fold's own mean is no signal.
        found.append(replace(own, outputs=own.outputs - baseline.outputs + sample.prior))
    return found


def _validate(name: str, params: Mapping[str, Any], folds: Sequence[Fold], seed: int) -> CVResult:
    """Raises `TimedOut` if a fit is cut short, since a weak reference would flatter any model."""
    require_time()
    if not (target := folds[0].train.targets[0]).classes:
        params = {**params, **target.cost.to_params()}
    learner, deadline = (
        _SubsampledLearner(registry.create(name, params)),
        split_time(get_cutoff(), 0.5),
    )
    result = cross_validate(
        learner, folds, lambda _: FitContext(np.random.default_rng([seed, 2]), deadline)
    )
    if any(fit.timed_out for fit in result.fits):
        raise TimedOut("The time limit stopped a reference fit.")
    return result
