"""Suggestions as shell commands, or as Python calls."""

import shlex
from typing import Any

from mlcli.core.findings import Diagnosis, Suggestion
from mlcli.core.params import format_value
from mlcli.core.specs import FRAME_NAMES
from mlcli.render.text import quote_for_shell
from mlcli.workflows.config import get_options

_MODEL = "MODEL"
# The commands whose first argument is a model.
_ON_A_MODEL = ("evaluate", "predict")


def format_commands(diagnosis: Diagnosis, model_path: str | None) -> list[str]:
    return [format_command(suggestion, model_path) for suggestion in diagnosis.next]


def format_command(suggestion: Suggestion, model_path: str | None = None) -> str:
    """Write a suggestion as a complete command, quoted for a POSIX shell."""
    return " ".join(map(quote_for_shell, _list_words(suggestion, model_path)))


def _list_words(suggestion: Suggestion, model_path: str | None) -> list[str]:
    words = ["mlcli", suggestion.command, *suggestion.arguments]
    if suggestion.command in _ON_A_MODEL and not suggestion.arguments:
        words.append(model_path or _MODEL)
    for key, value in suggestion.options.items():
        words += _format_option(key, value)
    return words


def _format_option(key: str, value: Any) -> list[str]:
    if key == "data":
        if value in FRAME_NAMES.values():
            return ["DATA"]
        return [f"./{value}" if value.startswith("-") and value != "-" else value]
    flag = get_options()[key].get_flags(key)[0] if key in get_options() else f"--{key}"
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag[2:]}"]
    if isinstance(value, dict):
        value = [f"{name}={format_value(item)}" for name, item in value.items()]
    items = value if isinstance(value, tuple | list) else [value]
    return [word for item in items for word in (flag, str(item))]


def format_calls(diagnosis: Diagnosis, model_path: str | None) -> list[str]:
    return [format_call(suggestion) for suggestion in diagnosis.next]


def format_call(suggestion: Suggestion) -> str:
    """Write a suggestion as Python, in which `data` is the DataFrame and `model` the model."""
    if suggestion.arguments:
        return format_command(suggestion)
    values = {
        key: key if isinstance(value, str) and value in FRAME_NAMES.values() else repr(value)
        for key, value in suggestion.options.items()
    }
    if len(targets := suggestion.options.get("target", ())) == 1:
        values["target"] = repr(targets[0])
    arguments = [values.pop("data")] if "data" in values else []
    if suggestion.command == "predict":
        return f"model.predict({', '.join(arguments)})"
    if suggestion.command in _ON_A_MODEL:
        arguments.insert(0, "model")
    arguments += [f"{key}={value}" for key, value in values.items()]
    return f"mlcli.{suggestion.command}({', '.join(arguments)})"


def diagnosis_to_json(diagnosis: Diagnosis, model_path: str | None) -> dict[str, Any]:
    # JSON carries control codes as they are, so a script can split these without a shell.
    commands = [shlex.join(_list_words(suggestion, model_path)) for suggestion in diagnosis.next]
    return vars(diagnosis) | {"next": commands}
