"""The optional steps of a pipeline, and the pipeline that a spec asks for."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.composition import ColumnSelector, chain_models, transform_features
from mlcli.core.dataset import Dataset, Feature
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.fitting import FitContext
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.learner import Learner
from mlcli.core.specs import PreprocessingSpec
from mlcli.engines.costs import MAX_EXTRAPOLATION
from mlcli.engines.mutual_information import compute_mutual_information
from mlcli.preprocessing.class_weight import ClassWeighting
from mlcli.preprocessing.pipeline import FittedStep, Pipeline, Step
from mlcli.preprocessing.target import InverseLogTarget

_MAX_SELECTION_ROWS = 20_000


def build_pipeline(learner: Learner[Any], spec: PreprocessingSpec) -> Pipeline:
    steps: list[Step] = []
    if spec.class_weight:
        steps.append(ClassWeighting(spec.class_weight))
    if spec.remove_outliers:
        steps.append(OutlierRemoval(spec.remove_outliers, spec.detector))
    if spec.pairs or spec.crosses or spec.target_encode:
        from mlcli.preprocessing.feature_steps import FeatureConstruction

        steps.append(FeatureConstruction(spec.pairs or 0, spec.crosses or 0, spec.target_encode))
    if spec.select:
        steps.append(FeatureSelection(spec.select))
    if spec.scale:
        steps.append(ScalingChoice(spec.scale))
    if spec.pca:
        # Scaling the components again would raise the last, which are noise, to the first.
        steps += [DimensionReduction(spec.pca), ScalingChoice("none")]
    if spec.log_target:
        steps.append(LogTarget())
    return Pipeline(learner, tuple(steps))


def _require_one_target(train: Dataset) -> None:
    if len(train.targets) > 1:
        raise UserError("With several targets in one model, only --scale prepares the data.")


@dataclass(frozen=True)
class ScalingChoice(Step):
    """Sets the scaling method of every later learner that scales, an ensemble's members too."""

    method: str

    def fit(self, train: Dataset, context: FitContext) -> FittedStep:
        return FittedStep(replace(train, scaling=self.method))


@dataclass(frozen=True)
class OutlierRemoval(Step):
    """Leaves out the `fraction` of training rows that an anomaly detector scores highest."""

    fraction: float
    detector: str

    def fit(self, train: Dataset, context: FitContext) -> FittedStep:
        _require_one_target(train)
        detector = registry.create(self.detector)
        if "anomaly" not in detector.tasks:
            raise UserError(
                f"{self.detector} does not detect anomalies.", "See `mlcli algorithms`."
            )
        fitted = Pipeline(detector.for_task("anomaly")).fit(
            train.drop_targets(), None, context.spawn()
        )
        scores, kept = fitted.model.score_samples(train.x), np.ones(len(train), bool)
        kept[np.argsort(-scores, kind="stable")[: int(self.fraction * len(train))]] = False
        # A rare class is anomalous by nature, and must not lose more than half of its rows.
        for label in range(train.n_classes):
            rows = np.flatnonzero(train.y == label)
            kept[rows[np.argsort(scores[rows], kind="stable")[: (len(rows) + 1) // 2]]] = True
        message = f"Left out {pluralize(int((~kept).sum()), 'anomalous train row')}; dev is whole."
        return FittedStep(
            train.take(np.flatnonzero(kept)), findings=(Finding("outliers_removed", message),)
        )


@dataclass(frozen=True)
class FeatureSelection(Step):
    """Keeps the `count` features that have the most mutual information with the target."""

    count: int

    def fit(self, train: Dataset, context: FitContext) -> FittedStep:
        _require_one_target(train)
        if train.has_text:
            return self._select_with_words(train, context)
        if self.count >= train.n_features:
            return FittedStep(train)
        sample = train.drop_unlabelled().sample(_MAX_SELECTION_ROWS, context.rng)
        best = np.argsort(-compute_mutual_information(sample), kind="stable")[: self.count]
        names = join_limited([quote(train.features[i].name) for i in best], 10)
        finding = Finding("selected", f"Kept the most informative features: {names}.")
        selector = ColumnSelector(np.sort(best))
        apply = partial(
            transform_features, selector, tuple(train.features[i] for i in selector.kept)
        )
        return FittedStep(apply(train), apply, selector, findings=(finding,))

    def _select_with_words(self, train: Dataset, context: FitContext) -> FittedStep:
        """The words of a text compete with the other features, each as a dense column."""
        from mlcli.preprocessing.text import fit_word_features

        words = fit_word_features(train, self.count)
        expand = partial(transform_features, words, words.describe(train.features))
        step = self.fit(expand(train), context)
        return replace(
            step,
            apply=lambda data: step.apply(expand(data)),
            transformer=chain_models(words, *filter(None, [step.transformer])),
        )


@dataclass(frozen=True)
class DimensionReduction(Step):
    """Replaces the features by their first principal components."""

    components: int

    def fit(self, train: Dataset, context: FitContext) -> FittedStep:
        _require_one_target(train)
        reducer = registry.create(registry.REDUCER, {"components": self.components})
        model = Pipeline(reducer).fit(train.drop_targets(), None, context.spawn()).model
        names = [f"pc{i + 1}" for i in range(model.transform(train.x[:1]).shape[1])]
        apply = partial(transform_features, model, tuple(Feature(name, name) for name in names))
        return FittedStep(apply(train), apply, model)


@dataclass(frozen=True)
class LogTarget(Step):
    """Fits the logarithm of a numeric target, and predicts in the target's own scale."""

    def fit(self, train: Dataset, context: FitContext) -> FittedStep:
        _require_one_target(train)
        if train.n_classes:
            return FittedStep(train)
        lowest = float(np.nanmin(train.y))
        if lowest < 0:
            raise UserError(f"--log-target needs a target of 0 or more, but it has {lowest:g}.")
        # Zeros need a shift, which must not swamp a target in small units.
        inverse = InverseLogTarget(0.0 if lowest else min(1.0, float(train.y[train.y > 0].min())))
        if train.time is None:
            # One row far outside the training range would otherwise outweigh all the others.
            # A trend in time may go on beyond any bound.
            largest = float(np.nanmax(train.y)) + inverse.shift
            inverse = replace(inverse, ceiling=float(np.log(MAX_EXTRAPOLATION * largest)))

        def apply(data: Dataset) -> Dataset:
            return replace(data, y=np.log(np.maximum(data.y, lowest / 2) + inverse.shift))

        return FittedStep(apply(train), apply, inverse=inverse, cost_suffix=" of the log")
