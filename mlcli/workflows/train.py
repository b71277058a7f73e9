"""Fit one algorithm and diagnose it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from mlcli.core import registry
from mlcli.core.deadline import split_time
from mlcli.core.errors import TimedOut, UserError
from mlcli.core.findings import Diagnosis, suggest_training
from mlcli.core.fitting import Diverged, History
from mlcli.core.learner import SUPERVISED, Learner
from mlcli.core.params import flatten_settings
from mlcli.core.timing import measure_time
from mlcli.model_selection.folds import choose_fold_count
from mlcli.model_selection.session import Progress, Session, ignore_progress, open_session
from mlcli.tasks import get_task
from mlcli.tasks.fitted_model import FittedModel
from mlcli.tasks.run import DataSplits, Run
from mlcli.tasks.supervised.diagnosis import is_borderline
from mlcli.tasks.supervised.held_out import calibrate, collect_held_out, require_held_out
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.validation import Validation
from mlcli.workflows.config import Config
from mlcli.workflows.fitting import fit_run, reserve_refit_time, validate_run
from mlcli.workflows.load_data import get_ranking_metric, load_splits
from mlcli.workflows.results import TrainResult
from mlcli.workflows.suggestions import complete_diagnosis
from mlcli.workflows.trained_model import TrainedModel

# With fewer dev rows, most verdicts are close calls; with more, few are.
_BORDERLINE_DEV_ROWS, _QUICK_SECONDS = (100, 1500), 0.1


def train(config: Config, progress: Progress = ignore_progress) -> TrainResult:
    config = replace(config, algorithm=config.chosen_algorithm, algorithms=())
    learner = registry.create(config.chosen_algorithm, config.params)
    with open_session(config, progress) as session:
        return train_on_splits(load_splits(config, [learner], session), config, session)


def train_on_splits(splits: DataSplits, config: Config, session: Session) -> TrainResult:
    """Fit the config's algorithm. A fit that diverges gives a result without a model."""
    learner = registry.create(config.chosen_algorithm, config.params)
    if config.predictions:
        require_held_out(splits)
    # The refit has a third more rows than the fit.
    session = reserve_refit_time(splits, session, 0.55 / splits.spec.n_folds)
    try:
        first = replace(session, deadline=split_time(session.deadline, 1 / splits.spec.n_folds))
        run = _blend_out_of_fold(splits, learner, config, session) or validate_run(
            splits, fit_run(learner, splits, first), session
        )
    except Diverged as error:
        return _make_diverged_result(splits, config, learner, error)
    diagnosis = diagnose_and_time(splits, run, [], session)
    with measure_time(run.seconds, "diagnose"), suppress(UserError):
        diagnosis = _settle_borderline(splits, run, diagnosis, session)
    return make_result(splits, config, run, diagnosis, session)


def _settle_borderline(
    splits: DataSplits, run: Run, diagnosis: Diagnosis, session: Session
) -> Diagnosis:
    """Judge a quick fit again out of fold, if its verdict may be the luck of the dev rows."""
    spec, (fewest, most) = splits.spec, _BORDERLINE_DEV_ROWS
    if run.algorithm != registry.DEFAULT:
        # It needs a boosting reference in each fold too, which would be most of a small run's work.
        fewest *= 3
    if not isinstance(splits, TableSplits) or splits.task not in SUPERVISED:
        return diagnosis
    is_cheap = (
        fewest <= splits.rows["dev"] <= most
        and run.learner.estimate_fit_time(splits.train) < _QUICK_SECONDS
    )
    if spec.cv or spec.dev or session.deadline < math.inf or not is_cheap:
        return diagnosis
    if not is_borderline(splits, run, diagnosis.verdict):
        return diagnosis
    splits = splits.with_folds(choose_fold_count(splits.rows["train"], splits.rows["dev"]))
    settled = get_task(splits.task).diagnose(splits, validate_run(splits, run, session), [])
    remark = f" These figures are from {splits.spec.cv} folds, as dev alone was a close call."
    return replace(settled, evidence=settled.evidence + remark)


def _blend_out_of_fold(
    splits: DataSplits, learner: Learner[Any], config: Config, session: Session
) -> Run | None:
    """Under cross-validation, fit the weights of an ensemble out of fold, as `compare` does."""
    if not isinstance(splits, TableSplits) or not splits.folds or splits.task not in SUPERVISED:
        return None
    from mlcli.ensemble.blending import Ensemble
    from mlcli.workflows.ranking import blend_members

    if not isinstance(learner, Ensemble) or learner.weights:
        return None
    return blend_members(splits, learner, config, session)


def diagnose_and_time(
    splits: DataSplits, run: Run, rivals: Sequence[Run], session: Session
) -> Diagnosis:
    session.progress("Diagnosing", 0, 0)
    with measure_time(run.seconds, "diagnose"):
        try:
            return get_task(splits.task).diagnose(splits, run, rivals)
        except TimedOut:
            longer = suggest_training(run.algorithm, time_limit=None)
            return Diagnosis(None, "The time limit left no time to judge the fit.", (longer,))


def make_result(
    splits: DataSplits, config: Config, run: Run, diagnosis: Diagnosis, session: Session
) -> TrainResult:
    """Make the final model of a run, and its result. `config` names the run's algorithm."""
    context = session.make_context(config.seed, "Refitting", session.refit_deadline)
    # The refit has a baseline of its own, and the record keeps the one that dev was scored against.
    baseline = run.validation.baseline
    with measure_time(run.seconds, "refit"):
        run = get_task(splits.task).finish(splits, run, context)
    fit = run.fit
    result = replace(
        _start_result(splits, config, fit.params, diagnosis),
        rows=run.rows or splits.rows,
        metrics=run.metrics,
        baseline=run.baseline,
        curve=fit.history,
        details=fit.details,
        best_params=fit.best_params,
        findings=(*splits.findings, *fit.findings),
        seconds=splits.seconds | run.seconds,
        priors=baseline.priors if baseline else (),
        oof_predictions=fit.oof_predictions,
        validation=replace(run.validation, structure=splits.structure),
        report=run.report,
        rows_per_second=run.rows_per_second,
        held_out=collect_held_out(splits, run, config.sources),
    )
    fitted = FittedModel(
        algorithm=run.algorithm,
        task=splits.task,
        model=fit.model,
        schema=run.schema or splits.schema,
        threshold=run.threshold,
        class_weights=run.class_weights,
        feature_statistics=run.feature_statistics,
        training_summary=run.training_summary,
        background=run.background,
        header=config.header,
        sep=config.sep,
        calibration=calibrate(splits, run),
    )
    return replace(result, trained=TrainedModel(fitted, result.to_record(), None, config.sources))


def _start_result(
    splits: DataSplits, config: Config, params: dict[str, Any], diagnosis: Diagnosis
) -> TrainResult:
    """Make the part of a result that doesn't depend on a model."""
    config = replace(config, target=splits.spec.target)
    task = config.task if splits.task == "multitask" else splits.task
    return TrainResult(
        task=splits.task,
        algorithm=config.chosen_algorithm,
        params=params,
        rows=splits.rows,
        metrics={},
        baseline={},
        curve=History(),
        diagnosis=complete_diagnosis(diagnosis, config),
        details={},
        findings=tuple(splits.findings),
        seconds=splits.seconds,
        config=replace(config.with_algorithm(config.chosen_algorithm, {}), task=task).to_record(),
        fingerprints=splits.fingerprints,
        split_ids=splits.split_ids,
        validation=Validation(structure=splits.structure),
        data=splits.summary,
        metric=get_ranking_metric(splits),
        given_params=tuple(flatten_settings(config.params)),
    )


def _make_diverged_result(
    splits: DataSplits, config: Config, learner: Learner[Any], error: Diverged
) -> TrainResult:
    retry = suggest_training(config.chosen_algorithm, error.safe_params)
    result = _start_result(
        splits, config, asdict(learner), Diagnosis("diverged", str(error), (retry,))
    )
    return replace(result, curve=error.history or History(), details=error.details)
