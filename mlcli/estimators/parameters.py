"""Giving an estimator class its parameters, from the one declaration of settings."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from mlcli.core import registry
from mlcli.core.errors import unknown_name_error
from mlcli.core.params import SettingField, get_settings
from mlcli.workflows.config import get_options

EstimatorT = TypeVar("EstimatorT", bound=type[Any])

_RANDOM_STATE = "random_state : int, RandomState or None, default=0\n    Fixes the fit."


def from_algorithm(name: str) -> Callable[[EstimatorT], EstimatorT]:
    """Make a class the estimator of an algorithm, with its settings as parameters."""

    def decorate(estimator: EstimatorT) -> EstimatorT:
        estimator.algorithm = name
        return add_parameters(estimator, get_settings(registry.get_learner_type(name)))

    return decorate


def add_parameters(estimator: EstimatorT, settings: Mapping[str, SettingField]) -> EstimatorT:
    """Write the `__init__` and docstring of a class, for `settings` and its config `options`."""
    rules = {**settings, **{key: get_options()[key] for key in estimator.options}}
    # scikit-learn wants defaults that cannot be changed in place.
    defaults = {key: None if rule.default == {} else rule.default for key, rule in rules.items()}
    defaults["random_state"] = 0

    def initialize(self: Any, **params: Any) -> None:
        for key in params.keys() - defaults.keys():
            raise TypeError(
                str(unknown_name_error("parameter", key, defaults, f" of {estimator.__name__}"))
            )
        vars(self).update(defaults | params)

    keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [first, *(keyword(key, default=default) for key, default in defaults.items())]
    vars(initialize)["__signature__"] = inspect.Signature(parameters)
    initialize.__name__ = "__init__"
    estimator.__init__ = initialize
    described = [_describe(key, rule, defaults[key]) for key, rule in rules.items()]
    sections = [
        inspect.cleandoc(estimator.__doc__ or ""),
        "",
        "Parameters",
        "----------",
        *described,
        _RANDOM_STATE,
    ]
    estimator.__doc__ = "\n".join(sections)
    return estimator


def _describe(key: str, rule: SettingField, default: Any) -> str:
    choices = ", ".join(map(repr, rule.setting.choices))
    kind = f"{{{choices}}}" if choices else rule.kind.__name__
    text = textwrap.fill(
        rule.setting.help.replace("auto ", "None ") if rule.optional else rule.setting.help, 96
    )
    return f"{key} : {kind}, default={default!r}\n{textwrap.indent(text, '    ')}"
