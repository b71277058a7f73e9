"""The algorithms and their settings."""

from dataclasses import dataclass

from mlcli.core import registry
from mlcli.core.params import SettingField, get_settings
from mlcli.workflows.result import Result


@dataclass(frozen=True)
class AlgorithmInfo:
    name: str
    family: str
    tasks: tuple[str, ...]
    summary: str
    settings: dict[str, SettingField]


@dataclass(frozen=True)
class AlgorithmListing(Result):
    algorithms: list[AlgorithmInfo]
    # Whether one algorithm was asked for by name.
    is_single: bool


def describe_algorithm(name: str) -> AlgorithmInfo:
    kind = registry.get_learner_type(name)
    summary = (kind.__doc__ or "").splitlines()[0]
    return AlgorithmInfo(
        name, registry.ALGORITHMS[name].family, kind.tasks, summary, get_settings(kind)
    )


def describe_algorithms(name: str | None) -> AlgorithmListing:
    names = registry.ALGORITHMS if name is None else [registry.normalize_name(name)]
    return AlgorithmListing([*map(describe_algorithm, names)], name is not None)
