"""Explaining a model: its summary, feature importance, and the predictions of some rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.findings import Finding
from mlcli.core.formatting import quote
from mlcli.core.learner import PREDICTIVE, SUPERVISED
from mlcli.core.matrix import Array
from mlcli.core.parallel import limit_threads
from mlcli.inspection.importance import (
    compute_partial_dependence,
    compute_permutation_importance,
    sample_for_importance,
)
from mlcli.inspection.model_summary import ModelSummary, summarize_model
from mlcli.io.table import fold_name
from mlcli.io.timestamps import counts_days, format_days
from mlcli.metrics.registry import get_cost_metric
from mlcli.metrics.scoring import pair_with_targets
from mlcli.metrics.uncertainty import Estimate
from mlcli.tasks import get_task
from mlcli.tasks.base import TableTask
from mlcli.tasks.fitted_model import LoadedModel
from mlcli.tasks.parts import Part, load_fitted_parts, load_parts, select_fit
from mlcli.workflows.config import Config
from mlcli.workflows.model_outputs import (
    CLUSTERING,
    bind_memberships,
    bind_outputs,
    name_outputs,
    sample_effects_by_text,
)
from mlcli.workflows.result import Result
from mlcli.workflows.trained_model import TrainedModel

if TYPE_CHECKING:
    from mlcli.workflows.explain_rows import RowExplanation

_MAX_OUTPUTS = 6
_MAX_DEPENDENCE_ROWS = 500
_MAX_TEXTS, _TOP_WORDS = 4000, 12


@dataclass(frozen=True)
class TopWords:
    """The words of a text that most move one output, each with its mean effect where it is used."""

    column: str
    output: str
    raising: dict[str, float]
    lowering: dict[str, float]


@dataclass(frozen=True)
class Importance:
    """Permutation importance, by column and the most important first."""

    columns: dict[str, Estimate]
    measure: str
    part: str
    words: list[TopWords] = field(default_factory=list)


@dataclass(frozen=True)
class PartialDependence:
    feature: str
    # Numbers, dates, or the levels of a category.
    values: list[float] | list[str]
    # By output, its mean at each value.
    predictions: dict[str, list[float]]


@dataclass(frozen=True)
class Explanation(Result):
    algorithm: str
    model_path: str | None
    findings: list[Finding]
    summary: ModelSummary | None = None
    importance: Importance | None = None
    dependence: PartialDependence | None = None
    rows: Sequence["RowExplanation"] = ()


def explain(
    model: TrainedModel,
    request: Config,
    feature: str | None,
    rows: Sequence[int] = (),
    label: str | None = None,
) -> Explanation:
    if not isinstance(get_task(model.task), TableTask):
        raise UserError(
            f"{model.algorithm} has no features to explain.", "`train` shows what it learns."
        )
    if request.data and not rows:
        raise UserError("A file is only needed with --row, to say which of its rows to explain.")
    if label is not None and not rows:
        raise UserError("--class says which class --row explains.", "Add --row N.")
    findings = list[Finding]()
    explanation = Explanation(model.algorithm, model.path, findings)
    with limit_threads(request.threads):
        if rows:
            # Shapley values load the code of every kind of model.
            from mlcli.workflows.explain_rows import explain_rows

            found = explain_rows(model, request, rows, label, findings)
            explanation = replace(explanation, rows=found)
            if feature is None:
                return explanation
        loaded = model.bind(request)
        if feature is not None:
            train = load_fitted_parts(loaded)[0].data
            return replace(explanation, dependence=_compute_dependence(loaded, train, feature))
        try:
            parts = load_fitted_parts(loaded)
        except UserError as refusal:
            # What the model itself holds can still be shown.
            findings.append(
                Finding("no_data", f"Importance needs the training data. {refusal.problem}")
            )
            return replace(explanation, summary=summarize(loaded, []))
        return replace(
            explanation,
            summary=summarize(loaded, parts),
            importance=compute_importance(loaded, parts[-1]),
        )


def summarize(model: LoadedModel, parts: list[Part]) -> ModelSummary | None:
    schema, spec, fitted = model.schema, model.spec, model.fitted
    if fitted.task not in SUPERVISED:
        return None
    train = None
    # Format 1 weighted the classes in the fit itself.
    is_weighted = spec.class_weight and not fitted.class_weights
    if parts and not (spec.remove_outliers or is_weighted):
        train = _load_learned_rows(model, parts).drop_unlabelled()
    return summarize_model(
        fitted.model,
        schema.encoder.features,
        schema.targets[0].info,
        model.record.params,
        train,
        fitted.threshold,
    )


def _load_learned_rows(model: LoadedModel, parts: list[Part]) -> Dataset:
    """Gather the rows that the saved model learned from, given its train and dev parts."""
    learned = model.record.validation.learned_parts
    # Format 1 recorded a refit only in the config.
    rows = [part.data for part in parts if part.name in learned or model.spec.refit]
    if "test" in learned:
        rows.append(
            load_parts(replace(model, request=replace(model.request, data=None)), ["test"])[0].data
        )
    return reduce(Dataset.concatenate, rows)


def compute_importance(model: LoadedModel, part: Part) -> Importance:
    """Compute the permutation importance of each column, for the first target."""
    words = _find_top_words(model, part) if part.data.has_text else []
    return replace(_compute_column_importance(model, part), words=words)


def _compute_column_importance(model: LoadedModel, part: Part) -> Importance:
    if (earlier := select_fit(model, part.name)[0]) is not model:
        # The saved model has learned these rows, and encodes them in its own way.
        model, part = earlier, load_fitted_parts(earlier)[-1]
    rng, compute = np.random.default_rng(model.spec.seed), bind_outputs(model.fitted)
    data, is_supervised = part.data.split_by_target()[0], model.fitted.task in PREDICTIVE
    rows = np.flatnonzero(data.has_target | (not is_supervised))
    data = data.take(np.sort(rng.permutation(rows)[: sample_for_importance(data)]))
    if is_supervised:
        metric = get_cost_metric(data.targets[0]).replace("rmse", "mae")

        def compute_losses(x: Array) -> Array:
            (predictions,) = pair_with_targets(compute(x)[:, : data.targets[0].n_outputs], data)
            return np.asarray(predictions.row_costs(metric))

        return Importance(
            compute_permutation_importance(compute_losses, data, rng),
            f"rise in {metric}",
            part.name,
        )
    usual = compute(data.x)
    if model.fitted.task == CLUSTERING:
        moves = compute_permutation_importance(
            lambda x: 1.0 * (compute(x) != usual)[:, 0], data, rng
        )
        return Importance(moves, "share of rows that change cluster", part.name)
    changes = compute_permutation_importance(
        lambda x: np.linalg.norm(compute(x) - usual, axis=1), data, rng
    )
    return Importance(changes, "change in the outputs", part.name)


def _find_top_words(model: LoadedModel, part: Part) -> list[TopWords]:
    """No label is read, so any rows of the part's table serve."""
    encoder, table = model.schema.encoder, replace(part.table, findings=[])
    rows = np.random.default_rng(model.spec.seed).permutation(table.rows)[:_MAX_TEXTS]
    columns = encoder.parse(table)
    x = encoder.encode(dict(columns), rows)
    compute, outputs = _bind_named_outputs(model, x)
    return [
        TopWords(column, name, effects.rank(i, 1, _TOP_WORDS), effects.rank(i, -1, _TOP_WORDS))
        for column, effects in sample_effects_by_text(compute, encoder, columns, rows, x).items()
        for i, name in outputs.items()
    ]


def _bind_named_outputs(
    model: LoadedModel, x: Array
) -> tuple[Callable[[Array], Array], dict[int, str]]:
    """Return the function of the outputs that can be averaged, and the names of those to show."""
    compute = bind_outputs(model.fitted)
    if model.fitted.task != CLUSTERING:
        return compute, name_outputs(model.fitted, compute(x[:1]).shape[1])
    clusters = np.unique(compute(x))
    names = {i: f"share in cluster {cluster:.0f}" for i, cluster in enumerate(clusters)}
    return bind_memberships(model.fitted, clusters), names


def _find_feature(features: Sequence[Feature], wanted: str) -> int:
    """Find a feature by its own name, or by that of its column."""
    places = {
        feature.column: i
        for i, feature in reversed([*enumerate(features)])
        if feature.kind != "word"
    }
    places |= {feature.name: i for i, feature in enumerate(features)}
    found = places.get(
        wanted, {fold_name(name): i for name, i in places.items()}.get(fold_name(wanted))
    )
    if found is None:
        raise unknown_name_error("feature", wanted, places)
    return found


def _compute_dependence(model: LoadedModel, train: Dataset, wanted: str) -> PartialDependence:
    index, sample = (
        _find_feature(train.features, wanted),
        train.sample(_MAX_DEPENDENCE_ROWS, np.random.default_rng(0)),
    )
    if np.isnan(sample.x[:, index]).all():
        raise UserError(f"{quote(wanted)} is blank in nearly every row.")
    feature = train.features[index]
    if feature.kind == "text":
        raise UserError(
            f"{quote(wanted)} is a text, which has no range of values.",
            "Leave out --feature to see the words that matter.",
        )
    compute, outputs = _bind_named_outputs(model, sample.x)
    grid, means = compute_partial_dependence(compute, sample, index)
    names = list(outputs.items())[:_MAX_OUTPUTS]
    values = [feature.levels[int(code)] for code in grid] if feature.levels else grid.tolist()
    values = [*map(format_days, grid.tolist())] if counts_days(feature) else values
    return PartialDependence(
        feature.name, values, {name: means[:, i].tolist() for i, name in names}
    )
