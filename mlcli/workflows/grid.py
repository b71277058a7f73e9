"""A batch file: a config, and a grid whose lists are crossed."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from mlcli.core.errors import UserError
from mlcli.core.limits import MAX_GRID_RUNS
from mlcli.core.params import get_settings, normalize_key, setting, validate_settings
from mlcli.workflows.config import PATH_KEYS, Config
from mlcli.workflows.config_file import read_mapping, read_options, resolve_relative


@dataclass(frozen=True)
class BatchOptions:
    keep: int | None = setting(
        None, "Keep only the N best models of each table.", low=0, metavar="N"
    )
    timeout: float | None = setting(
        None, "Give up on a run after this long.", above=0, metavar="SECONDS"
    )


@dataclass(frozen=True)
class Grid:
    base: Config
    options: BatchOptions
    # For each combination, the keys of the config that it changes.
    changes: list[dict[str, Any]]


def load_grid(path: str) -> Grid:
    values = {normalize_key(key): value for key, value in read_mapping(path).items()}
    own = {key: values.pop(key) for key in get_settings(BatchOptions) if key in values}
    lists = values.pop("grid", None)
    base = read_options(values, path)
    if not isinstance(lists, dict) or not lists:
        raise UserError(
            f"{path} needs a grid.", "For example: grid: {algorithm: [knn, svm], seed: [0, 1]}"
        )
    if isinstance(lists.get("params"), dict):
        lists |= {f"params.{name}": listed for name, listed in lists.pop("params").items()}
    lists = {key: listed if isinstance(listed, list) else [listed] for key, listed in lists.items()}
    if fixed := {*map(normalize_key, lists)} & {
        "out",
        "predictions",
        "runs_dir",
        "cv",
        "scheduler",
        "time_limit",
        "metric",
    }:
        raise UserError(f"{fixed.pop()} cannot vary in the grid of {path}.")
    count = math.prod(map(len, lists.values()))
    if not 0 < count <= MAX_GRID_RUNS:
        raise UserError(
            f"The grid of {path} has {count:,} runs; it must have 1 to {MAX_GRID_RUNS:,}."
        )
    changes = [
        _change(dict(zip(lists, values, strict=True)), path) for values in product(*lists.values())
    ]
    return Grid(
        base, BatchOptions(**validate_settings(BatchOptions, own, "key", f" in {path}")), changes
    )


def _change(chosen: dict[str, Any], path: str) -> dict[str, Any]:
    change = {
        normalize_key(key): value for key, value in chosen.items() if not key.startswith("params.")
    }
    settings = {key[7:]: value for key, value in chosen.items() if key.startswith("params.")}
    if settings and isinstance(change.get("params", {}), dict):
        change["params"] = change.get("params", {}) | settings
    return {
        key: resolve_relative(path, value) if key in PATH_KEYS else value
        for key, value in change.items()
    }
