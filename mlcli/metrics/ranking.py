"""Ranking metrics and decision thresholds: ROC AUC, average precision, and the best cut."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.matrix import Array


@dataclass(frozen=True, eq=False)
class Ranking:
    """Rows by falling score, for ROC and precision-recall curves."""

    order: Array
    # The last place of each run of equal scores, and that score.
    ends: Array
    scores: Array
    is_positive: Array

    @staticmethod
    def of(scores: Array, is_positive: Array) -> "Ranking":
        order = np.argsort(-scores)
        ranked = scores[order]
        ends = np.append(np.flatnonzero(ranked[1:] != ranked[:-1]), len(ranked) - 1)
        return Ranking(order, ends, ranked[ends], is_positive[order])

    def counts(self, weights: Array) -> tuple[Array, Array]:
        """True and false positives when everything down to each score is called positive."""
        ranked = weights[self.order]
        true = np.cumsum(ranked * self.is_positive)[self.ends]
        return true, np.cumsum(ranked * ~self.is_positive)[self.ends]

    def areas(self, weights: Array) -> tuple[float, float]:
        """ROC AUC and average precision; NaN unless both kinds of row occur."""
        true, false = self.counts(weights)
        if not (true[-1] and false[-1]):
            return np.nan, np.nan
        gained, lost = np.diff(true, prepend=0), np.diff(false, prepend=0)
        precision = true / np.maximum(true + false, 1e-300)
        return lost @ (true - gained / 2) / (true[-1] * false[-1]), gained @ precision / true[-1]


def find_best_threshold(ranking: Ranking, weights: Array, metric: str) -> float:
    """The cut with the best `metric`, midway between the scores on either side of it."""
    true, false = ranking.counts(weights)
    positives, negatives = max(true[-1], 1e-300), max(false[-1], 1e-300)
    worth = {
        "f1": true / (true + false + positives),
        "accuracy": true - false,
        "balanced_accuracy": true / positives - false / negatives,
    }[metric]
    best = int(np.argmax(worth))
    return float(ranking.scores[best : best + 2].mean())
