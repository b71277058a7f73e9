"""Training a network on shuffled mini-batches, for any cost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mlcli.core.context import FitContext
from mlcli.core.dataset import Array
from mlcli.engines.network import Network, Trainer

# From the outputs for some rows, and those rows' indices: their mean cost, and its gradient.
Cost: TypeAlias = Callable[[Array, Array], tuple[float, Array]]

_MOST_FIRST_ROWS = 2048


@dataclass(frozen=True)
class Examples:
    """Inputs in float32, stored by row, and the cost of a network's outputs for them."""

    x: Array
    cost: Cost

    def mean_cost(self, network: Network, stride: int = 1) -> float:
        outputs = network.predict(self.x[::stride])
        return self.cost(outputs, np.arange(0, len(self.x), stride))[0]


def as_inputs(x: Array) -> Array:
    return np.ascontiguousarray(x, np.float32)


def run_epochs(
    trainer: Trainer,
    train: Examples,
    dev: Examples | None,
    epochs: int,
    batch_size: int,
    context: FitContext,
) -> tuple[Network, int]:
    """The network that was kept, and its epoch. Call `context.begin` first.

    With patience and dev rows that is the best on dev, and otherwise the last.
    """
    kept, rows = (trainer.snapshot(), 1), len(train.x)
    first = train.mean_cost(kept[0], -(-rows // _MOST_FIRST_ROWS))
    context.record(0, first, dev.mean_cost(kept[0]) if dev else None)
    for epoch in range(1, epochs + 1):
        total = 0.0
        for batch in np.array_split(context.rng.permutation(rows), -(-rows // batch_size)):
            cost, gradient = train.cost(trainer.forward(train.x.take(batch, axis=0)), batch)
            trainer.step(gradient)
            total += cost * len(batch)
        network = trainer.snapshot()
        goes_on = context.record(epoch, total / rows, dev.mean_cost(network) if dev else None)
        if epoch == 1 or context.curve.kept in (None, epoch):
            kept = network, epoch
        if not goes_on:
            break
    context.require_descent()
    return kept
