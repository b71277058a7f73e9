"""The working record of one fit: its history, early stopping, divergence and the time limit."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.findings import Finding
from mlcli.core.fitting import Diverged, FitContext, FitResult, History
from mlcli.core.matrix import Array
from mlcli.core.model import ModelT

# A cost this many times the first one is not coming back.
_BLOWN_UP = 1e3


class Monitor:
    """Collects what one fit finds out. It lives only for that fit, whose `FitResult` it becomes."""

    def __init__(self, context: FitContext, valid: Dataset | None = None) -> None:
        self.context, self.rng, self.deadline = context, context.rng, context.deadline
        self.history = History()
        self.best_params: dict[str, Any] = {}
        # Settings to suggest if the fit diverges.
        self.safe_params: dict[str, Any] = {}
        self.details: dict[str, float | int | str] = {}
        self.findings: list[Finding] = []
        self.oof_predictions: Array | None = None
        self.timed_out = False
        # Log loss can fall for ever; under a fifth of a nat over all validation rows is no gain.
        self._min_gain = (
            0.2 / len(valid) if valid and len(valid.targets) == 1 and valid.n_classes else 0.0
        )
        self.begin("cost", "step", 0)

    def begin(
        self, cost: str, unit: str, total: int, patience: int = 0, can_diverge: bool = True
    ) -> None:
        """Start a history. With `patience`, stop that many steps after the last validation gain."""
        self.history, self._can_diverge = History(cost, unit), can_diverge
        self._total, self._patience, self._best = total, patience, math.inf
        self._last_gain = 0, math.inf

    def record(self, step: int, train: float, dev: float | None = None) -> bool:
        """Add a step's costs to the history, and say whether the fit should go on."""
        history = self.history
        first = history.train[0] if history.train and self._can_diverge else math.inf
        if math.isfinite(train):
            history.step.append(step)
            history.train.append(float(train))
            if dev is not None:
                history.dev.append(float(dev))
        if not math.isfinite(train) or train > _BLOWN_UP * first > 0:
            raise Diverged(f"The cost blew up at {history.unit} {step}.")
        if self._patience and dev is not None:
            if dev < self._best or history.kept is None:
                self._best, history.kept = dev, step
            if dev < self._last_gain[1] - self._min_gain:
                self._last_gain = step, dev
            elif step - self._last_gain[0] >= self._patience:
                history.converged = True
                return False
        return self.advance(step, self._total)

    def advance(self, done: int, total: int) -> bool:
        """Report progress, and say whether there is time to go on."""
        self.context.on_progress(done, total)
        self.timed_out = self.timed_out or (0 < done < total and time.monotonic() > self.deadline)
        return not self.timed_out

    def require_descent(self) -> None:
        """Treat a cost that ends far above its start as divergence: a bounded one stays finite."""
        if self.history.train[-1] > 1.5 * self.history.train[0] > 0:
            raise Diverged("The cost ended far above where it began.")

    def spawn(self) -> "Monitor":
        """Make a monitor for inner work whose history is not reported."""
        return Monitor(self.context.spawn())

    def absorb(self, inner: FitResult[Any]) -> None:
        """Take over an inner fit's findings, each kind once, and whether it timed out."""
        self.timed_out |= inner.timed_out
        known = {finding.code for finding in self.findings}
        self.findings += [finding for finding in inner.findings if finding.code not in known]


def run_monitored(
    fit: Callable[[Monitor], ModelT], params: dict[str, Any], monitor: Monitor
) -> FitResult[ModelT]:
    """Call `fit`, and return its model with what it recorded."""
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            model = fit(monitor)
    except Diverged as error:
        if error.history is None:
            error.history, error.details = monitor.history, monitor.details
            error.safe_params = monitor.safe_params
        raise
    return FitResult(
        model,
        params,
        monitor.best_params,
        monitor.history,
        monitor.details,
        tuple(monitor.findings),
        monitor.timed_out,
        monitor.oof_predictions,
    )
