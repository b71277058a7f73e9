"""Logged transitions, and off-policy evaluation from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mlcli.core.dataset import Dataset, TargetInfo
from mlcli.core.matrix import Array
from mlcli.engines.distances import find_nearest_points
from mlcli.preprocessing.numeric import fit_numeric_preprocessor
from mlcli.tasks.reinforcement.envs.base import Environment
from mlcli.tasks.reinforcement.episodes import Transition

# A log has no episodes, so its return is the sum of the rewards of this many steps.
HORIZON = 100

_ROWS_PER_ACTION = 8
_MAX_REGIONS = 256
_RESAMPLES = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class Transitions(Dataset):
    """Transitions: a state, an action, a reward and the next state.

    `x` holds the states, and `y` which of the target's actions was taken in each.

    With an `environment`, they are a sample of random play in it.
    """

    rewards: Array
    next_state: Array
    terminal: Array
    environment: Environment | None = None

    @staticmethod
    def of(steps: Sequence[Transition], environment: Environment) -> "Transitions":
        x, y, rewards, next_state, terminal = (
            np.array(column, float) for column in zip(*steps, strict=True)
        )
        return Transitions(
            *(x, environment.features, y, (TargetInfo("action", environment.actions),)),
            rewards=rewards,
            next_state=next_state,
            terminal=terminal > 0,
            environment=environment,
        )

    def take(self, rows: Array) -> Self:
        return replace(
            super().take(rows),
            rewards=self.rewards[rows],
            next_state=self.next_state[rows],
            terminal=self.terminal[rows],
        )

    def with_dead_ends(self) -> Self:
        """Where states are categories, one that no row leaves is taken as terminal."""
        if not self.is_category.all():
            return self
        here, there = self.regions
        return replace(self, terminal=self.terminal | ~np.isin(there, here))

    @cached_property
    def regions(self) -> Array:
        """A number for each state and for each next state, shared by those that are alike."""
        both = np.vstack([self.x, self.next_state])
        if self.is_category.all():
            found = np.zeros(len(both), np.intp)
            for feature, codes in zip(self.features, np.nan_to_num(both.T + 1), strict=True):
                found = np.unique(found * (len(feature.levels) + 1) + codes, return_inverse=True)[1]
        else:
            points = fit_numeric_preprocessor(self, "standard").transform(both)
            count = np.clip(len(self) // (_ROWS_PER_ACTION * self.n_classes), 1, _MAX_REGIONS)
            centers = points[np.linspace(0, len(self) - 1, count, dtype=np.intp)]
            found = find_nearest_points(points, centers, 1)[0]
        return found.reshape(2, -1)


@dataclass(frozen=True, eq=False)
class OffPolicyEvaluator:
    """A policy, as the weight that it gives to each logged row among those of its region."""

    log: Transitions
    weights: Array

    @staticmethod
    def greedy(log: Transitions, values: Array) -> "OffPolicyEvaluator":
        return OffPolicyEvaluator(log, values.argmax(axis=1) == log.labels)

    @staticmethod
    def random(log: Transitions) -> "OffPolicyEvaluator":
        pairs = log.regions[0] * log.n_classes + log.labels
        return OffPolicyEvaluator(log, 1 / np.bincount(pairs)[pairs])

    @staticmethod
    def logged(log: Transitions) -> "OffPolicyEvaluator":
        return OffPolicyEvaluator(log, np.ones(len(log)))

    @property
    def coverage(self) -> float:
        """The share of rows in whose region the log shows what the policy would do."""
        here = self.log.regions[0]
        return float(np.mean(np.bincount(here, self.weights)[here] > 0))

    @property
    def mean(self) -> float:
        return self._mean_return(np.ones(len(self.log)))

    @property
    def error(self) -> float:
        """The standard error of the mean, by the Bayesian bootstrap."""
        draws = np.random.default_rng(0).exponential(size=(_RESAMPLES, len(self.log)))
        return float(np.std([self._mean_return(counts) for counts in draws], ddof=1))

    def _mean_return(self, counts: Array) -> float:
        """V(s) ← mean of r + V(s′) over the policy's rows in s, HORIZON times (fitted evaluation).

        Where it has no rows the logged policy stands in, and an unvisited region is an average one.
        """
        log, (here, there) = self.log, self.log.regions
        size = int(log.regions.max()) + 1
        visits = np.bincount(here, counts, size) / counts.sum()
        shares = counts * np.where(np.bincount(here, self.weights)[here] > 0, self.weights, 1)
        shares /= np.bincount(here, shares)[here]
        earned, onward = np.bincount(here, shares * log.rewards, size), shares * ~log.terminal
        value: Array = np.zeros(size)
        for _ in range(HORIZON):
            value = earned + np.bincount(here, onward * value[there], size)
            value[visits == 0] = visits @ value
        return float(visits @ value)
