"""Dimensionality reduction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlcli.algorithms.pca import PCAModel
from mlcli.algorithms.reducer import Reducer
from mlcli.core import registry
from mlcli.core.composition import PipelineModel, find_step
from mlcli.core.dataset import Dataset
from mlcli.core.errors import RunFailed, UserError
from mlcli.core.findings import Diagnosis, Finding, Suggestion, suggest_training
from mlcli.core.fitting import FitContext
from mlcli.core.formatting import pluralize
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.timing import measure_time
from mlcli.io.table import Column, Table
from mlcli.preprocessing.numeric import NumericPreprocessor
from mlcli.preprocessing.steps import build_pipeline
from mlcli.preprocessing.text import DenseTextFeatures
from mlcli.tasks.base import TableTask
from mlcli.tasks.fitted_model import FittedModel, LoadedModel
from mlcli.tasks.load_table import load_table
from mlcli.tasks.parts import select_fit
from mlcli.tasks.run import Run, Scores, TaskReport
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.unsupervised import (
    compute_reconstruction_metrics,
    diagnose_convergence,
    find_reducer,
    fit_without_labels,
    load_features,
    name_components,
    suggest_other_params,
    suggest_prediction,
    suggest_same_task,
)

_BASELINE = {"explained_variance": 0.0}
# In shares of the variance: the least that is a good fit, and the largest gap that is no fault.
_ENOUGH, _GAP = 0.8, 0.1
_REFERENCE_ROWS = 5_000


@dataclass(frozen=True)
class ReductionReport(TaskReport):
    train_metrics: dict[str, float]
    # For a linear reduction: its axes, and the names of the encoded features that they weigh.
    pca: PCAModel | None = None
    features: Sequence[str] = ()


class Reduction(TableTask):
    def load(
        self, spec: RunSpec, learners: Sequence[Learner[Any]], name: str | None
    ) -> TableSplits:
        return load_table(spec, learners, name)

    def fit(self, splits: TableSplits, learner: Learner[Any], context: FitContext) -> Run:
        seconds: dict[str, float] = {}
        fit = fit_without_labels(splits, learner, context, seconds)
        with measure_time(seconds, "score"):
            metrics = {
                part: compute_reconstruction_metrics(fit.model, data)
                for part, data in splits.parts.items()
            }
        if splits.train.has_text:
            message = "A text is first reduced to topics, so the variance explained is theirs."
            fit = replace(fit, findings=(*fit.findings, Finding("text_topics", message)))
        report = ReductionReport(metrics["train"])
        pca, encoder = find_step(fit.model, PCAModel), find_step(fit.model, NumericPreprocessor)
        if pca and encoder:
            text, features = find_step(fit.model, DenseTextFeatures), splits.train.features
            features = text.describe(features) if text else features
            names = [feature.name for feature in encoder.describe(features)]
            report = replace(report, pca=pca, features=names)
        return Run(
            learner=learner,
            fit=fit,
            metrics=metrics,
            baseline=dict(_BASELINE),
            report=report,
            seconds=seconds,
        )

    def refit(self, splits: TableSplits, run: Run, context: FitContext) -> Run:
        """Keep the number of components that was scored, if the rows still give so many."""
        best_params = run.fit.best_params | {"components": run.fit.details["components"]}
        pinned = replace(run, fit=replace(run.fit, best_params=best_params))
        try:
            return super().refit(splits, pinned, context)
        except UserError as error:
            # More rows have other words, and a few short texts may then give fewer topics.
            if isinstance(error, RunFailed):
                raise
            return super().refit(splits, run, context)

    def diagnose(self, splits: TableSplits, run: Run, rivals: Sequence[Run]) -> Diagnosis:
        reducer = find_reducer(run.fit.model)
        assert reducer is not None
        diagnosis = diagnose_convergence(run.fit.history) or _judge(splits, run, reducer)
        suggestions, size = (
            suggest_other_params(splits, run, diagnosis.verdict),
            {"components": reducer.components},
        )
        if diagnosis.verdict == "overfitting" and splits.spec.scale is None:
            # Standardizing blows up a column that is nearly constant in train.
            suggestions.append(suggest_same_task(splits, run, scale="minmax"))
        if any(rival.fit.details["components"] != reducer.components for rival in rivals):
            unfair = " The algorithms kept different numbers of components."
            diagnosis = replace(diagnosis, evidence=diagnosis.evidence + unfair)
            names = tuple(other.algorithm for other in (run, *rivals))
            suggestions.append(
                Suggestion("compare", {"algorithms": names, "params": size, "task": splits.task})
            )
        elif diagnosis.verdict in ("overfitting", "underfitting"):
            others = (
                name for name in registry.list_algorithms(splits.task) if name != run.algorithm
            )
            suggestions += [suggest_training(name, size, task=splits.task) for name in others]
        return diagnosis.with_suggestions(
            [*suggestions, suggest_prediction(splits.spec, "reduced.csv")]
        )

    def list_metrics(self, splits: TableSplits) -> Sequence[str]:
        return list(_BASELINE)

    def evaluate(self, model: LoadedModel, on: str | None) -> Scores:
        model, on = select_fit(model, on)
        part = load_features(model, on)
        return Scores(
            on=part.name,
            rows=len(part.rows),
            metrics=compute_reconstruction_metrics(model.fitted.pipeline, part.data),
            baseline=dict(_BASELINE),
            report=ReductionReport(model.record.metrics["train"]),
            findings=part.findings,
        )

    def compute_outputs(self, model: PipelineModel, x: Array) -> Array:
        return model.transform(x)

    def predict(self, fitted: FittedModel, table: Table, spec: RunSpec) -> dict[str, Column]:
        return name_components(self.apply(fitted, table))


def _judge(splits: TableSplits, run: Run, reducer: Reducer) -> Diagnosis:
    train, kept = (m["explained_variance"] for m in (run.metrics["train"], run.validation_metrics))
    size = f"{reducer.components:,} of {pluralize(len(reducer.center), 'dimension')}"
    if splits.dev is None:
        return Diagnosis(None, f"In {size}, the train rows keep {train:.1%} of their variance.")
    evidence = f"In {size}, dev rows keep {kept:.1%} of their variance"
    if train - kept > _GAP:
        return Diagnosis(
            "overfitting", f"{evidence}, and train rows {train:.1%}. More rows would help."
        )
    if not isinstance(reducer, PCAModel):
        linear = _score_linear_reference(splits, splits.dev, reducer.components)
        evidence += f"; with {registry.REDUCER} they keep {linear:.1%}"
        if linear - kept > _GAP / 2:
            return Diagnosis("underfitting", f"{evidence}.")
    return Diagnosis("good_fit" if kept >= _ENOUGH else "underfitting", f"{evidence}.")


def _score_linear_reference(splits: TableSplits, dev: Dataset, components: int) -> float:
    rng = np.random.default_rng([splits.spec.seed, 2])
    pipeline = build_pipeline(
        registry.create(registry.REDUCER, {"components": components}), splits.spec
    )
    fit = pipeline.fit(
        splits.train.sample(_REFERENCE_ROWS, rng).drop_targets(), None, FitContext(rng)
    )
    return compute_reconstruction_metrics(fit.model, dev)["explained_variance"]
