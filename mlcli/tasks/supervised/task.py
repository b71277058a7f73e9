"""Classification and regression, for one target or several."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mlcli.core.composition import PipelineModel
from mlcli.core.dataset import Dataset, TargetInfo, split_outputs
from mlcli.core.errors import TimedOut, UserError
from mlcli.core.findings import Diagnosis
from mlcli.core.fitting import FitContext, FitResult
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import PARTS
from mlcli.core.timing import measure_time
from mlcli.io.labels import LabelColumn
from mlcli.io.table import Column, Table
from mlcli.metrics.baseline import fit_baseline
from mlcli.metrics.predictions import predict_classes, split_class_weights
from mlcli.metrics.registry import THRESHOLD_METRICS, choose_default_metric, list_metrics
from mlcli.model_selection.cross_validation import (
    CVResult,
    Fold,
    cross_fit_choices,
    cross_validate,
    score_fold,
)
from mlcli.preprocessing.class_weight import ClassWeighting
from mlcli.preprocessing.pipeline import Pipeline
from mlcli.preprocessing.steps import build_pipeline
from mlcli.tasks.base import TableTask
from mlcli.tasks.final_fit import make_validated_fit
from mlcli.tasks.fitted_model import FittedModel, LoadedModel
from mlcli.tasks.load_table import load_table
from mlcli.tasks.run import Run, Scores, TaskReport
from mlcli.tasks.supervised.diagnosis import diagnose_run, parse_goal
from mlcli.tasks.supervised.evaluation import evaluate_supervised
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.threshold import choose_threshold, cross_fit_threshold, parse_threshold
from mlcli.tasks.validation import Validation

# The optimism of a choice falls as 1/rows. From this many dev rows it is not worth two more fits.
_MAX_CROSS_FIT_ROWS = 500


@dataclass(frozen=True)
class SupervisedReport(TaskReport):
    targets: tuple[TargetInfo, ...]
    # How many train rows were scored, and whether those are a sample.
    train_rows_scored: int
    is_sample: bool
    # Whether the order of the classes was asked to matter.
    uses_order: bool
    # By target, the dev metrics of a fit without the other targets, or without unlabelled rows.
    ablations: dict[str, dict[str, float]] = field(default_factory=dict)
    unlabelled_rows: int = 0


class Supervised(TableTask):
    def load(
        self, spec: RunSpec, learners: Sequence[Learner[Any]], name: str | None
    ) -> TableSplits:
        splits = load_table(spec, learners, name)
        targets, on_dev = splits.train.targets, spec.threshold in THRESHOLD_METRICS
        parse_threshold(targets, "0.5" if on_dev else spec.threshold)
        if on_dev and splits.dev is None:
            raise UserError("A threshold is chosen on dev, and there is no dev part.")
        if spec.log_target and all(target.classes for target in targets):
            raise UserError(
                "--log-target needs a numeric target.", "Add --task regression if it is one."
            )
        if spec.class_weight and not any(target.classes for target in targets):
            raise UserError("--class-weight needs a target with classes.")
        parse_goal(spec.goal, targets[0])
        if spec.n_folds > 1:
            splits.assign_folds(spec.n_folds)
        _compute_class_weights(splits)
        return splits

    def suits(self, splits: TableSplits, learner: Learner[Any]) -> bool:
        return all(
            target.task in learner.tasks and (target.kind == "ordinal" or not learner.needs_order)
            for target in splits.train.targets
        )

    def fit(self, splits: TableSplits, learner: Learner[Any], context: FitContext) -> Run:
        spec = splits.spec
        learner.preload(splits.train)
        pipeline, unused = (
            _build_unweighted(learner, spec),
            replace(context, rng=copy.deepcopy(context.rng)),
        )
        result = cross_validate(
            pipeline, [splits.holdout], lambda _: context, learner.max_eval_rows, spec.seed
        )
        if _chose_on_few_rows(learner, splits, fit := result.fits[0]):
            with measure_time(result.seconds, "score"):
                fit = cross_fit_choices(pipeline, splits.holdout, fit, unused)
                scored = score_fold(fit, splits.holdout, learner.max_eval_rows, spec.seed)
            result = replace(scored, seconds=result.seconds)
        run = make_run(splits, learner, result)
        has_several = len(splits.train.targets) > 1
        wants_ablation = (
            spec.alone and learner.is_multi_output if has_several else learner.uses_unlabelled
        )
        if splits.dev is None or not wants_ablation:
            return run
        with measure_time(run.seconds, "contrast"), suppress(TimedOut):
            run = _add_ablations(splits, splits.dev, run, context.deadline)
        return run

    def diagnose(self, splits: TableSplits, run: Run, rivals: Sequence[Run]) -> Diagnosis:
        return diagnose_run(splits, run, rivals)

    def list_metrics(self, splits: TableSplits) -> Sequence[str]:
        if len(splits.train.targets) > 1:
            return ["relative_cost"]
        names = list_metrics(splits.train.targets[0])
        return sorted(names, key=lambda name: name != choose_default_metric(names))

    def refit(self, splits: TableSplits, run: Run, context: FitContext) -> Run:
        fit = _build_unweighted(run.tuned_learner, splits.spec).fit(splits.train, None, context)
        validation = Validation(baseline=fit_baseline(splits.train))
        return replace(run, fit=fit, schema=splits.schema, validation=validation)

    def finish(self, splits: TableSplits, run: Run, context: FitContext) -> Run:
        finished = super().finish(splits, run, context)
        if finished.validation.learned_parts != PARTS:
            return finished
        # The test score should come from the newest fit that has not learned the test rows.
        earlier = self.try_refit(splits, PARTS[:2], run, context)
        if earlier is None:
            return finished
        before_test = make_validated_fit(earlier[1], earlier[0].schema)
        return replace(finished, validation=replace(finished.validation, before_test=before_test))

    def evaluate(self, model: LoadedModel, on: str | None) -> Scores:
        return evaluate_supervised(model, on)

    def compute_outputs(self, model: PipelineModel, x: Array) -> Array:
        return model.predict(x)

    def predict(self, fitted: FittedModel, table: Table, spec: RunSpec) -> dict[str, Column]:
        targets, columns = fitted.require_schema().targets, dict[str, Column]()
        infos = [target.info for target in targets]
        outputs = split_outputs(self.apply(fitted, table), infos)
        threshold = parse_threshold(infos, spec.threshold, fitted.threshold)
        class_weights = split_class_weights(fitted.class_weights, infos)
        for target, values, weights in zip(targets, outputs, class_weights, strict=True):
            suffix = f"_{target.column}" if len(targets) > 1 else ""
            if not target.classes:
                columns[f"prediction{suffix}"] = values[:, 0]
                continue
            labels = predict_classes(values, target.info, threshold, weights)
            columns[f"prediction{suffix}"] = LabelColumn(
                labels, list(target.classes), target.label_type
            )
            columns |= {
                f"p{suffix}_{label}": values[:, i] for i, label in enumerate(target.classes)
            }
        return columns


def make_run(splits: TableSplits, learner: Learner[Any], result: CVResult) -> Run:
    """Choose the threshold of a fit to the holdout, and compute its metrics."""
    (fit,), train = result.fits, splits.train
    with measure_time(result.seconds, "score"):
        threshold = choose_threshold(splits.spec.threshold, train.targets, result)
        class_weights = _compute_class_weights(splits)
        result = _decide(splits, result, threshold, class_weights)
        fitted_baseline = fit_baseline(train)
        metrics, baseline = result.compute_metrics(), result.compute_baseline()
    if threshold is not None:
        fit = replace(fit, details=fit.details | {"threshold": threshold})
    labelled = int(train.has_target.sum())
    scored, uses_order = (
        min(labelled, learner.max_eval_rows),
        learner.needs_order or bool(splits.spec.order),
    )
    return Run(
        learner=learner,
        fit=fit,
        metrics=metrics,
        baseline=baseline,
        report=SupervisedReport(train.targets, scored, scored < labelled, uses_order),
        seconds=result.seconds,
        predictions=result.predictions,
        baselines=result.baselines,
        threshold=threshold,
        class_weights=class_weights,
        validation=Validation(
            baseline=fitted_baseline, threshold_metric=_get_threshold_metric(splits)
        ),
    )


def score_out_of_fold(
    splits: TableSplits, run: Run, n_folds: int, make_context: Callable[[int], FitContext]
) -> Run:
    """Give `run` the scores of a K-fold cross-validation on train and dev, in place of its own."""
    pipeline, max_rows = (
        _build_unweighted(run.learner, splits.spec),
        run.learner.max_eval_rows // n_folds,
    )
    result = cross_validate(
        pipeline, splits.make_folds(n_folds), make_context, max_rows, splits.spec.seed
    )
    result = _decide(splits, result, run.threshold, run.class_weights)
    return replace(
        run,
        predictions=result.predictions,
        metrics=result.compute_metrics(),
        baseline=result.compute_baseline(),
        baselines=result.baselines,
        validation=replace(run.validation, folds=n_folds),
        seconds=result.seconds,
    )


def _add_ablations(splits: TableSplits, dev: Dataset, run: Run, deadline: float) -> Run:
    """Fit each target again with only its own labelled rows, to show what the rest was worth."""
    assert isinstance(run.report, SupervisedReport)
    pipeline, ablations = _build_unweighted(run.learner, splits.spec), {}
    class_weights = split_class_weights(run.class_weights, dev.targets)
    for train, valid, weights in zip(
        splits.train.split_by_target(), dev.split_by_target(), class_weights, strict=True
    ):
        fold = Fold(train.drop_unlabelled(), valid, may_tune=True)
        result = cross_validate(
            pipeline, [fold], lambda _: FitContext.from_seed(splits.spec.seed, deadline)
        )
        result = result.with_decision_rule(run.threshold, [weights])
        ablations[train.targets[0].column] = result.compute_metrics()["dev"]
    unlabelled, details = int((~splits.train.has_target).sum()), run.fit.details
    if len(ablations) == 1:
        details = details | {"unlabelled_rows": unlabelled}
    report = replace(run.report, ablations=ablations, unlabelled_rows=unlabelled)
    return replace(run, fit=replace(run.fit, details=details), report=report)


def _build_unweighted(learner: Learner[Any], spec: RunSpec) -> Pipeline:
    """Class weights move only the decision, so that the probabilities stay calibrated."""
    return build_pipeline(learner, replace(spec, class_weight=None))


def _compute_class_weights(splits: TableSplits) -> tuple[float, ...]:
    if not splits.spec.class_weight:
        return ()
    each = map(ClassWeighting(splits.spec.class_weight).compute, splits.train.split_by_target())
    return tuple(weight for own in each for weight in own.tolist() or [1.0])


def _get_threshold_metric(splits: TableSplits) -> str | None:
    return splits.spec.threshold if splits.spec.threshold in THRESHOLD_METRICS else None


def _decide(
    splits: TableSplits, result: CVResult, threshold: float | None, class_weights: Sequence[float]
) -> CVResult:
    """Turn probabilities into classes. A threshold that is chosen on dev is cross-fitted there."""
    result = result.with_decision_rule(
        threshold, split_class_weights(class_weights, splits.train.targets)
    )
    if metric := _get_threshold_metric(splits):
        dev = cross_fit_threshold(result.predictions["dev"][0], metric)
        return replace(result, predictions=result.predictions | {"dev": [dev]})
    return result


def _chose_on_few_rows(learner: Learner[Any], splits: TableSplits, fit: FitResult[Any]) -> bool:
    """Say whether a fit's dev predictions rest on choices made on those same few rows."""
    if splits.dev is None or len(splits.dev) > _MAX_CROSS_FIT_ROWS:
        return False
    resolved = learner.resolve_params(splits.train.split_by_target()[0])
    return resolved.needs_validation and fit.oof_predictions is None and not fit.timed_out
