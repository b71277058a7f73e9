"""Class weights, as a pipeline step."""

import re
from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset, stack_targets
from mlcli.core.errors import UserError
from mlcli.core.fitting import FitContext
from mlcli.core.matrix import Array
from mlcli.preprocessing.pipeline import FittedStep, Step

# A label may itself hold = or a comma, so each pair ends at a number before a comma.
_PAIR = re.compile(r"\s*(.+?)=\s*((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)\s*(?:,|$)")
_MAX_WEIGHT = 1e9


@dataclass(frozen=True)
class ClassWeighting(Step):
    """Multiplies each row's weight by its class's: `balanced`, or as in `yes=5,no=1`."""

    weights: str

    def fit(self, train: Dataset, context: FitContext) -> FittedStep:
        by_target = [self.compute(single) for single in train.split_by_target()]

        def apply(data: Dataset) -> Dataset:
            pairs = zip(data.split_by_target(), by_target, strict=True)
            columns = [_weigh_rows(single, weights) for single, weights in pairs]
            return data.with_weight(stack_targets(columns, len(data)))

        return FittedStep(apply(train), apply) if any(map(len, by_target)) else FittedStep(train)

    def compute(self, train: Dataset) -> Array:
        """Compute the weight of each class of one target. A numeric target has none."""
        weights = np.ones(train.n_classes)
        if not train.n_classes:
            return weights
        if self.weights.strip().lower() == "balanced":
            return np.asarray(1 / np.maximum(train.drop_unlabelled().prior * train.n_classes, 1e-9))
        pairs = [(label, float(number)) for label, number in _PAIR.findall(self.weights)]
        if _PAIR.sub("", self.weights).strip() or not all(0 < w < _MAX_WEIGHT for _, w in pairs):
            raise UserError(
                "--class-weight takes 'balanced', or positive weights such as yes=5,no=1."
            )
        for label, weight in pairs:
            weights[train.targets[0].find_class(label)] = weight
        return weights


def _weigh_rows(data: Dataset, by_class: Array) -> Array:
    if not data.n_classes:
        return data.weights
    labels = np.nan_to_num(data.y, nan=data.n_classes).astype(np.intp)
    return np.asarray(data.weights * np.append(by_class, 1)[labels])
