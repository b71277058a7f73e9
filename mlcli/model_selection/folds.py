"""The folds of train and dev. Where its size allows, dev is one of them, which saves a fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.splitters import iterate_folds
from mlcli.model_selection.cross_validation import Fold

_USUAL_COUNT, _NATURAL_COUNTS = 5, range(3, 7)


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows of train and dev, and the training and validation rows of each fold."""

    pooled: Dataset
    is_dev: Array
    pairs: list[tuple[Array, Array]]
    # Whether the last fold is the holdout: it trains on train, and validates on dev.
    ends_with_holdout: bool

    @property
    def to_fit(self) -> range:
        """The folds that a fit to the holdout leaves to do."""
        return range(len(self.pairs) - self.ends_with_holdout)

    @cached_property
    def validated_rows(self) -> Array:
        """The rows that some fold predicts, in the order of the folds."""
        return np.concatenate([valid for _, valid in self.pairs])

    def take(self, index: int, may_tune: bool) -> Fold:
        train, valid = map(self.pooled.take, self.pairs[index])
        return Fold(train, valid, may_tune)


def choose_fold_count(n_train: int, n_dev: int) -> int:
    """Choose the count at which dev is one of the folds, if that is a usual one."""
    count = round((n_train + n_dev) / n_dev) if n_dev else 0
    return count if count in _NATURAL_COUNTS else _USUAL_COUNT


def make_folds(
    pooled: Dataset, is_dev: Array, count: int, assign: Callable[[Array, int], Array]
) -> Folds:
    """`assign` divides the rows that it is given into so many folds."""
    ends_with_holdout = count > 2 and bool(is_dev.any()) and round(1 / is_dev.mean()) == count
    rows = np.flatnonzero(~(is_dev & ends_with_holdout))
    fold_ids = np.full(len(pooled), count - 1)
    fold_ids[rows] = assign(rows, count - ends_with_holdout)
    pairs = list(iterate_folds(fold_ids, by_time=pooled.time is not None))
    return Folds(pooled, is_dev, pairs, ends_with_holdout)
