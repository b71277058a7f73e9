"""Fitting support vector machines at given settings, one-vs-rest for several classes.

Each minimises ½|w|² + c·Σ loss, either exactly in the dual, or in the primal on explicit features.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from mlcli.algorithms.svm.dual import Dual
from mlcli.algorithms.svm.hinge import Hinge, JointHinge
from mlcli.algorithms.svm.kernel_functions import Gram, KernelFunction
from mlcli.core.dataset import Dataset
from mlcli.core.deadline import require_time
from mlcli.core.fitting import FitContext
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array, is_sparse, sum_column_squares
from mlcli.core.model import DecisionFunction
from mlcli.core.monitor import Monitor
from mlcli.core.parallel import map_blocks, parallel_map
from mlcli.engines.linear import LinearProblem, compute_scores
from mlcli.engines.losses import Loss
from mlcli.engines.optimizers import quasi_newton

# Under this many rows, handing machines to threads takes longer than solving them.
_THREADED_ROWS = 1000
_MAX_PRIMAL_STEPS = 500
_ROUNDING = 0.2
_CURVE_ROWS = 1000


class SolverLimits(NamedTuple):
    tolerance: float
    most_steps_a_row: int


ROUGH, EXACT = SolverLimits(0.05, 20), SolverLimits(1e-3, 500)
# A small problem pauses at these tolerances, for its curve.
_PAUSES, _MAX_PAUSED = (1.9, 1.0, 0.3, 0.1), 5000


@dataclass(frozen=True, eq=False)
class SVMDecisionFunction(DecisionFunction):
    """An SVM's decision function: Σ coefficient × kernel(x, support vector) + bias."""

    kernel: KernelFunction
    # Rows are measured from here, which keeps the kernel's sums from cancelling.
    center: Array
    vectors: Array
    coefficients: Array
    bias: Array

    def decision_function(self, x: Array) -> Array:
        if is_sparse(x):
            # Only the linear kernel takes sparse rows, which it does not centre.
            return np.asarray(x @ (self.vectors.T @ self.coefficients) + self.bias)
        left, right = self.kernel.left(x - self.center), self.kernel.right(self.vectors)
        return np.asarray(self.kernel.sums(left, right, self.coefficients) + self.bias)


@dataclass(frozen=True, eq=False)
class Solution:
    machines: SVMDecisionFunction
    support: int
    # |w| of each machine.
    lengths: Array
    converged: bool


def make_svm_targets(data: Dataset) -> Array:
    if not data.n_classes:
        return data.outputs
    return np.asarray(2 * data.outputs[:, 1 if data.n_classes == 2 else 0 :] - 1)


def make_duals(gram: Gram, data: Dataset, costs: Array, epsilon: float = 0.0) -> list[Dual]:
    """A problem for each machine. `costs` is each row's own c."""
    duals = []
    for target in make_svm_targets(data).T:
        low, high = -costs, costs
        if data.n_classes:
            low, high = low * (target < 0), high * (target > 0)
        duals.append(Dual(gram, low, high, epsilon, np.zeros(len(data)), target.copy()))
    return duals


def solve_all(duals: Sequence[Dual], effort: SolverLimits, deadline: float) -> bool:
    """Say whether all converged. Each takes some steps even after the deadline."""
    rows = len(duals[0].beta)

    def solve(dual: Dual) -> bool:
        require_time()
        return dual.solve(effort.tolerance, effort.most_steps_a_row * max(rows, 200), deadline)

    is_threaded = len(duals) > 1 and rows > _THREADED_ROWS
    return all(parallel_map(solve, duals) if is_threaded else [*map(solve, duals)])


def make_solution(duals: Sequence[Dual], data: Dataset, center: Array, converged: bool) -> Solution:
    kernel = duals[0].gram.kernel
    betas = np.column_stack([dual.beta for dual in duals])
    sums = make_svm_targets(data) - np.column_stack([dual.residuals for dual in duals])
    used = np.flatnonzero(betas.any(axis=1))
    vectors, coefficients = data.x[used] - center, betas[used]
    if kernel.name == "linear":
        vectors, coefficients = coefficients.T @ vectors, np.eye(len(duals))
    bias = np.array([dual.bias for dual in duals])
    lengths = np.sqrt(np.abs(np.einsum("ij,ij->j", betas, sums)))
    return Solution(
        SVMDecisionFunction(kernel, center, vectors, coefficients, bias),
        len(used),
        lengths,
        converged,
    )


@dataclass(frozen=True, eq=False)
class SVMProblem:
    data: Dataset
    kernel: KernelFunction
    c: float
    epsilon: float
    # Only for the history.
    valid: Dataset | None = None

    @property
    def is_joint(self) -> bool:
        """One plane seldom parts a class from all the others, so many are fitted together."""
        return self.kernel.name == "linear" and self.data.n_classes > 2

    def solve_roughly(self, deadline: float) -> SVMDecisionFunction:
        """Well enough to compare settings by."""
        if self.kernel.name == "linear":
            monitor = Monitor(FitContext(deadline=deadline))
            return self.solve_primal(monitor, effort=ROUGH).machines
        center, duals = self._duals()
        return make_solution(duals, self.data, center, solve_all(duals, ROUGH, deadline)).machines

    def solve_dual(self, monitor: Monitor) -> Solution:
        center, duals = self._duals()
        record = self.recorder(monitor, "step") if len(self.data) <= _MAX_PAUSED else None
        for tolerance in (*(_PAUSES if record else ()), EXACT.tolerance):
            converged = solve_all(duals, EXACT._replace(tolerance=tolerance), monitor.deadline)
            solution = make_solution(duals, self.data, center, converged)
            is_done = converged and tolerance == EXACT.tolerance
            if not (is_done or monitor.has_time()):
                return replace(solution, converged=False)
            if record:
                record(sum(dual.steps for dual in duals), solution.machines)
        return solution

    def _duals(self) -> tuple[Array, list[Dual]]:
        center = self.data.x.mean(axis=0)
        gram = Gram.of(self.kernel, self.data.x - center)
        return center, make_duals(gram, self.data, self.c * self.data.weights, self.epsilon)

    def recorder(self, monitor: Monitor, unit: str) -> Callable[[int, SVMDecisionFunction], None]:
        """Begin a curve, and return the function that adds a point to it."""
        loss = Hinge(bool(self.data.n_classes), self.epsilon)
        parts = [_thinned(part) for part in (self.data, self.valid) if part]
        monitor.begin(loss.name, unit, 0)

        def mean_loss(machines: SVMDecisionFunction, rows: Dataset) -> float:
            costs = loss.evaluate(machines.decision_function(rows.x), make_svm_targets(rows))[0]
            return float(np.mean(costs * rows.weights))

        def record(step: int, machines: SVMDecisionFunction) -> None:
            if step not in monitor.history.step:
                monitor.record(step, *(mean_loss(machines, part) for part in parts))

        return record

    def solve_primal(
        self, monitor: Monitor, landmarks: int = 0, effort: SolverLimits = EXACT
    ) -> Solution:
        """By L-BFGS on a rounded hinge: on the features, or for a kernel on Nyström's."""
        center = np.zeros(0) if is_sparse(self.data.x) else self.data.x.mean(axis=0)
        basis = self._basis(center, landmarks, monitor.rng)
        loss: Loss = Hinge(bool(self.data.n_classes), self.epsilon, _ROUNDING)
        loss = JointHinge(_ROUNDING) if self.is_joint else loss

        def problem_of(rows: Dataset) -> LinearProblem:
            y, l2 = make_svm_targets(rows).astype(np.float32), 1 / (self.c * len(self.data))
            weight = None if rows.weight is None else rows.weight.astype(np.float32)
            return LinearProblem(self._features(rows.x, center, basis), y, weight, loss, l2)

        problem = problem_of(self.data)
        shown = [problem_of(_thinned(part)) for part in (self.data, self.valid) if part]
        powers = sum_column_squares(problem.x) / len(problem.x)
        hessian = np.append(1, powers + problem.l2)[:, None]

        def objective(parameters: Array) -> tuple[float, Array]:
            cost, gradient = problem.cost_and_gradient(parameters.astype(np.float32))
            return cost, gradient.astype(float)

        step, parameters = 0, np.zeros((len(hessian), problem.y.shape[1]))
        # A step's gain is far less than the distance that is left.
        least_gain = effort.tolerance / 30
        steps = quasi_newton(objective, parameters, 0, lambda slope: slope / hessian, least_gain)
        monitor.begin(loss.name, "step", _MAX_PRIMAL_STEPS)
        for step, (parameters, _) in enumerate(islice(steps, _MAX_PRIMAL_STEPS), 1):
            costs = (part.mean_loss(parameters.astype(np.float32)) for part in shown)
            if not monitor.record(step, *costs):
                break
        gradients = loss.evaluate(
            compute_scores(problem.x, parameters.astype(np.float32)), problem.y
        )[1]
        bias, weights = parameters[0], parameters[1:]
        if basis is None:
            machines = SVMDecisionFunction(self.kernel, center, weights.T, np.eye(len(bias)), bias)
        else:
            machines = replace(basis, coefficients=basis.coefficients @ weights, bias=bias)
        support, lengths = (
            int((np.abs(gradients) > 0.01).any(axis=1).sum()),
            np.linalg.norm(weights, axis=0),
        )
        return Solution(
            machines, support, lengths, step < _MAX_PRIMAL_STEPS and not monitor.timed_out
        )

    def _basis(
        self, center: Array, landmarks: int, rng: np.random.Generator
    ) -> SVMDecisionFunction | None:
        """Features whose dot products approximate the kernel: k(x, landmarks)·K^(−½)."""
        kernel = self.kernel
        if kernel.name == "linear":
            return None
        count = min(landmarks, len(self.data))
        size = count * (4 * len(self.data) + 32 * count)
        require_memory(size, f"{count:,} landmarks", "Lower landmarks, or set kernel=linear.")
        vectors = self.data.sample(count, rng).x - center
        sizes, axes = np.linalg.eigh(kernel.values(kernel.left(vectors), kernel.right(vectors)))
        kept = sizes > 1e-7 * sizes[-1]
        return SVMDecisionFunction(
            kernel, center, vectors, axes[:, kept] / np.sqrt(sizes[kept]), np.zeros(1)
        )

    def _features(self, x: Array, center: Array, basis: SVMDecisionFunction | None) -> Array:
        if is_sparse(x):
            return x
        kernel, x = self.kernel, x - center
        kind = kernel.precision(x)
        if basis is None:
            return np.ascontiguousarray(x, np.float32)
        right, mixing = kernel.right(basis.vectors).astype(kind), basis.coefficients.astype(kind)
        out = np.empty((len(x), mixing.shape[1]), np.float32)

        def fill(rows: slice) -> None:
            out[rows] = kernel.values(kernel.left(x[rows]).astype(kind), right) @ mixing

        map_blocks(fill, len(x), 1024)
        return out


def _thinned(data: Dataset) -> Dataset:
    """Enough of the rows that count to draw a curve from."""
    rows = np.flatnonzero(data.weights) if data.weights.any() else np.arange(len(data))
    return data.take(rows[:: math.ceil(len(rows) / _CURVE_ROWS)])
