"""The episode loop, by which every agent is trained and scored."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import NamedTuple, TypeAlias

import numpy as np

from mlcli.core.deadline import require_time, take_until
from mlcli.core.matrix import Array
from mlcli.tasks.reinforcement.envs.base import Environment, State

# The value of each action in a state, which is −∞ for an illegal one.
Values: TypeAlias = Callable[[State], list[float]]

_REMEMBERED_STATES = 1 << 16
# Looking at the cutoff would be a noticeable part of a single step.
_STEPS_PER_CHECK = 16


class Transition(NamedTuple):
    state: State
    action: int
    reward: float
    next_state: State
    # False where the episode was merely cut off: that state still has a future.
    terminal: bool


def play_episode(
    environment: Environment, values: Values, exploration: float, rng: Random
) -> list[Transition]:
    """Takes the best action or, with the chance `exploration`, any legal one."""
    state, move = environment.begin(rng)
    steps = []
    for number in range(1, environment.max_steps + 1):
        if not number % _STEPS_PER_CHECK:
            require_time()
        worth = values(state)
        if rng.random() < exploration:
            action = rng.choice([i for i, value in enumerate(worth) if value != -math.inf])
        else:
            action = worth.index(max(worth))
        next_state, reward, terminal, truncated = move(state, action)
        steps.append(Transition(state, action, reward, next_state, terminal))
        if terminal or truncated:
            break
        state = next_state
    return steps


def cache_by_state(predict: Callable[[Array], Array]) -> Values:
    """A fixed function of many states, as one of a single state."""
    return lru_cache(_REMEMBERED_STATES)(lambda state: predict(np.array([state]))[0].tolist())


@dataclass(frozen=True)
class EpisodeBudget:
    """Play `most` episodes; but if they are long, stop after `fewest` once `steps` are spent."""

    fewest: int
    most: int
    steps: int


def play_episodes(
    environment: Environment, values: Values, exploration: float, rng: Random, budget: EpisodeBudget
) -> Iterator[list[Transition]]:
    count = spent = 0
    while count < budget.fewest or (count < budget.most and spent < budget.steps):
        steps = play_episode(environment, values, exploration, rng)
        count, spent = count + 1, spent + len(steps)
        yield steps


def total_reward(steps: list[Transition]) -> float:
    return sum(step.reward for step in steps)


@dataclass(frozen=True, eq=False)
class Returns:
    """Each episode's undiscounted return, and whether it reached a terminal state."""

    totals: Array
    ended: Array

    @staticmethod
    def of(played: Iterator[list[Transition]], deadline: float = math.inf) -> "Returns":
        """Collect episodes until the deadline, but at least the two that an error needs."""
        played = take_until(deadline, played, 2)
        totals, ended = np.array([(total_reward(steps), steps[-1].terminal) for steps in played]).T
        return Returns(totals, ended)

    @property
    def mean(self) -> float:
        return float(self.totals.mean())

    @property
    def error(self) -> float:
        """The standard error of the mean."""
        return float(self.totals.std(ddof=1) / math.sqrt(len(self.totals)))
