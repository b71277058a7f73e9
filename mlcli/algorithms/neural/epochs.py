"""Training a network on shuffled mini-batches, for any cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mlcli.algorithms.neural.network import Network, NetworkTrainer
from mlcli.core.deadline import read_clock
from mlcli.core.fitting import Diverged, History
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array
from mlcli.core.monitor import Monitor
from mlcli.core.parallel import limit_blas_to_one_thread

# From the outputs for some rows, and those rows' indices: their mean cost, and its gradient.
Cost: TypeAlias = Callable[[Array, Array], tuple[float, Array]]

# The average of the weights remembers about this share of the steps so far.
_AVERAGED_SHARE = 0.2
_STEPS_PER_AVERAGE = 4
# Under a time limit, a point of the curve takes at most this share of the time, and these rows.
_CURVE_SHARE, _TIMED_ROWS = 0.05, 256


@dataclass(frozen=True, eq=False)
class Examples:
    """Inputs in float32, stored by row, and the cost of a network's outputs for them."""

    x: Array
    cost: Cost
    # Is shown the outputs whenever all rows are scored.
    observe: Callable[[Array], None] = lambda outputs: None

    def mean_cost(self, network: Network, most: float = math.inf) -> float:
        """Measure the cost on evenly spaced rows, of which there are at most `most`."""
        rows = slice(None, None, max(1, math.ceil(len(self.x) / most)))
        outputs = network.predict(self.x[rows])
        if most >= len(self.x):
            self.observe(outputs)
        return self.cost(outputs, np.arange(len(self.x))[rows])[0]


def to_float32(x: Array) -> Array:
    return np.ascontiguousarray(x, np.float32)


def run_epochs(
    trainer: NetworkTrainer,
    train: Examples,
    dev: Examples | None,
    epochs: int,
    batch_size: int,
    monitor: Monitor,
) -> tuple[Network, int]:
    """The network that was kept, and its epoch. Call `monitor.begin` first.

    With patience and dev rows that is the best on dev, and otherwise the last. Its weights are a
    running average. That removes the noise of the steps as a falling rate would, but needs no
    horizon, so a shorter run repeats the start of a longer one.
    """
    rows, units = len(train.x), sum(len(layer.bias) for layer in trainer.network.layers)
    require_memory(16 * min(batch_size, rows) * units, "A batch", "Lower batch_size.")
    average, kept = trainer.parameters.copy(), (trainer.snapshot(), 1)
    network = trainer.laid_out(average)
    # Threads change the last digits of a product, and training would magnify the difference.
    with limit_blas_to_one_thread():
        most = _budget_predictions(network, train, monitor)
        monitor.record(0, *(part.mean_cost(network, most) for part in (train, dev) if part))
        for epoch in range(1, epochs + 1):
            cost = _run_epoch(trainer, train, batch_size, average, monitor)
            goes_on = monitor.record(epoch, cost, dev.mean_cost(network, most) if dev else None)
            if epoch == 1 and monitor.timed_out and _has_risen(monitor.history):
                break
            if epoch == 1 or monitor.history.kept in (None, epoch):
                kept = trainer.laid_out(average.copy()), epoch
            if not goes_on:
                break
    monitor.require_descent()
    if not np.isfinite(average).all():
        raise Diverged("The weights blew up in the last step.")
    return kept


def _has_risen(history: History) -> bool:
    costs = history.dev or history.train
    return costs[-1] > costs[0]


def _budget_predictions(network: Network, train: Examples, monitor: Monitor) -> float:
    """Reserve the time for scoring, and return how many rows a point of the curve can afford."""
    if math.isinf(monitor.deadline) or len(train.x) <= _TIMED_ROWS:
        return math.inf
    start = read_clock()
    network.predict(train.x[:_TIMED_ROWS])
    seconds_per_row = max(read_clock() - start, 1e-9) / _TIMED_ROWS
    monitor.reserve_scoring_time(seconds_per_row)
    return max(_TIMED_ROWS, _CURVE_SHARE * (monitor.deadline - start) / seconds_per_row)


def _run_epoch(
    trainer: NetworkTrainer, train: Examples, batch_size: int, average: Array, monitor: Monitor
) -> float:
    """One pass, which updates `average` too. Returns the mean cost of its batches."""
    order, costs = monitor.rng.permutation(len(train.x)), []
    # Batches are of even size, since a short last one would take a wild step.
    for batch in np.array_split(order, -(-len(order) // batch_size)):
        cost, gradient = train.cost(trainer.forward(train.x.take(batch, axis=0)), batch)
        trainer.step(gradient)
        costs.append(cost)
        memory = _AVERAGED_SHARE * trainer.steps
        if memory <= _STEPS_PER_AVERAGE:
            average[:] = trainer.parameters
        elif trainer.steps % _STEPS_PER_AVERAGE == 0:
            average += (trainer.parameters - average) * (_STEPS_PER_AVERAGE / memory)
        if not monitor.has_time():
            break
    return sum(costs) / len(costs)
