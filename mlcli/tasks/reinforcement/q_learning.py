"""Tabular Q-learning."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.core.stored import InvalidModel
from mlcli.tasks.reinforcement.agent import ActionValues, OnlineTrainer, ValueLearner
from mlcli.tasks.reinforcement.envs.base import Environment, State
from mlcli.tasks.reinforcement.episodes import Transition
from mlcli.tasks.reinforcement.transitions import Transitions

# Automatic bins give about this many cells online, and this many rows to each action in a log.
_CELLS, _ROWS_PER_ACTION, _MAX_BINS = 20_000, 5, 24
_REMEMBERED_STATES = 1 << 16
_SETTLED = 1e-6


@dataclass(frozen=True, eq=False)
class StateDiscretizer(Transformer):
    """Numbers the cell that each state lies in, or gives −1 for a state with a blank."""

    low: Array
    width: Array
    sizes: Array

    @staticmethod
    def of(data: Transitions, bins: int) -> "StateDiscretizer":
        """A bin per level of a category, and equal bins between a number's bounds or extremes."""
        ends = np.array([np.fmin.reduce(data.x), np.fmax.reduce(data.x)])
        if data.environment is not None:
            ends = np.where(np.abs(data.environment.bounds) < 1e6, data.environment.bounds, ends)
        sizes = [len(feature.levels) or bins for feature in data.features]
        if math.prod(sizes) >= 1 << 62:
            raise UserError(
                f"States of {data.n_features} features have too many combinations for a table.",
                "Use -a dqn.",
            )
        as_is = data.is_category | (ends[0] == ends[1])
        width = np.where(as_is, 1, (ends[1] - ends[0]) / bins)
        return StateDiscretizer(np.where(data.is_category, 0, ends[0]), width, np.array(sizes))

    def transform(self, x: Array) -> Array:
        cells = np.zeros(len(x), np.int64)
        places = np.clip((x - self.low) / self.width, 0, self.sizes - 1)
        blank = np.isnan(places).any(axis=1)
        places[blank] = 0
        for size, place in zip(self.sizes, places.astype(np.int64).T, strict=True):
            cells = cells * size + place
        return np.where(blank, -1, cells)


@dataclass(frozen=True, eq=False)
class QTable(ActionValues):
    """A row of action values for each visited cell, and a last one for every other."""

    tiling: StateDiscretizer
    cells: Array
    values: Array

    @staticmethod
    def of(tiling: StateDiscretizer, cells: Array, values: Array) -> "QTable":
        known = np.isfinite(values)
        totals, counts = values.sum(axis=0, where=known), known.sum(axis=0)
        usual = np.where(counts, totals / np.maximum(counts, 1), -np.inf)
        return QTable(tiling, cells, np.vstack([values, usual]))

    def check(self) -> None:
        if len(self.values) != len(self.cells) + 1:
            raise InvalidModel("cells and values differ in number")

    def action_values(self, x: Array) -> Array:
        return self.values[_rows_of(self.tiling.transform(x), self.cells)]

    def knows(self, x: Array) -> Array:
        return np.isin(self.tiling.transform(x), self.cells)


def _rows_of(wanted: Array, cells: Array) -> Array:
    """Where each is among the sorted `cells`, or one past the last."""
    rows = np.minimum(np.searchsorted(cells, wanted), len(cells) - 1)
    return np.where(cells[rows] == wanted, rows, len(cells))


@dataclass(frozen=True)
class QLearning(ValueLearner):
    """Q-learning: a table of the value of each action in each state, learned from rewards.

    Watkins and Dayan, "Q-learning", 1992.
    """

    usual_steps: ClassVar = 300_000
    usual_passes: ClassVar = 2000
    exploring: ClassVar = 0.5
    validations: ClassVar = 20

    learning_rate: float = setting(
        1.0,
        "The first step towards a new estimate; it falls with each visit. Not used on a log.",
        above=0,
        high=1,
        tune=(0.3, 1.0),
    )
    bins: int | None = setting(
        None, "Ranges into which each number in a state is cut.", low=2, high=1000, tune=(6, 12, 24)
    )

    def resolve_params(self, data: Dataset) -> Self:
        numbers = len(data.find_columns("number"))
        if self.bins or not numbers:
            return self
        is_log = isinstance(data, Transitions) and data.environment is None
        cells = len(data) / (_ROWS_PER_ACTION * data.n_classes) if is_log else _CELLS
        # An even count puts an edge at the middle, where the best action often changes.
        return replace(self, bins=min(2 * max(round(cells ** (1 / numbers) / 2), 1), _MAX_BINS))

    def make_trainer(
        self, sample: Transitions, environment: Environment, monitor: Monitor
    ) -> OnlineTrainer:
        return _QTableTrainer(
            self, StateDiscretizer.of(sample, self.bins or 1), environment, monitor.rng
        )

    def passes(self, log: Transitions, count: int, monitor: Monitor) -> Iterator[ActionValues]:
        """Q(s, a) ← the mean of r + γ·max Q(s′, ·) over the rows with that state and action."""
        tiling = StateDiscretizer.of(log, self.bins or 1)
        cells, rows = np.unique(tiling.transform(log.x), return_inverse=True)
        pairs, size = rows * log.n_classes + log.labels, len(cells) * log.n_classes
        shares = 1 / np.bincount(pairs)[pairs]
        # An action that was never logged in a state is never chosen there.
        earned = np.where(np.bincount(pairs, None, size), 0, -np.inf)
        earned += np.bincount(pairs, shares * log.rewards, size)
        # Rows that link the same cells are merged, so that a long log makes a pass no slower.
        links = pairs * (len(cells) + 1) + _rows_of(tiling.transform(log.next_state), cells)
        links, merged = np.unique(links, return_inverse=True)
        onward = np.bincount(merged, self.discount * shares * ~log.terminal)
        pairs, there = np.divmod(links, len(cells) + 1)
        best = np.zeros(len(cells))
        for _ in range(count):
            ahead = np.append(best, best.mean())[there]
            values = (earned + np.bincount(pairs, onward * ahead, size)).reshape(len(cells), -1)
            yield QTable.of(tiling, cells, values)
            before, best = best, values.max(axis=1)
            if np.abs(best - before).max() <= _SETTLED * np.abs(best).max():
                return

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if verdict == "overfitting":
            return [{"bins": self.bins // 2}] if self.bins and self.bins > 3 else []
        return [{"bins": 2 * self.bins}] if self.bins and verdict == "underfitting" else []


class _QTableTrainer(OnlineTrainer):
    def __init__(
        self,
        settings: QLearning,
        tiling: StateDiscretizer,
        environment: Environment,
        rng: np.random.Generator,
    ) -> None:
        self._settings, self._tiling, self._world, self._rng = settings, tiling, environment, rng
        # For each cell, its actions' values and how often each was updated.
        self._rows: dict[int, tuple[list[float], list[int]]] = {}
        self._row = lru_cache(_REMEMBERED_STATES)(self._find_row)

    def _find_row(self, state: State) -> tuple[list[float], list[int]]:
        x = np.array([state])
        cell = int(self._tiling.transform(x)[0])
        if cell not in self._rows:
            action_mask = self._world.action_mask(x)[0]
            # A trace of noise breaks ties, which would otherwise all go to the first action.
            values = action_mask + 1e-12 * self._rng.random(len(action_mask))
            self._rows[cell] = values.tolist(), [0] * len(action_mask)
        return self._rows[cell]

    def values(self, state: State) -> list[float]:
        return self._row(state)[0]

    def learn(self, steps: list[Transition], progress: float) -> None:
        """Q(s, a) += α·(r + γ·max Q(s′, ·) − Q(s, a)), backwards, so that a reward travels far."""
        rate, discount = self._settings.learning_rate, self._settings.discount
        for state, action, reward, next_state, terminal in reversed(steps):
            target = reward if terminal else reward + discount * max(self._row(next_state)[0])
            values, visits = self._row(state)
            step = rate * (1 - 0.9 * progress) * (1 + visits[action] / 4) ** -0.5
            values[action] += step * (target - values[action])
            visits[action] += 1

    def snapshot(self) -> ActionValues:
        cells = sorted(self._rows)
        values = np.array([self._rows[cell][0] for cell in cells])
        return QTable.of(self._tiling, np.array(cells), values)
