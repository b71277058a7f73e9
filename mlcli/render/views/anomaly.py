"""Anomaly detection: scores, and the most anomalous rows."""

from dataclasses import asdict
from typing import Any

from mlcli.core.dataset import TargetInfo
from mlcli.core.formatting import format_number, quote
from mlcli.render.blocks import Cell, TableBlock, View
from mlcli.render.views.common import (
    describe_scored,
    describe_table,
    make_interval_table,
    make_metrics_table,
    recall_diagnosis,
)
from mlcli.tasks.anomaly.scores import LABEL_METRICS
from mlcli.tasks.anomaly.task import AnomalyReport
from mlcli.workflows.results import Evaluation, TrainResult

_CAUSES_WIDTH = 50


def describe_data(result: TrainResult) -> list[tuple[str, str]]:
    return describe_table(result, _describe_target)


def _describe_target(target: TargetInfo) -> str:
    if target.positive is not None:
        return f"{quote(target.classes[target.positive])} marks an anomaly; never trained on"
    role = "left out of the features"
    return f"{role}; name the anomalous class with --positive" if target.classes else role


def view_training(result: TrainResult, report: AnomalyReport) -> View:
    # The screen has room for the explained variance only where there are no labels.
    names = list(result.metrics["train"])[: len(LABEL_METRICS) + 1]
    scores = make_metrics_table({"baseline": result.baseline, **result.metrics}, names)
    title = "Most anomalous rows outside test" if result.rows["test"] else "Most anomalous rows"
    return View(_to_json(report), [scores, _make_rows_table(title, report)])


def view_evaluation(evaluation: Evaluation, report: AnomalyReport) -> View:
    note = f"Rows are flagged from score {format_number(report.threshold)}."
    blocks = [
        describe_scored(evaluation),
        make_interval_table(
            evaluation.metrics, evaluation.intervals, evaluation.baseline, "", note
        ),
        _make_rows_table("Most anomalous rows", report),
        *recall_diagnosis(evaluation),
    ]
    return View({"intervals": evaluation.intervals} | _to_json(report), blocks)


def _to_json(report: AnomalyReport) -> dict[str, Any]:
    return {"threshold": report.threshold, "oddest": [*map(asdict, report.top_anomalies)]}


def _make_rows_table(title: str, report: AnomalyReport) -> TableBlock:
    labels = [report.target.column] if report.target and report.target.classes else []
    rows: list[list[Cell]] = []
    for row in report.top_anomalies:
        texts = [f"{cause.feature}={cause.value} ({cause.typical})" for cause in row.causes]
        while len(texts) > 1 and len(", ".join(texts)) > _CAUSES_WIDTH:
            texts.pop()
        rows.append([row.row, row.score, *(row.label for _ in labels), ", ".join(texts)])
    return TableBlock(title, ["row", "score", *labels, "unusual values (and typical ones)"], rows)
