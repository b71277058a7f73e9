"""The interface of an environment."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from random import Random
from typing import TypeAlias

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.matrix import Array
from mlcli.core.stored import Stored

# A number per feature; for a category, the index of its level.
State: TypeAlias = tuple[float, ...]
# From a state and an action: the next state, the reward, whether that state is terminal, and
# whether the episode is cut off there.
Move: TypeAlias = Callable[[State, int], tuple[State, float, bool, bool]]


class Environment(Stored, ABC):
    """An environment with discrete actions."""

    @property
    @abstractmethod
    def features(self) -> tuple[Feature, ...]: ...

    @property
    @abstractmethod
    def actions(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def max_steps(self) -> int:
        """An episode is cut off after this many steps."""

    @abstractmethod
    def begin(self, rng: Random) -> tuple[State, Move]:
        """A new episode, which ends the one before."""

    @property
    def goal(self) -> float | None:
        """The mean return at which this environment counts as solved."""
        return None

    @property
    def results(self) -> dict[str, float]:
        """For a game, the return that each result of an episode has."""
        return {}

    @property
    def opponents(self) -> "dict[str, Environment]":
        """For a game, the same game against other opponents."""
        return {}

    @property
    def bounds(self) -> Array:
        """The lowest and highest value of each feature, infinite where there is none."""
        return np.outer([-np.inf, np.inf], np.ones(len(self.features)))

    def action_mask(self, states: Array) -> Array:
        """What to add to action values: −∞ for an illegal action, and otherwise 0."""
        return np.zeros((len(states), len(self.actions)))

    @property
    def chart(self) -> tuple[tuple[str, ...], str] | None:
        """For a grid whose cells are its states, its rows of symbols and each action's arrow."""
        return None


def make_numbered_feature(name: str, count: int, first: int = 0) -> Feature:
    """A category whose levels are consecutive whole numbers."""
    return Feature(name, name, "category", tuple(map(str, range(first, first + count))))
