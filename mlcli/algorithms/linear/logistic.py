"""Logistic regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.algorithms.linear.base import LinearLearner, LinearModel
from mlcli.core.dataset import Dataset
from mlcli.core.monitor import Monitor
from mlcli.engines.linear import LinearProblem
from mlcli.engines.losses import get_default_loss
from mlcli.preprocessing.polynomial import fit_polynomial_features


@dataclass(frozen=True)
class LogisticRegression(LinearLearner):
    """Logistic regression, or softmax regression for more than two classes."""

    tasks: ClassVar = ("classification",)

    @property
    def reads_blocks(self) -> bool:
        return self._is_plain

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> LinearModel:
        terms, loss = fit_polynomial_features(data, self.degree), get_default_loss(data)

        def problem_of(rows: Dataset) -> LinearProblem:
            return LinearProblem(terms.transform(rows.x), rows.y, rows.weight, loss, self.l2 or 0.0)

        problem = problem_of(data)
        dev = None if valid is None else problem_of(valid)
        start = np.zeros((problem.x.shape[1] + 1, loss.width))
        start[0] = loss.fit_intercept(data.prior)
        return LinearModel(terms, self._solve(problem, dev, start, self.l1, monitor), loss)
