"""Classification and regression, for one target or several."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mlcli.core.composition import PipelineModel
from mlcli.core.cost import CostSettings
from mlcli.core.dataset import Dataset, split_outputs
from mlcli.core.deadline import is_past
from mlcli.core.errors import TimedOut, UserError
from mlcli.core.findings import Diagnosis
from mlcli.core.fitting import FitContext, FitResult
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import PARTS
from mlcli.core.timing import measure_time
from mlcli.ensemble.blending import average_models, with_members
from mlcli.io.table import Column, Table
from mlcli.metrics.baseline import fit_baseline
from mlcli.metrics.error_costs import EXPECTED_COST
from mlcli.metrics.predictions import predict_classes, split_class_weights
from mlcli.metrics.registry import THRESHOLD_METRICS, get_cost_metric, list_metrics
from mlcli.model_selection.cross_validation import Fold, cross_validate
from mlcli.tasks.base import TableTask
from mlcli.tasks.final_fit import make_validated_fit
from mlcli.tasks.fitted_model import FittedModel, LoadedModel
from mlcli.tasks.load_table import load_table
from mlcli.tasks.run import Run, Scores
from mlcli.tasks.supervised.diagnosis import diagnose_run, parse_goal
from mlcli.tasks.supervised.evaluation import evaluate_supervised
from mlcli.tasks.supervised.runs import (
    SupervisedReport,
    build_unweighted,
    compute_class_weights,
    fit_and_score,
    make_run,
)
from mlcli.tasks.supervised.scored_rows import make_prediction_columns, make_suffix
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.threshold import parse_error_costs, parse_threshold, resolve_threshold
from mlcli.tasks.validation import Validation


class Supervised(TableTask):
    def load(
        self, spec: RunSpec, learners: Sequence[Learner[Any]], name: str | None
    ) -> TableSplits:
        splits = load_table(spec, learners, name)
        targets, on_dev = splits.train.targets, spec.threshold in THRESHOLD_METRICS
        parse_threshold(targets, "0.5" if on_dev else spec.threshold)
        parse_error_costs(targets, spec)
        if on_dev and splits.dev is None:
            raise UserError("A threshold is chosen on dev, and there is no dev part.")
        if spec.log_target and all(target.classes for target in targets):
            raise UserError(
                "--log-target needs a numeric target.", "Add --task regression if it is one."
            )
        if spec.class_weight and not any(target.classes for target in targets):
            raise UserError("--class-weight needs a target with classes.")
        parse_goal(spec.goal, targets[0])
        compute_class_weights(splits)
        return splits.with_folds(spec.n_folds) if spec.n_folds > 1 else splits

    def suits(self, splits: TableSplits, learner: Learner[Any]) -> bool:
        # Any other algorithm predicts the mean.
        if splits.train.targets[0].cost.name == "quantile":
            return isinstance(learner, CostSettings)
        return all(
            target.task in learner.tasks and (target.kind == "ordinal" or not learner.needs_order)
            for target in splits.train.targets
        )

    def fit(self, splits: TableSplits, learner: Learner[Any], context: FitContext) -> Run:
        spec = splits.spec
        learner.preload(splits.train)
        result = fit_and_score(learner, spec, splits.holdout, learner.max_eval_rows, context)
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
        names += (EXPECTED_COST,) if splits.spec.error_costs else ()
        return sorted(names, key=lambda name: name != get_cost_metric(splits.train.targets[0]))

    def refit(self, splits: TableSplits, run: Run, context: FitContext) -> Run:
        fit = _fit_final_model(splits, run, context)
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
        if spec.threshold is not None:
            spec.refuse(["error_costs"], "With --threshold, predicting")
        threshold = resolve_threshold(fitted, spec)
        class_weights = split_class_weights(fitted.class_weights, infos)
        for target, values, weights in zip(targets, outputs, class_weights, strict=True):
            predicted = values[:, 0]
            if target.classes:
                predicted = predict_classes(values, target.info, threshold, weights)
            suffix = make_suffix(target, targets)
            columns |= make_prediction_columns(target, suffix, predicted, values)
        return columns


def _fit_final_model(splits: TableSplits, run: Run, context: FitContext) -> FitResult[Any]:
    """Make the model of all the training rows: from the folds' models, or else by a refit."""
    if run.members:
        fits = [_fit_final_member(splits, own, context.spawn()) for own in run.members]
        model = with_members(run.fit.model, [fit.model for fit in fits])
        return replace(run.fit, model=model, timed_out=any(fit.timed_out for fit in fits))
    if run.fold_models and splits.folds:
        return replace(
            run.fit, model=average_models(run.fold_models, splits.train), timed_out=False
        )
    if is_past(context.deadline):
        raise TimedOut("There was no time to refit.")
    return build_unweighted(run.tuned_learner, splits.spec).fit(splits.train, None, context)


def _fit_final_member(splits: TableSplits, run: Run, context: FitContext) -> FitResult[Any]:
    """Folds share one encoding, so a member without time for its refit keeps its fit to train."""
    if not splits.folds:
        return _fit_final_model(splits, run, context)
    with suppress(TimedOut):
        if not (fit := _fit_final_model(splits, run, context)).timed_out:
            return fit
    return replace(run.fit, timed_out=False)


def _add_ablations(splits: TableSplits, dev: Dataset, run: Run, deadline: float) -> Run:
    """Fit each target again with only its own labelled rows, to show what the rest was worth."""
    assert isinstance(run.report, SupervisedReport)
    pipeline, ablations = build_unweighted(run.learner, splits.spec), {}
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
