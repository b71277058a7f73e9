"""Search for the best algorithm and settings within a budget, without ever seeing test rows."""

import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import UserError, counted
from mlcli.core.learner import SUPERVISED
from mlcli.core.params import flattened, spelled
from mlcli.metrics.predictions import COSTS
from mlcli.model_selection.executors import open_workers, share_files
from mlcli.model_selection.search import Trial, search_space
from mlcli.model_selection.session import Session
from mlcli.render.blocks import Block, Cell, Chart, Facts, Result, Series, Table
from mlcli.storage.atomic import path_from, replacing
from mlcli.tasks.run import Prepared
from mlcli.workflows.config import Config
from mlcli.workflows.config_file import to_yaml
from mlcli.workflows.leaderboard import (
    Entry,
    attempt,
    blended_entry,
    prepare_contest,
    settings_by_algorithm,
    usual_algorithms,
)
from mlcli.workflows.save_run import Destination, package
from mlcli.workflows.suggestions import with_settings
from mlcli.workflows.train import choose_task, judge_run
from mlcli.workflows.trials import ROUND, Search, run_trial

_SMALL_DEV = 500
_FOLDS = 5
_BLENDED = 3
_SHOWN = 8
_CONFIG_MARK = "# The winner of mlcli tune."


def tune(config: Config, session: Session) -> Result:
    named = config.algorithms or ((config.algorithm,) if config.algorithm else ())
    config = replace(config, algorithms=tuple(dict.fromkeys(named)), algorithm=None)
    destination, shared = Destination(config), share_files([config])
    config_path = _config_path(destination)
    candidates = config.algorithms or list(registry.ALGORITHMS)
    fixed = settings_by_algorithm(config, candidates)
    ranges = settings_by_algorithm(config, candidates, flattened(config.ranges))
    if held := [key for name in candidates for key in ranges[name] if key in fixed[name]]:
        raise UserError(f"{held[0]} cannot both be held fixed and have a range.")
    # A supervised table's rows are kept for folds, as only the split shows if they are needed.
    named_learners = [registry.create(name, fixed[name]) for name in config.algorithms]
    is_supervised = choose_task(config, named_learners) in (None, *SUPERVISED)
    working = replace(config, cv=config.cv or (_FOLDS if is_supervised else None), time_limit=None)
    with shared.applied():
        family, prepared = prepare_contest(working, session)
    metric = config.metric or family.metrics(prepared)[0]
    names = config.algorithms or [
        n for n in usual_algorithms(family, prepared) if ranges[n] or not config.ranges
    ]
    spaces = {
        name: search_space(name, fixed[name], ranges[name] if config.ranges else None)
        for name in names
    }
    learners = {name: registry.create(name, fixed[name]) for name in names}
    order = sorted(
        names,
        key=lambda name: (name != registry.DEFAULT, family.forecast(prepared, learners[name])),
    )
    budget = (config.time_limit or math.inf) / 2
    order = [
        name
        for at, name in enumerate(order)
        if not at or family.forecast(prepared, learners[name]) < budget
    ]
    folds = config.cv or _FOLDS * (is_supervised and prepared.rows["dev"] < _SMALL_DEV)
    working = replace(working, threads=config.threads if config.scheduler else 1)
    search = Search(config, partial(run_trial, working, metric, folds), folds, session)
    with open_workers(config, shared, session, ROUND) as workers:
        search.run(workers, [Trial(name, fixed[name], is_default=True) for name in order], spaces)
        finalists = search.finalists(
            _BLENDED if len(names) > 1 and prepared.task in SUPERVISED else 1
        )
        entries = [Entry(trial.algorithm, trial.params) for trial in finalists]
        left = max(session.deadline(config) - time.monotonic(), 0.05 * (config.time_limit or 0))
        final = replace(
            config,
            time_limit=None,
            cv=None,
            threads=working.threads if len(entries) > 1 else config.threads,
        )
        for entry, outcome in workers.run((e, partial(attempt, final, e, left)) for e in entries):
            if isinstance(outcome, UserError) and entry is entries[0]:
                raise outcome
            entry.run, entry.ranked = (None, None) if isinstance(outcome, UserError) else outcome
    prepared = replace(prepared, config=replace(prepared.config, cv=None, time_limit=None))
    best, blend = entries[0], blended_entry(prepared, entries, session)
    if blend is not None and blend.cost(metric) < best.cost(metric):
        best = blend
    assert best.run is not None
    judge_run(family, best.trained_on(prepared), best.run, [], destination.path, session)
    saved = destination.keep(*package(family, best.trained_on(prepared), best.run, session))
    winner = with_settings(best.trained_on(prepared).config, best.algorithm, {})
    _write_config(winner, config_path)
    return _result(
        prepared,
        search,
        best,
        metric,
        saved | {"params": winner.params, "config_file": str(config_path)},
    )


def _config_path(destination: Destination) -> Path:
    path = Path(destination.path).with_suffix(".yaml")
    if path == Path(destination.path):
        raise UserError(f"-o names the model, and {path} is the name that its config would get.")
    if path.exists() and not path.read_bytes().startswith(_CONFIG_MARK.encode()):
        # The obvious name is the user's own file.
        return destination.store.model_path(destination.id).with_suffix(".yaml")
    return path


def _write_config(config: Config, path: Path) -> None:
    values = replace(config, runs_dir=None, threads=None).given()
    for key in ("data", "dev", "test"):
        if values.get(key, "-") != "-":
            values[key] = path_from(path.parent, values[key])
    with replacing(path) as file:
        file.write(f"{_CONFIG_MARK}\n{to_yaml(values)}".encode())


def _result(
    prepared: Prepared, search: Search, best: Entry, metric: str, saved: dict[str, Any]
) -> Result:
    assert best.run is not None
    trials = search.trials

    def score(trial: Trial) -> float | None:
        return None if trial.cost == math.inf else trial.cost if metric in COSTS else 1 - trial.cost

    def changes(trial: Trial) -> str:
        start = next(other for other in trials if other.algorithm == trial.algorithm).resolved
        return (
            " ".join(f"{k}={spelled(v)}" for k, v in trial.params.items() if v != start.get(k))
            or "defaults"
        )

    part = f"{search.folds}-fold" if search.folds else "dev"
    shown = sorted(trials, key=lambda trial: trial.cost)[:_SHOWN]
    shown += [trials[0]] * (trials[0] not in shown)
    rows: list[list[Cell]] = [
        [t.algorithm, changes(t), score(t)] for t in shown if t.status == "ok"
    ]
    dropped = sum(trial.status == "dropped" for trial in trials)
    table = Table(
        f"The best of {counted(len(trials), 'trial')} ({dropped} dropped early)",
        ["algorithm", "settings", f"{part} {metric}"],
        rows,
    )
    leaders = [
        score(min(trials[: at + 1], key=lambda trial: trial.cost)) for at in range(len(trials))
    ]
    progress = Series(
        "best so far", range(1, len(trials) + 1), [math.nan if s is None else s for s in leaders]
    )
    facts = [
        ("Winner", best.algorithm),
        *(("", str(text)) for text in [best.run.context.details.get("blend")] if text),
    ]
    blocks: list[Block] = [
        Facts(prepared.facts),
        table,
        Facts(facts),
        *best.run.blocks,
        best.run.advice,
    ]
    blocks.append(Facts([("Saved", saved["model"]), ("Config", saved["config_file"])]))
    listed = [
        {"algorithm": t.algorithm, "params": t.params, "status": t.status, "score": score(t)}
        for t in trials
    ]
    document = saved | {
        "metric": metric,
        "best": best.algorithm,
        "cv": search.folds or None,
        "trials": listed,
    }
    plot = Chart(f"{part} {metric} by trial", "trial", [progress])
    return Result(document, blocks, prepared.findings + best.run.context.findings, plots=[plot])
