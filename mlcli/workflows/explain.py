"""Explaining a model: its summary, feature importance, and one row's prediction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, cast

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.findings import Finding
from mlcli.core.formatting import quote
from mlcli.core.learner import PREDICTIVE, SUPERVISED
from mlcli.core.matrix import Array, is_sparse
from mlcli.core.parallel import limit_threads
from mlcli.inspection.importance import (
    compute_partial_dependence,
    compute_permutation_importance,
    sample_for_importance,
    sample_shapley_values,
)
from mlcli.inspection.model_summary import ModelSummary, summarize_model
from mlcli.io.encoders import TableEncoder
from mlcli.io.table import Column, fold_name, to_strings
from mlcli.metrics.predictions import predict_classes
from mlcli.metrics.registry import get_cost_metric
from mlcli.metrics.scoring import pair_with_targets
from mlcli.metrics.uncertainty import Estimate
from mlcli.tasks import get_task
from mlcli.tasks.base import TableTask
from mlcli.tasks.fitted_model import FittedModel, LoadedModel
from mlcli.tasks.parts import Part, load_fitted_parts, load_parts, select_fit
from mlcli.tasks.reading import NewDataReader
from mlcli.workflows.config import Config
from mlcli.workflows.result import Result
from mlcli.workflows.trained_model import TrainedModel

if TYPE_CHECKING:
    from mlcli.inspection.word_effects import WordEffects

_CLUSTERING = "clustering"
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
    # Numbers, or the levels of a category.
    values: list[float] | list[str]
    # By output, its mean at each value.
    predictions: dict[str, list[float]]


@dataclass(frozen=True)
class RowExplanation:
    """The Shapley values of one row's prediction."""

    # Counted from 1.
    row: int
    source: str
    location: str
    # A number, a class, or a cluster's index.
    prediction: float | str | int
    # The output that is explained, its value, and its mean over the training rows.
    output: str
    value: float
    average: float
    # By column, the largest first.
    contributions: dict[str, float]
    cells: dict[str, str]
    # By text column, what each of its words adds to the output, the largest first.
    words: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Explanation(Result):
    algorithm: str
    model_path: str | None
    findings: list[Finding]
    summary: ModelSummary | None = None
    importance: Importance | None = None
    dependence: PartialDependence | None = None
    row: RowExplanation | None = None


def explain(
    model: TrainedModel, request: Config, feature: str | None, row: int | None
) -> Explanation:
    if not isinstance(get_task(model.task), TableTask):
        raise UserError(
            f"{model.algorithm} has no features to explain.", "`train` shows what it learns."
        )
    if request.data and row is None:
        raise UserError("A file is only needed with --row, to say which of its rows to explain.")
    loaded, findings = model.bind(request), list[Finding]()
    explanation = Explanation(model.algorithm, model.path, findings)
    with limit_threads(request.threads):
        if feature is not None or row is not None:
            train = load_fitted_parts(loaded)[0]
            return replace(
                explanation,
                dependence=None
                if feature is None
                else _compute_dependence(loaded, train.data, feature),
                row=None if row is None else _explain_row(loaded, train, row, findings),
            )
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


def _bind_outputs(fitted: FittedModel) -> Callable[[Array], Array]:
    return partial(cast(TableTask, get_task(fitted.task)).compute_outputs, fitted.pipeline)


def _bind_memberships(fitted: FittedModel, clusters: Array) -> Callable[[Array], Array]:
    """Cluster numbers are only names, so what is averaged is 1 in a cluster and 0 outside it."""
    return lambda x: 1.0 * (fitted.pipeline.assign(x)[:, None] == clusters)


def compute_importance(model: LoadedModel, part: Part) -> Importance:
    """Compute the permutation importance of each column, for the first target."""
    words = _find_top_words(model, part) if part.data.has_text else []
    return replace(_compute_column_importance(model, part), words=words)


def _compute_column_importance(model: LoadedModel, part: Part) -> Importance:
    if (earlier := select_fit(model, part.name)[0]) is not model:
        # The saved model has learned these rows, and encodes them in its own way.
        model, part = earlier, load_fitted_parts(earlier)[-1]
    rng, compute = np.random.default_rng(model.spec.seed), _bind_outputs(model.fitted)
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
    if model.fitted.task == _CLUSTERING:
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
        for column, effects in _sample_effects_by_text(compute, encoder, columns, rows, x).items()
        for i, name in outputs.items()
    ]


def _sample_effects_by_text(
    compute: Callable[[Array], Array],
    encoder: TableEncoder,
    columns: Mapping[str, Column],
    rows: Array | slice,
    x: Array,
) -> dict[str, "WordEffects"]:
    """`x` holds the `rows` of `columns`."""
    if not is_sparse(x):
        return {}
    # Only a text column needs SciPy.
    from mlcli.inspection.word_effects import sample_word_effects

    rng = np.random.default_rng(0)
    return {
        feature.column: sample_word_effects(
            compute, x, i, feature, to_strings(columns[feature.column][rows]).texts().tolist(), rng
        )
        for i, feature in enumerate(encoder.features)
        if feature.kind == "text"
    }


def _bind_named_outputs(
    model: LoadedModel, x: Array
) -> tuple[Callable[[Array], Array], dict[int, str]]:
    """Return the function of the outputs that can be averaged, and the names of those to show."""
    compute = _bind_outputs(model.fitted)
    if model.fitted.task != _CLUSTERING:
        return compute, _name_outputs(model, compute(x[:1]).shape[1])
    clusters = np.unique(compute(x))
    names = {i: f"share in cluster {cluster:.0f}" for i, cluster in enumerate(clusters)}
    return _bind_memberships(model.fitted, clusters), names


def _name_outputs(model: LoadedModel, count: int) -> dict[int, str]:
    if model.fitted.task not in PREDICTIVE:
        return {i: f"output {i + 1}" for i in range(count)}
    target = model.schema.targets[0]
    names = dict(enumerate([f"p_{label}" for label in target.classes] or [target.column]))
    return names if target.positive is None else {target.positive: names[target.positive]}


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
    return PartialDependence(
        feature.name, values, {name: means[:, i].tolist() for i, name in names}
    )


def _explain_row(
    model: LoadedModel, train: Part, number: int, findings: list[Finding]
) -> RowExplanation:
    table, encoder, compute = train.table, model.schema.encoder, _bind_outputs(model.fitted)
    if model.request.data:
        table = NewDataReader(model.schema, model.new_data_spec).read(model.request.data)[0]
    if not 1 <= number <= table.rows:
        raise UserError(f"--row must be from 1 to {table.rows:,}, the rows of {table.source}.")
    row = slice(number - 1, number)
    columns = encoder.parse(table)
    x = encoder.encode(dict(columns), row)
    if model.request.data:
        findings += table.findings
    outputs = compute(x)
    output, name = 0, _name_outputs(model, 1).get(0, "")
    prediction: float | str = float(outputs[0, 0])
    if model.fitted.task in PREDICTIVE and (target := model.schema.targets[0].info).classes:
        output = int(
            predict_classes(outputs[:, : target.n_outputs], target, model.fitted.threshold)[0]
        )
        name, prediction = f"p_{target.classes[output]}", target.classes[output]
    if model.fitted.task == _CLUSTERING:
        prediction = int(outputs[0, 0])
        name = f"membership of cluster {prediction}"
        compute = _bind_memberships(model.fitted, outputs[0])
        outputs = compute(x)
    average, contributions = sample_shapley_values(
        lambda rows: compute(rows)[:, output], x, train.data, np.random.default_rng(0)
    )
    cells = {c: to_strings(table.columns[table.require(c)][row]).texts()[0] for c in contributions}
    value, words = float(outputs[0, output]), {}
    for column, effects in _sample_effects_by_text(compute, encoder, columns, row, x).items():
        pairs = zip(effects.words, effects.totals[:, output].tolist(), strict=True)
        words[column] = dict(sorted(pairs, key=lambda pair: -abs(pair[1])))
    return RowExplanation(
        number,
        table.source,
        table.locate(number - 1),
        prediction,
        name,
        value,
        average,
        contributions,
        cells,
        words,
    )
