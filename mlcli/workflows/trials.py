"""Running trials within a budget, and pruning the poor ones early."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mlcli.core import registry
from mlcli.core.deadline import read_clock
from mlcli.core.errors import TimedOut, UserError
from mlcli.core.learner import SUPERVISED
from mlcli.metrics.registry import get_metric
from mlcli.model_selection.executors import Executor, Job
from mlcli.model_selection.search import Trial, propose
from mlcli.model_selection.session import Session
from mlcli.tasks.run import DataSplits, Run
from mlcli.tasks.supervised.blending import estimate_blend_weights
from mlcli.tasks.table_splits import TableSplits
from mlcli.workflows.candidates import Candidate
from mlcli.workflows.config import Config
from mlcli.workflows.fitting import drop_folds, fit_run, get_folds, validate_run
from mlcli.workflows.load_data import get_ranking_metric
from mlcli.workflows.ranking import Ranking

_Outcome: TypeAlias = tuple[Trial, Candidate | None]

_DEFAULT_TRIALS = 40
# Trials are drawn this many at a time, whatever the workers, so that a cluster draws the same.
TRIALS_PER_ROUND = 6
_LARGE_TRAIN = 8000
# A trial is pruned when its first error is above its algorithm's best by this share, on a quarter
# of the rows; or on the holdout, by the larger of the second share and 1/√(dev rows).
_BEHIND_ON_SAMPLE, _BEHIND_ON_HOLDOUT = 0.08, 0.02
# The defaults stand unless a trial lowers the error by this share; less is mostly luck.
_WORTHWHILE = 0.003
# The models of only this many trials of an algorithm are kept for the blend.
_KEPT_PER_ALGORITHM = 8


class Search:
    """A hyperparameter search that goes on from the defaults of `ranking`.

    Its trials run on an executor that holds the splits.
    """

    def __init__(
        self, config: Config, ranking: Ranking, executor: Executor, session: Session
    ) -> None:
        self._config, self._executor, self._session = config, executor, session
        self._splits, self.metric = ranking.splits, get_ranking_metric(ranking.splits)
        self.trials, self._kept = list[Trial](), dict[int, Candidate]()
        # The scores of every eligible trial, which outlive its model.
        self.scored: dict[int, Run] = {}
        # None where only the time limit ends the search.
        self._max_trials = config.trials or (None if config.time_limit else _DEFAULT_TRIALS)
        fitted = (*ranking.candidates, *ranking.screened_out)
        for own in sorted(fitted, key=lambda own: own.name != registry.DEFAULT):
            trial = Trial(own.name, own.params, is_default=True, resolved=own.run.fit.params)
            if own in ranking.screened_out:
                self._add(replace(trial, status="dropped"), None)
            else:
                self._add(_score_trial(trial, own, self.metric), own)
        self.trials += [
            Trial(entry.algorithm, {}, is_default=True, status="failed", reason=entry.reason)
            for entry in ranking.left_out
            if entry.status == "failed"
        ]

    def run(self, spaces: Mapping[str, dict[str, list[Any]]]) -> None:
        rng = np.random.default_rng([self._config.seed, 3])
        while len(self.trials) < (self._max_trials or math.inf) and self._session.seconds_left > 0:
            drawn, weights = list[Trial](), self._estimate_algorithm_weights()
            for _ in range(TRIALS_PER_ROUND):
                drawn += filter(None, [propose(self.trials + drawn, spaces, weights, rng)])
            if not drawn:
                return
            self._run_round(drawn)

    def list_finalists(self) -> list[Candidate]:
        """List the trials whose models were kept, in their order. Repeats are named as in knn-2."""
        seen, finalists = Counter[str](), []
        for own in map(self._kept.__getitem__, self._list_eligible()):
            seen[own.name] += 1
            finalists.append(
                replace(own, name=f"{own.name}-{seen[own.name]}") if seen[own.name] > 1 else own
            )
        return finalists

    def get_best(self) -> Candidate:
        def favor_defaults(place: int) -> float:
            trial = self.trials[place]
            return trial.cost - _WORTHWHILE * abs(trial.cost) if trial.is_default else trial.cost

        return self._kept[min(self._list_eligible(), key=favor_defaults)]

    def _list_eligible(self) -> list[int]:
        """Beside the user's ranges, the defaults are only there for comparison."""
        searched = [place for place in self._kept if not self.trials[place].is_default]
        return searched if searched and self._config.ranges else list(self._kept)

    def _estimate_algorithm_weights(self) -> Counter[str]:
        """Estimate what each algorithm adds to a blend, which is where tuning gains most."""
        weights, runs = Counter[str](), {own.name: own.ranked for own in self.list_finalists()}
        if self._splits.task in SUPERVISED and len({run.algorithm for run in runs.values()}) > 1:
            for name, weight in estimate_blend_weights(runs).items():
                weights[runs[name].algorithm] += round(100 * weight)
        return weights

    def _run_round(self, drawn: Sequence[Trial]) -> None:
        outcomes, uses_folds = list[_Outcome](), get_folds(self._splits) is not None

        def make_jobs() -> Iterator[tuple[int, Job[_Outcome]]]:
            for trial in drawn[: self._max_trials and self._max_trials - len(self.trials)]:
                if (left := self._session.seconds_left) > 0:
                    outcomes.append((trial, None))
                    work = partial(run_trial, trial, uses_folds, self._find_bar(trial.algorithm))
                    yield len(outcomes) - 1, Job(work, left, self._executor.threads)

        for place, outcome in self._executor.run(make_jobs()):
            if isinstance(outcome, TimedOut):
                outcome = replace(drawn[place], status="timeout"), None
            elif isinstance(outcome, UserError):
                outcome = replace(drawn[place], status="failed", reason=str(outcome)), None
            outcomes[place] = outcome
            self._session.progress(
                "Trials", len(self.trials) + len(outcomes), self._max_trials or 0
            )
        for outcome in outcomes:
            self._add(*outcome)

    def _find_bar(self, algorithm: str) -> float:
        """Find the error at its first stage past which a trial of this algorithm is pruned."""
        # Beside the user's ranges, a default that is out of their reach must not prune them all.
        own = (
            t
            for t in self.trials
            if t.algorithm == algorithm and not (t.is_default and self._config.ranges)
        )
        best = min((trial.first_cost for trial in own), default=math.inf)
        if get_folds(self._splits) is None:
            return best + _BEHIND_ON_SAMPLE * abs(best)
        return best + max(_BEHIND_ON_HOLDOUT, (self._splits.rows["dev"] or 1) ** -0.5) * abs(best)

    def _add(self, trial: Trial, candidate: Candidate | None) -> None:
        self.trials.append(trial)
        if candidate is None:
            return
        self._kept[len(self.trials) - 1], run = candidate, candidate.ranked
        if not (trial.is_default and self._config.ranges):
            self.scored[len(self.trials) - 1] = replace(
                run, fit=replace(run.fit, model=None), fold_models=()
            )
        own = [
            i
            for i in self._kept
            if self.trials[i].algorithm == trial.algorithm and not self.trials[i].is_default
        ]
        if len(own) > _KEPT_PER_ALGORITHM:
            del self._kept[max(own, key=lambda place: self.trials[place].cost)]


def run_trial(
    trial: Trial, uses_folds: bool, bar: float, splits: DataSplits, session: Session
) -> _Outcome:
    """Score a trial on the holdout or a sample, and in full unless that error is above `bar`."""
    learner, start = registry.create(trial.algorithm, trial.params), read_clock()
    splits, metric = splits if uses_folds else drop_folds(splits), get_ranking_metric(splits)
    first = splits
    if isinstance(splits, TableSplits) and not uses_folds and len(splits.train) >= _LARGE_TRAIN:
        quarter = splits.train.sample(len(splits.train) // 4, np.random.default_rng(0))
        first = replace(splits, train=quarter)
    run = fit_run(learner, first, session)
    trial = replace(trial, resolved=run.fit.params)
    if (uses_folds and splits.rows["dev"]) or first is not splits:
        trial = replace(trial, first_cost=_compute_error(run, metric))
        if trial.first_cost > bar:
            return replace(trial, status="dropped"), None
    run = run if first is splits else fit_run(learner, splits, session)
    candidate = Candidate(trial.algorithm, trial.params, run, validate_run(splits, run, session))
    if candidate.ranked.fit.timed_out:
        return replace(trial, status="timeout"), None
    trial = replace(trial, resolved=run.fit.params, seconds=read_clock() - start)
    return _score_trial(trial, candidate, metric), candidate


def _score_trial(trial: Trial, candidate: Candidate, metric: str) -> Trial:
    cost = _compute_error(candidate.ranked, metric)
    if candidate.ranked is not candidate.run and "dev" in candidate.run.metrics:
        trial = replace(trial, first_cost=_compute_error(candidate.run, metric))
    score = candidate.ranked.validation_metrics[metric] if cost < math.inf else None
    return replace(trial, cost=cost, score=score)


def _compute_error(run: Run, metric: str) -> float:
    """As an error, so that falling behind by a share means the same for every metric."""
    score = run.validation_metrics.get(metric)
    return math.inf if score is None or math.isnan(score) else get_metric(metric).to_error(score)
