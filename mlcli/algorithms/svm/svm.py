"""Support vector classification and regression."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.algorithms.svm.base import (
    TRIAL_ROWS,
    SearchFold,
    SVMLearner,
    drop_zero_weight,
    join_validation_rows,
    make_search_folds,
    split_off,
)
from mlcli.algorithms.svm.platt import (
    PlattScaling,
    fit_matrix_scaling,
    fit_platt,
    make_default_platt,
)
from mlcli.algorithms.svm.solver import Solution, SVMDecisionFunction, SVMProblem
from mlcli.core.composition import PipelineModel, chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.findings import Finding
from mlcli.core.matrix import Array, is_sparse
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.engines.losses import compute_target_scale
from mlcli.preprocessing.target import InverseTargetScaler

_MAX_EXACT, _MAX_EXACT_LINEAR = 40_000, 1000
_MIN_CALIBRATION_ROWS = 200
_MAX_MIXED = 12


@dataclass(frozen=True)
class SupportVectorMachine(SVMLearner):
    """Support vector machine (SVM) with a linear, RBF or polynomial kernel.

    Cortes and Vapnik, "Support-Vector Networks", 1995.
    """

    epsilon: float | None = setting(
        None,
        "For numbers, the error that costs nothing, in standard deviations. auto tries values.",
        low=0,
    )
    landmarks: int | None = setting(
        None,
        "Rows of a Nyström approximation of the kernel. 0 is exact; auto is exact to 40,000 rows.",
        low=0,
    )

    @property
    def accepts_sparse(self) -> bool:
        return self.kernel == "linear"

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        data = drop_zero_weight(data)
        center, scale = compute_target_scale(data)
        data = replace(data, y=(data.y - center) / scale)
        if valid is not None:
            valid = replace(valid, y=(valid.y - center) / scale)
        folds = make_search_folds(data, monitor.rng)
        learner = self._search_params(folds, monitor)
        # At worst every row is a support vector.
        vectors = data.n_features if self.kernel == "linear" else self._landmarks(data) or len(data)
        monitor.reserve_scoring_time(vectors * (3e-9 + 7e-11 * (data.n_features + data.n_classes)))
        solution = learner._solve(data, valid, monitor)
        self._report(solution, data, monitor)
        if not data.n_classes:
            return chain_models(solution.machines, InverseTargetScaler(center, scale))
        return chain_models(
            solution.machines, learner._calibration(solution, data, valid, folds, monitor)
        )

    def estimate_fit_time(self, data: Dataset) -> float:
        rows, machines = len(data), math.sqrt(data.n_classes if data.n_classes > 2 else 1)
        trials = (1e-4 + 2e-7 * data.n_features) * min(rows, TRIAL_ROWS) * machines
        if self.kernel == "linear":
            return trials + 3e-8 * data.x.size * machines
        if landmarks := self._landmarks(data):
            return trials + rows * landmarks * (5e-8 * machines + 2e-11 * data.n_features)
        return trials + rows * rows * (2e-9 + 2e-11 * data.n_features) * machines

    def _problem(self, data: Dataset, valid: Dataset | None = None) -> SVMProblem:
        epsilon = 0.0 if data.n_classes else self.epsilon or 0.0
        return replace(super()._problem(data, valid), epsilon=epsilon)

    def _first_guess(self, data: Dataset) -> dict[str, float]:
        return super()._first_guess(data) | ({} if data.n_classes else {"epsilon": 0.1})

    def _landmarks(self, data: Dataset) -> int:
        if self.landmarks is not None:
            return min(self.landmarks, len(data))
        return 0 if len(data) <= _MAX_EXACT else int(np.clip(2e8 // len(data), 250, 1500))

    def _solve(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Solution:
        problem, landmarks = self._problem(data, valid), self._landmarks(data)
        if self.kernel == "linear":
            is_small = len(data) <= _MAX_EXACT_LINEAR or self.landmarks == 0
            has_dual = is_small and not (problem.is_joint or is_sparse(data.x))
            exact = problem.solve_dual(monitor) if has_dual else None
            # The dual crawls when features differ much in scale, and the primal does not.
            if exact and (exact.converged or not monitor.has_time()):
                return exact
            return problem.solve_primal(monitor)
        if landmarks:
            message = (
                f"The kernel was approximated from {landmarks:,} of {len(data):,} rows (Nyström). "
                "Set landmarks=0 for the exact solver."
            )
            monitor.findings.append(Finding("kernel_approximated", message))
            return problem.solve_primal(monitor, landmarks)
        return problem.solve_dual(monitor)

    def _calibration(
        self,
        solution: Solution,
        data: Dataset,
        valid: Dataset | None,
        folds: Sequence[SearchFold],
        monitor: Monitor,
    ) -> PipelineModel:
        """Matrix scaling has many parameters, so it sees no dev rows, which it would overfit."""
        if not monitor.has_time():
            return chain_models(_calibrate_without_refitting(solution, data, valid, monitor))
        is_mixed, mixing = 2 < data.n_classes <= _MAX_MIXED, chain_models()
        if is_mixed or len(folds) > 1:
            decisions, held = (
                self._rough_decisions(folds, monitor.deadline),
                join_validation_rows(folds),
            )
        if is_mixed:
            mixing = chain_models(fit_matrix_scaling(decisions, held))
        if len(folds) == 1:
            # The one fold is a sample, whose decisions are less sure than the whole table's.
            decisions, held = self._fresh_decisions(solution.machines, data, valid, monitor)
        platt = fit_platt(mixing.transform(decisions), held, monitor.deadline)[0]
        if not monitor.has_time():
            # The machines that it was fitted to may have been cut short.
            return chain_models(_calibrate_without_refitting(solution, data, valid, monitor))
        return chain_models(mixing, platt)

    def _fresh_decisions(
        self, machines: SVMDecisionFunction, data: Dataset, valid: Dataset | None, monitor: Monitor
    ) -> tuple[Array, Dataset]:
        """For dev rows; or if they are few, for a fifth of train, from a fit to the rest."""
        held = valid
        if held is None or np.count_nonzero(held.weights) < _MIN_CALIBRATION_ROWS:
            rest, held = split_off(data, 0.2, monitor.rng)
            machines = self._solve(rest, None, monitor.spawn()).machines
        held = drop_zero_weight(held).sample(max(2000, 200 * data.n_classes), monitor.rng)
        return machines.decision_function(held.x), held


def _calibrate_without_refitting(
    solution: Solution, data: Dataset, valid: Dataset | None, monitor: Monitor
) -> PlattScaling:
    """Fit Platt scaling to a few dev rows. Without any, or for many classes, take its prior."""
    if valid is None or not valid.weights.any() or data.n_classes > _MAX_MIXED:
        return make_default_platt(data.n_classes)
    held = drop_zero_weight(valid).sample(5 * _MIN_CALIBRATION_ROWS, monitor.rng)
    return fit_platt(solution.machines.decision_function(held.x), held)[0]
