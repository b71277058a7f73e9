from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.algorithms.linear.base import LinearLearner, LinearModel, fit_terms
from mlcli.core.dataset import Dataset
from mlcli.core.monitor import FitContext
from mlcli.engines.linear import LinearProblem
from mlcli.engines.losses import usual_loss


@dataclass(frozen=True)
class LogisticRegression(LinearLearner):
    """Class probabilities whose log odds are a weighted sum of the features."""

    tasks: ClassVar = ("classification",)

    @property
    def reads_blocks(self) -> bool:
        return self._is_plain

    def fit(self, data: Dataset, context: FitContext) -> LinearModel:
        terms, loss = fit_terms(data, self.degree), usual_loss(data)

        def problem_of(rows: Dataset) -> LinearProblem:
            return LinearProblem(terms.predict(rows.x), rows.y, rows.weight, loss, self.l2 or 0.0)

        problem = problem_of(data)
        dev = None if context.dev is None else problem_of(context.dev)
        start = np.zeros((problem.x.shape[1] + 1, loss.width))
        start[0] = loss.start(data.prior)
        return LinearModel(terms, self._solve(problem, dev, start, self.l1, context), loss)
