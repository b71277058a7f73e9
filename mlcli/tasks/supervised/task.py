"""Classification and regression, for one target or several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlcli.core.composition import PipelineModel
from mlcli.core.dataset import Dataset, TargetInfo, split_outputs, stack_targets
from mlcli.core.errors import UserError
from mlcli.core.findings import Diagnosis, Finding
from mlcli.core.fitting import FitContext
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.timing import measure_time
from mlcli.io.labels import LabelColumn
from mlcli.io.table import Column, Table
from mlcli.metrics.predictions import predict_classes
from mlcli.metrics.registry import THRESHOLD_METRICS, choose_default_metric, list_metrics
from mlcli.metrics.scoring import compute_priors
from mlcli.model_selection.cross_validation import CVResult, Fold, cross_validate
from mlcli.preprocessing.pipeline import predict_validation
from mlcli.preprocessing.steps import build_pipeline
from mlcli.tasks.base import TableTask
from mlcli.tasks.fitted_model import FittedModel, LoadedModel
from mlcli.tasks.run import Run, Scores, TaskReport
from mlcli.tasks.supervised.diagnosis import diagnose_run, parse_goal
from mlcli.tasks.supervised.evaluation import evaluate_supervised
from mlcli.tasks.supervised.threshold import choose_threshold, parse_threshold
from mlcli.tasks.table_splits import TableSplits, load_table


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
        if spec.cv:
            splits.assign_folds(spec.cv)
        return splits

    def suits(self, splits: TableSplits, learner: Learner[Any]) -> bool:
        return all(
            target.task in learner.tasks and (target.kind == "ordinal" or not learner.needs_order)
            for target in splits.train.targets
        )

    def fit(self, splits: TableSplits, learner: Learner[Any], context: FitContext) -> Run:
        spec = splits.spec
        learner.preload(splits.train)
        pipeline = build_pipeline(learner, spec)
        result = cross_validate(
            pipeline, [splits.holdout], lambda _: context, learner.max_eval_rows, spec.seed
        )
        run = make_run(splits, learner, result)
        has_several = len(splits.train.targets) > 1
        wants_ablation = (
            spec.alone and learner.is_multi_output if has_several else learner.uses_unlabelled
        )
        if splits.dev is None or not wants_ablation:
            return run
        with measure_time(run.seconds, "contrast"):
            return _add_ablations(splits, splits.dev, run, context.deadline)

    def diagnose(self, splits: TableSplits, run: Run, rivals: Sequence[Run]) -> Diagnosis:
        return diagnose_run(splits, run, rivals)

    def list_metrics(self, splits: TableSplits) -> Sequence[str]:
        if len(splits.train.targets) > 1:
            return ["relative_cost"]
        names = list_metrics(splits.train.targets[0])
        return sorted(names, key=lambda name: name != choose_default_metric(names))

    def finish(self, splits: TableSplits, run: Run, context: FitContext) -> Run:
        if not splits.spec.refit or splits.dev is None:
            return run
        singles = splits.dev.split_by_target()
        known = stack_targets(
            [np.where(s.is_labelled, s.y, np.nan) for s in singles], len(splits.dev)
        )
        both = splits.train.concatenate(replace(splits.dev, y=known))
        learner = run.resolved_learner.with_params(run.fit.best_params)
        refit = build_pipeline(learner, splits.spec).fit(both, None, context)
        if refit.timed_out:
            message = (
                "The time limit cut the refit short, so the saved model is fitted on train alone."
            )
            return run.with_findings(Finding("time_limit", message))
        message = "The saved model was refitted on train+dev; the scores are from before that."
        if any((single.has_target & ~single.is_labelled).any() for single in singles):
            message += " Dev rows of a class that train lacks were left out."
        fit = replace(
            run.fit, model=refit.model, oof_predictions=predict_validation(run.fit, splits.dev)
        )
        return replace(run, fit=fit).with_findings(Finding("refitted", message))

    def evaluate(self, model: LoadedModel, on: str | None) -> Scores:
        return evaluate_supervised(model, on)

    def compute_outputs(self, model: PipelineModel, x: Array) -> Array:
        return model.predict(x)

    def predict(self, fitted: FittedModel, table: Table, spec: RunSpec) -> dict[str, Column]:
        targets, columns = fitted.require_schema().targets, dict[str, Column]()
        infos = [target.info for target in targets]
        outputs = split_outputs(self.apply(fitted, table), infos)
        threshold = parse_threshold(infos, spec.threshold, fitted.threshold)
        for target, values in zip(targets, outputs, strict=True):
            suffix = f"_{target.column}" if len(targets) > 1 else ""
            if not target.classes:
                columns[f"prediction{suffix}"] = values[:, 0]
                continue
            labels = predict_classes(values, target.info, threshold)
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
        result = result.with_threshold(threshold)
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
        priors=compute_priors(train),
        threshold=threshold,
    )


def score_out_of_fold(
    splits: TableSplits, run: Run, n_folds: int, make_context: Callable[[int], FitContext]
) -> Run:
    """Give `run` the scores of a K-fold cross-validation on train and dev, in place of its own."""
    pipeline, max_rows = (
        build_pipeline(run.learner, splits.spec),
        run.learner.max_eval_rows // n_folds,
    )
    result = cross_validate(
        pipeline, splits.make_folds(n_folds), make_context, max_rows, splits.spec.seed
    )
    result = result.with_threshold(run.threshold)
    return replace(
        run,
        predictions=result.predictions,
        metrics=result.compute_metrics(),
        baseline=result.compute_baseline(),
        seconds=result.seconds,
    )


def _add_ablations(splits: TableSplits, dev: Dataset, run: Run, deadline: float) -> Run:
    """Fit each target again with only its own labelled rows, to show what the rest was worth."""
    assert isinstance(run.report, SupervisedReport)
    pipeline, ablations = build_pipeline(run.learner, splits.spec), {}
    for train, valid in zip(splits.train.split_by_target(), dev.split_by_target(), strict=True):
        fold = Fold(train.drop_unlabelled(), valid, may_tune=True)
        result = cross_validate(
            pipeline, [fold], lambda _: FitContext.from_seed(splits.spec.seed, deadline)
        )
        ablations[train.targets[0].column] = result.with_threshold(run.threshold).compute_metrics()[
            "dev"
        ]
    unlabelled, details = int((~splits.train.has_target).sum()), run.fit.details
    if len(ablations) == 1:
        details = details | {"unlabelled_rows": unlabelled}
    report = replace(run.report, ablations=ablations, unlabelled_rows=unlabelled)
    return replace(run, fit=replace(run.fit, details=details), report=report)
