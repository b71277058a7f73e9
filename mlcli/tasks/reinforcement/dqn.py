"""Deep Q-network."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.algorithms.neural.network import Network, NetworkTrainer
from mlcli.core.dataset import Dataset
from mlcli.core.deadline import is_past
from mlcli.core.fitting import Diverged
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.tasks.reinforcement.agent import ActionValues, OnlineTrainer, ValueLearner
from mlcli.tasks.reinforcement.envs.base import Environment, State
from mlcli.tasks.reinforcement.episodes import Transition
from mlcli.tasks.reinforcement.transitions import Transitions

_STEPS_PER_UPDATE = 2
_UPDATES_PER_TARGET = 50
_MEMORY = 100_000
# In units of the typical reward. Errors beyond the first count linearly, as in Huber's loss.
_LARGEST_ERROR, _BLOWN_UP = 10.0, 1e6
_FARTHEST = 1e3


@dataclass(frozen=True, eq=False)
class StateEncoder(Transformer):
    """Standardised numbers, and then a flag for each level of each category."""

    numbers: Array
    center: Array
    scale: Array
    flagged: Array
    flag_values: Array

    @staticmethod
    def of(data: Transitions) -> "StateEncoder":
        """Unlike a design matrix, it has flags for the levels that `data` never reached."""
        numbers = data.find_columns("number")
        center, scale = data.x[:, numbers].mean(axis=0), data.x[:, numbers].std(axis=0)
        counts = [len(feature.levels) for feature in data.features]
        flagged = np.repeat(np.arange(data.n_features), counts)
        levels = np.concatenate([np.arange(count) for count in counts])
        return StateEncoder(numbers, center, np.where(scale > 0, scale, 1), flagged, levels)

    @property
    def width(self) -> int:
        return len(self.numbers) + len(self.flagged)

    def transform(self, x: Array) -> Array:
        scaled = (x.take(self.numbers, axis=1) - self.center) / self.scale
        flags = x.take(self.flagged, axis=1) == self.flag_values
        return np.concatenate([scaled.clip(-_FARTHEST, _FARTHEST), flags], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class QNetwork(ActionValues):
    """An action-value function that is a neural network."""

    inputs: StateEncoder
    network: Network
    # The reward that the network counts as 1.
    unit: float

    def action_values(self, x: Array) -> Array:
        step = 1 + (1 << 20) // self.inputs.width
        blocks = (self.inputs.transform(x[i : i + step]) for i in range(0, len(x), step))
        return self.unit * np.concatenate([*map(self.network.forward, blocks)], dtype=float)


@dataclass(frozen=True)
class DeepQNetwork(ValueLearner):
    """Deep Q-network (DQN): action values from a neural network, with experience replay.

    Mnih et al., "Human-level control through deep reinforcement learning", 2015.
    """

    usual_steps: ClassVar = 80_000
    usual_passes: ClassVar = 100
    exploring: ClassVar = 0.1
    validations: ClassVar = 40

    hidden: tuple[int, ...] = setting(
        (64, 64),
        "Units in each hidden layer.",
        low=1,
        high=16_384,
        tune=((32,), (64, 64), (128, 128)),
    )
    learning_rate: float = setting(
        0.001, "Adam's first step size; it falls to a tenth.", above=0, tune=(3e-4, 1e-3, 3e-3)
    )
    batch_size: int = setting(64, "Replayed steps in each update.", low=1, high=65_536)

    def make_trainer(
        self, sample: Transitions, environment: Environment, monitor: Monitor
    ) -> OnlineTrainer:
        return _DQNTrainer(self, sample, environment, monitor)

    def passes(self, log: Transitions, count: int, monitor: Monitor) -> Iterator[ActionValues]:
        """A pass is the updates towards one target network, on rows drawn at random."""
        fitter = _DoubleDQNUpdater(self, log, monitor)
        for done in range(count):
            fitter.update(log, len(log), _UPDATES_PER_TARGET, done / count)
            yield fitter.snapshot()

    def estimate_fit_time(self, data: Dataset) -> float:
        return 20.0

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if verdict == "overfitting":
            return [{"hidden": tuple(max(units // 4, 4) for units in self.hidden)}]
        return [{"hidden": tuple(2 * units for units in self.hidden) or (64,)}]


class _DoubleDQNUpdater:
    """Double DQN: Q(s, a) moves towards r + γ·Q_old(s′, argmax Q(s′, ·))."""

    def __init__(self, settings: DeepQNetwork, data: Transitions, monitor: Monitor) -> None:
        self._settings, self._rng, self._inputs = settings, monitor.rng, StateEncoder.of(data)
        self._deadline = monitor.deadline
        earned = np.abs(data.rewards[data.rewards != 0])
        self._unit = float(earned.mean()) if len(earned) else 1.0
        sizes = [self._inputs.width, *settings.hidden, data.n_classes]
        require_memory(16 * settings.batch_size * sum(sizes), "A batch", "Use a smaller one.")
        self._trainer = NetworkTrainer(sizes, monitor.rng, settings.learning_rate)
        self._old = self._trainer.snapshot()
        monitor.safe_params = {"learning_rate": min(settings.learning_rate / 10, 1e-3)}
        monitor.safe_params |= {"discount": 0.99} if settings.discount > 0.99 else {}

    def outputs(self, x: Array) -> Array:
        return self._trainer.network.forward(self._inputs.transform(x))

    def update(self, memory: Transitions, filled: int, count: int, progress: float) -> None:
        """`count` gradient steps, on batches from the first `filled` rows of `memory`."""
        settings, trainer = self._settings, self._trainer
        trainer.learning_rate = settings.learning_rate * (1 - 0.9 * progress)
        batch = np.arange(settings.batch_size)
        for _ in range(count):
            rows = self._rng.integers(filled, size=len(batch))
            next_state = memory.next_state[rows]
            inputs = self._inputs.transform(next_state)
            choices = trainer.network.forward(inputs)
            if memory.environment is not None:
                choices += memory.environment.action_mask(next_state)
            ahead = self._old.forward(inputs)[batch, choices.argmax(axis=1)]
            ahead[memory.terminal[rows]] = 0
            target = memory.rewards[rows] / self._unit + settings.discount * ahead
            values = trainer.forward(self._inputs.transform(memory.x[rows]))
            taken = batch, memory.y[rows].astype(np.intp)
            gradient = np.zeros_like(values)
            gradient[taken] = (values[taken] - target).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
            trainer.step(gradient / len(batch))
            if trainer.steps % _UPDATES_PER_TARGET == 0:
                self._old = trainer.snapshot()
            if not np.abs(values).max() < _BLOWN_UP:
                raise Diverged(f"The action values blew up at update {trainer.steps:,}.")
            if is_past(self._deadline):
                break

    def snapshot(self) -> ActionValues:
        return QNetwork(self._inputs, self._trainer.snapshot(), self._unit)


class _DQNTrainer(OnlineTrainer):
    """Remembers its latest steps, starting with those of random play, and replays them."""

    def __init__(
        self,
        settings: DeepQNetwork,
        sample: Transitions,
        environment: Environment,
        monitor: Monitor,
    ) -> None:
        self._fitter, self._world = _DoubleDQNUpdater(settings, sample, monitor), environment
        self._memory, self._seen = sample.take(np.arange(_MEMORY) % len(sample)), len(sample)

    def values(self, state: State) -> list[float]:
        x = np.array([state])
        values: list[float] = (self._fitter.outputs(x) + self._world.action_mask(x))[0].tolist()
        return values

    def learn(self, steps: list[Transition], progress: float) -> None:
        memory, before = self._memory, self._seen
        self._seen += len(steps)
        places = np.arange(before, self._seen) % _MEMORY
        columns = (memory.x, memory.y, memory.rewards, memory.next_state, memory.terminal)
        for column, values in zip(columns, zip(*steps, strict=True), strict=True):
            column[places] = values
        due = self._seen // _STEPS_PER_UPDATE - before // _STEPS_PER_UPDATE
        self._fitter.update(memory, min(self._seen, _MEMORY), due, progress)

    def snapshot(self) -> ActionValues:
        return self._fitter.snapshot()
