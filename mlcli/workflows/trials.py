"""Running trials within a budget, and pruning the poor ones early."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.deadline import read_clock
from mlcli.core.errors import RunFailed, TimedOut, UserError
from mlcli.core.learner import Learner
from mlcli.metrics.registry import get_metric
from mlcli.model_selection.cross_validation import cross_validate
from mlcli.model_selection.executors import Executor, Job
from mlcli.model_selection.search import Trial, propose
from mlcli.model_selection.session import Session
from mlcli.preprocessing.steps import build_pipeline
from mlcli.tasks.run import DataSplits
from mlcli.tasks.table_splits import TableSplits
from mlcli.workflows.config import Config
from mlcli.workflows.train import fit_run

_DEFAULT_TRIALS = 40
# Trials are drawn this many at a time, whatever the workers, so that a cluster draws the same.
TRIALS_PER_ROUND = 6
_LARGE_TRAIN = 8000
# A trial is pruned when its error so far is this much above the best trial's at that stage.
_BEHIND = 0.08
# The defaults stand unless a trial lowers the error by this share; less is mostly luck.
_WORTHWHILE = 0.003


class Search:
    """A hyperparameter search, whose trials run on an executor that holds the splits."""

    def __init__(
        self, config: Config, metric: str, folds: int | None, executor: Executor, session: Session
    ) -> None:
        self._config, self._folds, self._executor, self._session = config, folds, executor, session
        self.metric, self.trials = metric, list[Trial]()
        # None where only the time limit ends the search.
        self._max_trials = config.trials or (None if config.time_limit else _DEFAULT_TRIALS)

    def _list_eligible(self) -> list[Trial]:
        """Beside the user's ranges, the defaults are only there for comparison."""
        finished = [trial for trial in self.trials if trial.cost < math.inf]
        return (
            [trial for trial in finished if not trial.is_default]
            if self._config.ranges
            else finished
        )

    @property
    def best(self) -> Trial | None:
        return min(self._list_eligible(), key=lambda trial: trial.cost, default=None)

    @property
    def _seconds_left(self) -> float:
        """After setting aside the time for the last fits."""
        last = (self.best.seconds if self.best else 0) / (self._folds or 1)
        return self._session.seconds_left - 1.5 * last

    def run(self, defaults: list[Trial], spaces: Mapping[str, dict[str, list[Any]]]) -> None:
        rng = np.random.default_rng([self._config.seed, 3])
        self._run_round(defaults[:2])
        self._run_round(defaults[2:])
        while len(self.trials) < (self._max_trials or math.inf) and self._seconds_left > 0:
            drawn: list[Trial] = []
            for _ in range(TRIALS_PER_ROUND):
                drawn += filter(None, [propose(self.trials + drawn, spaces, rng)])
            if not drawn:
                return
            self._run_round(drawn)

    def _run_round(self, drawn: Sequence[Trial]) -> None:
        best_costs, started = self.best.costs if self.best else [], list[Trial]()
        threads = self._config.threads if self._config.scheduler else 1

        def make_jobs() -> Iterator[tuple[int, Job[Trial]]]:
            for trial in drawn[: self._max_trials and self._max_trials - len(self.trials)]:
                if (left := self._seconds_left) > 0 or not (self.trials or started):
                    started.append(trial)
                    work = partial(run_trial, trial, self.metric, self._folds, best_costs)
                    yield len(started) - 1, Job(work, left, threads)

        for place, outcome in self._executor.run(make_jobs()):
            if isinstance(outcome, TimedOut):
                started[place] = replace(started[place], status="timeout")
            elif isinstance(outcome, UserError):
                started[place] = replace(started[place], status="failed", reason=str(outcome))
            else:
                started[place] = outcome
            self._session.progress("Trials", len(self.trials) + len(started), self._max_trials or 0)
        self.trials += started

    def list_finalists(self, count: int) -> list[Trial]:
        """List the best trial of each of the best algorithms."""

        def favor_defaults(trial: Trial) -> float:
            return trial.cost - _WORTHWHILE * abs(trial.cost) if trial.is_default else trial.cost

        leaders: dict[str, Trial] = {}
        for trial in sorted(self._list_eligible(), key=favor_defaults):
            leaders.setdefault(trial.algorithm, trial)
        first = self.trials[0]
        if not leaders and first.status == "failed":
            raise RunFailed("No trial finished.", first.reason)
        return list(leaders.values())[:count] or [first]


def run_trial(
    trial: Trial,
    metric: str,
    folds: int | None,
    best_costs: list[float],
    splits: DataSplits,
    session: Session,
) -> Trial:
    """Score a trial in stages, and prune it once it falls behind the best trial's `best_costs`."""
    learner, start = registry.create(trial.algorithm, trial.params), read_clock()
    resolved = (
        learner.resolve_params(splits.train.split_by_target()[0])
        if isinstance(splits, TableSplits)
        else learner
    )
    trial = replace(trial, costs=[], resolved=vars(resolved))
    if folds and isinstance(splits, TableSplits):
        stages = _score_by_fold(splits, learner, metric, folds, session)
    else:
        stages = _score_by_size(splits, learner, metric, session)
    for stage, score in enumerate(stages):
        # As an error, so that falling behind by a share means the same for every metric.
        trial.costs.append(math.inf if math.isnan(score) else get_metric(metric).to_error(score))
        if session.seconds_left < 0:
            return replace(trial, status="timeout")
        if stage < len(best_costs) - 1:
            margin = abs(best_costs[stage]) * _BEHIND / math.sqrt(stage + 1)
            if trial.cost > best_costs[stage] + margin:
                return replace(trial, status="dropped")
    return replace(trial, score=None if math.isnan(score) else score, seconds=read_clock() - start)


def _score_by_fold(
    splits: TableSplits, learner: Learner[Any], metric: str, count: int, session: Session
) -> Iterator[float]:
    """Yield the mean score of the folds so far."""
    pipeline, scores = build_pipeline(learner, splits.spec), []
    for fold in splits.make_folds(count):
        result = cross_validate(
            pipeline, [fold], lambda _: session.make_context(splits.spec.seed, "")
        )
        if not math.isnan(score := result.compute_metrics()["dev"][metric]):
            scores.append(score)
        yield sum(scores) / len(scores) if scores else math.nan


def _score_by_size(
    splits: DataSplits, learner: Learner[Any], metric: str, session: Session
) -> Iterator[float]:
    """Yield the dev score of a fit to a quarter of a large table, and then to all of it."""
    stages = [splits]
    if isinstance(splits, TableSplits) and (count := len(splits.train)) >= _LARGE_TRAIN:
        rows = np.sort(np.random.default_rng(0).permutation(count)[: count // 4])
        stages.insert(0, replace(splits, train=splits.train.take(rows)))
    for stage in stages:
        yield fit_run(stage, learner, session).validation_metrics.get(metric, math.nan)
