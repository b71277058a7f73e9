"""The dual problem of support vector machines, for classes and for numbers.

Minimise ½βᵀKβ − tᵀβ + ε·Σ|β|, with Σβ = 0 and low ≤ β ≤ high. The decision is then Kβ + bias.
For classes t is ±1, ε is 0, and each β keeps the sign of its t.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mlcli.algorithms.svm.kernel_functions import FEW_ROWS, Gram
from mlcli.core.deadline import is_past
from mlcli.core.matrix import Array

_WORKING_ROWS = 1024
# A working set is left once its violation has fallen to this share, as the rest has moved on.
_WORKING_SHARE = 0.1
# The work of one call of the compiled loop, in steps × rows.
_BURST = 50_000_000


@dataclass
class Dual:
    """The dual problem of one support vector machine."""

    gram: Gram
    low: Array
    high: Array
    epsilon: float
    beta: Array
    # t − Kβ
    residuals: Array
    steps: int = 0

    def _slopes(self) -> tuple[Array, Array]:
        """The gain from raising each β by a unit, and the loss from lowering it."""
        beta, residuals, epsilon = self.beta, self.residuals, self.epsilon
        rising = residuals - np.where(beta >= 0, epsilon, -epsilon)
        falling = residuals + np.where(beta <= 0, epsilon, -epsilon)
        rising[beta >= self.high], falling[beta <= self.low] = -np.inf, np.inf
        return rising, falling

    @property
    def bias(self) -> float:
        """At the optimum, any value from the highest gain to the lowest loss is right."""
        rising, falling = self._slopes()
        ends = [end for end in (rising.max(), falling.min()) if math.isfinite(end)]
        return float(sum(ends) / max(len(ends), 1))

    def start_from(self, beta: Array) -> None:
        """Move to a feasible point near `beta`, the solution of a similar problem."""
        beta = beta.clip(self.low, self.high)
        above, below = beta[beta > 0].sum(), -beta[beta < 0].sum()
        beta *= min(above, below) / np.maximum(np.where(beta > 0, above, below), 1e-300)
        self.residuals -= self.gram.times(beta - self.beta)
        self.beta = beta

    def solve(self, tolerance: float, max_steps: int, deadline: float = math.inf) -> bool:
        """Say whether every violation of optimality was brought under `tolerance`."""
        recent = np.empty(0, np.intp)
        while True:
            rising, falling = self._slopes()
            top, bottom = rising.max(), falling.min()
            if top - bottom <= tolerance:
                return True
            left = max_steps - self.steps
            if left <= 0 or (self.steps and is_past(deadline)):
                return False
            # Shrinking: a row that is in no violating pair is likely to stay where it is.
            active = np.flatnonzero((rising >= bottom) | (falling <= top))
            if len(self.beta) <= FEW_ROWS:
                self._optimize_pairs(tolerance, left)
            elif 2 * len(active) < len(self.beta):
                self._solve_part(active, max(tolerance, (top - bottom) / 30), left, deadline)
            else:
                worst = np.union1d(_lowest(-rising), _lowest(falling))
                enough = max(tolerance, _WORKING_SHARE * (top - bottom))
                # Keeping the last set's rows stops the sets from undoing one another's work.
                rows, recent = np.union1d(worst, recent), worst
                self._solve_part(rows, enough, min(left, 20 * len(rows)), deadline)

    def _solve_part(self, rows: Array, tolerance: float, max_steps: int, deadline: float) -> None:
        part, change = self._take(rows), np.zeros(len(self.beta))
        part.solve(0.9 * tolerance, max_steps, deadline)
        change[rows] = part.beta - self.beta[rows]
        self.beta[rows] = part.beta
        self.residuals -= self.gram.times(change)
        self.steps += max(part.steps, 1)

    def _take(self, rows: Array) -> Self:
        low, high, beta = self.low[rows], self.high[rows], self.beta[rows]
        return type(self)(self.gram.take(rows), low, high, self.epsilon, beta, self.residuals[rows])

    def _optimize_pairs(self, tolerance: float, max_steps: int) -> None:
        from mlcli.kernels.smo import optimize_pairs

        assert self.gram.cache is not None
        # Without the bias, which no step depends on, float32 resolves the residuals finely.
        bias, work = self.bias, np.empty((4, len(self.beta)), np.float32)
        work[0] = self.residuals - bias
        burst = min(max_steps, _BURST // len(self.beta))
        steps = optimize_pairs(
            self.gram.cache,
            self.beta,
            self.low,
            self.high,
            self.epsilon,
            0.99 * tolerance,
            burst,
            work,
        )
        self.residuals = work[0].astype(float) + bias
        self.steps += max(steps, 1)


def _lowest(values: Array) -> Array:
    return np.argpartition(values, _WORKING_ROWS // 4)[: _WORKING_ROWS // 4]
