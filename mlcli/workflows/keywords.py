"""Making a config from the keyword arguments of a Python function."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from mlcli.core.errors import UserError, unknown_name_error
from mlcli.io.source import make_source
from mlcli.workflows.config import DECISION_KEYS, READING_KEYS, TABLE_KEYS, Config, get_options

PREDICT_KEYS = ("data", *DECISION_KEYS, *READING_KEYS, "threads")


def make_config(
    keywords: Mapping[str, Any],
    allowed: Collection[str],
    function: str,
    config_file: str | os.PathLike[str] | None = None,
) -> Config:
    """Validate `keywords`, which override the YAML file. None counts as left out."""
    values, sources = {key: value for key, value in keywords.items() if value is not None}, {}
    for key, value in values.items():
        if key not in get_options():
            raise unknown_name_error("keyword", key, allowed, f" of {function}")
        if key not in allowed:
            raise UserError(f"{function} has no use for {key}.", "Leave it out.")
        if key in TABLE_KEYS:
            source = make_source(value, key)
            sources[source.name], values[key] = source, source.name
    if config_file is None:
        return replace(Config().update(values), sources=sources)
    from mlcli.workflows.config_file import load_config

    return replace(load_config(os.fspath(config_file)).update(values), sources=sources)
