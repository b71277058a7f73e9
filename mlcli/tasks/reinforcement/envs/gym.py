"""Gymnasium's environments. It is imported only to open one."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.core.warning_filter import ignore_warnings
from mlcli.tasks.reinforcement.envs.base import Environment, Move, State, make_numbered_feature
from mlcli.tasks.reinforcement.envs.grid import FLOOR, GOAL, HOLE, START
from mlcli.tasks.reinforcement.envs.tic_tac_toe import TicTacToe

# For an environment without a time limit of its own.
_MAX_STEPS = 500


@dataclass(frozen=True)
class GymEnvironment(Environment):
    """Its spaces are stored, so that a model can predict without Gymnasium."""

    id: str
    observed: tuple[Feature, ...]
    choices: tuple[str, ...]
    # The rows of a map and each action's arrow, where the states are the cells of one.
    drawing: tuple[tuple[str, ...], str] | None

    @staticmethod
    def named(name: str) -> "GymEnvironment":
        return _opened(name).environment

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.observed

    @property
    def actions(self) -> tuple[str, ...]:
        return self.choices

    @property
    def max_steps(self) -> int:
        return _opened(self.id).env.spec.max_episode_steps or _MAX_STEPS

    @property
    def goal(self) -> float | None:
        threshold: float | None = _opened(self.id).env.spec.reward_threshold
        return threshold

    @property
    def bounds(self) -> Array:
        space = _opened(self.id).env.observation_space
        return np.array([space.low, space.high], float) if hasattr(space, "low") else super().bounds

    @property
    def chart(self) -> tuple[tuple[str, ...], str] | None:
        return self.drawing

    def begin(self, rng: Random) -> tuple[State, Move]:
        opened = _opened(self.id)
        if opened.environment != self:
            raise UserError(f"{self.id} has changed since this model was trained.", "Train again.")
        step, state_of, first = opened.env.step, opened.state_of, int(self.choices[0])

        def move(state: State, action: int) -> tuple[State, float, bool, bool]:
            observation, reward, terminal, truncated, _ = step(first + action)
            return state_of(observation), float(reward), terminal, truncated

        return state_of(opened.env.reset(seed=rng.getrandbits(63))[0]), move


@dataclass(frozen=True)
class _Opened:
    env: Any
    environment: GymEnvironment
    state_of: Callable[[Any], State]


# An environment holds the state of its episode, so threads cannot share one.
_local = threading.local()


def _opened(name: str) -> _Opened:
    opened: dict[str, _Opened] = vars(_local)
    if name not in opened:
        opened[name] = _open(name)
    return opened[name]


def _open(name: str) -> _Opened:
    if ":" in name:
        raise UserError(
            f"The environment {quote(name)} is refused: module:name would import and run code.",
            "Name one of Gymnasium's own, such as CartPole-v1.",
        )
    import gymnasium

    if name not in gymnasium.registry:
        raise unknown_name_error("environment", name, [TicTacToe.id, *gymnasium.registry])
    try:
        with ignore_warnings():
            env = gymnasium.make(gymnasium.registry[name], disable_env_checker=True)
    except (gymnasium.error.Error, ImportError) as error:
        raise UserError(f"Gymnasium cannot open {name}: {error}") from None
    actions = env.action_space
    if not isinstance(actions, gymnasium.spaces.Discrete):
        raise UserError(
            f"The actions of {name} are a {type(actions).__name__} space, not a Discrete one.",
            "These algorithms choose from a list of actions, as in CartPole-v1 or MountainCar-v0.",
        )
    features, state_of = _observations(name, env.observation_space)
    choices = make_numbered_feature("action", int(actions.n), int(actions.start)).levels
    return _Opened(env, GymEnvironment(name, features, choices, _drawing(env.unwrapped)), state_of)


def _observations(name: str, space: Any) -> tuple[tuple[Feature, ...], Callable[[Any], State]]:
    """The features of a state, and the function that makes one of an observation."""
    from gymnasium.spaces import Box, Discrete, Tuple

    if isinstance(space, Discrete):
        first = int(space.start)
        return (make_numbered_feature("state", int(space.n), first),), lambda seen: (
            int(seen) - first,
        )
    if isinstance(space, Tuple) and all(isinstance(part, Discrete) for part in space):
        firsts = np.array([part.start for part in space])
        features = tuple(
            make_numbered_feature(f"state_{i}", int(part.n), int(part.start))
            for i, part in enumerate(space)
        )
        return features, lambda seen: tuple((seen - firsts).tolist())
    if isinstance(space, Box) and len(space.shape) == 1:
        names = [f"state_{i}" for i in range(space.shape[0])]
        return tuple(map(Feature, names, names)), lambda seen: tuple(seen.tolist())
    shape = f" of shape {space.shape}" if space.shape else ""
    raise UserError(
        f"The observations of {name} are a {type(space).__name__} space{shape}.",
        "Supported are Discrete, a Tuple of Discrete, and a Box with one axis.",
    )


def _drawing(env: Any) -> tuple[tuple[str, ...], str] | None:
    if type(env).__name__ == "FrozenLakeEnv":
        return tuple(b"".join(row).decode().replace("F", FLOOR) for row in env.desc), "<v>^"
    if type(env).__name__ == "CliffWalkingEnv":
        height, width = env.shape
        cliff = START + HOLE * (width - 2) + GOAL
        return (*[FLOOR * width] * (height - 1), cliff), "^>v<"
    return None
