"""Scoring a fitted supervised model, with confidence intervals."""

from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize
from mlcli.io.target import with_positive
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.scoring import compute_metrics, make_baselines, pair_with_targets
from mlcli.metrics.uncertainty import compute_intervals
from mlcli.tasks.fitted_model import LoadedModel
from mlcli.tasks.parts import Part, load_part
from mlcli.tasks.run import Scores, TaskReport
from mlcli.tasks.supervised.threshold import parse_threshold


@dataclass(frozen=True)
class TargetScores:
    predictions: Predictions
    metrics: dict[str, float]
    baseline: dict[str, float]
    intervals: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class PredictionReport(TaskReport):
    targets: list[TargetScores]


def predict_part(model: LoadedModel, part: Part) -> tuple[list[Predictions], bool]:
    """Predict a part. Also says whether the record's predictions stood in for the model's."""
    outputs = model.record.oof_predictions if part.is_dev else None
    is_recorded = outputs is not None
    outputs = model.fitted.pipeline.predict(part.data.x) if outputs is None else outputs
    threshold = parse_threshold(part.data.targets, model.request.threshold, model.fitted.threshold)
    return [
        replace(own, threshold=threshold) for own in pair_with_targets(outputs, part.data)
    ], is_recorded


def evaluate_supervised(model: LoadedModel, on: str | None) -> Scores:
    part, request = load_part(model, on), model.request
    (each, is_recorded), findings = predict_part(model, part), list(part.findings)
    if is_recorded:
        message = "The saved model learned from dev rows; these predictions were made without them."
        findings.append(Finding("held_out", message))
    if request.positive is not None:
        target, threshold = (
            with_positive(model.schema.targets[0], request.positive).info,
            each[0].threshold,
        )
        if target != each[0].target and threshold is not None and request.threshold is None:
            threshold = 1 - threshold
        each[0] = replace(each[0], target=target, threshold=threshold)
    baselines, rows = (
        make_baselines(each, [*map(np.array, model.record.priors)]),
        max(map(len, each)),
    )
    if len(each) == 1 and rows < len(part.rows):
        message = f"Not scored: {pluralize(len(part.rows) - rows, 'row')} without a target."
        findings.append(Finding("missing_target", message, each[0].target.column))
    targets = [
        TargetScores(own, own.metrics(), baseline.metrics(), compute_intervals(own))
        for own, baseline in zip(each, baselines, strict=True)
    ]
    by_target = {scores.predictions.target.column: scores.intervals for scores in targets}
    return Scores(
        on=part.name,
        rows=rows,
        metrics=compute_metrics(each, baselines),
        baseline=compute_metrics(baselines, baselines),
        report=PredictionReport(targets),
        intervals=targets[0].intervals if len(targets) == 1 else by_target,
        findings=findings,
    )
