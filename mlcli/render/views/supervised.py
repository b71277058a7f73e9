"""Classification and regression: scores, the confusion matrix and residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlcli.core.dataset import TargetInfo
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.metrics.error_costs import EXPECTED_COST
from mlcli.metrics.predictions import Predictions, compute_class_scores
from mlcli.metrics.registry import list_metrics
from mlcli.render.blocks import TableBlock, View
from mlcli.render.views.common import (
    describe_scored,
    describe_table,
    make_interval_table,
    make_metrics_table,
    make_prediction_charts,
    recall_diagnosis,
)
from mlcli.render.views.decisions import (
    view_coverage,
    view_decision,
    view_held_out_decision,
    view_lift,
    view_subgroups,
)
from mlcli.tasks.supervised.evaluation import PredictionReport, TargetScores
from mlcli.tasks.supervised.runs import SupervisedReport
from mlcli.tasks.table_splits import TableSummary
from mlcli.workflows.results import Evaluation, TrainResult

_LARGEST_MATRIX = 10
_MAX_LISTED = 40


def describe_data(result: TrainResult) -> list[tuple[str, str]]:
    is_inferred = isinstance(result.data, TableSummary) and result.data.is_task_inferred

    def describe_target(target: TargetInfo) -> str:
        task = f"{target.task} (inferred)" if is_inferred else target.task
        if target.positive is not None:
            return f"{task}, positive class {quote(target.classes[target.positive])}"
        return f"{task}, {len(target.classes)} classes" if target.classes else task

    return describe_table(result, describe_target)


def view_training(result: TrainResult, report: SupervisedReport) -> View:
    has_several, blocks = len(report.targets) > 1, []
    labels = {
        "train": f"train ({report.train_rows_scored:,} rows)" if report.is_sample else "train",
        "dev": "dev" if result.validation.folds == 1 else f"{result.validation.folds}-fold",
    }
    for target in report.targets:
        rows = {"baseline": result.baseline} | {
            labels[part]: m for part, m in result.metrics.items()
        }
        if has_several:
            rows = {label: found[target.column] for label, found in rows.items()}
        if report.ablations:
            rows["dev, trained alone" if has_several else "dev, labelled only"] = report.ablations[
                target.column
            ]
        names = _choose_metrics(target, report.uses_order)
        if EXPECTED_COST in result.baseline and not result.held_out:
            names = (*names, EXPECTED_COST)
        blocks.append(make_metrics_table(rows, names, target.column if has_several else ""))
    document: dict[str, Any] = {
        "priors": result.priors,
        "train_rows_scored": report.train_rows_scored,
    }
    if "threshold" in result.details:
        document["threshold"] = result.details["threshold"]
    if report.ablations and has_several:
        document["alone"] = report.ablations
    elif report.ablations:
        document["labelled_only"] = report.ablations[report.targets[0].column]
        document["unlabelled_rows"] = report.unlabelled_rows
    return View(document, blocks).extend(view_held_out_decision(result))


def _choose_metrics(target: TargetInfo, uses_order: bool) -> Sequence[str]:
    if not target.classes:
        return list_metrics(target)
    if target.positive is not None:
        return ("accuracy", "precision", "recall", "f1", "roc_auc", "log_loss")
    if uses_order and target.ordered:
        return ("accuracy", "rank_mae", "quadratic_kappa", "log_loss")
    return ("accuracy", "balanced_accuracy", "f1", "log_loss")


def view_evaluation(evaluation: Evaluation, report: PredictionReport) -> View:
    views = {scores.predictions.target.column: _view_target(scores) for scores in report.targets}
    documents = {column: view.document for column, view in views.items()}
    blocks = [
        describe_scored(evaluation),
        *(b for view in views.values() for b in view.blocks),
        *recall_diagnosis(evaluation),
    ]
    plots = [
        chart for scores in report.targets for chart in make_prediction_charts(scores.predictions)
    ]
    plots += [chart for view in views.values() for chart in view.plots]
    return View(
        {"targets": documents} if len(views) > 1 else next(iter(documents.values())),
        blocks,
        plots=plots,
    )


def _view_target(scores: TargetScores) -> View:
    predictions, target = scores.predictions, scores.predictions.target
    note = "precision, recall and f1 are means over the classes." if target.classes else ""
    document: dict[str, Any] = {"intervals": scores.intervals}
    if target.positive is not None:
        label, threshold = (
            target.classes[target.positive],
            0.5 if predictions.threshold is None else predictions.threshold,
        )
        document |= {"positive": label, "threshold": threshold}
        note = f"The positive class is {quote(label)}, predicted from probability {threshold:.4g}."
    table = make_interval_table(
        scores.metrics, scores.intervals, scores.baseline, target.column, note
    )
    return (
        View(document, [table])
        .extend(view_decision(predictions))
        .extend(_view_classes(predictions) if target.classes else _view_residuals(predictions))
        .extend(view_lift(predictions))
        .extend(view_coverage(scores.coverage, bool(target.classes)))
        .extend(view_subgroups(scores.subgroups))
    )


def _view_classes(predictions: Predictions) -> View:
    labels, counts = [*predictions.target.classes, "(unseen)"], predictions.confusion()
    precision, recall, f1 = compute_class_scores(predictions.confusion(predictions.weights))
    if not counts[-1].any():
        labels, counts = labels[:-1], counts[:-1, :-1]
    classes = {
        label: {
            "precision": precision[i],
            "recall": recall[i],
            "f1": f1[i],
            "rows": int(counts[i].sum()),
        }
        for i, label in enumerate(labels)
    }
    title, shown = "By class", labels
    if len(labels) > _MAX_LISTED:
        title = f"The {_MAX_LISTED} weakest classes"
        shown = sorted(labels, key=lambda name: classes[name]["f1"])[:_MAX_LISTED]
    rows = [[label, *classes[label].values()] for label in shown]
    blocks = [
        _make_confusion_table(labels, counts),
        TableBlock(title, ["", "precision", "recall", "f1", "rows"], rows),
    ]
    return View({"confusion": {"labels": labels, "counts": counts}, "classes": classes}, blocks)


def _make_confusion_table(labels: list[str], counts: Array) -> TableBlock:
    if (size := len(labels)) <= _LARGEST_MATRIX:
        rows = [[label, *row] for label, row in zip(labels, counts.tolist(), strict=True)]
        return TableBlock(
            "Confusion: a row per actual class, a column per prediction", ["", *labels], rows
        )
    wrong = counts - np.diag(np.diag(counts))
    places = np.argsort(-wrong, axis=None, kind="stable")[: min(10, np.count_nonzero(wrong))]
    rows = [[labels[i // size], labels[i % size], int(wrong.flat[i])] for i in places]
    return TableBlock("Most frequent confusions", ["actual", "predicted", "rows"], rows)


def _view_residuals(predictions: Predictions) -> View:
    residuals = predictions.y - predictions.predicted
    names = ("min", "5%", "25%", "median", "75%", "95%", "max")
    quantiles = np.quantile(residuals, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]).tolist()
    summary = {"mean": float(residuals.mean()), **dict(zip(names, quantiles, strict=True))}
    document: dict[str, Any] = {"residuals": summary}
    cost, note = predictions.target.cost, ""
    if cost.name == "quantile":
        covered = float(np.average(residuals <= 0, weights=predictions.weights))
        document["quantile_coverage"] = covered
        note = (
            f"{covered:.1%} of the rows are at or under their predicted {cost.quantile} quantile."
        )
    title, row = "Residuals (actual - predicted)", list(summary.values())
    return View(document, [TableBlock(title, list(summary), [row], note)])
