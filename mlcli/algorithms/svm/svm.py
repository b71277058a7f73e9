import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.algorithms.svm.base import (
    TRIAL_ROWS,
    Fold,
    MarginLearner,
    folds_of,
    held_rows,
    split_off,
    weighty,
)
from mlcli.algorithms.svm.platt import fit_mixing, fit_platt
from mlcli.algorithms.svm.solver import Machines, MarginProblem, Solution
from mlcli.core.composition import chained
from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Model
from mlcli.core.monitor import FitContext
from mlcli.core.params import setting
from mlcli.engines.losses import target_scale
from mlcli.render.blocks import Finding

_MOST_EXACT, _MOST_EXACT_LINEAR = 40_000, 1000
_LEAST_CALIBRATION_ROWS = 200
_MOST_MIXED = 12


@dataclass(frozen=True)
class Rescaled(Model):
    centre: float
    spread: float

    def predict(self, x: Array) -> Array:
        return self.centre + self.spread * x


@dataclass(frozen=True)
class SupportVectorMachine(MarginLearner):
    """The widest margin between classes, or the flattest tube around numbers."""

    epsilon: float | None = setting(
        None,
        "For numbers, the error that costs nothing, in standard deviations. auto tries values.",
        low=0,
    )
    landmarks: int | None = setting(
        None,
        "Approximate the kernel from this many rows. 0 is exact; auto is exact to 40,000 rows.",
        low=0,
    )

    def fit(self, data: Dataset, context: FitContext) -> Model:
        data = weighty(data)
        centre, spread = target_scale(data)
        data = replace(data, y=(data.y - centre) / spread)
        if context.dev is not None:
            context.dev = replace(context.dev, y=(context.dev.y - centre) / spread)
        folds = folds_of(data, context.rng)
        learner = self._searched(folds, context)
        solution = learner._solve(data, context)
        self._report(solution, data, context)
        if not data.classes:
            return chained(solution.machines, Rescaled(centre, spread))
        return chained(solution.machines, learner._calibration(solution, data, folds, context))

    def seconds(self, data: Dataset) -> float:
        rows, machines = len(data), math.sqrt(data.classes if data.classes > 2 else 1)
        trials = (1e-4 + 2e-7 * data.width) * min(rows, TRIAL_ROWS) * machines
        if self.kernel == "linear":
            return trials + 3e-8 * data.x.size * machines
        if landmarks := self._landmarks(data):
            return trials + rows * landmarks * (5e-8 * machines + 2e-11 * data.width)
        return trials + rows * rows * (2e-9 + 2e-11 * data.width) * machines

    def _problem(self, data: Dataset) -> MarginProblem:
        epsilon = 0.0 if data.classes else self.epsilon or 0.0
        return replace(super()._problem(data), epsilon=epsilon)

    def _first_guess(self, data: Dataset) -> dict[str, float]:
        return super()._first_guess(data) | ({} if data.classes else {"epsilon": 0.1})

    def _landmarks(self, data: Dataset) -> int:
        if self.landmarks is not None:
            return min(self.landmarks, len(data))
        return 0 if len(data) <= _MOST_EXACT else int(np.clip(2e8 // len(data), 250, 1500))

    def _solve(self, data: Dataset, context: FitContext) -> Solution:
        problem, landmarks = self._problem(data), self._landmarks(data)
        if self.kernel == "linear":
            is_small = len(data) <= _MOST_EXACT_LINEAR or self.landmarks == 0
            exact = problem.solve_dual(context) if is_small and not problem.is_joint else None
            # The dual crawls when features differ much in scale, and the primal does not.
            return exact if exact and exact.converged else problem.solve_primal(context)
        if landmarks:
            message = (
                f"The kernel was approximated from {landmarks:,} of {len(data):,} rows (Nyström). "
                "Set landmarks=0 for the exact solver."
            )
            context.findings.append(Finding("kernel_approximated", message))
            return problem.solve_primal(context, landmarks)
        return problem.solve_dual(context)

    def _calibration(
        self, solution: Solution, data: Dataset, folds: Sequence[Fold], context: FitContext
    ) -> Model:
        """The mixing has many parameters, so it sees no dev rows, whose score it would flatter."""
        is_mixed, mixing = 2 < data.classes <= _MOST_MIXED, chained()
        if is_mixed or len(folds) > 1:
            decisions, held = self._rough_decisions(folds, context), held_rows(folds)
        if is_mixed:
            mixing = chained(fit_mixing(decisions, held))
        if len(folds) == 1:
            # The one fold is a sample, whose decisions are less sure than the whole table's.
            decisions, held = self._fresh_decisions(solution.machines, data, context)
        return chained(mixing, fit_platt(mixing.predict(decisions), held)[0])

    def _fresh_decisions(
        self, machines: Machines, data: Dataset, context: FitContext
    ) -> tuple[Array, Dataset]:
        """For dev rows; or if they are few, for a fifth of train, from a fit to the rest."""
        held = context.dev
        if held is None or np.count_nonzero(held.weights) < _LEAST_CALIBRATION_ROWS:
            rest, held = split_off(data, 0.2, context.rng)
            machines = self._solve(rest, context.child()).machines
        held = weighty(held).sample(max(2000, 200 * data.classes), context.rng)
        return machines.predict(held.x), held
