"""What the learners of action values share: practice in a world, or passes over a log."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import ClassVar

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError
from mlcli.core.learner import Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.core.params import setting
from mlcli.tasks.reinforcement.envs import State, World
from mlcli.tasks.reinforcement.episodes import (
    Budget,
    Returns,
    Step,
    by_state,
    episode,
    episodes,
    total_reward,
)
from mlcli.tasks.reinforcement.transitions import Replay, Transitions

_GLANCE = Budget(5, 300, 2000)
_PROOF = Budget(30, 1000, 25_000)


class ActionValues(Model):
    """Its outputs are what each action is worth."""

    def knows(self, x: Array) -> Array:
        """For each state, whether training had any bearing on it."""
        return np.ones(len(x), bool)


@dataclass(frozen=True)
class Agent(Model):
    """Action values, which are −∞ for an action that is illegal or was never logged."""

    values: ActionValues
    world: World | None

    def predict(self, x: Array) -> Array:
        values = self.values.predict(x)
        return values if self.world is None else values + self.world.barred(x)


class Student(ABC):
    """Action values while they are being learned."""

    @abstractmethod
    def values(self, state: State) -> list[float]: ...

    @abstractmethod
    def learn(self, steps: list[Step], progress: float) -> None:
        """Learn from an episode, which came at this share of the whole training."""

    @abstractmethod
    def snapshot(self) -> ActionValues: ...


@dataclass(frozen=True)
class ValueLearner(Learner[Agent]):
    tasks: ClassVar = ("reinforcement",)
    most_scored: ClassVar = 50_000
    # How long training lasts when `episodes` is automatic, in a world and on a log.
    usual_steps: ClassVar[int]
    usual_passes: ClassVar[int]
    # The share of training over which exploration falls, and how often the policy is validated.
    exploring: ClassVar[float]
    validations: ClassVar[int]

    episodes: int | None = setting(
        None, "The most episodes to play, or passes over a log. auto is a number of steps.", low=1
    )
    discount: float = setting(
        0.99, "What a reward is worth for each step of delay.", low=0, high=1, tune=(0.9, 0.99)
    )
    exploration: float = setting(
        0.1,
        "The chance of a random action, to which it falls from 1.",
        low=0,
        high=1,
        tune=(0.02, 0.1, 0.3),
    )

    @abstractmethod
    def student(self, sample: Transitions, world: World, context: FitContext) -> Student: ...

    @abstractmethod
    def passes(self, log: Transitions, count: int, context: FitContext) -> Iterator[ActionValues]:
        """The action values after each of `count` passes over a log, or fewer if they settle."""

    def fit(self, data: Dataset, context: FitContext) -> Agent:
        if not isinstance(data, Transitions):
            raise UserError("A reinforcement algorithm learns from rewards, not from a target.")
        if data.world is None:
            return self._study(data, context)
        return self._practise(self.student(data, data.world, context), data.world, context)

    def _practise(self, student: Student, world: World, context: FitContext) -> Agent:
        rng = Random(int(context.rng.integers(1 << 63)))
        total = self.episodes or self.usual_steps
        context.begin("mean return (train explores, dev does not)", "episode", total)
        keeper, recent = _Keeper(world, rng, context), []
        count = spent = done = 0
        goes_on = True
        while goes_on:
            exploration = max(self.exploration, 1 - done / total / self.exploring)
            steps = episode(world, student.values, exploration, rng)
            student.learn(steps, done / total)
            recent.append(total_reward(steps))
            count, spent = count + 1, spent + len(steps)
            before, done = done, count if self.episodes else spent
            goes_on = context.advance(done, total) and done < total
            if not goes_on or done * self.validations // total > before * self.validations // total:
                agent = Agent(student.snapshot(), world)
                context.curve.converged = keeper.validate(agent, count, float(np.mean(recent)))
                goes_on, recent = goes_on and not context.curve.converged, []
        context.details |= {"episodes": count, "steps": spent}
        return keeper.agent

    def _study(self, log: Transitions, context: FitContext) -> Agent:
        """Dev rows are only watched, as choosing by so rough an estimate would flatter it."""
        total = self.episodes or self.usual_passes
        context.begin("estimated return", "pass", total)
        curve, watched = context.curve, [(context.curve.train, log)]
        if isinstance(context.dev, Transitions):
            watched.append((curve.dev, context.dev))
        watched = [(line, rows.sample(self.most_scored, context.rng)) for line, rows in watched]

        def record(count: int, values: ActionValues) -> None:
            curve.step.append(count)
            for line, rows in watched:
                line.append(Replay.greedy(rows, values.predict(rows.x)).mean)

        for count, values in enumerate(self.passes(log, total, context), 1):
            if count.bit_count() == 1:
                record(count, values)
            if not context.advance(count, total):
                break
        if count not in curve.step:
            record(count, values)
        curve.converged = count < total and not context.timed_out
        context.details["passes"] = count
        return Agent(values, None)


class _Keeper:
    """Plays validation episodes, and holds the latest policy that is not worse than the best."""

    agent: Agent

    def __init__(self, world: World, rng: Random, context: FitContext) -> None:
        self._world, self._rng, self._curve = world, rng, context.curve
        self._best = -math.inf

    def validate(self, agent: Agent, count: int, in_training: float) -> bool:
        """Add a point to the curve, and say whether the world is solved."""
        goal, values = self._world.goal, by_state(agent.predict)
        for budget in (_GLANCE, _PROOF):
            returns = Returns.of(episodes(self._world, values, 0, self._rng, budget))
            solved = goal is not None and returns.mean - 2 * returns.error >= goal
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
