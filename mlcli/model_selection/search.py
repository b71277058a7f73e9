"""Hyperparameter search: a local random search from the best trial so far."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.core.params import get_settings, normalize_key, split_values, validate_settings

_STEPS = 13
_ATTEMPTS = 50


@dataclass
class Trial:
    """One algorithm with its settings, and its score once it has run."""

    algorithm: str
    params: dict[str, Any]
    is_default: bool = False
    # ok, dropped, failed or timeout
    status: str = "ok"
    # Its validation error in the end, and at the first stage if it had two. Lower is better.
    cost: float = math.inf
    first_cost: float = math.inf
    # Its validation score, if it ran every stage.
    score: float | None = None
    seconds: float = 0.0
    reason: str = ""
    # Its settings with the automatic ones filled in, which is where the next step starts from.
    resolved: dict[str, Any] = field(default_factory=dict)


def make_search_space(
    algorithm: str, fixed: Mapping[str, Any], ranges: Mapping[str, Any] | None
) -> dict[str, list[Any]]:
    """The user's ranges, or else the declared ones of the settings that are not fixed."""
    kind = registry.get_learner_type(algorithm)
    if ranges is None:
        rules = get_settings(kind).items()
        return {
            name: list(rule.setting.tune)
            for name, rule in rules
            if rule.setting.tune and name not in fixed
        }
    space = {}
    for name, given in ranges.items():
        values = (
            list(given)
            if isinstance(given, list | tuple | range)
            else _values_in(str(given), algorithm, name)
        )
        if not values:
            raise UserError(f"The range of {name} is empty.")
        converted = (
            validate_settings(kind, {name: value}, "setting").get(normalize_key(name), value)
            for value in values
        )
        space[normalize_key(name)] = list(dict.fromkeys(converted))
    return space


def _values_in(text: str, algorithm: str, name: str) -> list[Any]:
    if ".." not in text:
        return split_values(text)
    kind = registry.get_learner_type(algorithm)
    low, high = (
        validate_settings(kind, {name: end}, "setting").get(normalize_key(name))
        for end in text.split("..", 1)
    )
    if not (isinstance(low, int | float) and isinstance(high, int | float) and low < high):
        raise UserError(f"The range {quote(text)} of {name} must go from a number to a larger one.")
    # A range over orders of magnitude is searched evenly in its logarithm.
    values = (np.geomspace if 0 < 10 * low <= high else np.linspace)(low, high, _STEPS)
    return [round(value) if isinstance(low, int) else float(f"{value:.3g}") for value in values]


def propose(
    trials: Sequence[Trial],
    spaces: Mapping[str, Mapping[str, list[Any]]],
    weights: Mapping[str, float],
    rng: np.random.Generator,
) -> Trial | None:
    """A new trial, if one can be found.

    An algorithm is drawn the more often the higher its weight, and then the lower its error.
    """
    leaders: dict[str, Trial] = {}
    for trial in sorted(trials, key=lambda trial: (-weights.get(trial.algorithm, 0), trial.cost)):
        if spaces[trial.algorithm] and trial.resolved:
            leaders.setdefault(trial.algorithm, trial)
    seen = {_key(t.algorithm, params) for t in trials for params in (t.params, _pinned(t, spaces))}
    for attempt in range(_ATTEMPTS if leaders else 0):
        parent = list(leaders.values())[(rng.geometric(0.45) - 1) % len(leaders)]
        space, params = spaces[parent.algorithm], _pinned(parent, spaces)
        changes = min(len(space), int(rng.geometric(0.5)) + attempt // 10)
        for name in map(str, rng.choice(list(space), changes, replace=False)):
            params[name] = _step(
                space[name], params[name], rng, far=rng.random() < 0.3 + attempt / _ATTEMPTS
            )
        if _key(parent.algorithm, params) not in seen:
            return Trial(parent.algorithm, params)
    return None


def _pinned(trial: Trial, spaces: Mapping[str, Mapping[str, list[Any]]]) -> dict[str, Any]:
    """With a value for every searched setting, so that changing one leaves the others alone."""
    return {name: trial.resolved.get(name) for name in spaces[trial.algorithm]} | trial.params


def _key(algorithm: str, params: Mapping[str, Any]) -> str:
    return f"{algorithm} {sorted(params.items())}"


def _step(values: list[Any], now: Any, rng: np.random.Generator, far: bool) -> Any:
    """A neighbour of `now` among `values`, or with `far` any of them."""
    if far or not all(isinstance(value, int | float) for value in (now, *values)):
        return values[rng.integers(len(values))]
    below, above = (
        [value for value in values if value < now],
        [value for value in values if value > now],
    )
    nearby = [*sorted(below)[-1:], *sorted(above)[:1]] or values
    return nearby[rng.integers(len(nearby))]
