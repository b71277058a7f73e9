"""Settings declared once, as dataclass fields, and converted from text by their declared type."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.formatting import quote

T = TypeVar("T")

_AUTOMATIC = ("auto", "none", "null")
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Setting:
    help: str
    low: float = -math.inf
    high: float = math.inf
    above: float = -math.inf
    choices: tuple[str, ...] = ()
    # Values worth trying, from the simplest model to the richest.
    tune: tuple[Any, ...] = ()
    flags: tuple[str, ...] = ()
    metavar: str = ""
    # For a config option, the tasks that have a use for it. Empty means all.
    tasks: tuple[str, ...] = ()
    # The value that `none` stands for, where that is not the automatic one.
    none: Any = None
    # For a config option, whether short help describes it, and doesn't only name it.
    is_common: bool = False

    @property
    def allowed(self) -> str:
        return ", ".join(self.choices) or self.bounds

    @property
    def bounds(self) -> str:
        limits = (("above", self.above), ("at least", self.low), ("at most", self.high))
        return " and ".join(f"{word} {i:,.10g}" for word, i in limits if math.isfinite(i))


@dataclass(frozen=True)
class SettingField:
    """A setting with the type and default of its field. A default of None means automatic."""

    kind: Any
    optional: bool
    default: Any
    setting: Setting

    def get_flags(self, key: str) -> tuple[str, ...]:
        """Get the command-line flags of the option `key`, the long one last."""
        flags = self.setting.flags
        is_named = any(flag.startswith("--") for flag in flags)
        return flags if is_named else (*flags, f"--{key.replace('_', '-')}")


def setting(default: T, help: str, **rules: Any) -> T:
    metadata = {"setting": Setting(help, **rules)}
    return field(default_factory=lambda: default, metadata=metadata)


def get_settings(owner: type) -> dict[str, SettingField]:
    """Get the fields of a dataclass that were declared with `setting`."""
    return _find_settings(owner)


@cache
def _find_settings(owner: Any) -> dict[str, SettingField]:
    found = {}
    for item in (item for item in fields(owner) if "setting" in item.metadata):
        optional = isinstance(item.type, UnionType)
        kind = next(t for t in get_args(item.type) if t is not NoneType) if optional else item.type
        assert callable(item.default_factory)
        found[item.name] = SettingField(
            kind, optional, item.default_factory(), item.metadata["setting"]
        )
    return found


def normalize_key(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def validate_settings(
    owner: Any, values: Mapping[str, Any], what: str, where: str = ""
) -> dict[str, Any]:
    """`values` under their declared names and types; refuses anything else."""
    known = get_settings(owner)
    result = {}
    for given, value in _nested(values, known).items():
        name = normalize_key(given)
        if name not in known:
            raise unknown_name_error(what, given, known, where)
        rule = known[name]
        automatic = (
            rule.optional and rule.kind is not str and format_value(value).lower() in _AUTOMATIC
        )
        if rule.setting.none is not None and format_value(value).lower() == "none":
            result[name] = rule.setting.none
        elif value is None or automatic:
            result[name] = rule.default if not rule.optional else None
        else:
            result[name] = _convert(value, rule.kind, rule.setting, f"{name}{where}")
    return result


def _nested(values: Mapping[str, Any], known: Mapping[str, SettingField]) -> dict[str, Any]:
    """`base.k` is the entry `k` of the setting `base_params`."""
    nested = {key: value for key, value in values.items() if "." not in key}
    for key in (key for key in values if "." in key):
        owner, _, inner = key.partition(".")
        group = f"{normalize_key(owner)}_params"
        if group in known and isinstance(nested.get(group) or {}, Mapping):
            nested[group] = {**(nested.get(group) or {}), inner: values[key]}
        else:
            nested[key] = values[key]
    return nested


def flatten_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as they are typed, with `base.k` for each entry of `base_params`."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update({f"{key.removesuffix('_params')}.{k}": item for k, item in value.items()})
        else:
            flat[key] = value
    return flat


def format_value(value: Any) -> str:
    """A value as it is typed after `--set KEY=`."""
    if isinstance(value, tuple | list):
        return f"[{','.join(map(format_value, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    return "auto" if value is None else str(value)


def split_values(text: str) -> list[str]:
    """The values of a comma-separated list, any of which may be a [list] itself."""
    return re.findall(r"\[[^\[\]]*\]|[^,\s\[\]]+", text)


def _convert(value: Any, kind: Any, rule: Setting, name: str) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if get_origin(kind) is tuple:
        item_kind = get_args(kind)[0]
        if isinstance(value, str) and (item_kind is not str or not rule.metavar):
            # Lists of the user's own names, which may hold commas, are never split.
            value = [part for part in value.strip("[]() ").split(",") if part.strip()]
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_convert(item, item_kind, rule, name) for item in items)
    if get_origin(kind) is dict:
        if not isinstance(value, Mapping):
            raise UserError(f"{name} must be a mapping, such as {{name: value}}.")
        item_kind = get_args(kind)[1]
        if item_kind is Any:
            return dict(value)
        return {key: _convert(item, item_kind, rule, name) for key, item in value.items()}
    if value is None or isinstance(value, Mapping | list | tuple):
        raise UserError(f"{name} takes a single value.")
    text = str(value)
    if kind is str:
        return _choice(text, rule, name) if rule.choices else text
    if kind is bool:
        if text.strip().lower() not in _TRUTH:
            raise UserError(f"{name} must be true or false, not {quote(text)}.")
        return _TRUTH[text.strip().lower()]
    return _number(text, kind, rule, name)


def _choice(text: str, rule: Setting, name: str) -> str:
    for choice in rule.choices:
        if normalize_key(choice) == normalize_key(text):
            return choice
    raise unknown_name_error("value", text, rule.choices, f" for {name}")


def _number(text: str, kind: type, rule: Setting, name: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        expected = "a whole number" if kind is int else "a number"
        raise UserError(f"{name} must be {expected}, not {quote(text)}.")
    if kind is int and abs(number) > 2**40:
        raise UserError(f"{name} is too large: {text}.")
    if not (rule.low <= number <= rule.high and number > rule.above):
        raise UserError(f"{name} must be {rule.bounds}, not {text}.")
    return int(number) if kind is int else number
