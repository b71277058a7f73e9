"""Commands to suggest, complete and quoted for a shell."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mlcli.core import registry
from mlcli.core.params import checked, declared, flattened
from mlcli.workflows.config import Config


def command(*words: str) -> str:
    return shlex.join(["mlcli", *words])


def with_settings(config: Config, algorithm: str, changes: Mapping[str, Any]) -> Config:
    """`config` for `algorithm`, keeping its settings only if they were written for it."""
    kind = registry.learner_type(algorithm)
    same = algorithm == config.chosen_algorithm
    params = checked(kind, flattened(config.params if same else {}) | flattened(changes), "setting")
    params = {
        name: value for name, value in params.items() if value != declared(kind)[name].default
    }
    return replace(
        data_only(config), algorithm=algorithm, params=flattened(params), alone=config.alone
    )


def data_only(config: Config) -> Config:
    """Without what only one command takes. A suggestion must not overwrite a model, either."""
    own = (
        "algorithm",
        "algorithms",
        "params",
        "alone",
        "cv",
        "trials",
        "ranges",
        "scheduler",
        "out",
    )
    return replace(config, **{key: declared(Config)[key].default for key in own})


def train_command(config: Config, algorithm: str, changes: Mapping[str, Any]) -> str:
    return command("train", *with_settings(config, algorithm, changes).arguments())


def data_command(name: str, config: Config) -> str:
    """A command that takes the data and split of `config`, but not its algorithm."""
    return command(name, *replace(data_only(config), cv=config.cv).arguments())
