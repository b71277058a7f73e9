"""Linear regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.algorithms.linear.base import LinearLearner, LinearModel
from mlcli.core.dataset import Dataset
from mlcli.core.matrix import is_sparse
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.engines.linear import LinearProblem, can_factorize
from mlcli.engines.losses import Absolute, Squared, compute_target_scale
from mlcli.preprocessing.polynomial import fit_polynomial_features


@dataclass(frozen=True)
class LinearRegression(LinearLearner):
    """Linear regression: least squares, ridge, lasso or elastic net, optionally polynomial."""

    tasks: ClassVar = ("regression",)

    cost: str = setting(
        "squared",
        "squared fits the mean; absolute fits the median, and resists outliers.",
        choices=("squared", "absolute"),
    )

    @property
    def reads_blocks(self) -> bool:
        return self._is_plain and self.cost == "squared"

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> LinearModel:
        terms = fit_polynomial_features(data, self.degree)
        center, scale = compute_target_scale(data)
        squared = self.cost == "squared"
        if not squared:
            center = float(np.median(data.y))
            scale = float(np.median(np.abs(data.y - center))) or scale
        # The target is fitted at order 1. The penalties keep the meaning they have in its units.
        l1, l2, unit = self.l1, (self.l2 or 0.0) * scale, scale
        if squared:
            l1, l2, unit = self.l1 / scale, self.l2 or 0.0, scale * scale
        rounding = 1e-4 if self.solver == "auto" else 1e-2

        def problem_of(rows: Dataset) -> LinearProblem:
            loss = Squared() if squared else Absolute(rounding)
            y = (rows.y - center) / scale
            return LinearProblem(terms.transform(rows.x), y, rows.weight, loss, l2)

        problem = problem_of(data)
        has_formula = self.solver == "auto" and squared and not l1 and not is_sparse(data.x)
        # L-BFGS can stop at the deadline, and a factorization cannot.
        if has_formula and can_factorize(problem.x, monitor.deadline):
            parameters = problem.least_squares()
        else:
            dev = None if valid is None else problem_of(valid)
            start = np.zeros((problem.x.shape[1] + 1, 1))
            parameters = self._solve(problem, dev, start, l1, monitor, unit)
        parameters = parameters * scale
        parameters[0] += center
        return LinearModel(terms, parameters, problem.loss)
