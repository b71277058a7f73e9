"""Commands to suggest, complete and quoted for a shell."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mlcli.algorithms import registry
from mlcli.core.settings import checked, declared, flattened
from mlcli.storage.config import Config


def command(*words: str) -> str:
    return shlex.join(["mlcli", *words])


def with_settings(config: Config, algorithm: str, changes: Mapping[str, Any]) -> Config:
    """`config` for `algorithm`, keeping its settings only if they were written for it."""
    kind = registry.learner_type(algorithm)
    same = algorithm == (config.algorithm or registry.DEFAULT)
    params = checked(kind, flattened(config.params if same else {}) | flattened(changes), "setting")
    params = {
        name: value for name, value in params.items() if value != declared(kind)[name].default
    }
    return replace(config, algorithm=algorithm, params=flattened(params), algorithms=(), cv=None)


def train_command(config: Config, algorithm: str, changes: Mapping[str, Any]) -> str:
    # A suggestion must not overwrite the model that it is meant to be compared with.
    return command(
        "train", *replace(with_settings(config, algorithm, changes), out=None).arguments()
    )


def data_command(name: str, config: Config) -> str:
    """A command that takes the data and split of `config`, but not its algorithm."""
    return command(
        name, *replace(config, algorithm=None, algorithms=(), params={}, out=None).arguments()
    )
