"""What a fit may use besides its training rows, and what it reports back."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import Diverged
from mlcli.render.blocks import Finding

# A cost this many times the first one is not coming back.
_BLOWN_UP = 1e3


@dataclass
class Curve:
    """The cost after each step. `dev` is empty without dev rows."""

    cost: str = "cost"
    unit: str = "step"
    step: list[int] = field(default_factory=list)
    train: list[float] = field(default_factory=list)
    dev: list[float] = field(default_factory=list)
    # The step whose model was kept, where that is not simply the last.
    kept: int | None = None
    # Whether the fit ended because it had nothing more to gain.
    converged: bool = False


def _unwatched(done: int, total: int) -> None:
    """Progress that nobody displays."""


@dataclass
class FitContext:
    """Never holds test rows."""

    rng: np.random.Generator
    dev: Dataset | None = None
    deadline: float = math.inf
    on_progress: Callable[[int, int], None] = _unwatched
    curve: Curve = field(default_factory=Curve)
    # Settings that repeat this fit without dev rows.
    chosen: dict[str, Any] = field(default_factory=dict)
    # Figures that the algorithm wants shown, such as its out-of-bag score.
    details: dict[str, float | int | str] = field(default_factory=dict)
    # Settings to suggest if the fit diverges or stalls.
    safe_settings: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # Dev outputs to score in place of the model's, when the model was itself fitted to dev rows.
    held_out: Array | None = None
    timed_out: bool = False
    _total: int = 0
    _patience: int = 0
    _can_diverge: bool = True
    _best: float = math.inf
    _last_gain: tuple[int, float] = (0, math.inf)

    def child(self, dev: Dataset | None = None) -> "FitContext":
        """A context for a fit within this fit, with a curve and random stream of its own."""
        return FitContext(self.rng.spawn(1)[0], dev, self.deadline)

    def close(self) -> None:
        """Let go of the dev rows and the display, so that the rest can be kept or sent."""
        self.dev, self.on_progress = None, _unwatched

    def begin(
        self, cost: str, unit: str, total: int, patience: int = 0, can_diverge: bool = True
    ) -> None:
        """Start a curve. With `patience`, stop that many steps after the last gain on dev."""
        self.curve, self._can_diverge = Curve(cost, unit), can_diverge
        self._total, self._patience, self._best = total, patience, math.inf
        self._last_gain = 0, math.inf

    def record(self, step: int, train: float, dev: float | None = None) -> bool:
        """Add a point to the curve, and say whether the fit should go on."""
        curve = self.curve
        first = curve.train[0] if curve.train and self._can_diverge else math.inf
        if math.isfinite(train):
            curve.step.append(step)
            curve.train.append(float(train))
            if dev is not None:
                curve.dev.append(float(dev))
        if not math.isfinite(train) or train > _BLOWN_UP * first > 0:
            raise Diverged(f"The cost blew up at {curve.unit} {step}.")
        if self._patience and dev is not None:
            if dev < self._best or curve.kept is None:
                self._best, curve.kept = dev, step
            if dev < self._last_gain[1] - self._least_gain():
                self._last_gain = step, dev
            elif step - self._last_gain[0] >= self._patience:
                curve.converged = True
                return False
        return self.advance(step, self._total)

    def _least_gain(self) -> float:
        """Log loss can fall for ever; under a fifth of a nat over all dev rows is no gain."""
        return 0.2 / len(self.dev) if self.dev and self.dev.classes else 0.0

    def advance(self, done: int, total: int) -> bool:
        """Report progress, and say whether there is time to go on."""
        self.on_progress(done, total)
        self.timed_out = self.timed_out or (0 < done < total and time.monotonic() > self.deadline)
        return not self.timed_out

    def require_descent(self) -> None:
        """A bounded cost cannot blow up, but ending far above its start is the same fault."""
        if self.curve.train[-1] > 1.5 * self.curve.train[0] > 0:
            raise Diverged("The cost ended far above where it began.")

    def choose(self, **settings: Any) -> None:
        self.chosen.update(settings)
