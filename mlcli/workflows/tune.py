"""Search for the best algorithm and settings within a budget, without ever seeing test rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import UserError
from mlcli.core.learner import SUPERVISED
from mlcli.core.params import flatten_settings
from mlcli.model_selection.executors import Executor, Job, open_executor
from mlcli.model_selection.search import Trial, make_search_space
from mlcli.model_selection.session import Progress, Session, ignore_progress, open_session
from mlcli.tasks import get_task
from mlcli.tasks.run import DataSplits
from mlcli.tasks.table_splits import TableSplits
from mlcli.workflows.candidates import (
    Candidate,
    assign_settings,
    blend_candidates,
    create_named_learners,
    fit_candidate,
    list_suitable_algorithms,
)
from mlcli.workflows.config import Config
from mlcli.workflows.load_data import get_ranking_metric, load_splits
from mlcli.workflows.results import TuneResult
from mlcli.workflows.train import diagnose_and_time, make_result, reserve_refit_time
from mlcli.workflows.trials import TRIALS_PER_ROUND, Search

_SMALL_DEV = 500
_BLENDED = 3


def tune(config: Config, progress: Progress = ignore_progress) -> TuneResult:
    named = config.algorithms or ((config.algorithm,) if config.algorithm else ())
    config = replace(config, algorithms=tuple(dict.fromkeys(named)), algorithm=None)
    candidates = config.algorithms or list(registry.ALGORITHMS)
    fixed = assign_settings(config, candidates)
    ranges = assign_settings(config, candidates, flatten_settings(config.ranges))
    if held := [key for name in candidates for key in ranges[name] if key in fixed[name]]:
        raise UserError(f"{held[0]} cannot both be held fixed and have a range.")
    learners = create_named_learners(config)
    with open_session(config, progress) as session:
        splits = load_splits(config, learners, session)
        if isinstance(splits, TableSplits):
            splits = splits.with_folds(_SMALL_DEV)
        folds, session = splits.spec.cv, reserve_refit_time(splits, session, 0.2)
        splits = replace(splits, spec=replace(splits.spec, cv=None))
        names = config.algorithms or [
            n for n in list_suitable_algorithms(splits) if ranges[n] or not config.ranges
        ]
        spaces = {
            name: make_search_space(name, fixed[name], ranges[name] if config.ranges else None)
            for name in names
        }
        defaults = _order_defaults(splits, {name: fixed[name] for name in names}, config.time_limit)
        with open_executor(config, splits, progress, TRIALS_PER_ROUND) as executor:
            search = Search(config, get_ranking_metric(splits), folds, executor, session)
            search.run(defaults, spaces)
            count = _BLENDED if len(names) > 1 and splits.task in SUPERVISED else 1
            finalists = _fit_finalists(search.list_finalists(count), config, executor, session)
        best, blend = finalists[0], blend_candidates(splits, finalists, session)
        if blend and blend.run.get_cost(search.metric) < best.run.get_cost(search.metric):
            best = blend
        config = replace(best.make_config(config, splits), cv=None, time_limit=None)
        result = make_result(
            splits, config, best.run, diagnose_and_time(splits, best.run, [], session), session
        )
    winner = replace(config.with_algorithm(best.run.algorithm, {}), runs_dir=None, threads=None)
    return TuneResult(
        **vars(result), trials=search.trials, cv=folds, winner_options=winner.get_given()
    )


def _order_defaults(
    splits: DataSplits, fixed: Mapping[str, dict[str, Any]], time_limit: float | None
) -> list[Trial]:
    """Make the first trials: the default algorithm, then the quickest that there is time for."""
    task = get_task(splits.task)
    seconds = {
        name: task.estimate_fit_time(splits, registry.create(name, params))
        for name, params in fixed.items()
    }
    first, *others = sorted(fixed, key=lambda name: (name != registry.DEFAULT, seconds[name]))
    affordable = [name for name in others if seconds[name] < (time_limit or math.inf) / 2]
    return [Trial(name, fixed[name], is_default=True) for name in (first, *affordable)]


def _fit_finalists(
    trials: Sequence[Trial], config: Config, executor: Executor, session: Session
) -> list[Candidate]:
    """Fit each trial's settings to all of train. Only the first must succeed."""
    seconds = max(session.seconds_left, 0.05 * (config.time_limit or 0))
    threads = 1 if len(trials) > 1 and not config.scheduler else config.threads
    jobs = (Job(partial(fit_candidate, t.algorithm, t.params), seconds, threads) for t in trials)
    finished = executor.run(enumerate(jobs))
    outcomes = dict(finished)
    if isinstance(first := outcomes[0], UserError):
        raise first
    return [outcome for _, outcome in sorted(outcomes.items()) if isinstance(outcome, Candidate)]
