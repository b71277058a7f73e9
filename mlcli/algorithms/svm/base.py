"""The base class of support vector machines: kernels, and the search for C and γ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from mlcli.algorithms.svm.kernel_functions import MAX_DEGREE, KernelFunction
from mlcli.algorithms.svm.platt import fit_platt
from mlcli.algorithms.svm.solver import Solution, SVMProblem
from mlcli.core.dataset import Dataset
from mlcli.core.deadline import is_past, split_time
from mlcli.core.findings import Finding
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array, is_sparse, sum_row_squares
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.parallel import parallel_map
from mlcli.core.params import setting
from mlcli.core.splitters import SortedHoldout, SortedKFold

SearchFold = tuple[Dataset, Dataset]

# Settings are tried on at most this many rows, and scored on as many others.
TRIAL_ROWS = 2000
_FOLDS = 3
# The factor by which the search moves each setting, and the most moves either way.
_STRIDES = {"c": (4.0, 4), "gamma": (2.5, 4), "epsilon": (2.5, 2)}


@dataclass(frozen=True)
class SVMLearner(Learner[Predictor]):
    """The settings of a support vector machine, and the search for the automatic ones."""

    max_eval_rows: ClassVar = 3000

    kernel: str = setting(
        "rbf",
        "linear is x·z, rbf is exp(−γ|x − z|²), and polynomial (or poly) is (γx·z + 1)^degree.",
        choices=("linear", "rbf", "polynomial", "poly"),
        tune=("linear", "polynomial", "rbf"),
    )
    c: float | None = setting(
        None,
        "The cost of a row inside the margin. auto tries values on held-out train rows.",
        low=1e-9,
        high=1e9,
        tune=(0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0),
    )
    gamma: float | None = setting(
        None,
        "γ: higher bends the boundary more. auto tries values, as for c.",
        above=0,
        tune=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0),
    )
    degree: int = setting(3, "Of the polynomial kernel.", low=1, high=MAX_DEGREE)

    def preload(self, data: Dataset) -> None:
        import_module("mlcli.kernels.smo")

    def resolve_params(self, data: Dataset) -> Self:
        return replace(self, kernel="polynomial") if self.kernel == "poly" else self

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if self.c is not None or self.gamma is not None:
            return [{"c": None, "gamma": None}]
        if verdict == "overfitting":
            return [{"c": 0.3}, {"kernel": "linear"}]
        return [{"kernel": "rbf"}]

    def _problem(self, data: Dataset, valid: Dataset | None = None) -> SVMProblem:
        kernel = KernelFunction(self.kernel, self.gamma or 0.0, self.degree)
        return SVMProblem(data, kernel, self.c or 1.0, 0.0, valid)

    def _first_guess(self, data: Dataset) -> dict[str, float]:
        spread = sum_row_squares(data.x).mean() if is_sparse(data.x) else data.x.var(axis=0).sum()
        variance = float(spread) or 1.0
        if self.kernel == "linear":
            return {"c": 2 / variance}
        return {"c": 2.0, "gamma": (1.0 if self.kernel == "rbf" else 0.4) / variance}

    def _rough_decisions(self, folds: Sequence[SearchFold], deadline: float) -> Array:
        """For the held-out rows of each fold in turn."""

        def decide(fold: SearchFold) -> Array:
            return self._problem(fold[0]).solve_roughly(deadline).decision_function(fold[1].x)

        return np.vstack(parallel_map(decide, folds)) if len(folds) > 1 else decide(folds[0])

    def _search_params(self, folds: Sequence[SearchFold], monitor: Monitor) -> Self:
        """With each automatic setting moved by strides while the held-out cost falls."""
        guess = self._first_guess(folds[0][0])
        guess = {name: value for name, value in guess.items() if getattr(self, name) is None}
        held = join_validation_rows(folds)
        # Half of the time is kept for the fit itself, and all of it if no two trials would end.
        deadline = split_time(monitor.deadline, 0.5)
        is_affordable = not is_past(deadline - 2 * _estimate_trial_time(folds))

        def settings_at(place: tuple[int, ...]) -> dict[str, Any]:
            moves = zip(guess.items(), place, strict=True)
            return {key: float(f"{i * _STRIDES[key][0] ** by:.2g}") for (key, i), by in moves}

        def cost_at(place: tuple[int, ...]) -> float:
            decisions = self.with_params(settings_at(place))._rough_decisions(folds, deadline)
            if held.n_classes:
                return fit_platt(decisions, held, deadline)[1]
            return float(np.sqrt(np.mean(held.weights * (decisions[:, 0] - held.y) ** 2)))

        reaches, least_gain = [_STRIDES[name][1] for name in guess], max(0.005, 2 / len(held))
        reaches = reaches if is_affordable else [0] * len(reaches)
        found = settings_at(_descend(cost_at, reaches, least_gain, deadline))
        if guess and (not is_affordable or is_past(deadline)):
            monitor.report_shortcut("The time limit cut the search for the SVM's settings short.")
        monitor.best_params.update(**found)
        monitor.details |= found
        return self.with_params(found)

    def _report(self, solution: Solution, data: Dataset, monitor: Monitor) -> None:
        monitor.details["support_vectors"] = solution.support
        if data.n_classes and solution.lengths.any():
            monitor.details["margin"] = float(1 / solution.lengths.max())
        monitor.history.converged = solution.converged
        if not solution.converged and monitor.advance(1, 2):
            message = "The solver stopped short of the optimum. Lower c, or use --scale standard."
            monitor.findings.append(Finding("solver_stopped", message))


def _estimate_trial_time(folds: Sequence[SearchFold]) -> float:
    """Estimate the least seconds of a trial: a machine per class, and then Platt scaling."""
    return sum(max(1, train.n_classes) * (2e-4 + 2e-7 * len(train)) for train, _ in folds)


def drop_zero_weight(data: Dataset) -> Dataset:
    return data if data.weight is None else data.take(np.flatnonzero(data.weight))


def make_search_folds(data: Dataset, rng: np.random.Generator) -> list[SearchFold]:
    """Rows to fit and rows to score: cross-validation of a small table, one sample of a large."""
    # The kernel of a wide table is costly, so it gets fewer rows.
    most = int(np.clip(np.sqrt(1e9 / data.n_features), 1000, TRIAL_ROWS))
    if len(data) < _FOLDS:
        return [(data, data)] * _FOLDS
    if len(data) <= most:
        return SortedKFold(_FOLDS).split_dataset(data, rng)
    data = data.sample(2 * most, rng)
    return [split_off(data, max(1 - most / len(data), 1 / _FOLDS), rng)]


def split_off(data: Dataset, fraction: float, rng: np.random.Generator) -> SearchFold:
    """Return the rest of the rows, and a holdout. One row can only stand in for both."""
    return next(iter(SortedHoldout(fraction).split_dataset(data, rng)), (data, data))


def join_validation_rows(folds: Sequence[SearchFold]) -> Dataset:
    return reduce(Dataset.concatenate, [held for _, held in folds])


def _descend(
    cost_at: Callable[[tuple[int, ...]], float],
    reaches: Sequence[int],
    least_gain: float,
    deadline: float,
) -> tuple[int, ...]:
    """A point of a grid around zero from which no move saves `least_gain` of the cost."""
    cost_at, place, before = cache(cost_at), (0,) * len(reaches), None
    axes = np.eye(len(reaches), dtype=int)
    moves = [way * axis for axis in axes for way in (1, -1)]
    # The cost is often flat in gamma before it falls, so two leaps look past the plateau.
    moves += [move for axis in axes[1:2] for move in (2 * axis, 2 * axis - axes[0])]
    while place != before:
        before = place
        for move in moves:
            while np.all(np.abs(place + move) <= reaches) and not is_past(deadline):
                near = tuple((place + move).tolist())
                to_beat = (1 - least_gain) * cost_at(place)
                # A trial that the deadline cut short says nothing about its settings.
                if is_past(deadline) or not cost_at(near) < to_beat or is_past(deadline):
                    break
                place = near
    return place
