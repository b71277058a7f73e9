"""Anomaly detection: a score for each row, and a threshold from which it is flagged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlcli.algorithms.anomaly.base import DEFAULT_CONTAMINATION
from mlcli.core import registry
from mlcli.core.composition import PipelineModel
from mlcli.core.dataset import Dataset, TargetInfo
from mlcli.core.errors import UserError
from mlcli.core.findings import Diagnosis, Finding, Suggestion, suggest_evaluation, suggest_training
from mlcli.core.fitting import FitContext
from mlcli.core.formatting import format_number, quote
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import PARTS
from mlcli.core.stored import InvalidModel
from mlcli.core.timing import measure_time
from mlcli.engines.feature_statistics import FeatureStatistics
from mlcli.io.numbers import to_number
from mlcli.io.table import Column, Table
from mlcli.io.target import Target
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.ranking import find_best_threshold
from mlcli.metrics.registry import THRESHOLD_METRICS
from mlcli.metrics.uncertainty import Z95, compute_intervals
from mlcli.tasks.anomaly.scores import (
    LABEL_METRICS,
    compute_synthetic_auc,
    find_contamination_threshold,
    pair_with_labels,
)
from mlcli.tasks.anomaly.top_anomalies import AnomalousRow, find_top_anomalies
from mlcli.tasks.base import TableTask
from mlcli.tasks.fitted_model import FittedModel, LoadedModel
from mlcli.tasks.load_table import load_table
from mlcli.tasks.parts import select_fit
from mlcli.tasks.run import Run, Scores, TaskReport
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.threshold import cross_fit_threshold
from mlcli.tasks.unsupervised import (
    attach_labels,
    compute_reconstruction_metrics,
    diagnose_convergence,
    find_reducer,
    fit_without_labels,
    load_features,
    name_components,
    suggest_other_params,
    suggest_prediction,
)
from mlcli.tasks.validation import Validation

_LISTED_AT_TRAINING, _LISTED_AT_EVALUATION = 5, 10
_GOOD_AUC = 0.8


@dataclass(frozen=True)
class AnomalyReport(TaskReport):
    threshold: float
    top_anomalies: list[AnomalousRow]
    target: TargetInfo | None


class AnomalyDetection(TableTask):
    def load(
        self, spec: RunSpec, learners: Sequence[Learner[Any]], name: str | None
    ) -> TableSplits:
        if len(spec.target) > 1:
            raise UserError("Anomalies are scored against one target.", "--drop the others.")
        # Here the positive class may be one of any number of classes.
        splits = load_table(replace(spec, positive=None), learners, name)
        splits = replace(splits, spec=replace(splits.spec, positive=spec.positive))
        assert splits.schema is not None
        target = _mark_anomalous_class(splits.schema.targets, spec.positive)
        if target and len(target.classes) == 2 and spec.positive is None:
            target = _mark_rarer_class(target, splits)
        if spec.threshold not in THRESHOLD_METRICS:
            _parse_threshold(spec.threshold)
        elif not (target and target.positive is not None and splits.dev):
            raise UserError("A threshold is chosen on dev labels, and there are none.")
        return splits if target is None else splits.with_targets((target,))

    def fit(self, splits: TableSplits, learner: Learner[Any], context: FitContext) -> Run:
        seconds, metrics = dict[str, float](), {}
        fit, target = (
            fit_without_labels(splits, learner, context, seconds),
            _get_target(splits.train),
        )
        with measure_time(seconds, "score"):
            statistics = FeatureStatistics.of(splits.train)
            scores = {part: fit.model.score_samples(data.x) for part, data in splits.parts.items()}
            threshold, origin, metric, findings = _choose_threshold(
                splits, fit.params["contamination"], scores
            )
            for part, data in splits.parts.items():
                metrics[part], baseline = _measure(
                    fit.model,
                    statistics,
                    data,
                    scores[part],
                    threshold,
                    metric if part == "dev" else None,
                )
        top = []
        for part, data in splits.parts.items():
            # The rows of a ready dev part are in another file.
            if len(rows := np.flatnonzero(splits.split_ids == PARTS.index(part))):
                top += find_top_anomalies(
                    fit.model, statistics, data, scores[part], rows, target, _LISTED_AT_TRAINING
                )
        top = sorted(top, key=lambda row: (-row.score, row.row))[:_LISTED_AT_TRAINING]
        details = fit.details | {"threshold": f"{format_number(threshold)} ({origin})"}
        return Run(
            learner=learner,
            fit=replace(fit, details=details),
            metrics=metrics,
            baseline=baseline,
            report=AnomalyReport(threshold, top, target),
            seconds=seconds,
            threshold=threshold,
            feature_statistics=statistics,
            validation=Validation(threshold_metric=metric),
        ).with_findings(*findings)

    def refit(self, splits: TableSplits, run: Run, context: FitContext) -> Run:
        """A threshold that was chosen on labels carries over as the share of the rows it flags."""
        if run.validation.threshold_metric is None:
            return super().refit(splits, run, context)
        refit = super().refit(
            replace(splits, spec=replace(splits.spec, threshold=None)), run, context
        )
        sizes = [splits.rows[part] for part in run.metrics]
        share = float(np.average([own["flagged"] for own in run.metrics.values()], weights=sizes))
        scores = refit.fit.model.score_samples(splits.train.x)
        threshold = find_contamination_threshold(share, scores, splits.train.weight)
        assert isinstance(refit.report, AnomalyReport)
        return replace(
            refit, threshold=threshold, report=replace(refit.report, threshold=threshold)
        )

    def finish(self, splits: TableSplits, run: Run, context: FitContext) -> Run:
        """Show the threshold of the model that is saved."""
        run = super().finish(splits, run, context)
        assert run.threshold is not None
        origin = str(run.fit.details["threshold"]).partition(" ")[2]
        details = run.fit.details | {"threshold": f"{format_number(run.threshold)} {origin}"}
        return replace(run, fit=replace(run.fit, details=details))

    def diagnose(self, splits: TableSplits, run: Run, rivals: Sequence[Run]) -> Diagnosis:
        diagnosis = diagnose_convergence(run.fit.history) or _judge(splits, run)
        suggestions, has_labels = (
            suggest_other_params(splits, run, diagnosis.verdict),
            "roc_auc" in run.validation_metrics,
        )
        if has_labels and diagnosis.verdict in ("underfitting", "no_signal"):
            suggestions.append(
                suggest_training(
                    registry.DEFAULT, task=None, positive=None, threshold=None, metric=None
                )
            )
        else:
            suggestions.append(suggest_prediction(splits.spec, "flagged.csv"))
            if has_labels and splits.rows["test"]:
                suggestions.append(suggest_evaluation(has_test=True))
        if not has_labels and "reduction" in run.learner.tasks and splits.spec.task is None:
            suggestions.append(suggest_training(run.algorithm, task="reduction"))
        if splits.dev and not rivals:
            suggestions.append(Suggestion("compare", {"task": splits.task}))
        return diagnosis.with_suggestions(suggestions)

    def list_metrics(self, splits: TableSplits) -> Sequence[str]:
        target = _get_target(splits.train)
        return LABEL_METRICS if target and target.positive is not None else ["synthetic_auc"]

    def probe(self, fitted: FittedModel) -> None:
        super().probe(fitted)
        if fitted.threshold is None or fitted.feature_statistics is None:
            raise InvalidModel("a detector lacks its threshold or its statistics")

    def evaluate(self, model: LoadedModel, on: str | None) -> Scores:
        model, on = select_fit(model, on)
        pipeline, statistics, part = (
            model.fitted.pipeline,
            model.fitted.feature_statistics,
            load_features(model, on),
        )
        assert statistics is not None
        data = attach_labels(
            part, _mark_anomalous_class(model.schema.targets, model.request.positive)
        )
        scores, threshold = (
            pipeline.score_samples(data.x),
            _get_threshold(model.fitted, model.request),
        )
        is_chosen_here = part.is_dev and model.request.threshold is None
        metric = model.record.validation.threshold_metric if is_chosen_here else None
        (metrics, baseline), target = (
            _measure(pipeline, statistics, data, scores, threshold, metric),
            _get_target(data),
        )
        top = find_top_anomalies(
            pipeline, statistics, data, scores, part.rows, target, _LISTED_AT_EVALUATION
        )
        labelled = _pair(scores, data, threshold, metric)
        intervals = compute_intervals(labelled) if labelled else {}
        return Scores(
            on=part.name,
            rows=len(part.rows),
            metrics=metrics,
            baseline=baseline,
            report=AnomalyReport(threshold, top, target),
            intervals={name: bounds for name, bounds in intervals.items() if name in metrics},
            findings=part.findings,
        )

    def compute_outputs(self, model: PipelineModel, x: Array) -> Array:
        """Compute each row's score, followed by its components if the model has any."""
        scores = model.score_samples(x)
        return np.column_stack([scores, model.transform(x)] if find_reducer(model) else [scores])

    def predict(self, fitted: FittedModel, table: Table, spec: RunSpec) -> dict[str, Column]:
        outputs = self.apply(fitted, table)
        flags = (outputs[:, 0] >= _get_threshold(fitted, spec)).astype(int)
        return name_components(outputs[:, 1:]) | {"anomaly": flags, "anomaly_score": outputs[:, 0]}


def _get_target(data: Dataset) -> TargetInfo | None:
    return data.targets[0] if data.targets else None


def _mark_anomalous_class(targets: Sequence[Target], positive: str | None) -> Target | None:
    target = targets[0] if targets else None
    if positive is None:
        return target
    if target is None or not target.classes:
        raise UserError("--positive needs a target with classes.")
    return replace(target, positive=target.info.find_class(positive))


def _mark_rarer_class(target: Target, splits: TableSplits) -> Target:
    labels = np.concatenate([data.y for data in splits.parts.values()])
    first, second = np.sum(labels == 0), np.sum(labels == 1)
    return target if first == second else replace(target, positive=int(second < first))


def _parse_threshold(text: str | None) -> float | None:
    value = None if text is None else to_number(text)
    if text is not None and (value is None or not math.isfinite(value)):
        raise UserError(
            f"--threshold must be an anomaly score, not {quote(text)}.",
            f"`train` can also choose it on dev labels, by {', '.join(THRESHOLD_METRICS)}.",
        )
    return value


def _get_threshold(fitted: FittedModel, spec: RunSpec) -> float:
    given = _parse_threshold(spec.threshold)
    assert fitted.threshold is not None
    return fitted.threshold if given is None else given


def _choose_threshold(
    splits: TableSplits, contamination: float | None, scores: dict[str, Array]
) -> tuple[float, str, str | None, list[Finding]]:
    """Return the threshold, where it comes from, the metric that chose it, and any findings."""
    wanted, findings = splits.spec.threshold, list[Finding]()
    if wanted not in THRESHOLD_METRICS and (given := _parse_threshold(wanted)) is not None:
        return given, "as given", None, findings
    if splits.dev and (wanted or not contamination):
        dev = pair_with_labels(scores["dev"], splits.dev, _get_target(splits.dev))
        if dev and dev.y.any():
            metric = wanted or "f1"
            return (
                find_best_threshold(dev.rankings[0], dev.weights, metric),
                f"best {metric} on dev",
                metric,
                findings,
            )
        if dev:
            message = "Dev has no labelled anomaly, so the threshold comes from contamination."
            findings.append(Finding("no_anomalies", message))
    contamination = contamination or DEFAULT_CONTAMINATION
    threshold = find_contamination_threshold(contamination, scores["train"], splits.train.weight)
    return threshold, f"contamination {contamination:g}", None, findings


def _pair(scores: Array, data: Dataset, threshold: float, metric: str | None) -> Predictions | None:
    """Pair scores with labels. A threshold that `metric` chose on these rows is cross-fitted."""
    labelled = pair_with_labels(scores, data, _get_target(data), threshold)
    return cross_fit_threshold(labelled, metric) if labelled and metric else labelled


def _measure(
    model: PipelineModel,
    statistics: FeatureStatistics,
    data: Dataset,
    scores: Array,
    threshold: float,
    threshold_metric: str | None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Compute the metrics, and those of a score drawn at random."""
    if labelled := _pair(scores, data, threshold, threshold_metric):
        found = labelled.metrics()
        metrics = {name: found[name] for name in LABEL_METRICS}
        share = float(np.average(labelled.y, weights=labelled.weights))
        baseline = {"roc_auc": 0.5, "average_precision": share, "precision": share}
    else:
        metrics, baseline = (
            {"synthetic_auc": compute_synthetic_auc(model, statistics, data)},
            {"synthetic_auc": 0.5},
        )
    metrics["flagged"] = float(np.average(scores >= threshold, weights=data.weight))
    return metrics | compute_reconstruction_metrics(model, data), baseline


def _judge(splits: TableSplits, run: Run) -> Diagnosis:
    train = run.metrics["train"]["flagged"]
    if splits.dev is None:
        return Diagnosis(
            None, f"{train:.1%} of the rows are flagged. None were held out as a check."
        )
    dev, data = run.metrics["dev"], splits.dev
    flagged = f"The threshold flags {train:.1%} of train and {dev['flagged']:.1%} of dev"
    # Dev may simply hold more anomalies, so those that are known to be such don't count.
    usual, alarms = (m["flagged"] * (1 - m.get("precision", 0)) for m in run.metrics.values())
    if alarms > 1.5 * usual + 3 * math.sqrt(max(usual, 1 / len(data)) / len(data)):
        return Diagnosis("overfitting", f"{flagged}: new rows look anomalous just for being new.")
    if not math.isfinite(auc := dev.get("roc_auc", math.nan)):
        return Diagnosis(
            "good_fit", f"{flagged}. Only labels can tell whether those are the right rows."
        )
    rows = np.count_nonzero(~np.isnan(data.y))
    anomalies = np.count_nonzero(data.y == data.targets[0].positive)
    ranked = f"An anomaly outscores a normal row in {auc:.1%} of dev pairs"
    # The spread of the AUC of random scores (Mann and Whitney).
    if auc < 0.5 + Z95 * math.sqrt((rows + 1) / (12 * anomalies * (rows - anomalies))):
        return Diagnosis(
            "no_signal", f"{ranked}, which chance could do with {anomalies:,} of them."
        )
    if auc < _GOOD_AUC:
        return Diagnosis(
            "underfitting", f"{ranked}. Many do not look anomalous; a classifier may find them."
        )
    return Diagnosis("good_fit", f"{ranked}.")
