"""Scoring a fitted supervised model, with confidence intervals."""

from dataclasses import dataclass, replace

from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize
from mlcli.io.target import with_positive
from mlcli.metrics.predictions import Predictions, split_class_weights
from mlcli.metrics.scoring import compute_metrics, pair_with_targets
from mlcli.metrics.uncertainty import compute_intervals
from mlcli.tasks.fitted_model import LoadedModel
from mlcli.tasks.parts import Part, load_part, select_fit
from mlcli.tasks.run import Scores, TaskReport
from mlcli.tasks.threshold import cross_fit_threshold, parse_threshold


@dataclass(frozen=True, eq=False)
class TargetScores:
    predictions: Predictions
    metrics: dict[str, float]
    baseline: dict[str, float]
    intervals: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class PredictionReport(TaskReport):
    targets: list[TargetScores]
    has_learned_rows: bool = False


def predict_part(model: LoadedModel, part: Part) -> list[Predictions]:
    """Predict a part with the fit of `select_fit`. Choices made on dev are cross-fitted there."""
    outputs, targets = model.record.oof_predictions if part.is_dev else None, part.data.targets
    outputs = model.fitted.pipeline.predict(part.data.x) if outputs is None else outputs
    threshold = parse_threshold(targets, model.request.threshold, model.fitted.threshold)
    class_weights = split_class_weights(model.fitted.class_weights, targets)
    each = [
        replace(own, threshold=threshold, class_weights=weights)
        for own, weights in zip(pair_with_targets(outputs, part.data), class_weights, strict=True)
    ]
    metric = model.record.validation.threshold_metric
    if metric and part.is_dev and model.request.threshold is None:
        return [cross_fit_threshold(each[0], metric)]
    return each


def evaluate_supervised(model: LoadedModel, on: str | None) -> Scores:
    model, on = select_fit(model, on)
    part, request, validation = load_part(model, on), model.request, model.record.validation
    each, findings = predict_part(model, part), list(part.findings)
    if on != "train" and on in validation.learned_parts:
        message = (
            f"The saved model learned from {on} rows; these predictions were made before that."
        )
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
        model.record.get_baseline().predict_like(each),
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
        report=PredictionReport(targets, part.has_learned_rows),
        intervals=targets[0].intervals if len(targets) == 1 else by_target,
        findings=findings,
    )
