"""How each kind of task is prepared, fitted, judged and applied. Imported only when needed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlcli.workflows.families.base import Family

_FAMILIES = {
    "classification": "supervised.family.Supervised",
    "regression": "supervised.family.Supervised",
    "multitask": "supervised.family.Supervised",
    "reduction": "reduction.Reduction",
    "anomaly": "anomaly.family.Anomaly",
    "reinforcement": "reinforcement.family.Reinforcement",
    "rules": "rules.family.Rules",
    "clustering": "clustering.family.Clustering",
}


def family_of(task: str) -> "Family[Any]":
    module, _, name = _FAMILIES[task].rpartition(".")
    family: Family[Any] = getattr(import_module(f"{__name__}.{module}"), name)()
    return family
