"""How each kind of task is prepared, fitted, judged and applied. Imported only when needed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlcli.tasks.base import Family

_FAMILIES = {
    "classification": "supervised.task.Supervised",
    "regression": "supervised.task.Supervised",
    "multitask": "supervised.task.Supervised",
    "reduction": "reduction.Reduction",
    "anomaly": "anomaly.task.Anomaly",
    "reinforcement": "reinforcement.task.Reinforcement",
    "rules": "rules.task.Rules",
    "clustering": "clustering.task.Clustering",
}


def family_of(task: str) -> "Family[Any]":
    module, _, name = _FAMILIES[task].rpartition(".")
    family: Family[Any] = getattr(import_module(f"{__name__}.{module}"), name)()
    return family
