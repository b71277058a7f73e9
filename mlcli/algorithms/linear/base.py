"""What all linear models share: polynomial terms, penalties and solvers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement, islice

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError
from mlcli.core.learner import Learner, Model
from mlcli.core.limits import MOST_TERMS, require_memory
from mlcli.core.monitor import FitContext
from mlcli.core.params import setting
from mlcli.engines import optimizers
from mlcli.engines.linear import LinearProblem, scores_of
from mlcli.engines.losses import Loss

_MOST_POINTS = 200
_LONG, _SAMPLE = 150_000, 30_000


@dataclass(frozen=True)
class Terms(Model):
    """The features, followed by standardised products of the numeric ones.

    A row of `factors` lists the features of one product, padded with −1.
    """

    factors: Array
    centre: Array
    spread: Array

    def predict(self, x: Array) -> Array:
        if not len(self.factors):
            return x
        out = np.empty((len(x), x.shape[1] + len(self.factors)), order="F")
        out[:, : x.shape[1]] = x
        for at, factors in enumerate(self.factors):
            product = np.clip(x[:, factors[factors >= 0]], -1e6, 1e6).prod(axis=1)
            out[:, x.shape[1] + at] = (product - self.centre[at]) / self.spread[at]
        return out


def term_count(data: Dataset, degree: int) -> int:
    numbers = len(data.columns_of("number"))
    return math.comb(numbers + degree, degree) - 1 - numbers + data.width


def fit_terms(data: Dataset, degree: int) -> Terms:
    if degree == 1:
        return Terms(np.zeros((0, 1), np.intp), np.zeros(0), np.zeros(0))
    count = term_count(data, degree)
    hint = "Lower the degree, or keep fewer features with --select."
    if count > MOST_TERMS:
        raise UserError(
            f"Degree {degree} makes {count:,} terms; the limit is {MOST_TERMS:,}.", hint
        )
    require_memory(24 * count * len(data), f"{count:,} terms", hint)
    products = [
        (*factors, *[-1] * (degree - power))
        for power in range(2, degree + 1)
        for factors in combinations_with_replacement(data.columns_of("number"), power)
    ]
    factors = np.array(products, np.intp).reshape(-1, degree)
    raw = Terms(factors, np.zeros(len(factors)), np.ones(len(factors)))
    values = raw.predict(data.x)[:, data.width :]
    spread = values.std(axis=0)
    return Terms(factors, values.mean(axis=0), np.where(spread > 1e-12, spread, 1.0))


@dataclass(frozen=True)
class LinearModel(Model):
    terms: Terms
    # A column per output; the first row is the intercept.
    parameters: Array
    loss: Loss

    def predict(self, x: Array) -> Array:
        return self.loss.outputs(scores_of(self.terms.predict(x), self.parameters))


@dataclass(frozen=True)
class LinearLearner(Learner[LinearModel]):
    solver: str = setting(
        "auto",
        "auto solves exactly where a formula exists, and otherwise uses L-BFGS.",
        choices=("auto", "gradient-descent", "sgd"),
    )
    learning_rate: float | None = setting(
        None, "Step size of gradient-descent and sgd. auto is a step that is safe.", above=0
    )
    epochs: int | None = setting(
        None, "Most passes over the rows. auto is 50 for sgd, else 2,000.", low=1, high=10**7
    )
    batch_size: int = setting(32, "Rows per step of sgd.", low=1)
    l1: float = setting(
        0.0, "Penalty on Σ|w|, which sets weak terms to zero.", low=0, tune=(0.1, 0.01, 1e-3, 0.0)
    )
    l2: float | None = setting(
        None,
        "Penalty on ½Σw². auto is 0 for numbers, and 1/rows for classes.",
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
    def main_setting(self) -> str:
        return "degree" if self.degree > 1 else "l2"

    def adapted(self, data: Dataset) -> "LinearLearner":
        l2 = bool(data.classes) / len(data) if self.l2 is None else self.l2
        return replace(self, l2=l2, epochs=self.epochs or (50 if self.solver == "sgd" else 2000))

    def seconds(self, data: Dataset) -> float:
        return 3e-8 * len(data) * term_count(data, self.degree) * max(1, data.classes / 3)

    def remedies(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        l2 = self.l2 or 0.0
        if verdict in ("diverged", "not_converged"):
            return [{"learning_rate": None, "epochs": None}, {"solver": "auto", "epochs": None}]
        if verdict == "overfitting":
            crowding = min(term_count(data, self.degree) / len(data), 3.0)
            stronger: dict[str, object] = {"l2": float(f"{max(10 * l2, 0.1 * crowding):.1g}")}
            simpler = {"degree": self.degree // 2 if self.degree > 3 else self.degree - 1}
            return [stronger | simpler, stronger] if self.degree > 1 else [stronger]
        if l2 > 0.05 or self.l1 > 0.01:
            return [{"l1": 0.0, "l2": None}]
        richer = term_count(data, self.degree + 1)
        if data.width < richer < min(len(data) / 5, 1000):
            return [{"degree": self.degree + 1}]
        return []

    def _solve(
        self,
        problem: LinearProblem,
        dev: LinearProblem | None,
        start: Array,
        l1: float,
        context: FitContext,
        unit: float = 1.0,
    ) -> Array:
        """Minimise from `start`. The curve shows the loss alone, multiplied by `unit`."""
        epochs = self.epochs or 1
        context.begin(problem.loss.name, "step" if self.solver == "auto" else "epoch", epochs)

        def record(step: int, parameters: Array, cost: float | None) -> bool:
            if cost is None or l1 or not np.isfinite(cost):
                cost = problem.mean_loss(parameters)
            else:
                cost -= 0.5 * problem.l2 * float(np.sum(parameters[1:] ** 2))
            dev_cost = None if dev is None else unit * dev.mean_loss(parameters)
            return context.record(step, unit * cost, dev_cost)

        record(0, start, None)
        step, parameters, cost = 0, start, None
        steps = islice(self._steps(problem, start, l1, context), epochs)
        for step, (parameters, cost) in enumerate(steps, 1):
            # Every early step is drawn, and then ever fewer.
            due = step % (1 + step // _MOST_POINTS * 4) == 0
            if due and not record(step, parameters, cost):
                break
        if context.curve.step[-1] != step:
            record(step, parameters, cost)
        context.require_descent()
        context.curve.converged = step < epochs and not context.timed_out
        return parameters

    def _steps(
        self, problem: LinearProblem, start: Array, l1: float, context: FitContext
    ) -> Iterator[tuple[Array, float | None]]:
        penalty = np.full(start.shape, l1)
        penalty[0] = 0
        objective = problem.cost_and_gradient
        if self.solver == "auto":
            tolerance = 1e-11 if problem.x.size < 100_000 else 1e-6
            if l1:
                return optimizers.quasi_newton(objective, start, penalty, tolerance=tolerance)
            is_long = len(problem.x) > _LONG and self.reads_blocks
            if is_long and (steps := _from_a_sample(problem, start, tolerance, context)):
                return steps
            return optimizers.quasi_newton(objective, start, 0, problem.preconditioner(), tolerance)
        batch = self.batch_size if self.solver == "sgd" else None
        safe_rate = problem.safe_rate(batch)
        rate = self.learning_rate or safe_rate
        context.details["learning_rate"] = rate
        context.safe_settings = {"learning_rate": float(f"{safe_rate * 0.9:.1g}")}
        if batch is None:
            return _until_flat(optimizers.gradient_descent(objective, start, penalty, rate))
        epoch = partial(problem.batch_gradients, batch, context.rng)
        walk = optimizers.stochastic_descent(epoch, start, penalty, rate, self.epochs or 1)
        return ((parameters, None) for parameters in walk)


def _from_a_sample(
    problem: LinearProblem, start: Array, tolerance: float, context: FitContext
) -> Iterator[tuple[Array, float]] | None:
    """A sample's solution and curvature leave only a pass or two over all rows.

    None if that solution is worse than `start`, as when the sample missed a few wild values.
    """
    rows = np.unique(context.rng.integers(len(problem.x), size=_SAMPLE))
    sample = replace(problem.take(rows), l2=max(problem.l2, 1 / _SAMPLE))
    inverse = sample.preconditioner()
    rough = optimizers.quasi_newton(sample.cost_and_gradient, start, 0, inverse, 1e-4)
    near = [start, *(point for point, _ in islice(rough, 100))][-1]
    at_near = problem.cost_and_gradient(near)
    if not at_near[0] < context.curve.train[0]:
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
