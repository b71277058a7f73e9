"""Running trials within a budget, and dropping the poor ones early."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.errors import RunFailed, UserError
from mlcli.core.learner import Learner, Model
from mlcli.metrics.predictions import COSTS, as_cost
from mlcli.metrics.scoring import merged_metrics
from mlcli.model_selection.cross_validation import fold_scores
from mlcli.model_selection.executors import Job, Workers
from mlcli.model_selection.search import Trial, propose
from mlcli.model_selection.session import Session
from mlcli.tasks.base import Family
from mlcli.tasks.run import Prepared
from mlcli.tasks.table_splits import Experiment
from mlcli.workflows.config import Config
from mlcli.workflows.leaderboard import cost_of, prepare_contest
from mlcli.workflows.train import fit_run

_TRIALS = 40
# Trials are drawn this many at a time, whatever the workers, so that a cluster draws the same.
ROUND = 6
_LARGE_TRAIN = 8000
# A trial is dropped when its error so far is this much above the best trial's at that stage.
_BEHIND = 0.08
# The defaults stand unless a trial lowers the error by this share; less is mostly luck.
_WORTHWHILE = 0.003


class Search:
    def __init__(
        self, config: Config, job: Callable[..., Trial], folds: int, session: Session
    ) -> None:
        self._config, self._job, self._session = config, job, session
        self.folds, self.trials = folds, list[Trial]()
        self._count = config.trials or (10**9 if config.time_limit else _TRIALS)

    def _eligible(self) -> list[Trial]:
        """Beside the user's ranges, the defaults are only there for comparison."""
        finished = [trial for trial in self.trials if trial.cost < math.inf]
        searched = [trial for trial in finished if not trial.is_default]
        return searched if self._config.ranges else finished

    @property
    def best(self) -> Trial | None:
        return min(self._eligible(), key=lambda trial: trial.cost, default=None)

    def _seconds_left(self) -> float:
        """After setting aside the time for the last fits."""
        last = (self.best.seconds if self.best else 0) / (self.folds or 1)
        return self._session.deadline(self._config) - time.monotonic() - 1.5 * last

    def run(self, workers: Workers, defaults: list[Trial], spaces: dict[str, Any]) -> None:
        rng = np.random.default_rng([self._config.seed, 3])
        self._run_round(workers, defaults[:2])
        self._run_round(workers, defaults[2:])
        while len(self.trials) < self._count and self._seconds_left() > 0:
            drawn: list[Trial] = []
            for _ in range(ROUND):
                drawn += filter(None, [propose(self.trials + drawn, spaces, rng)])
            if not drawn:
                return
            self._run_round(workers, drawn)

    def _run_round(self, workers: Workers, drawn: Sequence[Trial]) -> None:
        bars, started = self.best.costs if self.best else [], list[Trial]()

        def jobs() -> Iterator[tuple[int, Job[Trial]]]:
            for trial in drawn[: self._count - len(self.trials)]:
                if (left := self._seconds_left()) > 0 or not (self.trials or started):
                    started.append(trial)
                    yield len(started) - 1, partial(self._job, trial, bars, left)

        for place, outcome in workers.run(jobs()):
            started[place] = (
                replace(started[place], status="failed", reason=str(outcome))
                if isinstance(outcome, UserError)
                else outcome
            )
            self._session.progress("Trials", len(self.trials) + len(started), self._count % 10**9)
        self.trials += started

    def finalists(self, count: int) -> list[Trial]:
        """The best trial of each of the best algorithms."""

        def handicapped(trial: Trial) -> float:
            return trial.cost - _WORTHWHILE * abs(trial.cost) * trial.is_default

        leaders: dict[str, Trial] = {}
        for trial in sorted(self._eligible(), key=handicapped):
            leaders.setdefault(trial.algorithm, trial)
        first = self.trials[0]
        if not leaders and first.status == "failed":
            raise RunFailed("No trial finished.", first.reason)
        return list(leaders.values())[:count] or [first]


def run_trial(
    config: Config,
    metric: str,
    folds: int,
    trial: Trial,
    bars: list[float],
    seconds: float,
    session: Session,
) -> Trial:
    """A job. `bars` are the best trial's costs, stage by stage."""
    family, prepared = prepare_contest(config, session)
    learner, start = registry.create(trial.algorithm, trial.params), time.monotonic()
    adapted = learner.adapted(prepared.train[0]) if isinstance(prepared, Experiment) else learner
    trial = replace(trial, costs=[], resolved=vars(adapted))
    stages = _fold_costs if folds else _growing_costs
    for stage, cost in enumerate(
        stages(family, prepared, learner, metric, start + seconds, session)
    ):
        # As an error, so that falling behind by a share means the same for every metric.
        trial.costs.append(cost if metric in COSTS else 1 + cost)
        if time.monotonic() > start + seconds:
            return replace(trial, status="timeout")
        if stage < len(bars) - 1 and trial.cost > bars[stage] + abs(
            bars[stage]
        ) * _BEHIND / math.sqrt(stage + 1):
            return replace(trial, status="dropped")
    return replace(trial, seconds=time.monotonic() - start)


def _fold_costs(
    family: Family[Any],
    prepared: Prepared,
    learner: Learner[Model],
    metric: str,
    deadline: float,
    session: Session,
) -> Iterator[float]:
    """The mean cost of the folds so far."""
    costs = []
    for scored, baselines in fold_scores(family, prepared, learner, session, deadline, {}, ["dev"]):
        costs.append(as_cost(metric, merged_metrics(scored["dev"], baselines["dev"])[metric]))
        known = [cost for cost in costs if not math.isnan(cost)]
        yield sum(known) / len(known) if known else math.inf


def _growing_costs(
    family: Family[Any],
    prepared: Prepared,
    learner: Learner[Model],
    metric: str,
    deadline: float,
    session: Session,
) -> Iterator[float]:
    """The dev cost after a fit on a quarter of a large table, and after one on all of it."""
    stages = [prepared]
    if isinstance(prepared, Experiment) and len(prepared.train[0]) >= _LARGE_TRAIN:
        count = len(prepared.train[0])
        rows = np.sort(np.random.default_rng(0).permutation(count)[: count // 4])
        stages.insert(0, replace(prepared, train=[task.take(rows) for task in prepared.train]))
    for stage in stages:
        yield cost_of(fit_run(family, stage, learner, session, deadline), metric)
