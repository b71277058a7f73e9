"""Several fits on one split: running each on a worker, and ranking and judging them."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlcli.core import registry
from mlcli.core.errors import RunFailed, UserError, unknown
from mlcli.core.params import declared, flattened, identifier
from mlcli.metrics.predictions import as_cost
from mlcli.model_selection.cross_validation import cross_validate
from mlcli.model_selection.session import Session
from mlcli.tasks.base import Family
from mlcli.tasks.run import Prepared, Run
from mlcli.workflows.blend_runs import blend_runs
from mlcli.workflows.config import Config
from mlcli.workflows.train import fit_run, prepare


@dataclass
class Entry:
    algorithm: str
    params: dict[str, Any]
    status: str = "ok"
    reason: str = ""
    run: Run | None = None
    # What it is ranked by: its run, or that run's cross-validation.
    ranked: Run | None = None
    tied: bool | None = None

    def cost(self, metric: str) -> float:
        return cost_of(self.ranked, metric) if self.ranked else math.inf

    def trained_on(self, prepared: Prepared) -> Prepared:
        """With the config of a `train` command that gives this entry's run."""
        config = replace(
            prepared.config, algorithm=self.algorithm, params=self.params, algorithms=()
        )
        return replace(prepared, config=config)


def cost_of(run: Run, metric: str) -> float:
    value = run.judged_metrics.get(metric)
    return math.inf if value is None or math.isnan(value) else as_cost(metric, value)


def prepare_contest(config: Config, session: Session) -> tuple[Family[Any], Prepared]:
    """The algorithms that are named decide the task."""
    settings = settings_by_algorithm(config, config.algorithms) if config.algorithms else {}
    return prepare(config, [registry.create(*pair) for pair in settings.items()], session)


def attempt(config: Config, entry: Entry, seconds: float, session: Session) -> tuple[Run, Run]:
    """A job: one entry's run, and what it is ranked by."""
    family, prepared = prepare_contest(config, session)
    learner, prepared = registry.create(entry.algorithm, entry.params), entry.trained_on(prepared)
    start = time.monotonic()
    run = fit_run(family, prepared, learner, session, start + seconds / (1 + (config.cv or 0)))
    if run.model is None:
        raise RunFailed(run.advice.evidence)
    run.context.close()
    return run, cross_validate(
        family, prepared, learner, session, run, start + seconds
    ) if config.cv else run


def blended_entry(prepared: Prepared, entries: Sequence[Entry], session: Session) -> Entry | None:
    pairs = [(entry.run, entry.ranked) for entry in entries if entry.run and entry.ranked]
    if registry.BLENDER in [entry.algorithm for entry in entries]:
        return None
    params: dict[str, Any] = {"members": tuple(run.algorithm for run, _ in pairs)}
    for entry in entries:
        params |= {f"members.{entry.algorithm}.{k}": v for k, v in flattened(entry.params).items()}
    blended = blend_runs(prepared, registry.create(registry.BLENDER, params), pairs, session)
    return (
        None
        if blended is None
        else Entry(registry.BLENDER, params, run=blended[0], ranked=blended[1])
    )


def settings_by_algorithm(
    config: Config, names: Sequence[str], given: dict[str, Any] | None = None
) -> dict[str, dict[str, Any]]:
    """A setting goes to every algorithm that has it, and ALGORITHM.SETTING goes to that one."""
    known = {name: declared(registry.learner_type(name)) for name in names}
    settings: dict[str, dict[str, Any]] = {name: {} for name in names}
    given = flattened(config.params) if given is None else given
    for key, value in sorted(given.items(), key=lambda item: "." in item[0]):
        owner, dot, setting = key.partition(".")
        field = identifier(f"{owner}_params" if dot else key)
        if config.algorithm and field in declared(registry.learner_type(config.algorithm)):
            # A config written for `train` keeps its settings for its own algorithm.
            settings.get(config.algorithm, {})[key] = value
        elif owners := [name for name in names if field in known[name]]:
            for name in owners:
                settings[name][key] = value
        elif not dot:
            raise unknown("setting", key, sorted({name for own in known.values() for name in own}))
        elif (name := registry.canonical(owner)) in settings:
            settings[name][setting] = value
        else:
            raise UserError(f"{key} is for {name}, which is not among the algorithms.")
    return settings


def usual_algorithms(family: Family[Any], prepared: Prepared) -> list[str]:
    usual = (name for name, entry in registry.ALGORITHMS.items() if entry.compared)
    return [name for name in usual if family.suits(prepared, registry.create(name))]
