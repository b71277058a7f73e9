"""From a config to its task and its split data."""

from collections.abc import Sequence
from typing import Any

from mlcli.core import registry
from mlcli.core.deadline import run_with_cutoff
from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.learner import SUPERVISED, Learner
from mlcli.model_selection.session import Session
from mlcli.tasks import get_task
from mlcli.tasks.run import DataSplits
from mlcli.workflows.config import Config


def choose_task(config: Config, learners: Sequence[Learner[Any]]) -> str | None:
    """Choose the task that all of `learners` serve, or None if the target is to decide."""
    names = ", ".join(map(registry.get_name, learners))
    if config.env and not learners:
        return "reinforcement"
    if config.task is not None:
        if learners and not any(config.task in learner.tasks for learner in learners):
            raise UserError(
                f"{names} cannot do {config.task}.", "`mlcli algorithms` lists what can."
            )
        return config.task
    if not learners:
        return None
    shared = [task for task in learners[0].tasks if all(task in other.tasks for other in learners)]
    if all(set(learner.tasks) <= set(SUPERVISED) for learner in learners):
        return shared[0] if len(shared) == 1 else None
    if not shared:
        raise UserError(f"These do different tasks, and cannot be compared: {names}.")
    return shared[0]


def load_splits(config: Config, learners: Sequence[Learner[Any]], session: Session) -> DataSplits:
    name = choose_task(config, learners)
    task = get_task(name or SUPERVISED[0])
    config.refuse_for_task(name or SUPERVISED[0], task.title)
    session.progress("Reading", 0, 0)
    spec = config.to_run_spec()
    splits: DataSplits = run_with_cutoff(lambda: task.load(spec, learners, name))
    check_metric(splits)
    return splits


def check_metric(splits: DataSplits) -> None:
    known = get_task(splits.task).list_metrics(splits)
    if splits.spec.metric not in (None, *known):
        raise unknown_name_error("metric", splits.spec.metric or "", known)


def get_ranking_metric(splits: DataSplits) -> str:
    return splits.spec.metric or get_task(splits.task).list_metrics(splits)[0]
