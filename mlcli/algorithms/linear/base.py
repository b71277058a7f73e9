"""The base class of linear models: polynomial features, penalties and solvers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.deadline import take_until
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array, is_sparse
from mlcli.core.model import DecisionFunction, Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.engines import optimizers
from mlcli.engines.linear import LinearProblem, can_factorize, compute_scores
from mlcli.engines.losses import Loss
from mlcli.preprocessing.polynomial import PolynomialFeatures, count_terms

_MAX_POINTS = 200
_MANY_PARAMETERS = 100_000
_LONG, _SAMPLE = 150_000, 30_000


@dataclass(frozen=True, eq=False)
class LinearModel(Predictor, DecisionFunction):
    """A fitted linear model. The first row of `parameters` holds the intercepts."""

    terms: PolynomialFeatures
    # A column per output; the first row is the intercept.
    parameters: Array
    loss: Loss

    def predict(self, x: Array) -> Array:
        return self.loss.inverse_link(self.decision_function(x))

    def decision_function(self, x: Array) -> Array:
        return compute_scores(self.terms.transform(x), self.parameters)


@dataclass(frozen=True)
class LinearLearner(Learner[LinearModel]):
    """A linear model with L1 and L2 penalties, under the loss of its subclass."""

    solver: str = setting(
        "auto",
        "auto solves exactly where a formula exists, and otherwise uses L-BFGS.",
        choices=("auto", "gradient-descent", "sgd"),
    )
    learning_rate: float | None = setting(
        None, "Step size of gradient-descent and sgd. auto is a step that is safe.", above=0
    )
    epochs: int | None = setting(
        None, "Maximum passes over the rows. auto is 50 for sgd, else 2,000.", low=1, high=10**7
    )
    batch_size: int = setting(32, "Rows per step of sgd.", low=1)
    l1: float = setting(
        0.0, "Penalty on Σ|w|, which sets weak terms to zero.", low=0, tune=(0.1, 0.01, 1e-3, 0.0)
    )
    l2: float | None = setting(
        None,
        "Penalty on ½Σw². auto is 1/rows for classes or with text, and otherwise 0.",
        low=0,
        tune=(10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5),
    )
    degree: int = setting(
        1, "Add powers and products of the numbers up to this.", low=1, high=30, tune=(1, 2, 3)
    )

    @property
    def _is_plain(self) -> bool:
        return self.solver == "auto" and self.degree == 1 and not self.l1

    @property
    def accepts_sparse(self) -> bool:
        return self.degree == 1

    @property
    def main_setting(self) -> str:
        return "degree" if self.degree > 1 else "l2"

    def resolve_params(self, data: Dataset) -> Self:
        # A text has more terms than there are rows, so it needs a penalty for numbers too.
        l2 = 1 / len(data) if data.n_classes or data.has_text else 0.0
        return self._with_defaults({"l2": l2, "epochs": 50 if self.solver == "sgd" else 2000})

    def estimate_fit_time(self, data: Dataset) -> float:
        cells = data.x.size if is_sparse(data.x) else len(data) * count_terms(data, self.degree)
        return 3e-8 * cells * max(1, data.n_classes / 3)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        l2 = self.l2 or 0.0
        if verdict in ("diverged", "not_converged"):
            return [{"learning_rate": None, "epochs": None}, {"solver": "auto", "epochs": None}]
        if verdict == "overfitting":
            crowding = min(count_terms(data, self.degree) / len(data), 3.0)
            stronger: dict[str, object] = {"l2": float(f"{max(10 * l2, 0.1 * crowding):.1g}")}
            simpler = {"degree": self.degree // 2 if self.degree > 3 else self.degree - 1}
            return [stronger | simpler, stronger] if self.degree > 1 else [stronger]
        if l2 > 0.05 or self.l1 > 0.01:
            return [{"l1": 0.0, "l2": None}]
        richer = count_terms(data, self.degree + 1)
        if data.n_features < richer < min(len(data) / 5, 1000):
            return [{"degree": self.degree + 1}]
        return []

    def _solve(
        self,
        problem: LinearProblem,
        dev: LinearProblem | None,
        start: Array,
        l1: float,
        monitor: Monitor,
        unit: float = 1.0,
    ) -> Array:
        """Minimise from `start`. The curve shows the loss alone, multiplied by `unit`."""
        epochs = self.epochs or 1
        monitor.begin(problem.loss.name, "step" if self.solver == "auto" else "epoch", epochs)

        def record(step: int, parameters: Array, cost: float | None) -> bool:
            if cost is None or l1 or not np.isfinite(cost):
                cost = problem.mean_loss(parameters)
            else:
                cost -= 0.5 * problem.l2 * float(np.sum(parameters[1:] ** 2))
            dev_cost = None if dev is None else unit * dev.mean_loss(parameters)
            return monitor.record(step, unit * cost, dev_cost)

        record(0, start, None)
        step, parameters, cost = 0, start, None
        steps = islice(self._steps(problem, start, l1, monitor), epochs)
        for step, (parameters, cost) in enumerate(steps, 1):
            # Every early step is drawn, and then ever fewer.
            due = step % (1 + step // _MAX_POINTS * 4) == 0
            if not (record(step, parameters, cost) if due else monitor.has_time()):
                break
        if monitor.history.step[-1] != step:
            record(step, parameters, cost)
        monitor.require_descent()
        monitor.history.converged = step < epochs and not monitor.timed_out
        return parameters

    def _steps(
        self, problem: LinearProblem, start: Array, l1: float, monitor: Monitor
    ) -> Iterator[tuple[Array, float | None]]:
        penalty = np.full(start.shape, l1)
        penalty[0] = 0
        objective = problem.cost_and_gradient
        if self.solver == "auto":
            tolerance = 1e-11 if problem.x.size < 100_000 else 1e-6
            # The last digits of so many weights cost half of the steps, and change no score.
            tolerance = 1e-4 if start.size > _MANY_PARAMETERS else tolerance
            if l1:
                return optimizers.quasi_newton(objective, start, penalty, tolerance=tolerance)
            is_long = len(problem.x) > _LONG and self.reads_blocks and not is_sparse(problem.x)
            if is_long and (steps := _from_a_sample(problem, start, tolerance, monitor)):
                return steps
            if not (is_sparse(problem.x) or can_factorize(problem.x, monitor.deadline)):
                return optimizers.quasi_newton(objective, start, tolerance=tolerance)
            return optimizers.quasi_newton(objective, start, 0, problem.preconditioner(), tolerance)
        batch = self.batch_size if self.solver == "sgd" else None
        safe_rate = problem.safe_rate(batch)
        rate = self.learning_rate or safe_rate
        monitor.details["learning_rate"] = rate
        monitor.safe_params = {"learning_rate": float(f"{safe_rate * 0.9:.1g}")}
        if batch is None:
            return _until_flat(optimizers.gradient_descent(objective, start, penalty, rate))

        def epoch() -> Iterator[Callable[[Array], Array]]:
            gradients = problem.batch_gradients(batch, monitor.rng)
            return (
                gradients
                if math.isinf(monitor.deadline)
                else take_until(monitor.deadline, gradients)
            )

        walk = optimizers.stochastic_descent(epoch, start, penalty, rate, self.epochs or 1)
        return ((parameters, None) for parameters in walk)


def _from_a_sample(
    problem: LinearProblem, start: Array, tolerance: float, monitor: Monitor
) -> Iterator[tuple[Array, float]] | None:
    """A sample's solution and curvature leave only a pass or two over all rows.

    None if that solution is worse than `start`, as when the sample missed a few wild values.
    """
    rows = np.unique(monitor.rng.integers(len(problem.x), size=_SAMPLE))
    sample = replace(problem.take(rows), l2=max(problem.l2, 1 / _SAMPLE))
    inverse = sample.preconditioner()
    rough = optimizers.quasi_newton(sample.cost_and_gradient, start, 0, inverse, 1e-4)
    near = [start, *(point for point, _ in islice(rough, 100))][-1]
    at_near = problem.cost_and_gradient(near)
    if not at_near[0] < monitor.history.train[0]:
        return None

    def objective(point: Array) -> tuple[float, Array]:
        return at_near if point is near else problem.cost_and_gradient(point)

    is_newton = start.shape[1] == 1 and len(start) < _SAMPLE / 50
    inverse = sample.newton(near) if is_newton else inverse
    return optimizers.quasi_newton(objective, near, 0, inverse, tolerance, is_newton)


def _until_flat(steps: Iterator[tuple[Array, float]]) -> Iterator[tuple[Array, float]]:
    """Stop when the cost is flat next to how far it has come, which a tiny step never is."""
    first = previous = math.nan
    for parameters, cost in steps:
        yield parameters, cost
        first = cost if math.isnan(first) else first
        if abs(previous - cost) < 1e-9 * min(first - cost, cost):
            return
        previous = cost
