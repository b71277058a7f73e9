"""Choices on validation rows, cross-fitted so that no row is scored by a choice that it made."""

from collections.abc import Callable

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.splitters import assign_choice_folds
from mlcli.engines.losses import softmax

_FOLDS = 10
_MIXES = np.linspace(0, 1, 11)
# The standard deviation of the prior on a mixing weight, around a half.
_MIX_DEVIATION = 0.25
# Rows are not as independent as a likelihood takes them to be, so it is raised to this power.
_TEMPERING = 0.5


class CrossFittedStop:
    """Keeps the scores of each fold of the validation rows at the best step for the others."""

    def __init__(self, valid: Dataset) -> None:
        self._valid, self._fold_ids = valid, assign_choice_folds(valid, _FOLDS)
        self._best = np.full(self._fold_ids.max() + 1, np.inf)
        self.scores: Array | None = None

    def update(self, scores: Array, costs: Array) -> None:
        """Take one step's scores of the validation rows, and their weighted costs."""
        totals = np.bincount(self._fold_ids, costs)
        others = totals.sum() - totals
        # A lone fold has no others, and so follows the fit to its last step.
        is_better = others <= self._best
        self._best[is_better] = others[is_better]
        if self.scores is None or is_better.all():
            self.scores = scores.astype(float)
        elif is_better.any():
            np.copyto(self.scores, scores, where=is_better[self._fold_ids, None])

    def choose_mix(
        self, first: Array, second: Array, compute_costs: Callable[[Array], Array]
    ) -> tuple[float, Array]:
        """Find the posterior mean of the weight w in (1 − w)·first + w·second.

        Also return each row's weight, as the other folds find it.
        """
        costs = (compute_costs(first + mix * (second - first)) for mix in _MIXES)
        totals = np.array([np.bincount(self._fold_ids, own) for own in costs]).T
        # A row for the complement of each fold, and a last one for all rows.
        totals = totals.sum(axis=0) - np.vstack([totals, np.zeros(len(_MIXES))])
        if not self._valid.n_classes:
            # The Gaussian likelihood, at the variance that each mix leaves.
            counts = len(first) - np.append(np.bincount(self._fold_ids), 0)
            totals = counts[:, None] / 2 * np.log(np.maximum(totals, 1e-30))
        scores = -_TEMPERING * totals - ((_MIXES - 0.5) / _MIX_DEVIATION) ** 2 / 2
        mixes = softmax(scores) @ _MIXES
        return float(mixes[-1]), mixes[self._fold_ids, None]
