"""Fit one algorithm and diagnose it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from mlcli.core import registry
from mlcli.core.deadline import split_time
from mlcli.core.errors import TimedOut
from mlcli.core.findings import Diagnosis, Finding, suggest_training
from mlcli.core.fitting import Diverged, FitContext, History
from mlcli.core.learner import Learner
from mlcli.core.params import flatten_settings, format_value
from mlcli.core.timing import measure_time
from mlcli.model_selection.session import Progress, Session, ignore_progress, open_session
from mlcli.tasks import get_task
from mlcli.tasks.fitted_model import FittedModel
from mlcli.tasks.run import DataSplits, Run
from mlcli.tasks.supervised.task import score_out_of_fold
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.validation import Validation
from mlcli.workflows.config import Config
from mlcli.workflows.load_data import get_ranking_metric, load_splits
from mlcli.workflows.results import TrainResult
from mlcli.workflows.suggestions import complete_diagnosis
from mlcli.workflows.trained_model import TrainedModel


def train(config: Config, progress: Progress = ignore_progress) -> TrainResult:
    config = replace(config, algorithm=config.chosen_algorithm, algorithms=())
    learner = registry.create(config.chosen_algorithm, config.params)
    with open_session(config, progress) as session:
        return train_on_splits(load_splits(config, [learner], session), config, session)


def train_on_splits(splits: DataSplits, config: Config, session: Session) -> TrainResult:
    """Fit the config's algorithm. A fit that diverges gives a result without a model."""
    learner = registry.create(config.chosen_algorithm, config.params)
    # The refit has a third more rows than the fit.
    session = reserve_refit_time(splits, session, 0.55)
    try:
        run, ranked = fit_and_validate(splits, learner, session)
    except Diverged as error:
        return _make_diverged_result(splits, config, learner, error)
    result = make_result(splits, config, run, diagnose_and_time(splits, run, [], session), session)
    if ranked is run:
        return result
    return with_ranked_scores(result, ranked, config)


def reserve_refit_time(splits: DataSplits, session: Session, share: float) -> Session:
    """Keep back a share of the time that is left, if the saved model will be fitted again."""
    if not isinstance(splits, TableSplits) or len(splits.learned_parts) == 1:
        return session
    return replace(session, deadline=split_time(session.deadline, 1 - share))


def with_ranked_scores(result: TrainResult, ranked: Run, config: Config) -> TrainResult:
    """Report the scores that a run was ranked by, which may be out of fold."""
    validation = replace(result.validation, folds=ranked.validation.folds)
    scored = replace(
        result, metrics=ranked.metrics, baseline=ranked.baseline, validation=validation
    )
    return attach_model(scored, result.model.fitted, config)


def fit_run(splits: DataSplits, learner: Learner[Any], session: Session) -> Run:
    name = registry.get_name(learner)
    try:
        run = get_task(splits.task).fit(
            splits, learner, session.make_context(splits.spec.seed, name)
        )
    except Diverged as error:
        error.hint = " ".join(
            f"Try {key} {format_value(to)}." for key, to in error.safe_params.items()
        )
        raise
    if run.fit.timed_out:
        return run.with_findings(Finding("time_limit", f"{name} was stopped by the time limit."))
    return run


def fit_and_validate(
    splits: DataSplits, learner: Learner[Any], session: Session
) -> tuple[Run, Run]:
    """Return the run, and a copy with the scores to rank it by, which may be out of fold."""
    n_folds = splits.spec.n_folds
    if n_folds == 1:
        run = fit_run(splits, learner, session)
        return run, run
    assert isinstance(splits, TableSplits)
    share = replace(session, deadline=split_time(session.deadline, 1 / (1 + n_folds)))
    run = fit_run(splits, learner, share)

    def make_context(fold: int) -> FitContext:
        return session.make_context(splits.spec.seed, f"{run.algorithm}, fold {fold}")

    return run, score_out_of_fold(splits, run, n_folds, make_context)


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
        header=config.header,
        sep=config.sep,
    )
    return attach_model(result, fitted, config)


def attach_model(result: TrainResult, fitted: FittedModel, config: Config) -> TrainResult:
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
