"""The config: every option under its flat key, as flags, YAML files and keywords give them."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from mlcli.core import registry
from mlcli.core.cost import CostSettings, find_cost
from mlcli.core.params import (
    SettingField,
    flatten_settings,
    get_settings,
    normalize_key,
    validate_settings,
)
from mlcli.core.plain_json import to_plain_json
from mlcli.core.specs import (
    FRAME_NAMES,
    RUNS_VARIABLE,
    AlgorithmSpec,
    OutputSpec,
    ReadingSpec,
    ResourceSpec,
    RunSpec,
    SearchSpec,
)
from mlcli.storage.atomic import shorten_path

TABLE_KEYS = ("data", "dev", "test")
PATH_KEYS = (*TABLE_KEYS, "out", "predictions", "runs_dir")
DEFAULT_RUNS_FOLDER = "runs"
_LEADING_KEYS = ("data", "target", "algorithm", "algorithms", "params")


@dataclass(frozen=True)
class Config(OutputSpec, ResourceSpec, SearchSpec, AlgorithmSpec, RunSpec):
    """All the specs together. Workflows hand each lower layer only the spec that it needs."""

    def update(self, values: Mapping[str, Any], where: str = "") -> "Config":
        """Validate these options, and return a config in which they override this one's."""
        values = {normalize_key(key): value for key, value in values.items()}
        if isinstance(values.get("split"), list | tuple):
            values["split"] = "/".join(map(str, values["split"]))
        for name in ("class_weight", "error_costs"):
            if isinstance(pairs := values.get(name), dict):
                values[name] = ",".join(f"{key}={value}" for key, value in pairs.items())
        changes = validate_settings(Config, values, "key", where)
        if changes.get("algorithm"):
            changes["algorithm"] = registry.normalize_name(changes["algorithm"])
        changes["algorithms"] = tuple(
            map(registry.normalize_name, changes.get("algorithms", self.algorithms))
        )
        # Settings belong to the algorithm that they were written for.
        switched = self.algorithm not in (None, changes.get("algorithm", self.algorithm))
        params = {normalize_key(key): value for key, value in changes.get("params", {}).items()}
        changes["params"] = params if switched else self.params | params
        # A ready dev part and a split exclude each other, so the later one replaces the earlier.
        if changes.get("dev") and "split" not in changes:
            changes["split"] = "auto"
        if changes.get("split", "auto") != "auto" and "dev" not in changes:
            changes["dev"] = None
        changes["types"] = self.types | {
            str(k): kind for k, kind in changes.get("types", {}).items()
        }
        return replace(self, **changes)

    def get_given(self) -> dict[str, Any]:
        given = super().get_given()
        return {key: given[key] for key in get_options() if key in given}

    def to_run_spec(self) -> RunSpec:
        spec = RunSpec(**{item.name: getattr(self, item.name) for item in fields(RunSpec)})
        return replace(spec, cost=find_cost(self.params))

    def to_record(self) -> dict[str, Any]:
        """Convert to the plain options that a run's record keeps."""
        config = self._map_paths(lambda path: str(Path(path).absolute()))
        config = replace(config, predictions=None, runs_dir=None)
        return {key: to_plain_json(getattr(config, key)) for key in get_options()}

    def with_short_paths(self) -> "Config":
        return self._map_paths(shorten_path)

    def _map_paths(self, convert: Callable[[str], str]) -> "Config":
        paths: dict[str, Any] = {
            key: convert(path) for key in PATH_KEYS if is_path(path := getattr(self, key))
        }
        return replace(self, **paths)

    def without_algorithm(self) -> "Config":
        """Drop what only one command takes. A suggestion must not overwrite a model, either."""
        own = (*list_keys(AlgorithmSpec, SearchSpec), "alone", "scheduler", "out", "predictions")
        return replace(self, **{key: get_options()[key].default for key in own})

    def with_algorithm(self, algorithm: str, changes: Mapping[str, Any]) -> "Config":
        """Make the config that trains `algorithm`, keeping any settings written for it."""
        kind = registry.get_learner_type(algorithm)
        kept = self.cost_params if issubclass(kind, CostSettings) else {}
        kept = self.params if algorithm == self.chosen_algorithm else kept
        params = validate_settings(
            kind, flatten_settings(kept) | flatten_settings(changes), "setting"
        )
        params = {
            name: value
            for name, value in params.items()
            if value != get_settings(kind)[name].default
        }
        return replace(
            self.without_algorithm(),
            algorithm=algorithm,
            params=flatten_settings(params),
            alone=self.alone,
        )

    @property
    def cost_params(self) -> dict[str, Any]:
        """The settings that say what is to be predicted, which another algorithm must keep."""
        return cost.to_params() if (cost := find_cost(self.params)) else {}

    @property
    def chosen_algorithm(self) -> str:
        is_reinforcement = self.env or self.task == "reinforcement"
        return self.algorithm or (registry.AGENT if is_reinforcement else registry.DEFAULT)

    @property
    def runs_folder(self) -> Path:
        return Path(self.runs_dir or os.environ.get(RUNS_VARIABLE) or DEFAULT_RUNS_FOLDER)


def is_path(name: str | None) -> bool:
    """Say whether an option names a file, and not standard input or a DataFrame."""
    return bool(name) and name != "-" and name not in FRAME_NAMES.values()


@cache
def get_options() -> dict[str, SettingField]:
    """Get every option by its key, in the order in which they are shown."""
    options = get_settings(Config)
    return {key: options[key] for key in _LEADING_KEYS} | options


def list_keys(*specs: type, without: Collection[str] = ()) -> tuple[str, ...]:
    wanted = {key for spec in specs for key in get_settings(spec)}
    return tuple(key for key in get_options() if key in wanted and key not in without)


# The options of each command that is also a function.
_FITTING = (RunSpec, AlgorithmSpec, ResourceSpec, OutputSpec)
TRAIN_KEYS = list_keys(*_FITTING, without=("algorithms", "scheduler"))
COMPARE_KEYS = list_keys(*_FITTING, without=("algorithm", "alone"))
TUNE_KEYS = list_keys(*_FITTING, SearchSpec, without=("algorithm", "alone"))
READING_KEYS = list_keys(ReadingSpec)
DECISION_KEYS = ("threshold", "error_costs")
EVALUATE_KEYS = (
    *("data", *DECISION_KEYS, "positive", *READING_KEYS),
    *("threads", "predictions", "runs_dir"),
)
DRIFT_KEYS = ("data", "group", *READING_KEYS, "threads", "runs_dir")
SERVE_KEYS = (
    *DECISION_KEYS,
    "header",
    "sep",
    "encoding",
    "decimal",
    "dates",
    "threads",
    "runs_dir",
)
INSPECT_KEYS = ("data", "target", "drop", "types", "task", *READING_KEYS)
