"""What all support vector machines share: kernels, and the search for their settings."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from mlcli.algorithms.svm.kernel_functions import MOST_DEGREE, Kernel
from mlcli.algorithms.svm.platt import fit_platt
from mlcli.algorithms.svm.solver import MarginProblem, Solution
from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.core.parallel import parallel_map
from mlcli.core.params import setting
from mlcli.render.blocks import Finding

Fold = tuple[Dataset, Dataset]

# Settings are tried on at most this many rows, and scored on as many others.
TRIAL_ROWS = 2000
_FOLDS = 3
# The factor by which the search moves each setting, and the most moves either way.
_STRIDES = {"c": (4.0, 4), "gamma": (2.5, 4), "epsilon": (2.5, 2)}


@dataclass(frozen=True)
class MarginLearner(Learner[Model]):
    most_scored: ClassVar = 3000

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
    degree: int = setting(3, "Of the polynomial kernel.", low=1, high=MOST_DEGREE)

    def import_libraries(self, data: Dataset) -> None:
        import_module("mlcli.kernels.smo")

    def adapted(self, data: Dataset) -> Self:
        return replace(self, kernel="polynomial") if self.kernel == "poly" else self

    def remedies(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if self.c is not None or self.gamma is not None:
            return [{"c": None, "gamma": None}]
        if verdict == "overfitting":
            return [{"c": 0.3}, {"kernel": "linear"}]
        return [{"kernel": "rbf"}]

    def _problem(self, data: Dataset) -> MarginProblem:
        kernel = Kernel(self.kernel, self.gamma or 0.0, self.degree)
        return MarginProblem(data, kernel, self.c or 1.0, 0.0)

    def _first_guess(self, data: Dataset) -> dict[str, float]:
        variance = float(data.x.var(axis=0).sum()) or 1.0
        if self.kernel == "linear":
            return {"c": 2 / variance}
        return {"c": 2.0, "gamma": (1.0 if self.kernel == "rbf" else 0.4) / variance}

    def _rough_decisions(self, folds: Sequence[Fold], context: FitContext) -> Array:
        """For the held-out rows of each fold in turn."""

        def decide(fold: Fold) -> Array:
            return self._problem(fold[0]).solve_roughly(context.deadline).predict(fold[1].x)

        return np.vstack(parallel_map(decide, folds)) if len(folds) > 1 else decide(folds[0])

    def _searched(self, folds: Sequence[Fold], context: FitContext) -> Self:
        """With each automatic setting moved by strides while the held-out cost falls."""
        guess = self._first_guess(folds[0][0])
        guess = {name: value for name, value in guess.items() if getattr(self, name) is None}
        held = held_rows(folds)

        def settings_at(place: tuple[int, ...]) -> dict[str, Any]:
            moves = zip(guess.items(), place, strict=True)
            return {key: float(f"{at * _STRIDES[key][0] ** by:.2g}") for (key, at), by in moves}

        def cost_at(place: tuple[int, ...]) -> float:
            decisions = replace(self, **settings_at(place))._rough_decisions(folds, context)
            if held.classes:
                return fit_platt(decisions, held)[1]
            return float(np.sqrt(np.mean(held.weights * (decisions[:, 0] - held.y) ** 2)))

        # Half of the time is kept for the fit itself.
        deadline = (time.monotonic() + context.deadline) / 2
        reaches, least_gain = [_STRIDES[name][1] for name in guess], max(0.005, 2 / len(held))
        found = settings_at(_descend(cost_at, reaches, least_gain, deadline))
        context.choose(**found)
        context.details |= found
        return replace(self, **found)

    def _report(self, solution: Solution, data: Dataset, context: FitContext) -> None:
        context.details["support_vectors"] = solution.support
        if data.classes and solution.lengths.any():
            context.details["margin"] = float(1 / solution.lengths.max())
        context.curve.converged = solution.converged
        if not solution.converged and context.advance(1, 2):
            message = "The solver stopped short of the optimum. Lower c, or use --scale standard."
            context.findings.append(Finding("solver_stopped", message))


def weighty(data: Dataset) -> Dataset:
    return data if data.weight is None else data.take(np.flatnonzero(data.weight))


def folds_of(data: Dataset, rng: np.random.Generator) -> list[Fold]:
    """Rows to fit and rows to score: cross-validation of a small table, one sample of a large."""
    # The kernel of a wide table is costly, so it gets fewer rows.
    most = int(np.clip(np.sqrt(1e9 / data.width), 1000, TRIAL_ROWS))
    if len(data) < _FOLDS:
        return [(data, data)] * _FOLDS
    if len(data) <= most:
        fold = _ranks(data, rng) % _FOLDS
        return [_split(data, fold == number) for number in range(_FOLDS)]
    data = data.sample(2 * most, rng)
    return [split_off(data, max(1 - most / len(data), 1 / _FOLDS), rng)]


def split_off(data: Dataset, share: float, rng: np.random.Generator) -> Fold:
    """The rest, and a share of the rows, spread evenly over the target."""
    return _split(data, _ranks(data, rng) * share % 1 < share)


def held_rows(folds: Sequence[Fold]) -> Dataset:
    return reduce(Dataset.joined, [held for _, held in folds])


def _ranks(data: Dataset, rng: np.random.Generator) -> Array:
    """Each row's place in the order of the target, with ties broken at random.

    Copies of a row share a place, or memorising would score well; unless repeats are the norm.
    """
    prints = np.einsum("ij,j->i", data.x, rng.random(data.width)) + data.y
    _, firsts, originals = np.unique(prints, return_index=True, return_inverse=True)
    if len(firsts) < max(_FOLDS, len(data) / 2):
        firsts = originals = np.arange(len(data))
    return np.asarray(np.lexsort((rng.random(len(firsts)), data.y[firsts])).argsort()[originals])


def _split(data: Dataset, is_held: Array) -> Fold:
    return data.take(np.flatnonzero(~is_held)), data.take(np.flatnonzero(is_held))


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
            while np.all(np.abs(place + move) <= reaches) and time.monotonic() < deadline:
                near = tuple((place + move).tolist())
                if not cost_at(near) < (1 - least_gain) * cost_at(place):
                    break
                place = near
    return place
