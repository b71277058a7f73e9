"""Fitting one algorithm to the holdout, and to the other folds."""

from dataclasses import replace
from typing import Any

from mlcli.core import registry
from mlcli.core.deadline import split_time
from mlcli.core.findings import Finding
from mlcli.core.fitting import Diverged
from mlcli.core.learner import Learner
from mlcli.core.params import format_value
from mlcli.model_selection.cross_validation import CVResult
from mlcli.model_selection.folds import Folds
from mlcli.model_selection.session import Session
from mlcli.tasks import get_task
from mlcli.tasks.run import DataSplits, Run
from mlcli.tasks.supervised.runs import choose_fold_learner, fit_fold, pool_folds
from mlcli.tasks.table_splits import TableSplits


def get_folds(splits: DataSplits) -> Folds | None:
    return splits.folds if isinstance(splits, TableSplits) else None


def drop_folds(splits: DataSplits) -> DataSplits:
    return splits.without_folds() if isinstance(splits, TableSplits) and splits.folds else splits


def reserve_refit_time(splits: DataSplits, session: Session, share: float) -> Session:
    """Keep back a share of the time that is left, if the saved model will be fitted again."""
    if not isinstance(splits, TableSplits) or len(splits.learned_parts) == 1:
        return session
    return replace(session, deadline=split_time(session.deadline, 1 - share))


def fit_run(learner: Learner[Any], splits: DataSplits, session: Session) -> Run:
    """Fit to train, and score on dev."""
    name = registry.get_name(learner)
    try:
        context = session.make_context(splits.spec.seed, name)
        run = get_task(splits.task).fit(drop_folds(splits), learner, context)
    except Diverged as error:
        error.hint = " ".join(
            f"Try {key} {format_value(to)}." for key, to in error.safe_params.items()
        )
        raise
    return report_time_limit(run)


def report_time_limit(run: Run) -> Run:
    finding = Finding("time_limit", f"{run.algorithm} was stopped by the time limit.")
    return (
        run.with_findings(finding) if run.fit.timed_out and finding not in run.fit.findings else run
    )


def fit_other_fold(
    learner: Learner[Any], index: int, splits: TableSplits, session: Session
) -> CVResult:
    label = f"{registry.get_name(learner)}, fold {index + 1}"
    context = session.make_context(splits.spec.seed, label)
    # Each fold has a random stream of its own, so that the noise of their models averages out.
    return fit_fold(splits, learner, index, replace(context, rng=context.rng.spawn(index + 1)[-1]))


def validate_run(splits: DataSplits, run: Run, session: Session) -> Run:
    """Score a run on the holdout out of fold too, if the splits have folds."""
    if not isinstance(splits, TableSplits) or splits.folds is None:
        return run
    learner, indices, results = choose_fold_learner(splits, run), splits.folds.to_fit, []
    for index in indices:
        share = replace(session, deadline=split_time(session.deadline, 1 / (len(indices) - index)))
        results.append(fit_other_fold(learner, index, splits, share))
    return report_time_limit(pool_folds(splits, run, results))
