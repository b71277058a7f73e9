"""What differs by task: its data, metrics, baseline, diagnosis and output columns."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlcli.tasks.base import Task

# Each module is imported only when its task is asked for.
_TASKS = {
    "classification": "supervised.task.Supervised",
    "regression": "supervised.task.Supervised",
    "multitask": "supervised.task.Supervised",
    "reduction": "reduction.Reduction",
    "anomaly": "anomaly.task.AnomalyDetection",
    "reinforcement": "reinforcement.task.Reinforcement",
    "rules": "rules.task.RuleMining",
    "clustering": "clustering.task.Clustering",
}
TASK_NAMES = tuple(_TASKS)


def get_task(name: str) -> "Task[Any]":
    module, _, class_name = _TASKS[name].rpartition(".")
    task: Task[Any] = getattr(import_module(f"{__name__}.{module}"), class_name)()
    return task
