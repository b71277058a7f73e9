"""Configs as YAML. Scalars stay text until their declared type converts them."""

import json
import os
from pathlib import Path
from typing import Any

import yaml

from mlcli.core.errors import UserError, missing_file_error
from mlcli.core.formatting import quote
from mlcli.core.limits import MAX_CONFIG_BYTES
from mlcli.core.params import normalize_key
from mlcli.workflows.config import PATH_KEYS, Config

_DEEPEST = 6
_MAX_VALUES = 100_000


def load_config(path: str) -> Config:
    return read_options(read_mapping(path), path)


def read_options(values: dict[str, Any], path: str) -> Config:
    """`values` come from the file at `path`, and paths among them are relative to it."""
    return Config().update(
        {
            k: resolve_relative(path, v) if normalize_key(k) in PATH_KEYS else v
            for k, v in values.items()
        },
        f" in {path}",
    )


def resolve_relative(path: str, value: Any) -> Any:
    if not isinstance(value, str) or value == "-":
        return value
    joined = Path(path).parent / os.path.expanduser(value)  # noqa: PTH111  (~nobody stays as it is)
    tidied = Path(os.path.normpath(joined))
    return str(tidied if tidied.resolve() == joined.resolve() else joined)


def read_mapping(path: str) -> dict[str, Any]:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise UserError(f"{path} is over {MAX_CONFIG_BYTES:,} bytes, too large for a config.")
        root = yaml.compose(content, yaml.BaseLoader)
    except FileNotFoundError:
        raise missing_file_error(path) from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply.") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1} of " if error.problem_mark else ""
        hint = "Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise UserError(f"Bad YAML on {line}{path}: {error.problem}.", hint) from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    if not isinstance(root, yaml.MappingNode):
        problem = "is empty" if root is None else "is not a list of `key: value` lines"
        raise UserError(f"{path} {problem}.", "`mlcli init DATA` prints a config to start from.")
    found: dict[str, Any] = _plain(root, path, 0, iter(range(_MAX_VALUES)))
    return found


def _plain(node: yaml.Node, path: str, depth: int, budget: Any) -> Any:
    where = f"line {node.start_mark.line + 1} of {path}"
    if depth > _DEEPEST or next(budget, None) is None:
        raise UserError(f"The YAML on {where} is nested too deeply, or its aliases expand too far.")
    if isinstance(node, yaml.ScalarNode):
        if node.style:
            return node.value
        return None if node.value in ("", "~", "null") else node.value.strip()
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, path, depth + 1, budget) for item in node.value]
    mapping: dict[str, Any] = {}
    for key, value in node.value:
        line = f"line {key.start_mark.line + 1} of {path}"
        if not isinstance(key, yaml.ScalarNode):
            raise UserError(f"The key on {line} must be a name.")
        name = key.value.strip()
        if name in mapping:
            raise UserError(f"The key {quote(name)} is given twice, again on {line}.")
        mapping[name] = _plain(value, path, depth + 1, budget)
    return mapping


def to_yaml(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, allow_unicode=True, sort_keys=False, default_flow_style=False)


def format_yaml_value(value: Any) -> str:
    """One value, on one line."""
    # The terminal view would escape an invisible character in a way that YAML doesn't undo.
    is_visible = json.dumps(value, ensure_ascii=False).isprintable()
    listed = yaml.safe_dump([value], allow_unicode=is_visible, default_flow_style=True, width=10**9)
    return listed.strip()[1:-1]
