"""Search for the best algorithm and settings within a budget, without ever seeing test rows."""

from dataclasses import replace

from mlcli.core import registry
from mlcli.core.errors import UserError
from mlcli.core.learner import SUPERVISED
from mlcli.core.params import flatten_settings
from mlcli.model_selection.executors import open_executor
from mlcli.model_selection.search import make_search_space
from mlcli.model_selection.session import Progress, ignore_progress, open_session
from mlcli.tasks.supervised.selection import score_selection
from mlcli.tasks.table_splits import TableSplits
from mlcli.workflows.candidates import (
    assign_settings,
    blend_candidates,
    choose_winner,
    create_named_learners,
    list_suitable_algorithms,
)
from mlcli.workflows.config import Config
from mlcli.workflows.fitting import get_folds, reserve_refit_time
from mlcli.workflows.load_data import load_splits
from mlcli.workflows.ranking import Ranker, choose_folds, require_validation_rows
from mlcli.workflows.results import TuneResult
from mlcli.workflows.train import diagnose_and_time, make_result
from mlcli.workflows.trials import TRIALS_PER_ROUND, Search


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
        splits = choose_folds(load_splits(config, learners, session))
        require_validation_rows(splits)
        session = reserve_refit_time(splits, session, 0.1 if get_folds(splits) else 0.2)
        names = config.algorithms or [
            n for n in list_suitable_algorithms(splits) if ranges[n] or not config.ranges
        ]
        spaces = {
            name: make_search_space(name, fixed[name], ranges[name] if config.ranges else None)
            for name in names
        }
        by_promise = sorted(names, key=lambda name: -registry.ALGORITHMS[name].prior_weight)
        defaults = {name: fixed[name] for name in names if name in by_promise[: config.trials]}
        with open_executor(config, splits, progress, TRIALS_PER_ROUND) as executor:
            ranker = Ranker(splits, defaults, executor, session, bool(named), bool(config.cv))
            search = Search(config, ranking := ranker.rank(), executor, session)
            search.run(spaces)
        splits, finalists = ranking.splits, search.list_finalists()
        blend = blend_candidates(splits, finalists, session) if len(names) > 1 else None
        best = choose_winner(search.get_best(), blend, search.metric)
        run, config = best.ranked, replace(best.make_config(config, splits), time_limit=None)
        if best is not blend and splits.task in SUPERVISED:
            rivals = [own.predictions["dev"][0] for own in search.scored.values()]
            assert isinstance(splits, TableSplits)
            run = score_selection(splits, run, rivals, search.metric)
        result = make_result(
            splits, config, run, diagnose_and_time(splits, run, [], session), session
        )
    winner = replace(config.with_algorithm(run.algorithm, {}), runs_dir=None, threads=None)
    folds = splits.spec.cv if get_folds(splits) else None
    return TuneResult(
        **vars(result), trials=search.trials, cv=folds, winner_options=winner.get_given()
    )
