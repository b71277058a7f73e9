"""Scoring a fitted supervised model, with confidence intervals."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize
from mlcli.io.target import with_positive
from mlcli.metrics.error_costs import EXPECTED_COST
from mlcli.metrics.predictions import Predictions, split_class_weights
from mlcli.metrics.scoring import compute_metrics, pair_with_targets
from mlcli.metrics.uncertainty import compute_intervals
from mlcli.tasks.fitted_model import LoadedModel
from mlcli.tasks.parts import Part, load_part, select_fit
from mlcli.tasks.run import Scores, TaskReport
from mlcli.tasks.supervised.scored_rows import ScoredRows, make_scored_rows
from mlcli.tasks.threshold import (
    cross_fit_threshold,
    get_threshold_metric,
    parse_error_costs,
    resolve_threshold,
)

if TYPE_CHECKING:
    from mlcli.tasks.supervised.coverage import CoverageReport
    from mlcli.tasks.supervised.subgroups import SubgroupScores


@dataclass(frozen=True)
class Breakdown:
    """What `evaluate` is asked for beside its scores."""

    # The columns whose subgroups are scored, and the level whose coverage is checked.
    by: tuple[str, ...] = ()
    interval: float | None = None


NO_BREAKDOWN = Breakdown()


@dataclass(frozen=True, eq=False)
class TargetScores:
    predictions: Predictions
    metrics: dict[str, float]
    baseline: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    coverage: "CoverageReport | None" = None
    # By column, and then by its value.
    subgroups: "dict[str, dict[str, SubgroupScores]]" = field(default_factory=dict)


@dataclass(frozen=True)
class PredictionReport(TaskReport):
    targets: list[TargetScores]
    scored_rows: ScoredRows
    has_learned_rows: bool = False


def predict_part(model: LoadedModel, part: Part) -> list[Predictions]:
    """Predict a part with the fit of `select_fit`. Choices made on dev are cross-fitted there."""
    outputs, targets = model.record.oof_predictions if part.is_dev else None, part.data.targets
    outputs = model.fitted.pipeline.predict(part.data.x) if outputs is None else outputs
    request, target = model.request, targets[0]
    if request.positive is not None:
        target = with_positive(model.schema.targets[0], request.positive).info
    swaps = target != targets[0]
    threshold = resolve_threshold(model.fitted, request, swaps)
    if swaps and threshold is not None and request.threshold is None:
        threshold = 1 - threshold
    costs = parse_error_costs(targets, request)
    if costs is None and (costs := parse_error_costs(targets, model.spec)) and swaps:
        costs = costs.swap()
    class_weights = split_class_weights(model.fitted.class_weights, targets)
    each = [
        replace(own, threshold=threshold, class_weights=weights, error_costs=costs)
        for own, weights in zip(pair_with_targets(outputs, part.data), class_weights, strict=True)
    ]
    metric = get_threshold_metric(request) or model.record.validation.threshold_metric
    if not (metric and part.is_dev and request.threshold is None):
        return [replace(each[0], target=target), *each[1:]]
    if metric == EXPECTED_COST:
        return [cross_fit_threshold(replace(each[0], target=target), metric)]
    return [replace(cross_fit_threshold(each[0], metric), target=target)]


def evaluate_supervised(
    model: LoadedModel, on: str | None, breakdown: Breakdown = NO_BREAKDOWN
) -> Scores:
    model, on = select_fit(model, on)
    part, validation = load_part(model, on, breakdown.by), model.record.validation
    each, findings = predict_part(model, part), list(part.findings)
    if on != "train" and on in validation.learned_parts:
        message = (
            f"The saved model learned from {on} rows; these predictions were made before that."
        )
        findings.append(Finding("held_out", message))
    baselines, rows = (
        model.record.get_baseline().predict_like(each),
        max(map(len, each)),
    )
    if len(each) == 1 and rows < len(part.rows):
        message = f"Not scored: {pluralize(len(part.rows) - rows, 'row')} without a target."
        findings.append(Finding("missing_target", message, each[0].target.column))
    source = {**model.spec.sources, **model.request.sources}.get(part.table.source)
    positions = part.table.list_positions()[part.rows]
    scored_rows = make_scored_rows(each, model.schema, part.data.y, positions, source)
    targets = [
        TargetScores(own, own.metrics(), baseline.metrics(), compute_intervals(own))
        for own, baseline in zip(each, baselines, strict=True)
    ]
    if breakdown != NO_BREAKDOWN:
        targets = [_break_down(own, i, model, part, breakdown) for i, own in enumerate(targets)]
    by_target = {scores.predictions.target.column: scores.intervals for scores in targets}
    return Scores(
        on=part.name,
        rows=rows,
        metrics=compute_metrics(each, baselines),
        baseline=compute_metrics(baselines, baselines),
        report=PredictionReport(targets, scored_rows, part.has_learned_rows),
        intervals=targets[0].intervals if len(targets) == 1 else by_target,
        findings=findings,
    )


def _break_down(
    scores: TargetScores, index: int, model: LoadedModel, part: Part, breakdown: Breakdown
) -> TargetScores:
    """Add the coverage and the subgroups of the target at `index`."""
    from mlcli.tasks.supervised.coverage import check_ranges, cross_fit_ranges, summarize_coverage
    from mlcli.tasks.supervised.ranges import require_conformal
    from mlcli.tasks.supervised.subgroups import divide_rows, score_subgroup

    scored, outcomes, coverage = scores.predictions, None, None
    (rows,) = part.data.split_by_target()[index].has_target.nonzero()
    if (level := breakdown.interval) is not None:
        conformal = require_conformal(model.fitted, level)[index]
        check = cross_fit_ranges if part.is_dev else check_ranges
        outcomes = check(conformal, level, scored, part.data, rows)
        coverage = summarize_coverage(level, outcomes, scored)
    subgroups = {
        column: {
            name: score_subgroup(scored.take(own), outcomes and outcomes.take(own))
            for name, own in divide_rows(part.table, column, part.rows[rows]).items()
        }
        for column in map(part.table.require, breakdown.by)
    }
    return replace(scores, coverage=coverage, subgroups=subgroups)
