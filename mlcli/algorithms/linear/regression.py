from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.algorithms.linear.base import LinearLearner, LinearModel, fit_terms
from mlcli.core.dataset import Dataset
from mlcli.core.monitor import FitContext
from mlcli.core.params import setting
from mlcli.engines.linear import LinearProblem
from mlcli.engines.losses import Absolute, Squared, target_scale


@dataclass(frozen=True)
class LinearRegression(LinearLearner):
    """A weighted sum of the features, or of their powers."""

    tasks: ClassVar = ("regression",)

    cost: str = setting(
        "squared",
        "squared fits the mean; absolute fits the median, and resists outliers.",
        choices=("squared", "absolute"),
    )

    @property
    def reads_blocks(self) -> bool:
        return self._is_plain and self.cost == "squared"

    def fit(self, data: Dataset, context: FitContext) -> LinearModel:
        terms = fit_terms(data, self.degree)
        centre, spread = target_scale(data)
        squared = self.cost == "squared"
        if not squared:
            centre = float(np.median(data.y))
            spread = float(np.median(np.abs(data.y - centre))) or spread
        # The target is fitted at order 1. The penalties keep the meaning they have in its units.
        l1, l2, unit = self.l1, (self.l2 or 0.0) * spread, spread
        if squared:
            l1, l2, unit = self.l1 / spread, self.l2 or 0.0, spread * spread
        rounding = 1e-4 if self.solver == "auto" else 1e-2

        def problem_of(rows: Dataset) -> LinearProblem:
            loss = Squared() if squared else Absolute(rounding)
            y = (rows.y - centre) / spread
            return LinearProblem(terms.predict(rows.x), y, rows.weight, loss, l2)

        problem = problem_of(data)
        if self.solver == "auto" and squared and not l1:
            parameters = problem.least_squares()
        else:
            dev = None if context.dev is None else problem_of(context.dev)
            start = np.zeros((problem.x.shape[1] + 1, 1))
            parameters = self._solve(problem, dev, start, l1, context, unit)
        parameters = parameters * spread
        parameters[0] += centre
        return LinearModel(terms, parameters, problem.loss)
