"""What clustering, reduction and anomaly detection share: fits that never see a label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.algorithms.reducer import Reducer
from mlcli.core import registry
from mlcli.core.composition import PipelineModel
from mlcli.core.dataset import Dataset
from mlcli.core.findings import Diagnosis, Suggestion, suggest_training
from mlcli.core.fitting import FitContext, FitResult, History
from mlcli.core.formatting import format_number
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.timing import measure_time
from mlcli.io.table import Column
from mlcli.io.target import Target
from mlcli.preprocessing.pipeline import Step
from mlcli.preprocessing.steps import build_pipeline
from mlcli.tasks.fitted_model import LoadedModel
from mlcli.tasks.parts import Part, load_part
from mlcli.tasks.run import Run
from mlcli.tasks.table_splits import TableSplits

# A cost that fell by more than this share in the last quarter of the steps has further to go.
_STILL_FALLING = 0.15


def fit_without_labels(
    splits: TableSplits,
    learner: Learner[Any],
    context: FitContext,
    seconds: dict[str, float],
    first_steps: Sequence[Step] = (),
) -> FitResult[PipelineModel]:
    train, dev = splits.train.drop_targets(), splits.dev and splits.dev.drop_targets()
    learner.preload(train)
    with measure_time(seconds, "fit"):
        pipeline = build_pipeline(learner.for_task(splits.task), splits.spec)
        fit = replace(pipeline, steps=(*first_steps, *pipeline.steps)).fit(train, dev, context)
    if reducer := find_reducer(fit.model):
        return replace(fit, details=fit.details | {"components": reducer.components})
    return fit


def find_reducer(model: PipelineModel) -> Reducer | None:
    return model.final if isinstance(model.final, Reducer) else None


def compute_reconstruction_metrics(model: PipelineModel, data: Dataset) -> dict[str, float]:
    """Measure how much of the rows the components keep. Empty for a model that has none."""
    if (reducer := find_reducer(model)) is None:
        return {}
    errors = reducer.reconstruction_errors(model.preprocess(data.x))
    error, variance = np.average(errors, axis=0, weights=data.weight).tolist()
    return {
        "explained_variance": 1 - error / variance if variance else np.nan,
        "reconstruction_error": error,
    }


def name_components(components: Array) -> dict[str, Column]:
    return {f"pc{i + 1}": column for i, column in enumerate(components.T)}


def diagnose_convergence(history: History) -> Diagnosis | None:
    costs = history.dev or history.train
    if history.converged or not costs:
        return None
    before = min(costs[: max(1, len(costs) * 3 // 4)])
    if before - min(costs) <= max(_STILL_FALLING * before, 0.01 * costs[0]):
        return None
    fall = f"from {format_number(before)} to {format_number(min(costs))}"
    return Diagnosis("not_converged", f"The {history.cost} was still falling at the end, {fall}.")


def suggest_same_task(
    splits: TableSplits, run: Run, params: Mapping[str, Any] | None = None, **options: Any
) -> Suggestion:
    """Suggest the run's algorithm again, with the task unless that is its default."""
    task = None if splits.task == run.learner.tasks[0] else splits.task
    return suggest_training(run.algorithm, params, task=task, **options)


def suggest_other_params(splits: TableSplits, run: Run, verdict: str | None) -> list[Suggestion]:
    """Suggest the learner's own cures for a fault."""
    if verdict is None or verdict == "good_fit":
        return []
    learner = run.resolved_learner
    changes = learner.suggest_params(verdict, splits.train.split_by_target()[0])
    new = [change for change in changes if registry.apply_changes(learner, change) != learner]
    return [suggest_same_task(splits, run, change) for change in new[:2]]


def suggest_prediction(spec: RunSpec, out: str | None) -> Suggestion:
    reading = {"encoding": spec.encoding, "sheet": spec.sheet, "query": spec.query}
    return Suggestion("predict", {"data": spec.data, **reading, "out": out})


def load_features(model: LoadedModel, on: str | None) -> Part:
    """Load rows as `load_part` does, from a table that need not have the target."""
    fitted = replace(model.fitted, schema=replace(model.schema, targets=()))
    return load_part(replace(model, fitted=fitted), on)


def attach_labels(part: Part, target: Target | None) -> Dataset:
    """Give the rows of `load_features` their labels, if the table has them."""
    if target is None or not part.table.find(target.column):
        return part.data
    return replace(part.data, y=target.parse(part.table, part.rows), targets=(target.info,))
