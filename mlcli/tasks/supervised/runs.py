"""Turning the fits of a holdout or of folds into a scored run."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlcli.core.dataset import TargetInfo
from mlcli.core.fitting import FitContext
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.timing import measure_time
from mlcli.metrics.baseline import fit_baseline
from mlcli.metrics.predictions import split_class_weights
from mlcli.model_selection.cross_validation import (
    CVResult,
    Fold,
    cross_fit_choices,
    cross_validate,
    pool_results,
    score_fold,
)
from mlcli.preprocessing.class_weight import ClassWeighting
from mlcli.preprocessing.pipeline import Pipeline
from mlcli.preprocessing.steps import build_pipeline
from mlcli.tasks.run import Run, TaskReport
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.threshold import (
    choose_threshold,
    cross_fit_threshold,
    get_threshold_metric,
    parse_error_costs,
    with_error_costs,
)
from mlcli.tasks.validation import Validation

# The optimism of a choice falls as 1/rows. From this many dev rows it is not worth two more fits.
_MAX_CROSS_FIT_ROWS = 500
# With more folds, their models are nearly alike, and one refit is far smaller.
_MAX_KEPT_FOLDS = 10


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


def build_unweighted(learner: Learner[Any], spec: RunSpec) -> Pipeline:
    """Class weights move only the decision, so that the probabilities stay calibrated."""
    return build_pipeline(learner, replace(spec, class_weight=None))


def compute_class_weights(splits: TableSplits) -> tuple[float, ...]:
    if not splits.spec.class_weight:
        return ()
    each = map(ClassWeighting(splits.spec.class_weight).compute, splits.train.split_by_target())
    return tuple(weight for own in each for weight in own.tolist() or [1.0])


def fit_and_score(
    learner: Learner[Any], spec: RunSpec, fold: Fold, max_train_rows: int, context: FitContext
) -> CVResult:
    """Fit to one fold. Choices that are made on few validation rows are cross-fitted."""
    pipeline, unused = (
        build_unweighted(learner, spec),
        replace(context, rng=copy.deepcopy(context.rng)),
    )
    result = cross_validate(pipeline, [fold], lambda _: context, max_train_rows, spec.seed)
    (fit,) = result.fits
    if not fold.may_tune or fold.valid is None or len(fold.valid) > _MAX_CROSS_FIT_ROWS:
        return result
    resolved = learner.resolve_params(fold.train.split_by_target()[0])
    if not resolved.needs_validation or fit.oof_predictions is not None or fit.timed_out:
        return result
    with measure_time(result.seconds, "score"):
        fit = cross_fit_choices(pipeline, fold, fit, unused)
        scored = score_fold(fit, fold, max_train_rows, spec.seed)
    return replace(scored, seconds=result.seconds)


def choose_fold_learner(splits: TableSplits, run: Run) -> Learner[Any]:
    """Choose what to fit to the other folds, given the run on the holdout.

    Settings that were tuned on dev are kept where no other fold is scored on dev rows.
    """
    assert splits.folds is not None
    keeps_tuning = splits.folds.ends_with_holdout and not run.learner.keeps_fold_models
    return run.tuned_learner if keeps_tuning else run.learner


def fit_fold(
    splits: TableSplits, learner: Learner[Any], index: int, context: FitContext
) -> CVResult:
    """Fit to a fold of the splits. The result holds the model only if it is to be kept."""
    assert splits.folds is not None
    fold = splits.folds.take(index, may_tune=learner.keeps_fold_models)
    result = fit_and_score(learner, splits.spec, fold, 0, context)
    # By time, the folds have learned only the older rows.
    if (
        learner.keeps_fold_models
        and fold.train.time is None
        and splits.spec.n_folds <= _MAX_KEPT_FOLDS
    ):
        return result
    return replace(result, fits=(replace(result.fits[0], model=None),))


def pool_folds(splits: TableSplits, run: Run, results: Sequence[CVResult]) -> Run:
    """Give the run on the holdout the out-of-fold scores of all the folds, and their models."""
    assert splits.folds is not None
    if splits.folds.ends_with_holdout:
        scored, baseline = {"dev": run.predictions["dev"]}, {"dev": run.baselines["dev"]}
        results = [*results, CVResult((run.fit,), scored, baseline, {})]
    pooled = pool_results(results)
    models = tuple(fit.model for fit in pooled.fits)
    result = CVResult(
        (replace(run.fit, timed_out=any(fit.timed_out for fit in (run.fit, *pooled.fits))),),
        run.predictions | pooled.predictions,
        run.baselines | pooled.baselines,
        {key: run.seconds.get(key, 0) + pooled.seconds.get(key, 0) for key in run.seconds},
    )
    ranked = make_run(splits, run.learner, result)
    return replace(ranked, report=run.report, fold_models=() if None in models else models)


def with_validation_outputs(splits: TableSplits, result: CVResult, outputs: Array) -> CVResult:
    """Put cross-fitted outputs in place of the validation predictions of one target."""
    (fit,), (scored,) = result.fits, result.predictions["dev"]
    if splits.dev is not None and not (splits.folds and splits.spec.dev):
        # `evaluate` reads those of the dev rows from the record.
        on_dev = fit.model.predict(splits.dev.x)
        if splits.folds is None:
            on_dev[splits.dev.has_target] = outputs
        else:
            rows, is_dev = splits.folds.validated_rows, splits.folds.is_dev
            rows = rows[splits.folds.pooled.has_target[rows]]
            on_dev[(np.cumsum(is_dev) - 1)[rows[is_dev[rows]]]] = outputs[is_dev[rows]]
        fit = replace(fit, oof_predictions=on_dev)
    predictions = result.predictions | {"dev": [replace(scored, outputs=outputs)]}
    return replace(result, fits=(fit,), predictions=predictions)


def make_run(splits: TableSplits, learner: Learner[Any], result: CVResult) -> Run:
    """Choose the threshold of a fit, and compute its metrics."""
    (fit,), train, spec = result.fits, splits.train, splits.spec
    threshold_metric = get_threshold_metric(spec) if "dev" in result.predictions else None
    with measure_time(result.seconds, "score"):
        result = with_error_costs(result, parse_error_costs(train.targets, spec))
        threshold = choose_threshold(spec, train.targets, result)
        class_weights = compute_class_weights(splits)
        result = result.with_decision_rule(
            threshold, split_class_weights(class_weights, train.targets)
        )
        if threshold_metric:
            dev = cross_fit_threshold(result.predictions["dev"][0], threshold_metric)
            result = replace(result, predictions=result.predictions | {"dev": [dev]})
        fitted_baseline = fit_baseline(train)
        metrics, baseline = result.compute_metrics(), result.compute_baseline()
    if threshold is not None:
        fit = replace(fit, details=fit.details | {"threshold": threshold})
    labelled = int(train.has_target.sum())
    scored, uses_order = (
        min(labelled, learner.max_eval_rows),
        learner.needs_order or bool(spec.order),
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
            folds=spec.n_folds if splits.folds else 1,
            baseline=fitted_baseline,
            threshold_metric=threshold_metric,
        ),
    )
