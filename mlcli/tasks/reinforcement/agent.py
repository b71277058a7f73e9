"""The base class of action-value learners, online in an environment or offline from a log."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import ClassVar

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.model import Model
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.tasks.reinforcement.envs.base import Environment, State
from mlcli.tasks.reinforcement.episodes import (
    EpisodeBudget,
    Returns,
    Transition,
    cache_by_state,
    play_episode,
    play_episodes,
    total_reward,
)
from mlcli.tasks.reinforcement.transitions import OffPolicyEvaluator, Transitions

_GLANCE = EpisodeBudget(5, 300, 2000)
_PROOF = EpisodeBudget(30, 1000, 25_000)


class ActionValues(Model, ABC):
    """An action-value function Q(state, action)."""

    @abstractmethod
    def action_values(self, x: Array) -> Array: ...

    def knows(self, x: Array) -> Array:
        """For each state, whether training had any bearing on it."""
        return np.ones(len(x), bool)


@dataclass(frozen=True)
class Agent(Model):
    """Action values, which are −∞ for an action that is illegal or was never logged."""

    values: ActionValues
    environment: Environment | None

    def action_values(self, x: Array) -> Array:
        values = self.values.action_values(x)
        return values if self.environment is None else values + self.environment.action_mask(x)


class OnlineTrainer(ABC):
    """Action values while they are being learned."""

    @abstractmethod
    def values(self, state: State) -> list[float]: ...

    @abstractmethod
    def learn(self, steps: list[Transition], progress: float) -> None:
        """Learn from an episode, which came at this share of the whole training."""

    @abstractmethod
    def snapshot(self) -> ActionValues: ...


@dataclass(frozen=True)
class ValueLearner(Learner[Agent]):
    """A learner of action values, online or offline."""

    tasks: ClassVar = ("reinforcement",)
    max_eval_rows: ClassVar = 50_000
    # How long training lasts when `episodes` is automatic, online and offline.
    usual_steps: ClassVar[int]
    usual_passes: ClassVar[int]
    # The share of training over which exploration falls, and how often the policy is validated.
    exploring: ClassVar[float]
    validations: ClassVar[int]

    episodes: int | None = setting(
        None, "Maximum episodes to play, or passes over a log. auto is a number of steps.", low=1
    )
    discount: float = setting(
        0.99,
        "Discount factor of a reward, for each step of delay.",
        low=0,
        high=1,
        tune=(0.9, 0.99),
    )
    exploration: float = setting(
        0.1,
        "The chance of a random action, to which it falls from 1.",
        low=0,
        high=1,
        tune=(0.02, 0.1, 0.3),
    )

    @property
    def scaling(self) -> None:
        return None

    @abstractmethod
    def make_trainer(
        self, sample: Transitions, environment: Environment, monitor: Monitor
    ) -> OnlineTrainer: ...

    @abstractmethod
    def passes(self, log: Transitions, count: int, monitor: Monitor) -> Iterator[ActionValues]:
        """The action values after each of `count` passes over a log, or fewer if they settle."""

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Agent:
        if not isinstance(data, Transitions):
            raise UserError("A reinforcement algorithm learns from rewards, not from a target.")
        if data.environment is None:
            return self._fit_offline(data, valid, monitor)
        return self._fit_online(
            self.make_trainer(data, data.environment, monitor), data.environment, monitor
        )

    def _fit_online(
        self, make_trainer: OnlineTrainer, environment: Environment, monitor: Monitor
    ) -> Agent:
        rng = Random(int(monitor.rng.integers(1 << 63)))
        total = self.episodes or self.usual_steps
        monitor.begin("mean return (train explores, dev does not)", "episode", total)
        keeper, recent = _BestPolicyCheckpoint(environment, rng, monitor), []
        count = spent = done = 0
        goes_on = True
        while goes_on:
            exploration = max(self.exploration, 1 - done / total / self.exploring)
            steps = play_episode(environment, make_trainer.values, exploration, rng)
            make_trainer.learn(steps, done / total)
            recent.append(total_reward(steps))
            count, spent = count + 1, spent + len(steps)
            before, done = done, count if self.episodes else spent
            goes_on = monitor.advance(done, total) and done < total
            if not goes_on or done * self.validations // total > before * self.validations // total:
                agent = Agent(make_trainer.snapshot(), environment)
                monitor.history.converged = keeper.validate(agent, count, float(np.mean(recent)))
                goes_on, recent = goes_on and not monitor.history.converged, []
        monitor.details |= {"episodes": count, "steps": spent}
        return keeper.agent

    def _fit_offline(self, log: Transitions, valid: Dataset | None, monitor: Monitor) -> Agent:
        """Dev rows are only monitored, as choosing by so rough an estimate would bias it."""
        total = self.episodes or self.usual_passes
        monitor.begin("estimated return", "pass", total)
        curve, watched = monitor.history, [(monitor.history.train, log)]
        if isinstance(valid, Transitions):
            watched.append((curve.dev, valid))
        watched = [(line, rows.sample(self.max_eval_rows, monitor.rng)) for line, rows in watched]

        def record(count: int, values: ActionValues) -> None:
            curve.step.append(count)
            for line, rows in watched:
                line.append(OffPolicyEvaluator.greedy(rows, values.action_values(rows.x)).mean)

        for count, values in enumerate(self.passes(log, total, monitor), 1):
            if count.bit_count() == 1:
                record(count, values)
            if not monitor.advance(count, total):
                break
        if count not in curve.step:
            record(count, values)
        curve.converged = count < total and not monitor.timed_out
        monitor.details["passes"] = count
        return Agent(values, None)


class _BestPolicyCheckpoint:
    """Plays validation episodes, and holds the latest policy that is not worse than the best."""

    agent: Agent

    def __init__(self, environment: Environment, rng: Random, monitor: Monitor) -> None:
        self._world, self._rng, self._curve = environment, rng, monitor.history
        self._best, self._deadline = -math.inf, monitor.deadline

    def validate(self, agent: Agent, count: int, in_training: float) -> bool:
        """Add a point to the curve, and say whether the environment is solved."""
        goal, values = self._world.goal, cache_by_state(agent.action_values)
        for budget in (_GLANCE, _PROOF):
            played = play_episodes(self._world, values, 0, self._rng, budget)
            returns = Returns.of(played, self._deadline)
            solved = goal is not None and returns.mean - 2 * returns.error >= goal
            solved &= len(returns.totals) >= budget.fewest
            if not solved:
                break
        self._curve.step.append(count)
        self._curve.train.append(in_training)
        self._curve.dev.append(returns.mean)
        # The best of many noisy scores is partly luck, so it has to win by more than the noise.
        if solved or returns.mean + returns.error >= self._best:
            self.agent, self._curve.kept = agent, count
        self._best = max(self._best, returns.mean - returns.error)
        return solved
