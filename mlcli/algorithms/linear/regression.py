"""Linear regression."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mlcli.algorithms.cost_learner import CostLearner
from mlcli.algorithms.linear.base import LinearLearner, LinearModel
from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array, is_sparse
from mlcli.core.monitor import Monitor
from mlcli.engines.costs import HUBER_WIDTH, compute_typical_size, fit_scaled_loss
from mlcli.engines.linear import LinearProblem, can_factorize, compute_scores
from mlcli.engines.losses import Absolute, Huber, Tweedie
from mlcli.preprocessing.polynomial import fit_polynomial_features

# The fit that gives Huber's threshold needs no precision.
_PILOT_STEPS, _PILOT_ROUNDING = 50, 1e-2


@dataclass(frozen=True)
class LinearRegression(CostLearner[LinearModel], LinearLearner):
    """Linear regression: least squares, ridge, lasso or elastic net, optionally polynomial.

    Other costs make it robust regression, quantile regression, or a generalized linear model.
    """

    tasks: ClassVar = ("regression",)

    @property
    def reads_blocks(self) -> bool:
        return self._is_plain and self.make_cost().is_squared

    def resolve_params(self, data: Dataset) -> Self:
        resolved = super().resolve_params(data).with_params({"cost": self.make_cost().name})
        return resolved.convert_penalty(data) if self.l2 is None else resolved

    def convert_penalty(self, data: Dataset) -> Self:
        cost, data = self.make_cost(), data.drop_unlabelled()
        if not self.l2 or cost.is_squared or (cost.has_log_link and data.prior[0] <= 0):
            return self
        scaled = fit_scaled_loss(data, cost)
        return self.with_params({"l2": self.l2 * scaled.unit / scaled.scale**2})

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> LinearModel:
        terms, cost = fit_polynomial_features(data, self.degree), self.make_cost()
        scaled = fit_scaled_loss(data, cost, 1e-4 if self.solver == "auto" else 1e-2)
        # The target is fitted at order 1. The penalties keep the meaning they have in its units.
        factor = scaled.scale / scaled.unit
        l1, l2 = self.l1 * factor, (self.l2 or 0.0) * factor * scaled.scale

        def problem_of(rows: Dataset) -> LinearProblem:
            y = scaled.standardize(rows.y)
            return LinearProblem(terms.transform(rows.x), y, rows.weight, scaled.loss, l2)

        problem = problem_of(data)
        start = np.zeros((problem.x.shape[1] + 1, 1))
        if isinstance(problem.loss, Huber):
            problem = replace(problem, loss=self._fit_huber(problem, start, l1, monitor))
        has_formula = self.solver == "auto" and cost.is_squared and not (l1 or is_sparse(data.x))
        # L-BFGS can stop at the deadline, and a factorization cannot.
        if has_formula and can_factorize(problem.x, monitor.deadline):
            parameters = problem.least_squares()
        else:
            dev = None if valid is None else replace(problem_of(valid), loss=problem.loss)
            parameters = self._solve(problem, dev, start, l1, monitor, scaled.unit)
        parameters = parameters * scaled.scale
        parameters[0] += scaled.center
        # A linear model extrapolates by its equation, with no ceiling.
        return LinearModel(terms, parameters, Tweedie(cost.power) if cost.power else problem.loss)

    def _fit_huber(
        self, problem: LinearProblem, start: Array, l1: float, monitor: Monitor
    ) -> Huber:
        """Set the threshold by the residuals of a fit to the median."""
        pilot = self.with_params({"solver": "auto", "epochs": _PILOT_STEPS})
        median = replace(problem, loss=Absolute(_PILOT_ROUNDING))
        parameters = pilot._solve(median, None, start, l1, monitor.spawn())
        residuals = problem.y - compute_scores(problem.x, parameters)[:, 0]
        return Huber(HUBER_WIDTH * compute_typical_size(residuals, problem.weight))
