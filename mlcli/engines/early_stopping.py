"""Cross-fitted early stopping: validation scores that the choice of the step has not seen."""

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.splitters import assign_choice_folds

_FOLDS = 10


class CrossFittedStop:
    """Keeps the scores of each fold of the validation rows at the best step for the others."""

    def __init__(self, valid: Dataset) -> None:
        self._fold_ids = assign_choice_folds(valid, _FOLDS)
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
