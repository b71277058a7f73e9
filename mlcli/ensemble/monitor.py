"""The rows and the steps at which a fit of many members is measured."""

import math

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.deadline import read_clock
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor

_MAX_ROWS = 5_000


class EnsembleMonitor:
    """Tracks the train and dev loss on samples of the rows, as members are added."""

    def __init__(
        self, data: Dataset, valid: Dataset | None, monitor: Monitor, members: int
    ) -> None:
        self._monitor = monitor
        # How many members have predicted these rows, and the least seconds that one took.
        self._members, self._quickest = 0, math.inf
        self.train_rows = np.sort(monitor.rng.permutation(len(data))[:_MAX_ROWS])
        self.train = data if len(data) <= _MAX_ROWS else data.take(self.train_rows)
        self.dev = None if valid is None else valid.sample(_MAX_ROWS, monitor.rng)
        self._parts = [self.train] if self.dev is None else [self.train, self.dev]
        self._truth = np.concatenate([part.outputs for part in self._parts])
        self._weights = np.concatenate([part.weights for part in self._parts])
        # Each member changes less than the one before, so the points of the curve spread out.
        self.steps = {members, *(round(1.3**power) for power in range(50))}

    def __len__(self) -> int:
        return len(self._truth)

    def outputs(self, member: Predictor) -> Array:
        """Predict these rows with a new member, and reserve the time to score all so far."""
        start = read_clock()
        outputs = np.concatenate([member.predict(part.x) for part in self._parts])
        self._members, self._quickest = self._members + 1, min(self._quickest, read_clock() - start)
        # The first may have loaded a kernel.
        if self._members > 1:
            self._monitor.reserve_scoring_time(self._members * self._quickest / len(self))
        return outputs

    def record(self, step: int, errors: Array) -> bool:
        """Add `row_errors` to the curve, and say whether the fit should go on."""
        count = len(self.train)
        train, dev = errors[:count].mean(), None if self.dev is None else errors[count:].mean()
        return self._monitor.record(step, float(train), dev)

    def row_errors(self, outputs: Array) -> Array:
        """The weighted squared errors of outputs for these rows."""
        misses = outputs - self._truth
        return np.asarray(np.einsum("ij,ij,i->i", misses, misses, self._weights))

    def is_clearly_worse(self, errors: Array, rival: Array) -> bool:
        """On dev, by over a standard error. A small dev part would otherwise choose by noise."""
        gaps = (errors - rival)[len(self.train) :]
        return len(gaps) > 1 and bool(gaps.mean() > gaps.std(ddof=1) / np.sqrt(len(gaps)))
