"""Ordinal regression."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mlcli.algorithms.linear.base import LinearLearner, LinearModel
from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array, multiply_transposed
from mlcli.core.monitor import Monitor
from mlcli.engines.linear import LinearProblem, compute_scores
from mlcli.engines.losses import Loss
from mlcli.preprocessing.polynomial import fit_polynomial_features


def _softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


@dataclass(frozen=True, eq=False)
class ProportionalOdds(Loss):
    """The proportional odds loss: P(y ≤ k) = σ(cuts[k] − score)."""

    name = "log loss"
    max_curvature = 0.5
    cuts: Array

    def evaluate(self, scores: Array, y: Array) -> tuple[Array, Array]:
        costs, above, below = self.parts(scores[:, 0], y.astype(np.intp))
        return costs, (above - below)[:, None]

    def parts(self, scores: Array, labels: Array) -> tuple[Array, Array, Array]:
        """The cost of each label, and the chances of a class above it and of one below it.

        σ(b) − σ(a) = σ(b)·σ(−a)·(1 − exp(a − b)), and in that form nothing cancels.
        """
        edges = np.concatenate([[-np.inf], self.cuts, [np.inf]])
        over, under = _softplus(scores - edges[labels + 1]), _softplus(edges[labels] - scores)
        narrowness = -np.log(np.maximum(-np.expm1(-np.diff(edges)), 1e-300))
        return over + under + narrowness[labels], -np.expm1(-over), -np.expm1(-under)

    def inverse_link(self, scores: Array) -> Array:
        return np.exp(-self.parts(scores, np.arange(len(self.cuts) + 1))[0])


def _loss_at(parameters: Array) -> ProportionalOdds:
    """The first cut is 0, and each gap is softplus(its parameter), so cuts stay in order."""
    return ProportionalOdds(np.append(0.0, np.cumsum(_softplus(parameters[0, 1:]))))


@dataclass(frozen=True)
class OrdinalProblem(LinearProblem):
    """The objective of ordinal regression.

    The first column of parameters makes the score. The rest of the first row makes the cuts.

    There they share the intercept's freedom from penalties. All other entries stay zero.
    """

    loss: ProportionalOdds

    def _sums(self, parameters: Array, rows: slice | Array) -> tuple[float, Array]:
        x, labels, loss = self.x[rows], self.y[rows].astype(np.intp), _loss_at(parameters)
        weights = np.ones(len(x)) if self.weight is None else self.weight[rows]
        costs, above, below = loss.parts(compute_scores(x, parameters[:, 0]), labels)
        gradients, gradient = weights * (above - below), np.zeros_like(parameters)
        gradient[0, 0], gradient[1:, 0] = gradients.sum(), multiply_transposed(x, gradients)
        sizes, aboves, belows = (
            np.bincount(labels, weights * part, len(loss.cuts) + 1) for part in (1, above, below)
        )
        # A wider gap moves every later cut, and makes its own class likelier.
        by_cut = belows[2:] - aboves[1:-1]
        gaps = np.maximum(_softplus(parameters[0, 1:]), 1e-300)
        gradient[0, 1:] = -np.expm1(-gaps) * np.cumsum(by_cut[::-1])[::-1]
        gradient[0, 1:] -= sizes[1:-1] * np.exp(-gaps)
        return float(weights @ costs), gradient

    def mean_loss(self, parameters: Array) -> float:
        costs = _loss_at(parameters).evaluate(compute_scores(self.x, parameters[:, :1]), self.y)[0]
        return float(np.average(costs, weights=self.weight))

    def safe_rate(self, batch: int | None = None) -> float:
        # Each gap can add as much curvature as the intercept has.
        gaps = len(self.loss.cuts) - 1
        return 1 / (1 / super().safe_rate(batch) + self.loss.max_curvature * gaps)

    def preconditioner(self) -> Callable[[Array], Array]:
        for_score = super().preconditioner()
        sizes = np.bincount(self.y.astype(np.intp), self.weight, len(self.loss.cuts) + 1)

        def precondition(gradient: Array) -> Array:
            # The curvature in a gap's parameter is about its class's share of the rows.
            scaled: Array = gradient * len(self.x) / (sizes[:-1] + 1)
            scaled[:, 0] = for_score(gradient[:, 0])
            return scaled

        return precondition


@dataclass(frozen=True)
class OrdinalRegression(LinearLearner):
    """Ordinal regression (proportional odds) for classes that have an order.

    McCullagh, "Regression Models for Ordinal Data", 1980.
    """

    tasks: ClassVar = ("classification",)
    needs_order: ClassVar = True

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> LinearModel:
        terms = fit_polynomial_features(data, self.degree)
        # Start from the cuts that give each class its share, which is never quite zero.
        shares = data.prior + 1e-3 / len(data)
        at_most = np.cumsum(shares / shares.sum())[:-1]
        cuts = np.log(at_most / (1 - at_most))

        def problem_of(rows: Dataset) -> OrdinalProblem:
            x, loss = terms.transform(rows.x), ProportionalOdds(cuts)
            return OrdinalProblem(x, rows.y, rows.weight, loss, self.l2 or 0.0)

        problem = problem_of(data)
        dev = None if valid is None else problem_of(valid)
        start = np.zeros((problem.x.shape[1] + 1, len(cuts)))
        start[0] = np.append(-cuts[0], np.log(np.expm1(np.diff(cuts))))
        parameters = self._solve(problem, dev, start, self.l1, monitor)
        return LinearModel(terms, parameters[:, :1], _loss_at(parameters))
