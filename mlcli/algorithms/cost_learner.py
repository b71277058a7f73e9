"""The base classes of the algorithms that have a choice of cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlcli.core.cost import AUTOMATIC, CostSettings
from mlcli.core.dataset import Dataset, TargetInfo
from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.model import ModelT
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.core.splitters import list_choice_folds
from mlcli.engines.costs import (
    HUBER_WIDTH,
    ScaledLoss,
    compute_quantile,
    compute_typical_size,
    fit_scaled_loss,
)
from mlcli.preprocessing.robust_ridge import fit_robust_ridge

_MAX_PILOT_CELLS = 300_000
_FOLDS = 10
# A shift that few rows have chosen is shrunk, as if this many more had found none.
_PRIOR_ROWS = 100


@dataclass(frozen=True)
class CostLearner(CostSettings, Learner[ModelT]):
    """An algorithm that minimizes the cost that its settings name."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.make_cost()

    def check_targets(self, targets: Sequence[TargetInfo]) -> None:
        super().check_targets(targets)
        for target in targets:
            if target.classes and self.cost != AUTOMATIC:
                raise UserError(
                    f"The {self.cost} cost is for numbers, but {quote(target.column)} has classes.",
                    "Leave the cost out.",
                )


@dataclass(frozen=True)
class FlexibleCostLearner(CostLearner[ModelT]):
    """An algorithm whose residuals on its own rows are too small to take a scale or quantile of."""

    shifts: tuple[float, ...] = setting(
        (),
        "For the quantile cost, what is added to each target's predictions. Default: chosen on "
        "dev with early stopping, so that they cover their share of new rows.",
    )

    def check_targets(self, targets: Sequence[TargetInfo]) -> None:
        super().check_targets(targets)
        if self.shifts and (self.cost != "quantile" or len(self.shifts) != len(targets)):
            raise UserError("shifts needs cost=quantile, and one value for each target.")

    def _fit_loss(self, data: Dataset, rounding: float, rng: np.random.Generator) -> ScaledLoss:
        """Huber's threshold suits the held-out residuals of a robust linear fit."""
        threshold = None
        if self.cost == "huber":
            sample = data.sample(max(500, _MAX_PILOT_CELLS // data.n_features), rng)
            _, values, center, scale = fit_robust_ridge(sample, rng)
            residuals = sample.y - center - scale * values[:, 0]
            threshold = HUBER_WIDTH * compute_typical_size(residuals, sample.weight)
        return fit_scaled_loss(data, self.make_cost(), rounding, threshold)

    def _choose_shifts(self, valid: Dataset | None, monitor: Monitor) -> Array | float:
        """Choose the shifts, and add them, cross-fitted, to the monitor's held-out predictions."""
        held_out = monitor.oof_predictions
        if self.shifts:
            if held_out is not None:
                held_out += self.shifts
            return np.array(self.shifts)
        # A later period's change of level is no bias, and a refit learns that level anyway.
        if self.cost != "quantile" or held_out is None or valid is None or valid.time is not None:
            return 0.0
        shifts = []
        for single, own in zip(valid.split_by_target(), held_out.T, strict=True):
            residuals, weights = single.y - own, single.weights * single.has_target
            shifts.append(_estimate_shift(residuals, weights, self.quantile))
            for others, rows in list_choice_folds(single, _FOLDS):
                own[rows] += _estimate_shift(residuals[others], weights[others], self.quantile)
        monitor.best_params["shifts"] = tuple(shifts)
        return np.array(shifts)


def _estimate_shift(residuals: Array, weights: Array, level: float) -> float:
    rows = np.flatnonzero(weights)
    if not len(rows):
        return 0.0
    shift = compute_quantile(residuals[rows], level, weights[rows])
    return shift * len(rows) / (len(rows) + _PRIOR_ROWS)
