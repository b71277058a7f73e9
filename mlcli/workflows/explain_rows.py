"""Why a model says what it does for some rows of a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.learner import PREDICTIVE
from mlcli.core.matrix import Array
from mlcli.inspection.shap.attribution import Attribution
from mlcli.inspection.shap.reference import make_reference
from mlcli.inspection.shap.sampling import SamplingExplainer
from mlcli.io.table import Table
from mlcli.metrics.predictions import predict_classes, split_class_weights
from mlcli.tasks.reading import NewDataReader
from mlcli.workflows.config import Config
from mlcli.workflows.model_outputs import (
    CLUSTERING,
    bind_memberships,
    bind_outputs,
    name_outputs,
    sample_effects_by_text,
)
from mlcli.workflows.reasons import format_cells
from mlcli.workflows.trained_model import TrainedModel

_MAX_SUMMARIZED_ROWS = 200


@dataclass(frozen=True)
class ShapleyValues:
    # The output that is explained, its value, and that of the average row.
    output: str
    value: float
    average: float
    # By column, the largest first.
    contributions: dict[str, float]


@dataclass(frozen=True)
class RowExplanation:
    """The Shapley values of one row's prediction."""

    # Counted from 1.
    row: int
    source: str
    location: str
    # A number, a class, or a cluster's index.
    prediction: float | str | int
    # For a class, they are about the same one in every row.
    values: ShapleyValues
    cells: dict[str, str]
    # Of more than two classes, those of the predicted one, if that is another.
    predicted: ShapleyValues | None = None
    # By text column, what each of its words adds to `word_output`, the largest first.
    words: dict[str, dict[str, float]] = field(default_factory=dict)
    word_output: str = ""


def explain_rows(
    model: TrainedModel,
    request: Config,
    numbers: Sequence[int],
    label: str | None,
    findings: list[Finding],
) -> list[RowExplanation]:
    """Explain the first target. `label` names the class, if not the usual one."""
    table = _read_table(model, request, findings)
    if not all(1 <= number <= table.rows for number in numbers):
        raise UserError(f"--row must be from 1 to {table.rows:,}, the rows of {table.source}.")
    encoder = model.fitted.require_schema().encoder
    parsed, names = encoder.parse(table), [own.column for own in encoder.encoders]
    cells, explained = format_cells(encoder, table, parsed), []
    if request.data:
        findings += table.findings
    for number in dict.fromkeys(numbers):
        x = encoder.encode(dict(parsed), row := slice(number - 1, number))
        found, compute, output = _explain_prediction(model, x, label)
        words = {}
        for column, effects in sample_effects_by_text(compute, encoder, parsed, row, x).items():
            words[column] = _rank(effects.words, effects.totals[:, output])
        shown = {name: own[number - 1] for name, own in zip(names, cells, strict=True)}
        location = table.locate(number - 1)
        explained.append(
            replace(
                found, row=number, source=table.source, location=location, cells=shown, words=words
            )
        )
    return explained


def _read_table(model: TrainedModel, request: Config, findings: list[Finding]) -> Table:
    schema = model.fitted.require_schema()
    if request.data:
        spec = model.fitted.adapt_spec(request.to_run_spec())
        return NewDataReader(schema, spec).read(request.data)[0]
    key, spec = model.bind(request).locate_part("train")
    table, fingerprint = NewDataReader(schema, spec).read(spec.data or "")
    if fingerprint.result() != model.require_record().fingerprints[key]:
        message = f"{table.source} has changed since training. These are its rows as they are now."
        findings.append(Finding("changed_data", message))
    return table


def _explain_prediction(
    model: TrainedModel, x: Array, label: str | None
) -> tuple[RowExplanation, Callable[[Array], Array], int]:
    """Explain one encoded row. Also return the function, and its output, that words are about."""
    fitted, compute = model.fitted, bind_outputs(model.fitted)
    encoder, outputs = fitted.require_schema().encoder, compute(x)
    collect = partial(_collect_values, [own.column for own in encoder.encoders])
    prediction: float | str = float(outputs[0, 0])
    name, output, other = name_outputs(fitted, 1).get(0, ""), 0, None
    if fitted.task in PREDICTIVE:
        explainer = model.explainer
        target, found = explainer.targets[0], explainer.explain(x)[0]
        output, names = explainer.choose_classes(label)[0], [o.name for o in explainer.outputs[0]]
        values = collect(found, output, names[output])
        if target.classes:
            weights = split_class_weights(fitted.class_weights, explainer.targets)[0]
            own = outputs[:, : target.n_outputs]
            best = int(predict_classes(own, target, fitted.threshold, weights)[0])
            name, prediction = f"p_{target.classes[output]}", target.classes[best]
            if len(names) > 2 and names[best] != names[output]:
                other = collect(found, best, names[best])
    else:
        if label is not None:
            raise UserError(f"--class is for classes, and {fitted.algorithm} predicts none.")
        if fitted.task == CLUSTERING:
            prediction, compute = int(outputs[0, 0]), bind_memberships(fitted, outputs[0])
            name = f"membership of cluster {prediction}"
        reference = make_reference(model.background, encoder.features)
        values = collect(SamplingExplainer(compute, reference)(x), 0, name)
    row = RowExplanation(0, "", "", prediction, values, {}, other, word_output=name)
    return row, compute, output


def _collect_values(
    columns: Sequence[str], found: Attribution, output: int, name: str
) -> ShapleyValues:
    contributions = _rank(columns, found.values[0, :, output])
    value, average = float(found.scores[0, output]), float(found.base[output])
    return ShapleyValues(name, value, average, contributions)


def _rank(names: Sequence[str], values: Array) -> dict[str, float]:
    return dict(sorted(zip(names, values.tolist(), strict=True), key=lambda pair: -abs(pair[1])))


def summarize_shapley_values(model: TrainedModel, x: Array) -> tuple[str, dict[str, float]]:
    """Name the first target's output, and rank the columns by the mean size of their values."""
    explainer, x = model.explainer, x[:: -(-len(x) // _MAX_SUMMARIZED_ROWS)]
    blocks = explainer.map_row_blocks(
        lambda rows: np.abs(explainer.explain(x[rows])[0].values).mean(axis=2), len(x)
    )
    names = [output.name for output in explainer.outputs[0]]
    name = names[explainer.choose_classes(None)[0]]
    name += " and the other classes" if len(set(names)) > 2 else ""
    return name, _rank(explainer.columns, np.vstack(blocks).mean(axis=0))
