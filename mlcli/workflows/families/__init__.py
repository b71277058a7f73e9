"""How each kind of task is prepared, fitted, judged and applied. Imported only when needed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlcli.workflows.families.base import Family

_FAMILIES = {
    "classification": "supervised.Supervised",
    "regression": "supervised.Supervised",
    "multitask": "supervised.Supervised",
    "reduction": "reduction.Reduction",
    "anomaly": "anomaly.Anomaly",
    "reinforcement": "reinforcement.Reinforcement",
    "rules": "rules.Rules",
    "clustering": "clustering.Clustering",
}


def family_of(task: str) -> "Family[Any]":
    module, _, name = _FAMILIES[task].partition(".")
    family: Family[Any] = getattr(import_module(f"{__name__}.{module}"), name)()
    return family
