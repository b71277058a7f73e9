"""The working record of one fit: its history, early stopping, divergence and the time limit."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.deadline import get_cutoff, is_cut_off, is_past, read_clock, split_time
from mlcli.core.findings import Finding
from mlcli.core.fitting import Diverged, FitContext, FitResult, History
from mlcli.core.matrix import Array
from mlcli.core.model import ModelT

# A cost this many times the first one is not coming back.
_BLOWN_UP = 1e3
# However slow scoring is, a fit keeps this share of its time.
_LEAST_SHARE = 0.25
# Forecasts of scoring are rough, and missing the cutoff loses the model.
_SCORING_MARGIN = 2
# A step is begun only if this many fit before the cutoff: itself, and what follows the last one.
_STEPS_TO_FINISH = 2.5


class Monitor:
    """Collects what one fit finds out. It lives only for that fit, whose `FitResult` it becomes."""

    def __init__(
        self, context: FitContext, valid: Dataset | None = None, scored_rows: int = 0
    ) -> None:
        """`scored_rows` is how many rows the model will predict within the same time limit."""
        self.context, self.rng, self.deadline = context, context.rng, context.deadline
        self._scored_rows, self._earliest = scored_rows, split_time(self.deadline, _LEAST_SHARE)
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
        # The last recorded step, when that was, and how long each step before it took.
        self._pace = 0, read_clock(), 0.0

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
        self.timed_out |= self._is_next_step_too_long(step) and step < self._total
        return self.advance(step, self._total)

    def _is_next_step_too_long(self, step: int) -> bool:
        """Judge by the quicker of the last two steps, since one may have loaded a kernel."""
        if math.isinf(self.deadline):
            return False
        (last, then, before), now = self._pace, read_clock()
        seconds = (now - then) / (step - last) if step > last else 0.0
        self._pace = step, now, seconds
        return now + _STEPS_TO_FINISH * min(seconds, before) > get_cutoff()

    def advance(self, done: int, total: int) -> bool:
        """Report progress, and say whether there is time to go on."""
        if not is_cut_off():
            self.context.on_progress(done, total)
        return self.has_time() if 0 < done < total else not self.timed_out

    def has_time(self, seconds: float = 0.0) -> bool:
        """Say whether work of this length ends by the deadline. If not, the fit has timed out."""
        self.timed_out = self.timed_out or is_past(self.deadline - seconds)
        return not self.timed_out

    def report_shortcut(self, message: str) -> None:
        """Note that the time limit changed how the fit was done, though it goes on."""
        if (finding := Finding("time_limit", message)) not in self.findings:
            self.findings.append(finding)

    def reserve_scoring_time(self, seconds_per_row: float) -> None:
        """Move the deadline forward, so that a model this slow is scored before the cutoff."""
        latest = get_cutoff() - _SCORING_MARGIN * seconds_per_row * self._scored_rows
        self.deadline = min(self.context.deadline, max(latest, self._earliest))

    def require_descent(self) -> None:
        """Treat a cost that ends far above its start as divergence: a bounded one stays finite."""
        # The first few steps of a sound fit may overshoot.
        is_too_early = self.timed_out and len(self.history.train) <= 2
        if not is_too_early and self.history.train[-1] > 1.5 * self.history.train[0] > 0:
            raise Diverged("The cost ended far above where it began.")

    def spawn(self) -> "Monitor":
        """Make a monitor for inner work whose history is not reported."""
        return Monitor(replace(self.context.spawn(), deadline=self.deadline))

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
