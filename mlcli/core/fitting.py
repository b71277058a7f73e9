"""What a fit is given besides its rows, and what it returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic

import numpy as np

from mlcli.core.deadline import split_time
from mlcli.core.errors import RunFailed
from mlcli.core.findings import Finding
from mlcli.core.matrix import Array
from mlcli.core.model import ModelT
from mlcli.core.stored import Stored


def _ignore_progress(done: int, total: int) -> None:
    """Progress that nobody displays."""


@dataclass(frozen=True)
class FitContext:
    """A fit's random generator, deadline (by `time.monotonic`) and progress callback."""

    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    deadline: float = math.inf
    on_progress: Callable[[int, int], None] = _ignore_progress

    @staticmethod
    def from_seed(
        seed: int,
        deadline: float = math.inf,
        on_progress: Callable[[int, int], None] = _ignore_progress,
    ) -> "FitContext":
        """Make the context of a run, with another random stream than the split's."""
        return FitContext(np.random.default_rng([seed, 1]), deadline, on_progress)

    def spawn(self, share: float = 1.0) -> "FitContext":
        """Make the context of an inner fit: its own random stream, and `share` of the time left."""
        return FitContext(self.rng.spawn(1)[0], split_time(self.deadline, share))


@dataclass
class History(Stored):
    """The training history: the cost after each step. `dev` is empty without validation rows."""

    cost: str = "cost"
    unit: str = "step"
    step: list[int] = field(default_factory=list)
    train: list[float] = field(default_factory=list)
    dev: list[float] = field(default_factory=list)
    # The step whose model was kept, where that is not simply the last.
    kept: int | None = None
    # Whether the fit ended because it had nothing more to gain.
    converged: bool = False


@dataclass(frozen=True, eq=False)
class FitResult(Generic[ModelT]):
    """A fitted model, and everything that its fit found out."""

    model: ModelT
    # The algorithm's settings, with the automatic ones filled in.
    params: dict[str, Any]
    # The settings that were tuned on validation rows. Over `params`, they repeat the fit.
    best_params: dict[str, Any] = field(default_factory=dict)
    history: History = field(default_factory=History)
    # Figures that the algorithm wants shown, such as its out-of-bag score.
    details: dict[str, float | int | str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    timed_out: bool = False
    # Out-of-fold predictions of the validation rows, if the model itself learned from them.
    oof_predictions: Array | None = None


class Diverged(RunFailed):
    """The cost blew up during a fit."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(problem, hint)
        # Filled in by the fit that diverged: its records, and settings that should be stable.
        self.history: History | None = None
        self.details: dict[str, Any] = {}
        self.safe_params: dict[str, Any] = {}
