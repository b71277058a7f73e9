"""Tables and charts that several views show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.dataset import TargetInfo
from mlcli.core.fitting import History
from mlcli.core.formatting import format_number, pluralize, quote
from mlcli.core.matrix import Array
from mlcli.inspection.error_analysis import compute_calibration_curve
from mlcli.metrics.predictions import Predictions
from mlcli.render.blocks import Block, Cell, Chart, DiagnosisBlock, Facts, Series, TableBlock
from mlcli.tasks.table_splits import TableSummary
from mlcli.workflows.results import Evaluation, TrainResult

_CURVE_ROWS = 6
_MAX_POINTS = 1000
_MAX_CURVES = 8


def make_metrics_table(
    rows: Mapping[str, Mapping[str, Any]], names: Sequence[str], title: str = ""
) -> TableBlock:
    """A row per part and a column per metric."""
    lines = [[label, *(metrics.get(name) for name in names)] for label, metrics in rows.items()]
    return TableBlock("", [title, *names], lines)


def make_curve_chart(curve: History) -> Chart:
    series = [Series("train", curve.step, curve.train)]
    if curve.dev:
        series.append(Series("dev", curve.step, curve.dev))
    spread = np.linspace(0, 1, _CURVE_ROWS) ** 2 * (len(curve.step) - 1)
    places = set(np.ceil(spread).astype(int).tolist())
    if curve.kept in curve.step:
        places.add(curve.step.index(curve.kept))
    rows: list[list[Cell]] = [
        [
            label_step(curve.step[i], curve.kept),
            *(s.y[i] for s in series),
        ]
        for i in sorted(places)
    ]
    table = TableBlock("", [curve.unit, *(line.name for line in series)], rows)
    return Chart(
        f"{curve.cost[:1].upper()}{curve.cost[1:]} by {curve.unit}", curve.unit, series, table=table
    )


def make_prediction_charts(scored: Predictions) -> list[Chart]:
    """ROC, precision-recall and calibration for classes, and residuals for numbers."""
    target = scored.target
    if not target.classes:
        shown = scored.take(_thinned(len(scored)))
        points = Series("rows", shown.predicted.tolist(), (shown.y - shown.predicted).tolist())
        return [
            Chart(
                f"Residuals of {target.column}",
                "predicted",
                [points],
                "scatter",
                y_label="actual - predicted",
            )
        ]
    names = target.classes if target.positive is None else [target.classes[target.positive]]
    roc, precision = [], []
    for name, ranking in zip(names[:_MAX_CURVES], scored.rankings, strict=False):
        true, false = (counts[_thinned(len(counts))] for counts in ranking.counts(scored.weights))
        if true[-1] and false[-1]:
            roc.append(Series(name, [0, *false / false[-1]], [0, *true / true[-1]]))
            precision.append(
                Series(name, [*true / true[-1]], [*true / np.maximum(true + false, 1e-300)])
            )
    return [
        Chart("ROC", "false positive rate", roc, y_label="true positive rate"),
        Chart("Precision and recall", "recall", precision, y_label="precision"),
        make_calibration_chart(scored),
    ]


def make_calibration_chart(scored: Predictions) -> Chart:
    bands = compute_calibration_curve(scored)
    mean_predicted, fraction_positive = (
        [band[key] for band in bands] for key in ("said", "happened")
    )
    series = [
        Series("ideal", mean_predicted, mean_predicted),
        Series("model", mean_predicted, fraction_positive),
    ]
    table = TableBlock(
        "",
        ["predicted", "observed", "rows"],
        [[b["said"], b["happened"], b["rows"]] for b in bands],
    )
    return Chart(
        "Calibration",
        "mean predicted probability",
        series,
        table=table,
        y_label="observed frequency",
    )


def _thinned(count: int) -> Array:
    return np.unique(np.linspace(0, count - 1, _MAX_POINTS).astype(np.intp))


def label_step(step: int, kept: int | None) -> str:
    return f"kept {step:,}" if step == kept else f"{step:,}"


def make_interval_table(
    scores: Mapping[str, float],
    intervals: Mapping[str, Sequence[float]],
    baseline: Mapping[str, float],
    title: str,
    note: str,
) -> TableBlock:
    rows: list[list[Cell]] = [
        [name, value, format_interval(intervals.get(name, ())), baseline.get(name)]
        for name, value in scores.items()
    ]
    return TableBlock("", [title, "score", "95% interval", "baseline"], rows, note)


def format_interval(bounds: Sequence[float]) -> str:
    return " to ".join(map(format_number, bounds))


def format_verdict(verdict: str | None) -> str:
    return (verdict or "").replace("_", " ")


def format_part_sizes(rows: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {part}" for part, count in rows.items() if count)


def format_split(rows: Mapping[str, int]) -> str:
    return f"{format_part_sizes(rows)} (held back)" if rows["test"] else format_part_sizes(rows)


def format_model(algorithm: str, path: str | None) -> str:
    return f"{algorithm}, {path}" if path else algorithm


def describe_table(
    result: TrainResult, describe_target: Callable[[TargetInfo], str]
) -> list[tuple[str, str]]:
    """Make the opening lines of a report on a table: the data, each target and the split."""
    data = result.data
    assert isinstance(data, TableSummary)
    sizes = f"{pluralize(data.n_rows, 'row')}, {pluralize(data.n_columns, 'feature column')}"
    targets = [("Target", f"{target.column}: {describe_target(target)}") for target in data.targets]
    return [("Data", f"{data.source}: {sizes}"), *targets, *_describe_split(result)]


def _describe_split(result: TrainResult) -> list[tuple[str, str]]:
    structure, learned = result.validation.structure, result.validation.learned_parts
    group, order_by = (name and quote(name) for name in (structure.group, structure.order_by))
    text = format_part_sizes(result.rows) if "test" in learned else format_split(result.rows)
    if group and order_by:
        text += f", by {group} and {order_by}: scores are for new groups, of which these end last"
    elif group:
        text += f", by {group}: scores are for new groups"
    elif order_by:
        text += f", by {order_by}: scores are for later rows"
    lines = [("Split", text)]
    if structure.metric and structure.random_score is not None and structure.score is not None:
        flag = "--group" if group else "--order-by"
        claim = f"{structure.metric} {format_number(structure.random_score)}"
        lines.append(
            (
                "",
                f"A random split would claim {claim} for a quick model that earns "
                f"{format_number(structure.score)}. {flag} none turns this off.",
            )
        )
    if len(learned) > 1:
        lines.append(("Refit", f"on {'+'.join(learned)}, after the scores were made"))
    return lines


def describe_scored(evaluation: Evaluation, unit: str = "row", about_model: str = "") -> Facts:
    model = format_model(evaluation.algorithm, evaluation.model_path) + about_model
    return Facts(
        [("Model", model), ("Scored", f"{evaluation.on}: {pluralize(evaluation.rows, unit)}")]
    )


def recall_diagnosis(evaluation: Evaluation) -> list[Block]:
    """Show the verdict on a new table, or else that of training with its cures."""
    diagnosis = evaluation.diagnosis
    if diagnosis.table is not None:
        return [DiagnosisBlock(diagnosis, evaluation.model_path)] if diagnosis.verdict else []
    cures = () if diagnosis.verdict == "good_fit" else diagnosis.next
    recalled = replace(diagnosis, evidence=f"At training: {diagnosis.evidence}", next=cures)
    return [DiagnosisBlock(recalled, evaluation.model_path)] if diagnosis.verdict else []
